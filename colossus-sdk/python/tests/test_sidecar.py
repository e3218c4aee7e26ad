import gc
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest
from conftest import ROOT, has_ended, sidecar_of, until

from colossus_runtime import (
    Colossus,
    ColossusError,
    Context,
    DeniedError,
    InvalidInputError,
    Model,
    SidecarError,
    WaitingError,
    _client,
    tool,
)
from colossus_runtime.testing import ScriptedModel

PAYING_APP = """
    @tool
    def pay() -> str:
        with open("payments", "a") as payments:
            payments.write("paid\\n")
        if not os.fork():
            time.sleep(600)
        print(colossus._client.sidecar.connection.process.pid)
        time.sleep(600)

    colossus = Colossus.open_workspace(".", app="test", model=ScriptedModel().call("pay", {}), tools=[pay], allow=["pay"])
    colossus.run("Pay")
"""


def test_a_kill_inside_a_change_ends_the_sidecar_and_the_change_is_not_repeated(start_app, open_with):
    app = start_app(PAYING_APP)
    sidecar = int(app.stdout.readline())
    app.kill()
    try:
        # The app's forked child still lives.
        until(lambda: has_ended(sidecar))
    finally:
        os.killpg(app.pid, signal.SIGKILL)

    @tool
    def pay() -> None:
        Path("payments").write_text("paid twice")

    colossus = open_with(ScriptedModel().say("It was paid."), tools=[pay], allow=["pay"])
    [effect] = colossus.effects.list()
    assert "the outcome of pay is unknown" in colossus.warnings[0]
    assert colossus.runs.get(effect.run_id).status == "outcome_unknown"
    colossus.effects.settle(effect.id, happened=True)
    assert colossus.resume(effect.run_id).result().text == "It was paid."
    assert Path("payments").read_text() == "paid\n"


@pytest.mark.parametrize("first_turn", ["call('wait', {})", "call('change', {})"])
def test_ctrl_c_in_a_tool_or_at_a_prompt_cancels_the_run_and_leaves_the_handle(start_app, first_turn):
    app = start_app(f"""
        @tool(read=True)
        def wait() -> None:
            print("ready")
            time.sleep(600)

        @tool
        def change() -> None: ...

        model = ScriptedModel().{first_turn}.say("Still here.")
        options = dict(model=model, tools=[wait, change], on_approval=lambda _: input("ready\\n"))
        with Colossus.open_workspace(".", app="test", **options) as colossus:
            session = colossus.sessions.new().id
            try:
                colossus.run("Wait", session_id=session)
            except KeyboardInterrupt:
                print(colossus.runs.list()[0].status, colossus.run("Hi", session_id=session).text)
    """)
    assert app.stdout.readline() == "ready\n"
    if "change" in first_turn:
        # Python misses a signal that comes between the prompt of `input()` and its read of stdin.
        until(lambda: Path(f"/proc/{app.pid}/syscall").read_text().split()[1:2] == ["0x0"])
    os.killpg(app.pid, signal.SIGINT)
    assert app.stdout.read() == "cancelled Still here.\n"
    assert app.wait() == 0


def test_closing_lets_a_change_end(open_with):
    @tool
    def change(cx: Context) -> str:
        cx.progress("begun")
        cx.wait_until_cancelled(1)
        return "changed"

    colossus = open_with(ScriptedModel().call("change", {}).say("Done."), tools=[change], allow=["change"])
    run = colossus.stream("Go")
    next(event for event in run if event.type == "tool_progress")
    colossus.close()
    assert has_ended(sidecar_of(colossus))
    with pytest.raises(SidecarError, match="closed"):
        colossus.sessions.list()
    assert open_with(ScriptedModel()).effects.list() == []


def test_a_forgotten_handle_ends_its_sidecar():
    sidecar = sidecar_of(Colossus.open_workspace(".", app="test", model=ScriptedModel()))
    gc.collect()
    until(lambda: has_ended(sidecar))


def test_a_sidecar_that_dies_fails_its_calls_and_nothing_is_sent_again(open_with):
    calls, released = [], threading.Event()

    @tool(read=True)
    def crash() -> None:
        calls.append(True)
        Path(f"/proc/{sidecar_of(colossus)}/fd/2").write_text("x" * 10_000 + "last words")
        os.kill(sidecar_of(colossus), signal.SIGKILL)
        released.wait(60)

    colossus = open_with(ScriptedModel().call("crash", {}), tools=[crash])
    with pytest.raises(SidecarError, match="signal 9") as died:
        colossus.run("Go")
    released.set()
    assert died.value.stderr.endswith("last words")
    assert len(died.value.stderr) < 5000
    assert died.value.run_id
    with pytest.raises(SidecarError, match="last words"):
        colossus.sessions.list()
    assert calls == [True]


@pytest.mark.parametrize(
    ("script", "told"),
    [
        (None, "cannot be started"),
        ("echo unexpected argument --stdio >&2; exit 2", "unexpected argument --stdio"),
        ("echo hello; exec cat >/dev/null", "no sidecar: it wrote b'hello"),
        ("""read _; echo '{"id": 1, "result": {"version": "9.9.9"}}'; cat""", "its program is 9.9.9"),
    ],
)
def test_another_program_is_named(open_with, monkeypatch, script, told):
    program = Path("program").resolve()
    if script:
        program.write_text(f"#!/bin/sh\n{script}\n")
        program.chmod(0o755)
    monkeypatch.setenv("COLOSSUS_BIN", str(program))
    with pytest.raises(SidecarError, match=told):
        open_with(ScriptedModel())


def test_a_sidecar_of_another_release_touches_no_state(open_with, monkeypatch):
    monkeypatch.setattr(_client, "__version__", "0.0.1")
    with pytest.raises(ColossusError, match=r"is for Colossus 0\.0\.1"):
        open_with(ScriptedModel(), state_dir="state")
    assert not Path("state").exists()


def test_a_request_that_cannot_be_read_fails_and_the_handle_goes_on(open_with):
    colossus = open_with(ScriptedModel().say("Fine."))
    deep = None
    for _ in range(150):
        deep = [deep]
    for context in (deep, 10**400, object(), "x" * (33 << 20)):
        with pytest.raises(InvalidInputError):
            colossus.run("Hi", context=context)
    with pytest.raises(InvalidInputError, match="credentials") as misplaced:
        open_with(ScriptedModel(), credentials="sk-secret")
    assert "sk-secret" not in str(misplaced.value)
    with pytest.raises(TypeError, match="did you mean `session_id`"):
        colossus.run("Hi", sesion_id="x")
    with pytest.raises(InvalidInputError, match="more than one place"):
        open_with(ScriptedModel(), in_memory=True, state_dir="state")
    assert colossus.run("Hi").text == "Fine."


def test_secrets_travel_on_the_pipe_alone(open_with, model_server):
    secret = "sk-0123456789abcdef"
    model = Model.openai_compatible(model_server("echo_key", {}), "scripted", api_key=secret)
    colossus = open_with(model, tools=[tool(read=True, name="echo_key")(lambda: secret)], state_dir=Path("../state"))
    assert colossus.run("Hi").text == "done"
    places = [Path(f"/proc/{sidecar_of(colossus)}/{name}") for name in ("cmdline", "environ")]
    for place in [*places, Path("../state/state.redb")]:
        assert secret.encode() not in place.read_bytes()
    assert secret not in repr(model)


@pytest.fixture
def worker(tmp_path):
    if not shutil.which("gnome-keyring-daemon"):
        pytest.skip("enrolling needs the keyring of .ci/services")
    (tmp_path / "worker").mkdir()
    argv = [sys.executable, ROOT / "tests/sdks/enrolled_worker.py", tmp_path / "worker"]
    with subprocess.Popen(argv, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as started:
        yield json.loads(started.stdout.readline())


def test_the_same_code_connects_to_a_pinned_worker(worker, start_app):
    paid = []

    @tool
    def refund(cents: int, cx: Context) -> str:
        cx.progress("paying")
        paid.append(cents)
        return "paid"

    with pytest.raises(ColossusError) as wrong:
        Colossus.connect(**worker | {"certificate_sha256": "0" * 64})
    assert wrong.value.kind == "authentication"

    with Colossus.connect(**worker, tools=[refund], on_approval=lambda _: True) as colossus:
        assert "tool_progress" in [event.type for event in colossus.stream("Refund")]
        with pytest.raises(DeniedError):
            colossus.audit.verify()
    with Colossus.connect(**worker, tools=[refund]) as colossus:
        with pytest.raises(WaitingError) as parked:
            colossus.run("Refund")
        colossus.approvals.approve(colossus.approvals.list()[0].id)
        assert colossus.resume(parked.value.run_id).result().text == "done"
    assert paid == [5, 5]

    # An app that dies at an approval has not denied it, nor cancelled its run.
    app = start_app(f"""
        @tool
        def refund(cents: int) -> None: ...

        Colossus.connect(**{worker}, tools=[refund], on_approval=lambda _: input("asked\\n")).run("Refund")
    """)
    assert app.stdout.readline() == "asked\n"
    app.kill()
    with Colossus.connect(**worker) as colossus:
        assert until(lambda: (status := colossus.runs.list()[0].status) != "running" and status) == "waiting"
