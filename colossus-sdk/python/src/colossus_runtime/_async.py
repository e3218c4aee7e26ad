"""The API for asyncio."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator, Callable, Generator
from typing import Any, TypeVar, overload

from typing_extensions import Self, Unpack

from . import types
from ._async_calls import AsyncStream
from ._async_operations import AsyncOperations, AsyncRunsOperations
from ._client import Sidecar
from ._errors import InvalidInputError
from ._finished import Finished, finished_from
from ._options import CallerOptions, ConnectOptions, OpenOptions, ResumeOptions, RunOptions, StrPath
from ._pages import AsyncPages
from ._waiting import reply_of_async, wait_until_async

T = TypeVar("T")


class AsyncColossus(AsyncOperations):
    """The same as `Colossus`, for asyncio. Your `async` functions run on the loop that opened it."""

    @staticmethod
    def open_workspace(path: StrPath, *, app: str | None, **options: Unpack[OpenOptions]) -> Opening:
        """Opens a folder for an agent to work in. Use it with `await` or with `async with`.

        Args:
            app: Your app's id, such as `com.example.support`, under which its state is kept. With
                `None`, the configuration and the state are those of the `colossus` command.
        """
        return Opening(lambda loop: Sidecar.for_workspace(path, {"app": app, **options}, loop))

    @staticmethod
    def connect(
        directory: StrPath, *, instance_id: str, certificate_sha256: str, bearer: str, **options: Unpack[ConnectOptions]
    ) -> Opening:
        """Connects to the worker that publishes itself in `directory`, as an enrolled application.

        Take `instance_id` and `certificate_sha256` from the enrollment, and never from that directory.
        """
        pin = {"directory": directory, "instance_id": instance_id, "certificate_sha256": certificate_sha256}
        return Opening(lambda loop: Sidecar("connect", [], {**pin, "bearer": bearer, **options}, loop))

    @overload
    async def run(self, prompt: str, **options: Unpack[RunOptions]) -> Finished[str]: ...
    @overload
    async def run(self, prompt: str, *, output: type[T], **options: Unpack[RunOptions]) -> Finished[T]: ...
    async def run(self, prompt: str, *, output: Any = str, **options: Unpack[RunOptions]) -> Finished[Any]:
        """Makes a run, and raises unless it completes. `output` is the type that its answer must have."""
        call = self._client.start_run(prompt, output, options, keeps_events=False)
        return finished_from(await reply_of_async(call), output)

    @overload
    def stream(self, prompt: str, **options: Unpack[RunOptions]) -> AsyncRun[str]: ...
    @overload
    def stream(self, prompt: str, *, output: type[T], **options: Unpack[RunOptions]) -> AsyncRun[T]: ...
    def stream(self, prompt: str, *, output: Any = str, **options: Unpack[RunOptions]) -> AsyncRun[Any]:
        """Starts a run, and returns at once with the means to follow it."""
        return AsyncRun(self._client, self._client.start_run(prompt, output, options, keeps_events=True), output)

    @overload
    def resume(self, run_id: str, **options: Unpack[ResumeOptions]) -> AsyncRun[str]: ...
    @overload
    def resume(self, run_id: str, *, output: type[T], **options: Unpack[ResumeOptions]) -> AsyncRun[T]: ...
    def resume(self, run_id: str, *, output: Any = str, **options: Unpack[ResumeOptions]) -> AsyncRun[Any]:
        """Continues a run that waits, has failed or was interrupted."""
        return AsyncRun(self._client, self._client.resume_run(run_id, options), output)

    def for_caller(self, user: str, **limits: Unpack[CallerOptions]) -> Self:
        """Returns a cheap handle for a user or a tenant, which sees only that caller's records."""
        return type(self)(self._client.for_caller(user, limits))

    @property
    def ai_sdk(self) -> AsyncPages:
        """Answers a page that uses the Vercel AI SDK's `useChat`."""
        return AsyncPages(self._client, "ai-sdk")

    @property
    def ag_ui(self) -> AsyncPages:
        """Answers a page that speaks AG-UI."""
        return AsyncPages(self._client, "ag-ui")

    @property
    def warnings(self) -> list[str]:
        """What a person should know, such as that the sandbox is off or that an outcome is unknown."""
        return list(self._client.sidecar.opened["warnings"])

    async def close(self) -> None:
        """Interrupts what is running so that it can be resumed, and ends the sidecar.

        A change that has begun gets 30 seconds to end. On a handle from `for_caller`, this does nothing.
        """
        if self._client.callers:
            return
        sidecar = self._client.sidecar
        try:
            if shutdown := sidecar.start_shutdown():
                await wait_until_async(shutdown, lambda: False)
        finally:
            sidecar.end()
        await asyncio.to_thread(sidecar.wait)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


class Opening:
    """A workspace that is to be opened. Use it with `await` or with `async with`."""

    def __init__(self, start: Callable[[asyncio.AbstractEventLoop], Sidecar]) -> None:
        self._start = start

    def __await__(self) -> Generator[Any, None, AsyncColossus]:
        return self._open().__await__()

    async def __aenter__(self) -> AsyncColossus:
        self._colossus = await self._open()
        return self._colossus

    async def __aexit__(self, *_: object) -> None:
        await self._colossus.close()

    async def _open(self) -> AsyncColossus:
        sidecar = self._start(asyncio.get_running_loop())
        try:
            return AsyncColossus(sidecar.accept(await reply_of_async(sidecar.first_call)))
        except BaseException:
            sidecar.end()
            raise


class AsyncRun(AsyncStream[Finished[T]]):
    """A run that is under way. Iterate over it for its events. The iteration raises unless it completes."""

    async def __aiter__(self) -> AsyncIterator[types.StreamEvent]:
        async for event in super().__aiter__():
            yield event
        await self.result()

    def text(self) -> AsyncIterator[str]:
        """Yields only the pieces of the model's text."""
        return (event.text async for event in self if event.type == "text")

    async def result(self) -> Finished[T]:
        """Waits for its end, and raises unless it has completed. Awaiting the run does the same."""
        return finished_from(await reply_of_async(self._call), self._reply_type)

    async def started(self) -> types.StartedEvent:
        """Waits until it has been accepted, and returns its ids."""
        await wait_until_async(self._call, lambda: self._call.started)
        return types.StartedEvent.model_validate(self._call.started or self._call.reply())

    async def steer(self, message: str) -> bool:
        """Gives its model a message at the next turn. Returns false if the run has ended first."""
        run_id = (await self.started()).run_id
        try:
            await AsyncRunsOperations(self._client).steer(run_id, message)
        except InvalidInputError:
            if not message.strip():
                raise
            return False
        return True
