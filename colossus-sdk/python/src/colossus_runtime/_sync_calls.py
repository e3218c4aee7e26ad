"""Calls of operations that block."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Generic, TypeVar

from typing_extensions import Self

from . import types
from ._call import Call, Json
from ._client import Client
from ._record import read_as
from ._waiting import events_of, reply_of, stop

T = TypeVar("T")


class Stream(Generic[T]):
    """An operation that is under way. Iterate over it for its events.

    Leaving its `with` block cancels it, and so does Ctrl-C while you wait for it.
    """

    def __init__(self, client: Client, call: Call, reply_type: object) -> None:
        self.cursor: str | None = None
        """For `runs.watch`, the place after the latest event, from which another watch can go on."""
        self._client = client
        self._call = call
        self._reply_type = reply_type
        self._is_read = False

    def __del__(self) -> None:
        # Whoever has begun to read it, and then drops it, no longer wants it.
        if self._is_read:
            self.cancel()

    def __iter__(self) -> Iterator[types.StreamEvent]:
        self._is_read = True
        for notification in events_of(self._call):
            self.cursor = notification["cursor"]
            yield read_as(types.StreamEvent, notification["event"])

    def result(self) -> T:
        """Waits for the reply."""
        reply: T = read_as(self._reply_type, reply_of(self._call))
        return reply

    def cancel(self) -> None:
        """Cancels its run, or stops its other work. Its last events and its reply still come."""
        self._call.cancel()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        stop(self._call)


class Group:
    """The operations whose names start with the same word."""

    def __init__(self, client: Client) -> None:
        self._client = client

    def _call(self, operation: str, reply_type: object, required: Json, optional: Json) -> Any:
        return read_as(reply_type, reply_of(self._client.start_operation(operation, required, optional)))

    def _stream(self, operation: str, reply_type: object, required: Json, optional: Json) -> Stream[Any]:
        call = self._client.start_operation(operation, required, optional, keeps_events=True)
        return Stream(self._client, call, reply_type)
