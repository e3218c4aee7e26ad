"""A run that has completed."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from pydantic import ValidationError

from . import types
from ._call import Json
from ._errors import ColossusError, error_from
from ._record import adapter_of, read_as

T = TypeVar("T")


@dataclass(frozen=True)
class Finished(Generic[T]):
    """A run that has completed."""

    text: str
    """The model's answer."""
    output: T
    """The answer as the type that was asked for."""
    run_id: str
    session_id: str
    usage: types.Usage
    run: types.Run
    """All that is known of the run, such as its citations and how many calls were denied."""


def finished_from(reply: Json, output_type: Any) -> Finished[Any]:
    """Reads the reply to a run. Raises unless the run has completed with an answer of that type."""
    run: types.Run = read_as(types.Run, reply)
    if reply["error"]:
        error = error_from(reply["error"])
    elif run.status != "completed":
        error = error_from({"kind": "waiting", "message": f"the run is {run.status}", "remedy": "watch or resume it"})
    else:
        try:
            output = run.output if output_type is str else adapter_of(output_type).validate_json(run.output)
            return Finished(run.output, output, run.id, run.session_id, run.usage, run)
        except ValidationError as cause:
            error = ColossusError(f"the answer is not of the type: {cause}", kind="invalid_output")
    error.run_id = run.id
    error.session_id = run.session_id
    error.run = run
    raise error
