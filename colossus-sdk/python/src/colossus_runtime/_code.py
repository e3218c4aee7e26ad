"""The tools and hooks that a workspace or one run has in this process."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from ._call import Json
from ._errors import InvalidInputError
from ._hook import Hook
from ._tool import Tool


class Code:
    """Tools and hooks, as the sidecar names them in its requests."""

    def __init__(self, tools: Iterable[Tool[..., Any]], hooks: Iterable[Hook]) -> None:
        self.tools: dict[str, Tool[..., Any]] = {}
        self.hooks: dict[str, Hook] = {}
        for tool in tools:
            if not isinstance(tool, Tool):
                raise TypeError(f"{tool!r} is no tool; decorate it with @tool")
            if self.tools.setdefault(tool.name, tool) is not tool:
                raise InvalidInputError(f"two tools are called {tool.name}", remedy="give one another name")
        for hook in hooks:
            if not isinstance(hook, Hook):
                raise TypeError(f"{hook!r} is no hook; decorate it with a method of Hook")
            if self.hooks.setdefault(hook.name, hook) is not hook:
                raise InvalidInputError(f"two hooks are called {hook.name}", remedy="give one another name")

    def declarations(self) -> Json:
        declared = {
            "tools": [tool.declaration for tool in self.tools.values()],
            "hooks": [hook.declaration for hook in self.hooks.values()],
        }
        return {kind: items for kind, items in declared.items() if items}


class RunCode(Code):
    """What one run has of its own."""

    def __init__(self, tools: Iterable[Tool[..., Any]], hooks: Iterable[Hook], local_context: object) -> None:
        super().__init__(tools, hooks)
        self.local_context = local_context

    def options(self, call_id: int) -> Json:
        return self.declarations() | {"local_context": None if self.local_context is None else call_id}
