"""Calls of operations under asyncio."""

from __future__ import annotations

from collections.abc import AsyncIterator, Generator
from typing import Any, Generic, TypeVar

from typing_extensions import Self

from . import types
from ._call import Call, Json
from ._client import Client
from ._record import read_as
from ._waiting import events_of_async, reply_of_async, wait_until_async

T = TypeVar("T")


class AsyncStream(Generic[T]):
    """An operation that is under way. Iterate over it for its events, and await it for its reply.

    Leaving its `async with` block cancels it, and so does cancelling a task that waits for it.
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

    async def __aiter__(self) -> AsyncIterator[types.StreamEvent]:
        self._is_read = True
        async for notification in events_of_async(self._call):
            self.cursor = notification["cursor"]
            yield read_as(types.StreamEvent, notification["event"])

    async def result(self) -> T:
        """Waits for the reply."""
        reply: T = read_as(self._reply_type, await reply_of_async(self._call))
        return reply

    def __await__(self) -> Generator[Any, None, T]:
        return self.result().__await__()

    def cancel(self) -> None:
        """Cancels its run, or stops its other work. Its last events and its reply still come."""
        self._call.cancel()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.cancel()
        await wait_until_async(self._call, lambda: False)


class AsyncGroup:
    """The operations whose names start with the same word."""

    def __init__(self, client: Client) -> None:
        self._client = client

    async def _call(self, operation: str, reply_type: object, required: Json, optional: Json) -> Any:
        return read_as(reply_type, await reply_of_async(self._client.start_operation(operation, required, optional)))

    def _stream(self, operation: str, reply_type: object, required: Json, optional: Json) -> AsyncStream[Any]:
        call = self._client.start_operation(operation, required, optional, keeps_events=True)
        return AsyncStream(self._client, call, reply_type)
