"""The ways in which a call can fail."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from . import types

logger = logging.getLogger("colossus_runtime")


class ColossusError(Exception):
    """A failure. Its text says what went wrong, and ends with the remedy."""

    kind: types.ErrorKind = "tool"
    """What kind of failure it is. Match on this, and not on the text."""
    remedy: str | None
    retryable: bool = False
    """Whether the same call may succeed later."""
    run_id: str | None = None
    """The run in which it happened, if one had started."""
    session_id: str | None = None
    run: types.Run | None = None
    """That run as it stopped, with its usage and its unknown effects."""

    def __init__(self, message: str, *, kind: types.ErrorKind | None = None, remedy: str | None = None) -> None:
        super().__init__(f"{message}; {remedy}" if remedy and not message.endswith(remedy) else message)
        self.kind = kind or self.kind
        self.remedy = remedy


class InvalidInputError(ColossusError):
    """The request cannot be used."""

    kind = "invalid_input"


class NotFoundError(ColossusError):
    """There is no such record, or it is another caller's."""

    kind = "not_found"


class DeniedError(ColossusError):
    """A rule, a hook or an approver refused."""

    kind = "denied"


class BusyError(ColossusError):
    """The session has another run, or another process has the state."""

    kind = "busy"


class WaitingError(ColossusError):
    """The run has stopped to wait, as for an approval. It can be resumed."""

    kind = "waiting"


class OutcomeUnknownError(ColossusError):
    """A change may or may not have happened. A tool raises this if it cannot tell."""

    kind = "outcome_unknown"


class SidecarError(ColossusError):
    """The `colossus` program cannot be started, is of another release, or has ended.

    A call that was under way may or may not have taken effect. It is not sent again.
    """

    kind = "interrupted"
    stderr: str = ""
    """The end of what the program wrote there."""
    exit_code: int | None = None


_CLASSES = {
    error.kind: error
    for error in (InvalidInputError, NotFoundError, DeniedError, BusyError, WaitingError, OutcomeUnknownError)
}


def error_from(fields: Mapping[str, Any]) -> ColossusError:
    """Converts an error as the sidecar writes it."""
    kind = fields["kind"]
    error = _CLASSES.get(kind, ColossusError)(fields["message"], kind=kind, remedy=fields.get("remedy"))
    error.retryable = fields.get("retryable", False)
    error.run_id = fields.get("run_id")
    error.session_id = fields.get("session_id")
    return error
