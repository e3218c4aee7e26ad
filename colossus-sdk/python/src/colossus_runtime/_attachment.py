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

    def _sent(self) -> inputs.SentAttachment:
        if isinstance(self.content, str):
            return {"name": self.name, "text": self.content}
        return {"name": self.name, "base64": base64.b64encode(self.content).decode()}
