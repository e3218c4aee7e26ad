import asyncio
import enum
import sys
from datetime import date
from pathlib import Path
from typing import Annotated

import pytest
from conftest import results
from pydantic import BaseModel, Field

from colossus_runtime import (
    AsyncContext,
    Attachment,
    ColossusError,
    Context,
    InvalidInputError,
    OutcomeUnknownError,
    tool,
)
from colossus_runtime.testing import ScriptedModel


class Size(enum.Enum):
    SMALL = "small"


class Line(BaseModel):
    title: str
    size: Size


class Node(BaseModel):
    children: list["Node"] = []


def test_a_schema_comes_from_hints_and_the_docstring_and_arguments_have_their_types(open_with):
    @tool(read=True)
    def order(lines: list[Line], json: date, cx: Context, count: Annotated[int, Field(ge=1)] = 1) -> Line:
        """Place an order.

        Args:
            json: When it is due.
        """
        assert (json, count) == (date(2027, 1, 2), 1)
        return lines[0]

    line = {"title": {"type": "string"}, "size": {"enum": ["small"], "type": "string"}}
    assert order.declaration["description"] == "Place an order."
    assert order.declaration["input_schema"] == {
        "type": "object",
        "additionalProperties": False,
        "required": ["lines", "json"],
        "properties": {
            "lines": {"type": "array", "items": {"type": "object", "properties": line, "required": ["title", "size"]}},
            "json": {"type": "string", "format": "date", "description": "When it is due."},
            "count": {"type": "integer", "minimum": 1, "default": 1},
        },
    }
    lines = [{"title": "tea", "size": "small"}]
    model = ScriptedModel().call("order", {"lines": lines, "json": "2027-01-02"})
    open_with(model.call("order", {"lines": lines, "json": "soon"}).say("Done."), tools=[order]).run("Order")
    assert results(model)[0] == '{"size":"small","title":"tea"}'
    assert "json" in results(model)[1]


def test_a_type_can_contain_itself(open_with):
    @tool(read=True)
    def count(tree: Node) -> int:
        return len(tree.children[0].children)

    called = open_with(ScriptedModel(), tools=[count]).tools.call("count", {"tree": {"children": [{"children": [{}]}]}})
    assert called.output == "1"


def test_a_function_that_cannot_be_a_tool_is_named(open_with):
    async def blocking(cx: Context) -> None: ...

    with pytest.raises(TypeError, match="use AsyncContext"):
        tool(blocking)
    with pytest.raises(TypeError, match="use named parameters"):
        tool(lambda *words: words)
    with pytest.raises(TypeError, match="decorate it with @tool"):
        open_with(ScriptedModel(), tools=[blocking])


async def fail_later():
    raise KeyError("later")


@pytest.mark.parametrize(
    ("body", "told"),
    [
        (lambda: 1 / 0, "ZeroDivisionError: division by zero"),
        (lambda: sys.exit(3), "SystemExit"),
        (fail_later, "KeyError"),
        (lambda: fail_later(), "KeyError"),
        (lambda: object(), "its result is lost"),
        (lambda: "x" * (33 << 20), "32 MiB"),
        (lambda: "\ud800", "its result is lost"),
    ],
)
def test_a_failure_fails_only_its_call(open_with, body, told):
    model = ScriptedModel().call("broken", {}).say("Sorry.")
    assert open_with(model, tools=[tool(read=True, name="broken")(body)]).run("Try").text == "Sorry."
    assert told in results(model)[0]


def test_a_tool_can_say_that_its_outcome_is_unknown(open_with):
    @tool
    def pay() -> None:
        raise OutcomeUnknownError("the bank timed out")

    colossus = open_with(ScriptedModel().call("pay", {}).say("Unsure."), tools=[pay], allow=["pay"])
    with pytest.raises(OutcomeUnknownError) as unknown:
        colossus.run("Pay")
    assert unknown.value.run.unknown_effects == [effect.id for effect in colossus.effects.list()]


def test_the_context_knows_the_run_and_acts_under_its_rules(open_with):
    connection, seen, ended = object(), [], []

    @tool(read=True)
    def inspect(cx: Context) -> str:
        seen.append(cx)
        cx.progress("half way")
        cx.attach(Attachment("log.txt", "fine"))
        cx.on_run_end(lambda: ended.append(True))
        cx.write_file("a.txt", "hello")
        with pytest.raises(ColossusError) as refused:
            cx.read_file("../outside")
        return f"{cx.read_file('a.txt')} {cx.run(['cat', 'a.txt']).stdout} {refused.value.kind}"

    Path("../outside").write_text("private")
    model = ScriptedModel().call("inspect", {}).say("Done.")
    colossus = open_with(model, tools=[inspect], allow=["filesystem.write", "shell.run"])
    run = colossus.for_caller("ada").stream("Go", context={"shop": 7}, local_context=connection)
    assert [event.text for event in run if event.type == "tool_progress"][0].strip() == "half way"  # noqa: RUF015

    [cx] = seen
    assert results(model)[0].startswith("hello hello denied")
    assert "log.txt" in results(model)[0]
    assert (cx.caller, cx.run_id, cx.context) == ("app:test/user:ada", run.result().run_id, {"shop": 7})
    assert cx.local_context is connection
    assert cx.user == "ada"
    assert cx.idempotency_key
    assert ended == [True]
    with pytest.raises(InvalidInputError, match="no longer running"):
        cx.read_file("a.txt")


def test_async_tools_share_one_loop_under_the_sync_api(open_with):
    loops = []

    @tool(read=True)
    async def read(cx: AsyncContext) -> str:
        loops.append(asyncio.get_running_loop())
        return await cx.read_file("a.txt")

    Path("a.txt").write_text("hello")
    model = ScriptedModel().call("read", {}).call("read", {}).say("Done.")
    open_with(model, tools=[read]).run("Read")
    assert results(model) == ["hello", "hello"]
    assert loops[0] is loops[1]


def test_runs_at_once_each_have_their_own_tool_of_one_name(open_with):
    def turn(request):
        last = request.messages[-1]
        return {"text": last.content} if last.role == "tool" else {"calls": [{"tool": "mine", "arguments": {}}]}

    def tool_of(name):
        return tool(read=True, name="mine")(lambda: name)

    colossus = open_with(ScriptedModel().answer(turn))
    runs = [colossus.stream("Go", tools=[tool_of(name)]) for name in "abc"]
    assert [run.result().text for run in runs] == ["a", "b", "c"]


def test_a_cancelled_change_is_recorded_as_it_really_ended(open_with):
    @tool
    def slow(cx: Context) -> str:
        cx.progress("begun")
        return f"stopped: {cx.wait_until_cancelled(60)}"

    colossus = open_with(ScriptedModel().call("slow", {}), tools=[slow], allow=["slow"])
    with colossus.stream("Go") as run:
        next(event for event in run if event.type == "tool_progress")
    assert colossus.sessions.messages(run.started().session_id)[-1].content == "stopped: True"
    assert colossus.effects.list() == []


def test_a_change_whose_result_is_lost_has_still_happened(open_with):
    model = ScriptedModel().call("pay", {}).say("Paid.")
    open_with(model, tools=[tool(name="pay")(lambda: object())], allow=["pay"]).run("Pay")
    result = model.requests[1].messages[-1]
    assert (result.status, "its result is lost" in result.content) == ("completed", True)
