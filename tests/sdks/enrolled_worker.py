"""Starts a worker with one enrolled application, for the tests of the Python and TypeScript packages.

    enrolled_worker.py EMPTY_FOLDER

It prints what `connect` needs as a line of JSON, and ends when its stdin does. The worker's model
calls the tool `refund` once in each run, and then says "done". It needs COLOSSUS_BIN, dbus-run-session,
gnome-keyring and secret-tool.
"""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parents[1] / "peers"))
from scripted_model import ScriptedModel, tool_loop

ENROLL = """
printf password | gnome-keyring-daemon --unlock --components=secrets >/dev/null
"$COLOSSUS_BIN" worker --public-api-dir "$1" --enroll-application app:desk --role primary --tool refund \
    --scope runs:execute --scope runs:read --scope runs:control --scope approvals:respond \
    --credential-keyring-service test --credential-keyring-account desk >enrolled.json
secret-tool lookup service test username desk >bearer
"""

top = Path(sys.argv[1]).resolve()
directory = top / "api"
for name in ("work", "user", "home"):
    (top / name).mkdir(mode=0o700)
os.chdir(top / "work")
os.environ.update(HOME=str(top / "user"), XDG_RUNTIME_DIR=str(top / "user"), COLOSSUS_HOME=str(top / "home"))
os.environ.pop("XDG_DATA_HOME", None)
program = os.environ["COLOSSUS_BIN"]

model = ScriptedModel(tool_loop(1, "refund", {"cents": 5})).start()
setup = ["provider", "setup", "--kind", "open_ai_compatible", "--base-url", model.url, "--model", "scripted"]
choices = ["--context-window", "100000", "--access-profile", "development"]
subprocess.run([program, *setup, *choices], check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
enroll = ["dbus-run-session", "--", "sh", "-ec", ENROLL, "sh", str(directory)]
subprocess.run(enroll, check=True, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL)
enrolled = json.loads(Path("enrolled.json").read_text())

with subprocess.Popen([program, "worker", "--public-api-dir", directory], stdin=subprocess.DEVNULL, stdout=2) as worker:
    while worker.poll() is None and not (directory / "endpoint.json").exists():
        time.sleep(0.02)
    pin = {name: enrolled[name] for name in ("instance_id", "certificate_sha256")}
    print(json.dumps({"directory": str(directory), "bearer": Path("bearer").read_text(), **pin}), flush=True)
    sys.stdin.read()
    worker.terminate()
