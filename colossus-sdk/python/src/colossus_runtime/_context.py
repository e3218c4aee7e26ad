"""What a running tool or hook is given."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from . import inputs, types
from ._attachment import Attachment, sent_attachment
from ._call import Call, Json
from ._record import read_as
from ._waiting import reply_of, reply_of_async, waker_of

if TYPE_CHECKING:
    from ._connection import Connection, Request

T = TypeVar("T")


class BaseContext:
    """What `Context` and `AsyncContext` share."""

    def __init__(
        self, connection: Connection, request: Request, keep_task: Callable[[Callable[[], object]], int]
    ) -> None:
        details = request.params
        self.caller: str = details["caller"]
        """On whose behalf it runs, such as `app:com.example.support/user:alice`."""
        _, is_user, user = self.caller.rpartition("/user:")
        self.user: str | None = user.replace("%2F", "/").replace("%25", "%") if is_user else None
        """The name that `for_caller` was given. Within a tenant, that is the innermost one."""
        self.run_id: str | None = details["run_id"]
        """The run, unless the tool was called directly."""
        self.session_id: str | None = details["session_id"]
        self.idempotency_key: str = details["idempotency_key"]
        """Names this call to a service that drops repeats. It stays the same after a crash."""
        self.context: Any = details["context"]
        """The run's `context`, as JSON has it."""
        call = connection.calls.get(details.get("local_context", 0))
        self.local_context: Any = call.code.local_context if call and call.code else None
        """The run's `local_context`, which is the very object that it was given."""
        self._connection = connection
        self._request = request
        self._keep_task = keep_task
        self._attachments: list[inputs.SentAttachment] = []

    @property
    def is_cancelled(self) -> bool:
        """Whether the run is cancelled. A tool then has 30 seconds to return, or its outcome is unknown."""
        return self._request.withdrawn.is_set()

    def progress(self, text: str) -> None:
        """Shows a line to whoever follows the run. It is not stored, and the model does not see it."""
        self._connection.notify("cx.progress", self._within({"text": text}))

    def attach(self, attachment: Attachment) -> None:
        """Adds a file to the result that the model gets, if the tool succeeds."""
        self._attachments.append(sent_attachment(attachment))

    def on_run_end(self, task: Callable[[], object]) -> None:
        """Has a function, sync or async, called when the run stops, however that is."""
        self._connection.notify("cx.on-run-end", self._within({"task": self._keep_task(task)}))

    def _within(self, params: Json) -> Json:
        return {**params, "$options": {"within": self._request.id}}

    def _start(self, method: str, params: Json) -> Call:
        return self._connection.start(method, self._within(params))


class Context(BaseContext):
    """What a plain function knows, and its way to act under the run's own rules."""

    def wait_until_cancelled(self, timeout: float | None = None) -> bool:
        """Sleeps until the run is cancelled or the time is up, and returns whether it is cancelled."""
        return self._request.withdrawn.wait(timeout)

    def read_file(self, path: str) -> str:
        """Reads a whole text file of up to 4 MiB, as the action `filesystem.read`."""
        return self._call("cx.read-file", {"path": path}, str)

    def write_file(self, path: str, content: str) -> None:
        """Writes a file atomically, as the action `filesystem.write`."""
        self._call("cx.write-file", {"path": path, "content": content}, type(None))

    def run(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout_ms: int | None = None,
    ) -> types.CommandOutput:
        """Runs a shell line, or a program with its arguments, in the sandbox as the action `shell.run`."""
        return self._call("cx.run", command_request(command, cwd, env, timeout_ms), types.CommandOutput)

    def http(
        self, method: str, url: str, *, headers: Mapping[str, str] | None = None, body: str | None = None
    ) -> types.HttpResponse:
        """Makes a request to a granted destination, as the action `network.http`."""
        request = {"method": method, "url": url, "headers": headers, "body": body}
        return self._call("cx.http", request, types.HttpResponse)

    def _call(self, method: str, params: Json, reply_type: type[T]) -> T:
        reply: T = read_as(reply_type, reply_of(self._start(method, params)))
        return reply


class AsyncContext(BaseContext):
    """The same as `Context`, for an `async` function."""

    async def wait_until_cancelled(self) -> None:
        """Waits until the run is cancelled."""
        import asyncio

        cancelled = asyncio.Event()
        self._request.on_withdrawal(waker_of(cancelled))
        await cancelled.wait()

    async def read_file(self, path: str) -> str:
        """Reads a whole text file of up to 4 MiB, as the action `filesystem.read`."""
        return await self._call("cx.read-file", {"path": path}, str)

    async def write_file(self, path: str, content: str) -> None:
        """Writes a file atomically, as the action `filesystem.write`."""
        await self._call("cx.write-file", {"path": path, "content": content}, type(None))

    async def run(
        self,
        command: str | Sequence[str],
        *,
        cwd: str | None = None,
        env: Mapping[str, str] | None = None,
        timeout_ms: int | None = None,
    ) -> types.CommandOutput:
        """Runs a shell line, or a program with its arguments, in the sandbox as the action `shell.run`."""
        return await self._call("cx.run", command_request(command, cwd, env, timeout_ms), types.CommandOutput)

    async def http(
        self, method: str, url: str, *, headers: Mapping[str, str] | None = None, body: str | None = None
    ) -> types.HttpResponse:
        """Makes a request to a granted destination, as the action `network.http`."""
        request = {"method": method, "url": url, "headers": headers, "body": body}
        return await self._call("cx.http", request, types.HttpResponse)

    async def _call(self, method: str, params: Json, reply_type: type[T]) -> T:
        reply: T = read_as(reply_type, await reply_of_async(self._start(method, params)))
        return reply


def command_request(
    command: str | Sequence[str], cwd: str | None, env: Mapping[str, str] | None, timeout_ms: int | None
) -> Json:
    return {
        "command" if isinstance(command, str) else "argv": command,
        "cwd": cwd,
        "env": env,
        "timeout_ms": timeout_ms,
    }
