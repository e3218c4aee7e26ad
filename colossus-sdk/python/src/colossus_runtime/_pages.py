"""The requests of a chat page, for the sync and the async API."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence

from typing_extensions import Unpack

from . import inputs
from ._call import Call, Json
from ._client import Client
from ._errors import ColossusError, SidecarError, logger
from ._options import Terms
from ._waiting import events_of, events_of_async, wait_until, wait_until_async


class BaseResponse:
    """The head of an HTTP response. An error is a response too, with only what a browser may see."""

    def __init__(self, client: Client, call: Call) -> None:
        if not call.events:
            call.reply()
        head = call.events.popleft()["event"]
        self.status: int = head["status"]
        self.headers: dict[str, str] = head["headers"]
        self._client = client
        self._call = call

    def __del__(self) -> None:
        # A framework drops the body when the browser hangs up. The run goes on.
        if call := getattr(self, "_call", None):
            call.cancel()

    def _report(self, error: ColossusError) -> None:
        if isinstance(error, SidecarError):
            raise error
        logger.warning("a page's request failed: %s", error)


class PageResponse(BaseResponse):
    """An HTTP response. Iterate over it for its body."""

    def __iter__(self) -> Iterator[bytes]:
        try:
            for notification in events_of(self._call):
                yield notification["event"]["text"].encode()
        except ColossusError as error:
            self._report(error)


class AsyncPageResponse(BaseResponse):
    """An HTTP response. Iterate over it for its body."""

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for notification in events_of_async(self._call):
                yield notification["event"]["text"].encode()
        except ColossusError as error:
            self._report(error)


class BasePages:
    def __init__(self, client: Client, protocol: inputs.PageProtocol) -> None:
        self._client = client
        self._protocol = protocol

    def _start(self, method: str, request: Json) -> Call:
        return self._client.start(method, {"protocol": self._protocol, **request}, keeps_events=True)


class Pages(BasePages):
    """Answers a chat page in one protocol. The id of its chat is that of a session."""

    def post(self, body: str | bytes, *, may_answer: Sequence[str] = (), **terms: Unpack[Terms]) -> PageResponse:
        """Starts a run with the page's message, or resumes one with its answers, and streams that run.

        Args:
            body: The body of the page's request.
            may_answer: The actions whose approvals this user may answer.
        """
        return self._respond("page.post", {"body": text_of(body), "may_answer": may_answer, "run": terms})

    def reconnect(self, session_id: str, last_event_id: str | None = None) -> PageResponse:
        """Streams the session's latest run, from its start or from the header `Last-Event-ID`."""
        return self._respond("page.reconnect", {"session_id": session_id, "last_event_id": last_event_id})

    def messages(self, session_id: str) -> PageResponse:
        """Gives the session's messages as JSON, for a page that has just loaded."""
        return self._respond("page.messages", {"session_id": session_id})

    def _respond(self, method: str, request: Json) -> PageResponse:
        call = self._start(method, request)
        wait_until(call, lambda: call.events)
        return PageResponse(self._client, call)


class AsyncPages(BasePages):
    """The same as `Pages`, under asyncio."""

    async def post(
        self, body: str | bytes, *, may_answer: Sequence[str] = (), **terms: Unpack[Terms]
    ) -> AsyncPageResponse:
        """Starts a run with the page's message, or resumes one with its answers, and streams that run.

        Args:
            body: The body of the page's request.
            may_answer: The actions whose approvals this user may answer.
        """
        return await self._respond("page.post", {"body": text_of(body), "may_answer": may_answer, "run": terms})

    async def reconnect(self, session_id: str, last_event_id: str | None = None) -> AsyncPageResponse:
        """Streams the session's latest run, from its start or from the header `Last-Event-ID`."""
        return await self._respond("page.reconnect", {"session_id": session_id, "last_event_id": last_event_id})

    async def messages(self, session_id: str) -> AsyncPageResponse:
        """Gives the session's messages as JSON, for a page that has just loaded."""
        return await self._respond("page.messages", {"session_id": session_id})

    async def _respond(self, method: str, request: Json) -> AsyncPageResponse:
        call = self._start(method, request)
        await wait_until_async(call, lambda: call.events)
        return AsyncPageResponse(self._client, call)


def text_of(body: str | bytes) -> str:
    return body if isinstance(body, str) else body.decode(errors="replace")
