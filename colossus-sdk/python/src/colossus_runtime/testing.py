"""A model that plays a script, for an app's own tests. Everything else is real."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Awaitable, Callable

from typing_extensions import Self, Unpack

from . import inputs, types
from ._errors import ColossusError

Answerer = Callable[[types.ScriptedRequest], inputs.ScriptedTurn | Awaitable[inputs.ScriptedTurn]]


class ScriptedModel:
    """Plays its turns in order. After them it answers by a function, or fails if it has none."""

    def __init__(self) -> None:
        self.requests: list[types.ScriptedRequest] = []
        """What it has been sent so far."""
        self._turns: deque[inputs.ScriptedTurn | ColossusError] = deque()
        self._answerer: Answerer | None = None
        self._lock = threading.Lock()

    def say(self, text: str) -> Self:
        """Adds a turn that answers."""
        return self.reply(text=text)

    def call(self, tool: str, arguments: object) -> Self:
        """Adds a turn that calls one tool."""
        return self.reply(calls=[{"tool": tool, "arguments": arguments}])

    def reply(self, **turn: Unpack[inputs.ScriptedTurn]) -> Self:
        """Adds any turn, such as a slow one, or one with several calls."""
        self._turns.append(turn)
        return self

    def fail(self, message: str, kind: types.ErrorKind = "provider") -> Self:
        """Adds a turn that fails, as a provider might."""
        self._turns.append(ColossusError(message, kind=kind))
        return self

    def answer(self, function: Answerer) -> Self:
        """Has a function give every turn that the script does not. Runs that go on at once need this."""
        self._answerer = function
        return self

    def _next_turn(self, request: types.ScriptedRequest) -> object:
        with self._lock:
            self.requests.append(request)
            turn = self._turns.popleft() if self._turns else None
        if isinstance(turn, ColossusError):
            raise turn
        if turn is not None:
            return turn
        if self._answerer:
            return self._answerer(request)
        raise ColossusError("the scripted model has no turn left", kind="provider", remedy="add one to its script")
