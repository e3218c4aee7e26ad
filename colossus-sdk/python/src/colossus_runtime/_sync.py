"""The API that blocks."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, TypeVar, overload

from typing_extensions import Self, Unpack

from . import types
from ._client import Sidecar
from ._errors import InvalidInputError
from ._finished import Finished, finished_from
from ._options import CallerOptions, ConnectOptions, OpenOptions, ResumeOptions, RunOptions, StrPath
from ._pages import Pages
from ._sync_calls import Stream
from ._sync_operations import Operations, RunsOperations
from ._waiting import reply_of, wait_until

T = TypeVar("T")


class Colossus(Operations):
    """An open workspace, for one caller. Any thread can use it.

    Each operation is a method of a group, such as `colossus.sessions.list()`.
    """

    @classmethod
    def open_workspace(cls, path: StrPath, *, app: str | None, **options: Unpack[OpenOptions]) -> Self:
        """Opens a folder for an agent to work in.

        Args:
            app: Your app's id, such as `com.example.support`, under which its state is kept. With
                `None`, the configuration and the state are those of the `colossus` command.
        """
        return cls._open(Sidecar.for_workspace(path, {"app": app, **options}, None))

    @classmethod
    def connect(
        cls,
        directory: StrPath,
        *,
        instance_id: str,
        certificate_sha256: str,
        bearer: str,
        **options: Unpack[ConnectOptions],
    ) -> Self:
        """Connects to the worker that publishes itself in `directory`, as an enrolled application.

        Take `instance_id` and `certificate_sha256` from the enrollment, and never from that directory.
        """
        pin = {"directory": directory, "instance_id": instance_id, "certificate_sha256": certificate_sha256}
        return cls._open(Sidecar("connect", [], {**pin, "bearer": bearer, **options}, None))

    @classmethod
    def _open(cls, sidecar: Sidecar) -> Self:
        try:
            return cls(sidecar.accept(reply_of(sidecar.first_call)))
        except BaseException:
            sidecar.end()
            raise

    @overload
    def run(self, prompt: str, **options: Unpack[RunOptions]) -> Finished[str]: ...
    @overload
    def run(self, prompt: str, *, output: type[T], **options: Unpack[RunOptions]) -> Finished[T]: ...
    def run(self, prompt: str, *, output: Any = str, **options: Unpack[RunOptions]) -> Finished[Any]:
        """Makes a run, and raises unless it completes. `output` is the type that its answer must have."""
        return finished_from(reply_of(self._client.start_run(prompt, output, options, keeps_events=False)), output)

    @overload
    def stream(self, prompt: str, **options: Unpack[RunOptions]) -> Run[str]: ...
    @overload
    def stream(self, prompt: str, *, output: type[T], **options: Unpack[RunOptions]) -> Run[T]: ...
    def stream(self, prompt: str, *, output: Any = str, **options: Unpack[RunOptions]) -> Run[Any]:
        """Starts a run, and returns at once with the means to follow it."""
        return Run(self._client, self._client.start_run(prompt, output, options, keeps_events=True), output)

    @overload
    def resume(self, run_id: str, **options: Unpack[ResumeOptions]) -> Run[str]: ...
    @overload
    def resume(self, run_id: str, *, output: type[T], **options: Unpack[ResumeOptions]) -> Run[T]: ...
    def resume(self, run_id: str, *, output: Any = str, **options: Unpack[ResumeOptions]) -> Run[Any]:
        """Continues a run that waits, has failed or was interrupted."""
        return Run(self._client, self._client.resume_run(run_id, options), output)

    def for_caller(self, user: str, **limits: Unpack[CallerOptions]) -> Self:
        """Returns a cheap handle for a user or a tenant, which sees only that caller's records."""
        return type(self)(self._client.for_caller(user, limits))

    @property
    def ai_sdk(self) -> Pages:
        """Answers a page that uses the Vercel AI SDK's `useChat`."""
        return Pages(self._client, "ai-sdk")

    @property
    def ag_ui(self) -> Pages:
        """Answers a page that speaks AG-UI."""
        return Pages(self._client, "ag-ui")

    @property
    def warnings(self) -> list[str]:
        """What a person should know, such as that the sandbox is off or that an outcome is unknown."""
        return list(self._client.sidecar.opened["warnings"])

    def close(self) -> None:
        """Interrupts what is running so that it can be resumed, and ends the sidecar.

        A change that has begun gets 30 seconds to end. On a handle from `for_caller`, this does nothing.
        """
        if self._client.callers:
            return
        sidecar = self._client.sidecar
        try:
            if shutdown := sidecar.start_shutdown():
                wait_until(shutdown, lambda: False)
        finally:
            sidecar.end()
        sidecar.wait()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Run(Stream[Finished[T]]):
    """A run that is under way. Iterate over it for its events. The iteration raises unless it completes."""

    def __iter__(self) -> Iterator[types.StreamEvent]:
        yield from super().__iter__()
        self.result()

    def text(self) -> Iterator[str]:
        """Yields only the pieces of the model's text."""
        return (event.text for event in self if event.type == "text")

    def result(self) -> Finished[T]:
        """Waits for its end, and raises unless it has completed."""
        return finished_from(reply_of(self._call), self._reply_type)

    def started(self) -> types.StartedEvent:
        """Waits until it has been accepted, and returns its ids."""
        wait_until(self._call, lambda: self._call.started)
        return types.StartedEvent.model_validate(self._call.started or self._call.reply())

    def steer(self, message: str) -> bool:
        """Gives its model a message at the next turn. Returns false if the run has ended first."""
        run_id = self.started().run_id
        try:
            RunsOperations(self._client).steer(run_id, message)
        except InvalidInputError:
            if not message.strip():
                raise
            return False
        return True
