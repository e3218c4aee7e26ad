"""What the sync and the async API share: they build the same requests, and only wait differently."""

from __future__ import annotations

import os
import weakref
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, cast

from ._answering import Answerer
from ._attachment import sent_attachment
from ._call import Call, Json
from ._code import Code, RunCode
from ._connection import Connection
from ._errors import SidecarError, logger
from ._model import Model
from ._options import Callbacks, OpenOptions, RunOptions, StrPath
from ._record import adapter_of
from ._schema import schema_of
from ._version import __version__
from .testing import ScriptedModel

if TYPE_CHECKING:
    import asyncio


class Sidecar:
    """A sidecar that handles share. It ends when the last of them is gone."""

    def __init__(
        self, method: str, arguments: list[str], options: Mapping[str, Any], loop: asyncio.AbstractEventLoop | None
    ) -> None:
        """Starts it, and sends its first message, which is `initialize` or `connect`."""
        request = {name: value for name, value in options.items() if value is not None}
        code = Code(request.pop("tools", ()), request.pop("hooks", ()))
        callbacks = {name: request.pop(name) for name in Callbacks.__annotations__ if name in request}
        request |= code.declarations() | {"version": __version__, "answers_questions": "on_question" in callbacks}
        scripts: dict[str, ScriptedModel] = {}
        if method == "connect":
            request["answers_approvals"] = "on_approval" in callbacks
        else:
            request.setdefault("approval_mode", "ask" if "on_approval" in callbacks else "deny")
            models = dict(request.pop("models", {}))
            if "model" in request:
                models["primary"] = request.pop("model")
            scripts = {role: model for role, model in models.items() if isinstance(model, ScriptedModel)}
            request["scripted_roles"] = list(scripts)
            request["models"] = {role: choice_of(model) for role, model in models.items() if role not in scripts}

        answerer = Answerer(code, cast(Callbacks, callbacks), scripts, loop)
        self.connection = Connection(arguments, answerer.start)
        self.opened: Json = {}
        self.end = weakref.finalize(self, end, self.connection, answerer)
        self.first_call = self.connection.start(method, request)

    @staticmethod
    def for_workspace(path: StrPath, options: Mapping[str, Any], loop: asyncio.AbstractEventLoop | None) -> Sidecar:
        check_names(options, ["app", *OpenOptions.__annotations__])
        # In one word, so that a name which starts with a dash is not taken for a flag.
        return Sidecar("initialize", [f"--workspace={os.fspath(path)}"], options, loop)

    def accept(self, opened: Json) -> Client:
        """Checks the reply to the first message."""
        if opened.get("version") != __version__:
            cause = f"colossus-runtime is {__version__}, and its program is {opened.get('version')}"
            raise SidecarError(cause, kind="config", remedy="use the same release for both, and check COLOSSUS_BIN")
        self.opened = opened
        for warning in opened["warnings"]:
            logger.warning("%s", warning)
        return Client(self, ())

    def start_shutdown(self) -> Call | None:
        """Interrupts all work, while the tools that are making a change can still answer."""
        try:
            return self.connection.start("shutdown", {})
        except SidecarError:
            return None

    def wait(self) -> None:
        if not self.connection.process.is_inherited:
            self.connection.process.wait()


def end(connection: Connection, answerer: Answerer) -> None:
    connection.close()
    answerer.close()


@dataclass(frozen=True)
class Client:
    """A sidecar, for one caller."""

    sidecar: Sidecar
    callers: tuple[Json, ...]

    def for_caller(self, user: str, options: Mapping[str, Any]) -> Client:
        return replace(self, callers=(*self.callers, {"user": user, **options}))

    def start(self, method: str, request: Json, keeps_events: bool = False, code: RunCode | None = None) -> Call:
        if self.callers:
            request = {**request, "$options": {"callers": self.callers}}
        return self.sidecar.connection.start(method, request, keeps_events, code)

    def start_operation(self, method: str, required: Json, optional: Json, keeps_events: bool = False) -> Call:
        given = {name: value for name, value in optional.items() if value is not None}
        return self.start(method, required | given, keeps_events)

    def start_run(self, prompt: str, output: Any, options: Mapping[str, Any], keeps_events: bool) -> Call:
        check_names(options, ["output", *RunOptions.__annotations__])
        request = {"prompt": prompt, **options}
        if output is not str:
            request["output_schema"] = schema_of(adapter_of(output))
        if "attachments" in request:
            request["attachments"] = list(map(sent_attachment, request["attachments"]))
        return self._start_with_code("runs.start", request, keeps_events)

    def resume_run(self, id: str, options: Mapping[str, Any]) -> Call:
        return self._start_with_code("runs.resume", {"id": id, **options}, keeps_events=True)

    def _start_with_code(self, method: str, request: Json, keeps_events: bool) -> Call:
        code = RunCode(request.pop("tools", ()), request.pop("hooks", ()), request.pop("local_context", None))
        if request.get("model"):
            request["model"] = choice_of(request["model"])
        return self.start(method, request, keeps_events, code)


def check_names(options: Mapping[str, Any], known: Iterable[str]) -> None:
    """Refuses an unknown keyword here, since the sidecar would list its own fields and not this package's."""
    for name in options.keys() - known:
        import difflib

        nearest = difflib.get_close_matches(name, known, 1, 0)[0]
        raise TypeError(f"there is no option `{name}`; did you mean `{nearest}`?")


def choice_of(model: object) -> object:
    if isinstance(model, ScriptedModel):
        raise TypeError("a run's own model cannot be scripted; give it a role with `models=` of open_workspace")
    if not isinstance(model, Model):
        raise TypeError(f"{type(model).__name__} is no Model; use Model.preset or Model.openai_compatible")
    return model._choice
