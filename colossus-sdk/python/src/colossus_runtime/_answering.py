"""Answers the sidecar's requests with the app's functions."""

from __future__ import annotations

import inspect
import itertools
import threading
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

from . import types
from ._code import Code
from ._connection import Connection, Request
from ._context import AsyncContext, BaseContext, Context
from ._errors import ColossusError, InvalidInputError, logger
from ._hook import hook_answer
from ._options import Callbacks
from ._process import start_thread
from ._record import read_as
from .testing import ScriptedModel

if TYPE_CHECKING:
    import asyncio


@dataclass
class Job:
    """How one request is answered."""

    name: str
    invoke: Callable[[], object]
    """Calls the app's function."""
    is_async: bool
    to_answer: Callable[[Any], object]
    answer_on_error: object = None
    """What to answer if the function raises. Without it, the error is sent."""
    is_change: bool = False
    """A change is left to finish when it is withdrawn, because what it really did is recorded."""
    is_prompt: bool = False


class Answerer:
    """Runs a plain function in a thread of its own, and an `async` one on one event loop."""

    def __init__(
        self,
        code: Code,
        callbacks: Callbacks,
        scripts: Mapping[str, ScriptedModel],
        loop: asyncio.AbstractEventLoop | None,
    ) -> None:
        self._code = code
        self._callbacks = callbacks
        self._scripts = scripts
        self._loop = loop
        self._stop_own_loop: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._run_end_tasks: dict[int, Callable[[], object]] = {}
        self._task_numbers = itertools.count()
        self._tasks: set[asyncio.Task[None]] = set()

    def start(self, connection: Connection, request: Request) -> None:
        """Starts to answer. It is called in the reading thread, so it neither blocks nor raises."""
        call = connection.calls.get(request.params.get("$call", 0))
        try:
            job = self._job_for(connection, request, call.code if call else None)
            if job.is_async:
                self._finish_on_loop(connection, request, job, job.invoke)
                return

            def work() -> None:
                self._work(connection, request, job)

            start_thread("colossus-callback", partial(call.show_prompt, work) if job.is_prompt and call else work)
        except (LookupError, RuntimeError) as cause:
            connection.refuse(request, "tool", f"the app cannot answer {request.method}: {cause!r}")

    def close(self) -> None:
        self._stop_own_loop()

    def _job_for(self, connection: Connection, request: Request, own: Code | None) -> Job:
        params = request.params

        def context(is_async: bool) -> BaseContext:
            return (AsyncContext if is_async else Context)(connection, request, self._keep_task)

        def callback(function: Any, argument: Callable[[], object], to_answer: Callable[[Any], object]) -> Job:
            is_async = inspect.iscoroutinefunction(function)
            return Job(f"the callback for {request.method}", lambda: function(argument()), is_async, to_answer)

        match request.method:
            case "tool.call":
                tool = (own and own.tools.get(params["name"])) or self._code.tools[params["name"]]
                cx = context(tool.is_async)
                return Job(
                    f"the tool {tool.name}",
                    lambda: tool._invoke(params["arguments"], cx),
                    tool.is_async,
                    lambda output: {"output": output, "attachments": cx._attachments},
                    is_change=tool.declaration["class"] != "read",
                )
            case "hook.call":
                hook = (own and own.hooks.get(params["name"])) or self._code.hooks[params["name"]]
                cx = context(hook.is_async)
                return Job(f"the hook {hook.name}", lambda: hook._invoke(params, cx), hook.is_async, hook_answer)
            case "approval.ask":
                params.pop("$call", None)
                job = callback(self._callbacks["on_approval"], lambda: read_as(types.Approval, params), approval_answer)
                job.answer_on_error = {"answer": "deny"}
                job.is_prompt = True
                return job
            case "question.ask":
                job = callback(
                    self._callbacks["on_question"], lambda: params["question"], lambda text: {"answer": text}
                )
                job.is_prompt = True
                return job
            case "goal.check":
                return callback(self._callbacks["on_goal_check"], lambda: read_as(types.GoalInfo, params), lambda v: v)
            case "model.turn":
                script = self._scripts[params["role"]]
                return callback(script._next_turn, lambda: read_as(types.ScriptedRequest, params), lambda turn: turn)
            case "run.end":
                task = self._run_end_tasks.pop(params["task"])
                return Job("a task for a run's end", task, inspect.iscoroutinefunction(task), lambda _: None)
        raise LookupError(request.method)

    def _keep_task(self, task: Callable[[], object]) -> int:
        number = next(self._task_numbers)
        self._run_end_tasks[number] = task
        return number

    def _work(self, connection: Connection, request: Request, job: Job) -> None:
        if job.is_prompt and request.withdrawn.is_set():
            return
        try:
            value = job.invoke()
            if inspect.isawaitable(value):
                self._finish_on_loop(connection, request, job, lambda: value)
            else:
                send_value(connection, request, job, value)
        except BaseException as error:
            if isinstance(error, KeyboardInterrupt) and threading.current_thread() is threading.main_thread():
                raise
            send_error(connection, request, job, error)

    def _finish_on_loop(self, connection: Connection, request: Request, job: Job, begin: Callable[[], Any]) -> None:
        import asyncio

        loop = self._event_loop()

        async def finish() -> None:
            try:
                awaitable: Awaitable[object] = begin()
                send_value(connection, request, job, await awaitable)
            except asyncio.CancelledError:
                kind = "outcome_unknown" if job.is_change else "cancelled"
                connection.refuse(request, kind, f"{job.name} was cancelled part-way")
                raise
            except (Exception, SystemExit) as error:  # noqa: BLE001
                send_error(connection, request, job, error)

        def create_task() -> None:
            task = loop.create_task(finish())
            # The loop has only a weak reference.
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
            if not job.is_change:
                request.on_withdrawal(lambda: loop.is_closed() or loop.call_soon_threadsafe(task.cancel))

        loop.call_soon_threadsafe(create_task)

    def _event_loop(self) -> asyncio.AbstractEventLoop:
        """Returns the app's loop or, for the sync API, one that a thread runs until the workspace is closed."""
        import asyncio

        with self._lock:
            if not self._loop:
                loop = self._loop = asyncio.new_event_loop()
                stopped = loop.create_future()

                def run() -> None:
                    loop.run_until_complete(stopped)
                    if unfinished := asyncio.all_tasks(loop):
                        for task in unfinished:
                            task.cancel()
                        loop.run_until_complete(asyncio.wait(unfinished))
                    loop.close()

                def stop() -> None:
                    self._stop_own_loop = lambda: None
                    loop.call_soon_threadsafe(stopped.set_result, None)

                self._stop_own_loop = stop
                start_thread("colossus-asyncio", run)
            return self._loop


def approval_answer(answer: object) -> object:
    if isinstance(answer, bool):
        answer = "approve" if answer else "deny"
    return {"answer": read_as(types.Answer, answer)}


def send_value(connection: Connection, request: Request, job: Job, value: object) -> None:
    answer = job.to_answer(value)
    try:
        connection.answer(request, answer)
    except InvalidInputError as cause:
        lost = f"{job.name} did its work, but its result is lost: {cause}"
        if not job.is_change:
            raise ColossusError(lost) from cause
        # A model would repeat a change that seems to have failed.
        logger.warning("%s", lost)
        connection.answer(request, {"output": lost})


def send_error(connection: Connection, request: Request, job: Job, error: BaseException) -> None:
    is_own = isinstance(error, ColossusError)
    logger.warning("%s failed: %r", job.name, error, exc_info=None if is_own else error)
    if job.answer_on_error:
        connection.answer(request, job.answer_on_error)
    elif isinstance(error, ColossusError):
        connection.refuse(request, error.kind, str(error))
    else:
        connection.refuse(request, "tool", f"{type(error).__name__}: {error}")
