#!/usr/bin/env python3
"""Runs the same work through Colossus and each installed peer (see setup.sh), and prints one table.

Run it from the project's root, after two separate builds (together, they would share features):

    cargo build --profile bench -p colossus-examples --example fan_out; cargo build --release -p colossus-bin

    compare.py [--peers rig codex] [--workloads W1 W2] [--repeat 3] [--json FILE]

To add a program, add a row to PEERS.
Each run and its model server share a new network namespace that has only loopback.
Needs Linux, root, unshare, ip, GNU time and strace.
"""

from __future__ import annotations

import argparse
import json
import os
import platform
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from scripted_model import ScriptedModel, objection, steps, tool_loop

HERE = Path(__file__).resolve().parent
Json = dict[str, Any]
ROOT = Path(os.environ.get("PEERS", "/tmp/peers"))
SCRATCH = os.environ.get("BENCH_SCRATCH", "/var/tmp")  # on a real disk; Codex wants its home outside /tmp
UNSHARE = ["unshare", "-n"]
CONTENT = " 0123456789abcde" * 64  # 1 KiB
SYNCS = ("fsync", "fdatasync")


@dataclass(frozen=True)
class Peer:
    """`command(state, url, conversations)` must print "done" once per conversation."""

    program: Path
    command: Callable[[Path, str, int], list[str]]
    tools: dict[str, tuple[str, Json, str]]  # kind of work -> tool, arguments, text in every good result
    concurrent: bool = True
    keeps_ids: bool = True  # sends the model's call ids back, which is how tool_loop counts turns


@dataclass(frozen=True)
class Workload:
    turns: int
    tool: str = "read"
    conversations: int = 1
    delay: float = 0
    used_state: bool = False  # run once beforehand, so that first-use set-up is not counted


def codex(state: Path, url: str, conversations: int) -> list[str]:
    (state / "config.toml").write_text((HERE / "codex.toml").read_text().replace("@URL@", url))
    return ["exec", "--strict-config", "--skip-git-repo-check", "go"]


def colossus(*args: str, keys: Json | None = None) -> Callable[[Path, str, int], list[str]]:
    """Default storage (durable, shared) and real isolation. Without `args`, the count of conversations."""

    def command(state: Path, url: str, conversations: int) -> list[str]:
        model = {"providerProfile": "p", "model": "scripted", "contextWindowTokens": 1_000_000}
        state.chmod(0o700)
        (state / "config.yaml").touch(0o600)
        (state / "config.yaml").write_text(
            json.dumps(
                {
                    "schemaVersion": 2,
                    "storage": {"location": "home_workspace", "path": "state.redb", "keys": keys or {}},
                    "sandbox": {"backend": "native", "profile": "workspace-development"},
                    "agent": {"maxTurns": 10000},
                    "providers": {"profiles": {"p": {"kind": "open_ai_compatible", "baseUrl": url}}},
                    "models": {"profiles": {"m": model}, "roles": {"primary": "m"}},
                }
            )
        )
        return list(args) or [str(conversations)]

    return command


def script(path: Path) -> Callable[[Path, str, int], list[str]]:
    def command(state: Path, url: str, conversations: int) -> list[str]:
        state.chmod(0o700)
        return [str(path), str(conversations), str(state)]

    return command


READ = {"read": ("read_file", {"path": "a.txt"}, CONTENT)}
CODEX = next(ROOT.glob("codex/node_modules/@openai/codex-*/vendor/*/bin/codex"), ROOT / "codex/missing")
BUILT = Path(os.environ.get("CARGO_TARGET_DIR", "target")).resolve() / "release"
STATIC = BUILT.parent / f"{platform.machine()}-unknown-linux-musl/release/colossus"
PYTHON = ROOT / "python/bin/python"
NODE = Path(shutil.which("node") or "missing") if (ROOT / "node").exists() else ROOT / "node/missing"
OWN = {
    "read": ("filesystem_read", {"path": "a.txt"}, CONTENT),
    "shell": ("shell_run", {"command": "echo ok$((6*7))"}, "ok42"),
}
KEYS = {"kind": "environment", "journal_variable": "JOURNAL_KEY", "signing_variable": "SIGNING_KEY"}
PEERS = {
    "colossus": Peer(BUILT / "examples/fan_out", colossus(), OWN),
    "colossus_cli": Peer(BUILT / "colossus", colossus("--output", "human", "run", "go"), OWN, concurrent=False),
    "colossus_keys": Peer(
        BUILT / "colossus", colossus("--output", "human", "run", "go", keys=KEYS), OWN, concurrent=False
    ),
    "colossus_static": Peer(STATIC, colossus("--output", "human", "run", "go"), OWN, concurrent=False),
    "python": Peer(PYTHON, script(HERE / "python/own_peer.py"), READ),
    "agents": Peer(PYTHON, script(HERE / "python/agents_peer.py"), READ),
    "typescript": Peer(NODE, script(ROOT / "node/own_peer.mjs"), READ),
    "ai_sdk": Peer(NODE, script(ROOT / "node/ai_peer.mjs"), READ),
    "rig": Peer(ROOT / "rig/release/rig-peer", lambda state, url, n: [str(n)], READ),
    "floor": Peer(ROOT / "floor/release/floor-peer", lambda state, url, n: [str(state)], READ, concurrent=False),
    "io_harness": Peer(
        ROOT / "io_harness/release/io-harness-peer",
        lambda state, url, n: [str(n), str(state), "go"],
        {**READ, "shell": ("exec", {"argv": ["true"]}, "exit 0")},
        keeps_ids=False,
    ),
    # The native binary, without npm's Node launcher. It has no tool that reads a text file.
    "codex": Peer(
        CODEX,
        codex,
        {
            "read": ("exec_command", {"cmd": "cat a.txt"}, CONTENT),
            "shell": ("exec_command", {"cmd": "true"}, "exited with code 0"),
        },
        concurrent=False,
    ),
}
WORKLOADS = {
    "W1": Workload(0),
    "W1u": Workload(0, used_state=True),
    "W2": Workload(200),
    "W3": Workload(50, "shell"),
    "W4": Workload(10, conversations=100, delay=0.05),
    "W2x": Workload(2000),
    "W4x": Workload(10, conversations=1000, delay=0.05),
    "sync": Workload(50),  # under strace, less a run of 0 turns
}


@contextmanager
def scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="bench-", dir=SCRATCH) as name:
        for part in ("home", "state", "work"):
            Path(name, part).mkdir()
        Path(name, "work/a.txt").write_text(CONTENT)
        yield Path(name)


def environment(top: Path, url: str) -> dict[str, str]:
    return {
        "PATH": "/usr/bin:/bin",
        "HOME": str(top / "home"),
        "COLOSSUS_HOME": str(top / "state"),
        "CODEX_HOME": str(top / "state"),
        "OPENAI_BASE_URL": url,
        "OPENAI_API_KEY": "none",
        "JOURNAL_KEY": "01" * 32,
        "SIGNING_KEY": "02" * 32,
        "DO_NOT_TRACK": "1",
        "IO_HARNESS_ALLOW_LOCAL_ADDRESSES": "1",
    }  # its documented setting for a local model


def run(peer: Peer, work: Workload, top: Path, wrapper: tuple[str, ...] = ()) -> Json:
    """One process, start to exit. Raises unless it really did the work."""
    tool, args, expected = peer.tools[work.tool]
    loop, seen, last = tool_loop(work.turns, tool, args, work.delay), [], [b""]

    def answer(body: bytes) -> Json:
        seen.append(len(body))
        last[0] = body
        return loop(body if peer.keeps_ids else b"call_%06d" % body.count(b'"tool_call_id"'))

    model = ScriptedModel(answer=answer).start()
    # GNU time, because a child forked from Python would inherit Python's peak RSS.
    argv = [
        "time",
        "-o",
        str(top / "time"),
        "-f",
        "%M %U %S",
        *wrapper,
        str(peer.program),
        *peer.command(top / "state", model.url, work.conversations),
    ]
    load, start = os.getloadavg()[0], time.perf_counter()
    done = subprocess.run(
        argv,
        check=False,
        cwd=top / "work",
        env=environment(top, model.url),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
    )
    wall = time.perf_counter() - start
    model.shutdown()
    if done.returncode or done.stdout.split().count("done") != work.conversations:
        raise RuntimeError(f"exit {done.returncode}: {done.stdout[-300:]} {done.stderr[-1500:]}")
    request = json.loads(last[0])
    results = [text for kind, _, text in steps(request) if kind == "result"]
    good = sum(expected in text for text in results)
    # Past 200 turns, a runtime may have shrunk old results.
    whole = good == work.turns or (work.turns > 200 and len(results) == work.turns and expected in results[-1])
    if objection(request) or not whole or len(seen) != (work.turns + 1) * work.conversations:
        raise RuntimeError(f"{len(seen)} requests, {good} good results, {objection(request)}: {results[-1:]}")
    rss, user, system = map(float, (top / "time").read_text().split())
    stats = model.take_stats() if work.conversations == 1 else {}
    return {
        "wall_ms": wall * 1000,
        "cpu_ms": (user + system) * 1000,
        "rss_mib": rss / 1024,
        **stats,
        "state_kib": sum(f.lstat().st_size for f in (top / "state").rglob("*") if not f.is_dir()) / 1024,
        "request_kib": seen[-1] / 1024,
        "load": load,
    }


def syncs(peer: Peer, work: Workload) -> int:
    with scratch() as top:
        run(peer, work, top, ("strace", "-f", "-c", "-e", "trace=" + ",".join(SYNCS), "-o", str(top / "trace")))
        rows = [line.split() for line in (top / "trace").read_text().splitlines()]
        return sum(int(row[3]) for row in rows if row and row[-1] in SYNCS)


def inside(name: str, workload: str) -> Json:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    peer, work = PEERS[name], WORKLOADS[workload]
    if workload == "sync":
        base = syncs(peer, Workload(0))
        return {"syncs_at_start": base, "syncs_per_turn": (syncs(peer, work) - base) / work.turns}
    with scratch() as top:
        if work.used_state:
            run(peer, work, top)
        return run(peer, work, top)


def measure(peers: list[str], workload: str, repeat: int) -> dict[str, Json]:
    """By peer, each figure's median over its "runs". The peers take turns, so that all meet the same noise."""
    work = WORKLOADS[workload]
    runs: dict[str, list[Json]] = {
        name: []
        for name in peers
        if work.tool in PEERS[name].tools and (work.conversations == 1 or PEERS[name].concurrent)
    }
    for _ in range(repeat):
        for name, own in runs.items():
            own.append(
                json.loads(
                    subprocess.check_output([*UNSHARE, sys.executable, "-B", __file__, "--inside", name, workload])
                )
            )
    return {
        name: {**{key: statistics.median(run[key] for run in own) for key in own[0]}, "runs": own}
        for name, own in runs.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=[n for n in PEERS if PEERS[n].program.exists()])
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=[w for w in WORKLOADS if w[-1] != "x"])
    parser.add_argument("--repeat", type=int, default=3)
    parser.add_argument("--json", type=Path, help="also write every run's figures here")
    parser.add_argument("--inside", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.inside:
        return print(json.dumps(inside(*options.inside)))
    columns = [
        "wall_ms",
        "cpu_ms",
        "rss_mib",
        "median_ms",
        "first_tenth_ms",
        "last_tenth_ms",
        "state_kib",
        "syncs_at_start",
        "syncs_per_turn",
        "load",
    ]
    print("| work | peer | " + " | ".join(columns) + " |\n|" + " --- |" * (len(columns) + 2))
    everything = {}
    for workload in options.workloads:
        for peer, row in measure(options.peers, workload, options.repeat).items():
            everything[f"{workload} {peer}"] = row
            cells = [f"{row[c]:.{0 if row[c] >= 100 else 2}f}" if c in row else "" for c in columns]
            print(f"| {workload} | {peer} | " + " | ".join(cells) + " |", flush=True)
    if options.json:
        options.json.write_text(json.dumps(everything, indent=1))


if __name__ == "__main__":
    main()
