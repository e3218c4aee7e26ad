"""An agent that acts only under explicit authority, survives a crash, and leaves evidence.

Open a workspace with `Colossus.open_workspace`, or with `AsyncColossus.open_workspace` under asyncio.
"""

from typing import TYPE_CHECKING

from . import inputs, types
from ._attachment import Attachment
from ._context import AsyncContext, Context
from ._errors import (
    BusyError,
    ColossusError,
    DeniedError,
    InvalidInputError,
    NotFoundError,
    OutcomeUnknownError,
    SidecarError,
    WaitingError,
)
from ._finished import Finished
from ._hook import Hook, Refuse, Rewrite
from ._model import Model
from ._pages import AsyncPageResponse, PageResponse
from ._sync import Colossus, Run
from ._sync_calls import Stream
from ._tool import Tool, tool
from ._version import __version__

if TYPE_CHECKING:
    from ._async import AsyncColossus, AsyncRun
    from ._async_calls import AsyncStream
else:

    def __getattr__(name: str) -> object:
        # A program that does not use asyncio starts sooner without it.
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from . import _async

        return getattr(_async, name)


__all__ = [
    "AsyncColossus",
    "AsyncContext",
    "AsyncPageResponse",
    "AsyncRun",
    "AsyncStream",
    "Attachment",
    "BusyError",
    "Colossus",
    "ColossusError",
    "Context",
    "DeniedError",
    "Finished",
    "Hook",
    "InvalidInputError",
    "Model",
    "NotFoundError",
    "OutcomeUnknownError",
    "PageResponse",
    "Refuse",
    "Rewrite",
    "Run",
    "SidecarError",
    "Stream",
    "Tool",
    "WaitingError",
    "__version__",
    "inputs",
    "tool",
    "types",
]
