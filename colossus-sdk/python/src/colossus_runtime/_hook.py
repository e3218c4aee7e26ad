"""Functions that check prompts, tool calls and answers."""

from __future__ import annotations

import inspect
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeAlias

from . import inputs, types
from ._call import Json
from ._context import AsyncContext, BaseContext, Context
from ._record import read_as


@dataclass(frozen=True)
class Refuse:
    """Stops what a hook was asked about. A tool is not run or, if it has run, its output is withheld."""

    reason: str


@dataclass(frozen=True)
class Rewrite:
    """Puts something else in its place: a tool's arguments before it runs, and otherwise a text."""

    value: object


Decision: TypeAlias = Refuse | Rewrite | None
TextHook: TypeAlias = Callable[[str, Context], Decision] | Callable[[str, AsyncContext], Awaitable[Decision]]
BeforeTool: TypeAlias = (
    Callable[[types.ToolUse, Context], Decision] | Callable[[types.ToolUse, AsyncContext], Awaitable[Decision]]
)
AfterTool: TypeAlias = (
    Callable[[types.ToolUse, types.ToolResult, Context], Decision]
    | Callable[[types.ToolUse, types.ToolResult, AsyncContext], Awaitable[Decision]]
)


@dataclass(frozen=True)
class Hook:
    """A function that returns `None` to allow something, or a `Refuse` or a `Rewrite`. If it raises, it refuses.

    Each static method can be used as a decorator.
    """

    name: str
    """What the journal and the model are told of it."""
    point: inputs.HookPoint
    function: Callable[..., object]
    tools: Sequence[str] | None = None

    @staticmethod
    def before_prompt(function: TextHook, name: str | None = None) -> Hook:
        """Sees a prompt, an attached text or a steering message before it is stored."""
        return Hook(name or function.__name__, "before_prompt", function)

    @staticmethod
    def before_tool(function: BeforeTool, name: str | None = None) -> Hook:
        """Sees a call's arguments before any rule or approver does."""
        return Hook(name or function.__name__, "before_tool", function)

    @staticmethod
    def after_tool(function: AfterTool, name: str | None = None) -> Hook:
        """Sees a call's result before the model does."""
        return Hook(name or function.__name__, "after_tool", function)

    @staticmethod
    def on_answer(function: TextHook, name: str | None = None) -> Hook:
        """Sees what a model has said before anyone else does."""
        return Hook(name or function.__name__, "on_answer", function)

    def only_for(self, *tools: str) -> Hook:
        """Returns the same hook, for only these tools."""
        return replace(self, tools=tools)

    @property
    def is_async(self) -> bool:
        return inspect.iscoroutinefunction(self.function)

    @property
    def declaration(self) -> inputs.ClientHook:
        return {"name": self.name, "point": self.point, "only_for": self.tools}

    def _invoke(self, request: Json, context: BaseContext) -> object:
        if "text" in request:
            return self.function(request["text"], context)
        tool_use = read_as(types.ToolUse, request["tool_use"])
        if "result" in request:
            return self.function(tool_use, read_as(types.ToolResult, request["result"]), context)
        return self.function(tool_use, context)


def hook_answer(decision: object) -> inputs.HookAnswer:
    match decision:
        case None:
            return {"decision": "allow"}
        case Refuse(reason):
            return {"decision": "refuse", "reason": reason}
        case Rewrite(value):
            return {"decision": "rewrite", "value": value}
    raise TypeError(f"a hook returned a {type(decision).__name__}; return None, Refuse or Rewrite")
