"""A model, and the way to reach it."""

from __future__ import annotations

from collections.abc import Sequence

from typing_extensions import TypedDict, Unpack

from . import inputs


class ModelOptions(TypedDict, total=False):
    api_key: str | None
    """The key itself. It goes to the sidecar on its pipe, and is not stored."""
    credential: str
    """Where the key is instead: `env:VARIABLE`, or `host:ID` for one of the workspace's `credentials`."""
    kind: inputs.ProviderKind
    """The API, instead of the preset's or Chat Completions."""
    context_window: int
    max_output_tokens: int
    prices: inputs.Prices
    hosted_tools: Sequence[inputs.HostedTool]
    region: str
    project: str


class Model:
    """A model, and the way to reach it."""

    def __init__(self, choice: inputs.ModelChoice) -> None:
        self._choice = choice

    @staticmethod
    def preset(preset: str, model: str, *, base_url: str | None = None, **options: Unpack[ModelOptions]) -> Model:
        """A model of a known provider, such as `openai`, `anthropic` or `ollama`, with the key in its usual variable."""
        return Model({"preset": preset, "model": model, "base_url": base_url, **options})

    @staticmethod
    def openai_compatible(base_url: str, model: str, **options: Unpack[ModelOptions]) -> Model:
        """A model of any server that speaks Chat Completions. The address includes its `/v1`."""
        return Model({"preset": None, "base_url": base_url, "model": model, **options})

    def __repr__(self) -> str:
        return f"Model({self._choice['model']!r})"
