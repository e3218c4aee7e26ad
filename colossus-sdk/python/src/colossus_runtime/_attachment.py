"""A file for a model."""

from __future__ import annotations

import base64
import os
from dataclasses import dataclass, field
from pathlib import Path

from . import inputs


@dataclass(frozen=True)
class Attachment:
    """A text, a PDF, or a PNG, JPEG or WebP image."""

    name: str
    content: str | bytes = field(repr=False)

    @staticmethod
    def from_path(path: str | os.PathLike[str]) -> Attachment:
        return Attachment(Path(path).name, Path(path).read_bytes())


def sent_attachment(attachment: Attachment) -> inputs.SentAttachment:
    if not isinstance(attachment, Attachment):
        raise TypeError(f"a {type(attachment).__name__} is no attachment; use Attachment.from_path")
    if isinstance(attachment.content, str):
        return {"name": attachment.name, "text": attachment.content}
    return {"name": attachment.name, "base64": base64.b64encode(attachment.content).decode()}
