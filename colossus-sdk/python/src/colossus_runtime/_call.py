"""The state of one call, which the reading thread fills and any thread or task waits for."""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from ._errors import ColossusError

if TYPE_CHECKING:
    from ._code import RunCode

Json = dict[str, Any]

PROMPT_WAIT_SECONDS = 2


class Call:
    """A call that has been sent. Its events wait here, so that one which is not read holds up no other."""

    def __init__(self, id: int, cancel: Callable[[], None], keeps_events: bool, code: RunCode | None) -> None:
        self.id = id
        self.cancel = cancel
        self.code = code
        self.changed = threading.Condition()
        self.events: deque[Json] = deque()
        self.started: Json | None = None
        """The event with the ids of the run that it has started."""
        self.has_ended = False
        self.prompts: deque[Callable[[], None]] = deque()
        """The approvals and questions for a thread that follows the call."""
        self.is_followed = False
        """Whether a thread has waited for it."""
        self._keeps_events = keeps_events
        self._reply: Any = None
        self._error: ColossusError | None = None
        self._wakers: list[Callable[[], None]] = []

    def add_event(self, notification: Json) -> None:
        is_start = notification["event"]["type"] == "started"
        if not (is_start or self._keeps_events):
            return
        with self.changed:
            if is_start and not self.started:
                self.started = notification["event"]
            self.events.append(notification)
            self._wake()

    def show_prompt(self, prompt: Callable[[], None]) -> None:
        """Has the thread that follows the call run a prompt, since `input()` and Ctrl-C work there.

        If that thread is busy with something else, this one runs it.
        """
        with self.changed:
            if self.is_followed:
                self.prompts.append(prompt)
                self._wake()
                if self.changed.wait_for(lambda: prompt not in self.prompts, PROMPT_WAIT_SECONDS):
                    return
                self.prompts.remove(prompt)
        prompt()

    def end(self, reply: Any, error: ColossusError | None) -> None:
        with self.changed:
            if error and self.started and not error.run_id:
                error.run_id = self.started["run_id"]
                error.session_id = self.started["session_id"]
            self._reply = reply
            self._error = error
            self.has_ended = True
            self._wake()

    def reply(self) -> Any:
        """Returns the reply of a call that has ended, or raises its error."""
        if self._error:
            raise self._error
        return self._reply

    def on_change(self, waker: Callable[[], None]) -> None:
        """Has `waker` called once, at the next change. Hold `changed` for this."""
        self._wakers.append(waker)

    def _wake(self) -> None:
        self.changed.notify_all()
        while self._wakers:
            self._wakers.pop()()
