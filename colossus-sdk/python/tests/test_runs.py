import base64
import os
import re
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import ROOT, results, until
from pydantic import BaseModel, field_validator

from colossus_runtime import (
    Attachment,
    ColossusError,
    DeniedError,
    Hook,
    InvalidInputError,
    NotFoundError,
    Refuse,
    Rewrite,
    WaitingError,
    tool,
    types,
)
from colossus_runtime.testing import ScriptedModel

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


@tool(read=True)
def find_order(id: int) -> str:
    """Find an order."""
    return "shipped"


@tool
def refund(cents: int) -> str:
    """Pay a customer back."""
    return f"paid {cents}"


def test_the_readmes_first_program(model_server, capsys):
    program = re.findall(r"```python\n(.*?)```", (ROOT / "colossus-sdk/python/README.md").read_text(), re.DOTALL)[0]
    exec(program.replace("http://127.0.0.1:11434/v1", model_server("find_order", {"id": 7})), {})  # noqa: S102
    assert capsys.readouterr().out == "done\n"


def test_a_session_goes_on_and_the_model_has_only_the_apps_tools(open_with):
    model = ScriptedModel().call("find_order", {"id": 7}).say("It has shipped.").say("Yes.")
    colossus = open_with(model, tools=[find_order], instructions="Be brief.")
    first = colossus.run("Where is order 7?")
    second = colossus.run("Sure?", session_id=first.session_id)

    assert (first.text, second.text) == ("It has shipped.", "Yes.")
    assert model.requests[0].tools == ["find_order"]
    assert "Be brief." in model.requests[0].instructions
    roles = [message.role for message in colossus.sessions.messages(first.session_id)]
    assert roles == ["user", "assistant", "tool", "assistant", "user", "assistant"]
    assert colossus.audit.verify().ok


def test_a_stream_has_typed_events_and_a_watch_goes_on_from_its_cursor(open_with):
    colossus = open_with(ScriptedModel().call("find_order", {"id": 7}).say("On its way"), tools=[find_order])
    run = colossus.stream("Where?")
    events = list(run)
    assert isinstance(events[0], types.StartedEvent)
    assert isinstance(events[-1], types.FinishedEvent)
    assert [event.content for event in events if event.type == "tool_result"] == ["shipped"]
    assert "".join(event.text for event in events if event.type == "text") == run.result().text == "On its way"

    watch = colossus.runs.watch(run.started().run_id)
    next(event for event in watch if event.type == "tool_result")
    rest = [event.type for event in colossus.runs.watch(run.started().run_id, after=watch.cursor)]
    assert "tool_result" not in rest
    assert "text" in rest


def test_a_run_that_fails_raises_with_its_kind_remedy_and_id(open_with):
    colossus = open_with(ScriptedModel().fail("no money", "no_credit"))
    with pytest.raises(ColossusError, match="no money") as failed:
        list(colossus.stream("Hi").text())
    assert failed.value.kind == "no_credit"
    assert colossus.runs.get(failed.value.run_id).status == failed.value.run.status == "failed"

    with pytest.raises(ColossusError) as empty:
        colossus.run("Hi")
    assert "add one to its script" in str(empty.value)
    with pytest.raises(InvalidInputError) as blank:
        colossus.stream(" ").started()
    assert blank.value.run_id is None


def test_typed_output_is_corrected_and_then_validated(open_with):
    class Triage(BaseModel):
        level: int

        @field_validator("level")
        @classmethod
        def is_odd(cls, level):
            assert level % 2
            return level

    colossus = open_with(ScriptedModel().say('{"level": "x"}').say('{"level": 3}').say('{"level": 2}').say("[1, 2]"))
    assert colossus.run("Triage", output=Triage).output == Triage(level=3)
    with pytest.raises(ColossusError) as misfit:
        colossus.run("Triage", output=Triage)
    assert misfit.value.kind == "invalid_output"
    assert misfit.value.run_id
    assert colossus.run("Count", output=list[int]).output == [1, 2]


def test_attachments_reach_the_model(open_with):
    Path("dot.png").write_bytes(PNG)
    model = ScriptedModel().say("Seen.")
    open_with(model).run("Look", attachments=[Attachment.from_path("dot.png"), Attachment("note.txt", "é")])
    assert [sent.media_type for sent in model.requests[0].messages[0].attachments] == ["image/png", "text/plain"]


def test_steering_and_cancelling(open_with):
    steered = threading.Event()

    @tool(read=True)
    def wait() -> bool:
        return steered.wait(60)

    model = ScriptedModel().call("wait", {}).say("Bref.").reply(text="a b " * 500, delay_ms=100).say("Free.")
    colossus = open_with(model, tools=[wait])
    run = colossus.stream("Go")
    next(event for event in run if event.type == "tool_call")
    run.steer("In French")
    steered.set()
    session = run.result().session_id
    assert run.steer("Too late") is False
    assert "In French" in model.requests[1].messages[-1].content

    with colossus.stream("More", session_id=session) as slow:
        next(slow.text())
    with pytest.raises(ColossusError) as stopped:
        slow.result()
    assert stopped.value.kind == "cancelled"
    assert colossus.run("Again", session_id=session).text == "Free."


def test_callers_see_only_their_own_and_have_only_their_tools(open_with):
    model = ScriptedModel().say("Hello.")
    colossus = open_with(model, tools=[find_order, refund])
    shop = colossus.for_caller("acme")
    with shop.for_caller("alice", tools=["find_order"]) as alice:
        finished = alice.run("Hi")
    assert finished.run.caller == "app:test/user:acme/user:alice"
    assert model.requests[0].tools == ["find_order"]
    assert [run.id for run in shop.runs.list(within=True)] == [finished.run_id]
    with pytest.raises(NotFoundError):
        colossus.for_caller("bob").runs.get(finished.run_id)
    with pytest.raises(DeniedError):
        alice.audit.verify()


@pytest.mark.parametrize(
    ("answer", "is_paid"),
    [(lambda _: True, True), (lambda _: "approve", True), (lambda _: False, False), (lambda _: "yes", False)]
    + [(lambda _: 1 / 0, False), (None, False)],
)
def test_only_a_clear_yes_approves(open_with, answer, is_paid):
    model = ScriptedModel().call("refund", {"cents": 5}).say("Done.")
    finished = open_with(model, tools=[refund], on_approval=answer).run("Refund")
    assert (results(model) == ["paid 5"]) == is_paid
    assert finished.run.denied_calls == (not is_paid)


def test_prompts_are_asked_in_the_thread_that_waits(open_with):
    asked = []

    def note(given, answer):
        asked.append((given, threading.current_thread()))
        return answer

    model = ScriptedModel().call("user.ask", {"question": "How much?"}).call("refund", {"cents": 5}).say("Done.")
    open_with(
        model,
        tools=[refund],
        on_question=lambda question: note(question, "five"),
        on_approval=lambda approval: note(approval.request.arguments, True),
    ).run("Refund")
    assert asked == [("How much?", threading.current_thread()), ({"cents": 5}, threading.current_thread())]
    assert results(model) == ["five", "paid 5"]


def test_a_deferred_approval_outlives_its_process(open_with):
    first = open_with(ScriptedModel().call("refund", {"cents": 40}), tools=[refund], approval_mode="defer")
    with pytest.raises(WaitingError) as parked:
        first.for_caller("ada").run("Refund")
    first.close()

    model = ScriptedModel().say("Refunded.")
    colossus = open_with(model, tools=[refund], approval_mode="defer")
    [approval] = colossus.approvals.list(within=True)
    colossus.approvals.approve(approval.id, arguments={"cents": 25})
    assert colossus.resume(parked.value.run_id).result().text == "Refunded."
    assert "paid 25" in results(model)[0]


def test_hooks_rewrite_and_refuse(open_with):
    @Hook.before_prompt
    def mask(text, cx):
        return Rewrite(text.replace("4242", "****"))

    @Hook.after_tool
    async def shout(use, result, cx):
        return Rewrite(f"{use.tool}: {result.content.upper()}")

    no_nines = Hook.before_tool(lambda use, cx: Refuse("not nine") if use.arguments["id"] == 9 else None, "no_nines")
    model = ScriptedModel().call("find_order", {"id": 9}).call("find_order", {"id": 7}).say("secret").say("secret")
    colossus = open_with(model, tools=[find_order], hooks=[mask, no_nines, shout.only_for("find_order")])
    finished = colossus.run("Card 4242", hooks=[Hook.on_answer(lambda text, cx: Rewrite("public"), "censor")])

    assert model.requests[0].messages[0].content == "Card ****"
    assert "not nine" in results(model)[0]
    assert results(model)[1] == "find_order: SHIPPED"
    assert finished.text == "public"
    with pytest.raises(DeniedError):
        colossus.run("Hi", hooks=[Hook.before_prompt(lambda text, cx: False, "unclear")])


def test_an_edit_is_undone(open_with):
    model = ScriptedModel().call("filesystem.write", {"path": "a.txt", "content": "new"}).say("Done.")
    Path("a.txt").write_text("old")
    colossus = open_with(model, builtin_tools=["files"], allow=["filesystem.write"])
    finished = colossus.run("Edit")
    assert Path("a.txt").read_text() == "new"
    assert colossus.runs.undo(finished.run_id).restored == ["a.txt"]
    assert Path("a.txt").read_text() == "old"


def test_a_workflow_calls_the_apps_tool(open_with):
    colossus = open_with(ScriptedModel(), tools=[find_order])
    colossus.workflow.register(
        definition={
            "apiVersion": "colossus.dev/v1alpha1",
            "kind": "Workflow",
            "metadata": {"name": "track", "version": "1.0.0"},
            "capabilities": ["find_order"],
            "steps": [
                {"id": "ask", "type": "approval", "prompt": "Look?"},
                {"id": "find", "type": "tool", "tool": "find_order", "arguments": {"id": 7}},
                {"id": "tell", "type": "emit", "value": {"state": "${{ steps.find.output }}"}},
            ],
        }
    )
    waiting = colossus.workflow.run("track", "1.0.0").result()
    assert waiting.waiting[0].prompt == "Look?"
    done = colossus.workflow.input(waiting.id, True).result()
    assert done.status == "completed"
    assert "shipped" in str(done.outputs)


@pytest.mark.skipif("COLOSSUS_TEST_PARTS" not in os.environ, reason="needs the MCP servers of .ci/services")
def test_a_real_mcp_server_still_needs_approvals(open_with):
    script = Path(
        os.environ["COLOSSUS_TEST_PARTS"], "node_modules/@modelcontextprotocol/server-everything/dist/index.js"
    )
    call = {"server": "all", "tool": "echo", "arguments": {"message": "hi"}}
    model = ScriptedModel().call("mcp.call", call).say("Done.")
    asked = []
    servers = {"all": {"command": "node", "args": [str(script)]}}
    colossus = open_with(model, mcp_servers=servers, on_approval=lambda approval: not asked.append(approval))
    colossus.run("Echo")
    assert "Echo: hi" in results(model)[0]
    assert asked


def test_many_threads_share_a_handle(open_with):
    model = ScriptedModel().answer(lambda request: {"text": request.messages[-1].content})
    colossus = open_with(model)
    prompts = [f"run {number}" for number in range(20)]
    with ThreadPoolExecutor(20) as pool:
        assert list(pool.map(lambda prompt: colossus.run(prompt).text, prompts)) == prompts


def test_replies_have_python_names_and_types(open_with):
    colossus = open_with(ScriptedModel().say("Hi."))
    finished = colossus.run("Hi")
    assert colossus.config.effective().access_profile == "development"
    assert colossus.runs.show(finished.run_id).timeline[0].action == "provider.generate"
    assert colossus.audit.show(from_=2, limit=1)[0].sequence == 2
    assert colossus.sessions.latest().created_at.tzinfo
    assert colossus.budget.usage(by_day=True)[0].tokens > 0
    assert colossus.state.doctor().ready


def test_a_stream_that_is_dropped_half_read_is_cancelled_whatever_its_callers_scopes(open_with):
    colossus = open_with(ScriptedModel().reply(text="a b " * 5000, delay_ms=100))
    for _ in colossus.for_caller("ada", scopes=["runs:execute"]).stream("Go").text():
        break
    until(lambda: colossus.runs.list(within=True, status="cancelled"))


def test_an_approval_is_asked_while_its_follower_is_busy(open_with):
    model = ScriptedModel().reply(calls=[{"tool": "refund", "arguments": {"cents": 5}}], delay_ms=50).say("Done.")
    colossus = open_with(model, tools=[refund], on_approval=lambda _: True)
    run = colossus.stream("Refund")
    colossus.runs.watch(run.started().run_id).result()
    assert results(model) == ["paid 5"]
