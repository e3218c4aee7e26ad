"""JSON-RPC 2.0 with one sidecar."""

from __future__ import annotations

import itertools
import json
import threading
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from pydantic_core import to_json

from ._call import Call, Json
from ._errors import ColossusError, InvalidInputError, SidecarError, error_from
from ._process import Process

if TYPE_CHECKING:
    from ._code import RunCode

CANCEL = "$/cancel"
# The sidecar skips a longer line, and cannot say which call it was.
MAX_LINE_BYTES = 32 << 20


class Request:
    """Something that the sidecar asks of this process."""

    def __init__(self, message: Json) -> None:
        self.id: str = message["id"]
        self.method: str = message["method"]
        self.params: Json = message["params"]
        self.withdrawn = threading.Event()
        self._lock = threading.Lock()
        self._listeners: list[Callable[[], object]] = []

    def on_withdrawal(self, listener: Callable[[], object]) -> None:
        with self._lock:
            if not self.withdrawn.is_set():
                self._listeners.append(listener)
                return
        listener()

    def withdraw(self) -> None:
        with self._lock:
            self.withdrawn.set()
        while self._listeners:
            self._listeners.pop()()


class Connection:
    """The calls and the requests that are under way on one sidecar's pipes."""

    def __init__(self, arguments: list[str], on_request: Callable[[Connection, Request], None]) -> None:
        self.process = Process(arguments)
        self.calls: dict[int, Call] = {}
        self._on_request = on_request
        self._requests: dict[str, Request] = {}
        self._ids = itertools.count(1)
        self._lock = threading.Lock()
        self._failure: Callable[[], ColossusError] | None = None
        self.process.start(self._receive, self._fail_after_exit)

    def start(self, method: str, params: Json, keeps_events: bool = False, code: RunCode | None = None) -> Call:
        """Sends a request. `code` is what the run that it starts has of its own."""
        if self.process.is_inherited:
            remedy = "open it again after the fork"
            raise SidecarError("the workspace was opened by another process", kind="config", remedy=remedy)
        id = next(self._ids)
        if code:
            params = {**params, "$options": {**params.get("$options", {}), **code.options(id)}}
        line = encode({"id": id, "method": method, "params": params})
        call = Call(id, lambda: self._cancel(id), keeps_events, code)
        with self._lock:
            if self._failure:
                raise self._failure()
            self.calls[id] = call
        self.process.send(line)
        return call

    def notify(self, method: str, params: Json) -> None:
        self.process.send(encode({"method": method, "params": params}))

    def answer(self, request: Request, result: object) -> None:
        """Answers a request. Raises, and sends nothing, if the answer cannot be written."""
        self._send_answer(request, encode({"id": request.id, "result": result}))

    def refuse(self, request: Request, kind: str, message: str) -> None:
        text = message[: 64 << 10].encode(errors="replace").decode()
        error = {"code": -32000, "message": text, "data": {"kind": kind}}
        self._send_answer(request, encode({"id": request.id, "error": error}))

    def close(self) -> None:
        """Has the sidecar end. The calls that are under way still get their replies."""
        if self.process.is_inherited:
            return
        # It takes no lock, because the garbage collector can call it in a thread that holds one.
        self._failure = self._failure or (lambda: SidecarError("the workspace is closed", remedy="open it again"))
        self.process.close_input()

    def _send_answer(self, request: Request, line: bytes) -> None:
        self._requests.pop(request.id, None)
        self.process.send(line)

    def _cancel(self, id: int) -> None:
        if id in self.calls:
            self.notify(CANCEL, {"id": id})

    def _receive(self, line: bytes) -> None:
        try:
            self._dispatch(json.loads(line))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            cause = f"the program is no sidecar: it wrote {line[:200]!r}"
            self._fail(lambda: SidecarError(cause, kind="unexpected_response", remedy="check COLOSSUS_BIN"))
            self.process.kill()

    def _dispatch(self, message: Json) -> None:
        method = message.get("method")
        if method == "event":
            if call := self.calls.get(message["params"]["request"]):
                call.add_event(message["params"])
        elif method == CANCEL:
            if request := self._requests.pop(message["params"]["id"], None):
                request.withdraw()
        elif method:
            request = self._requests[message["id"]] = Request(message)
            self._on_request(self, request)
        elif call := self.calls.get(message["id"]):
            error = message.get("error")
            call.end(message.get("result"), error and error_from(error["data"]))
            del self.calls[call.id]

    def _fail_after_exit(self, exit_code: int, stderr: str) -> None:
        def failure() -> SidecarError:
            how = f"signal {-exit_code}" if exit_code < 0 else f"exit code {exit_code}"
            cause = f"the sidecar has ended ({how})" + (f", after it wrote:\n{stderr}\n" if stderr else "")
            error = SidecarError(cause, remedy="open the workspace again, and resume any run that was under way")
            error.stderr = stderr
            error.exit_code = exit_code
            return error

        self._fail(failure)

    def _fail(self, failure: Callable[[], ColossusError]) -> None:
        with self._lock:
            self._failure = self._failure or failure
            calls, self.calls = self.calls, {}
        for call in calls.values():
            call.end(None, failure())
        for request in list(self._requests.values()):
            request.withdraw()


def encode(message: Json) -> bytes:
    """Writes a message as a line. Raises if the sidecar could not read it."""
    try:
        line = to_json({"jsonrpc": "2.0", **message}, inf_nan_mode="null", fallback=plain_value)
    except ValueError as cause:
        raise InvalidInputError(f"a value cannot be written as JSON: {cause}") from cause
    if len(line) >= MAX_LINE_BYTES:
        raise InvalidInputError("a message is over the limit of 32 MiB", remedy="send less at once")
    return line + b"\n"


def plain_value(value: Any) -> object:
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it has a {type(value).__name__}")
