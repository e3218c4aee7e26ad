"""Each test has a home and a workspace of its own, and a real sidecar. Only the model is scripted."""

import os
import signal
import subprocess
import sys
import textwrap
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from colossus_runtime import Colossus

ROOT = Path(__file__).resolve().parents[3]
os.environ.setdefault("COLOSSUS_BIN", str(ROOT / "target/debug/colossus"))
sys.path.append(str(ROOT / "tests/peers"))
# A shell's background job ignores Ctrl-C, and the apps that the tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    monkeypatch.setenv("COLOSSUS_HOME", str(tmp_path / "home"))


@pytest.fixture
def open_with():
    with ExitStack() as stack:
        yield lambda model, **options: stack.enter_context(
            Colossus.open_workspace(".", app="test", model=model, **options)
        )


@pytest.fixture
def start_app():
    """Runs a program in a process group of its own, as a shell would."""
    with ExitStack() as stack:

        def start(source):
            imports = "import os, time\nfrom colossus_runtime import *\nfrom colossus_runtime.testing import *\n"
            argv = [sys.executable, "-u", "-c", imports + textwrap.dedent(source)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            app = stack.enter_context(subprocess.Popen(argv, text=True, start_new_session=True, **pipes))
            stack.callback(app.kill)
            return app

        yield start


@pytest.fixture
def model_server():
    """Starts a model on loopback that calls one tool once in each conversation, and then says "done"."""
    from scripted_model import ScriptedModel, tool_loop

    with ExitStack() as stack:

        def start(tool, arguments):
            server = stack.enter_context(ScriptedModel(tool_loop(1, tool, arguments)).start())
            stack.callback(server.shutdown)
            return server.url

        yield start


def until(probe):
    deadline = time.monotonic() + 60
    while not (found := probe()):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def results(model):
    """The tools' results in the model's last request."""
    return [message.content for message in model.requests[-1].messages if message.role == "tool"]


def sidecar_of(colossus):
    return colossus._client.sidecar.connection.process.pid


def has_ended(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rsplit(")", 1)[1].split()[0] == "Z"
    except (FileNotFoundError, ProcessLookupError):
        return True
