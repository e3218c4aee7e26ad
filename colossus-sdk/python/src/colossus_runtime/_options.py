"""The keyword arguments for opening a workspace and for starting a run."""

from __future__ import annotations

import os
from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, TypeAlias

from typing_extensions import TypedDict

from . import inputs, types
from ._attachment import Attachment
from ._hook import Hook
from ._model import Model
from ._tool import Tool
from .testing import ScriptedModel

StrPath: TypeAlias = str | os.PathLike[str]


class Callbacks(TypedDict, total=False):
    on_approval: Callable[[types.Approval], bool | inputs.Answer | Awaitable[bool | inputs.Answer]]
    """Answers approvals. If it raises, that is a denial."""
    on_question: Callable[[str], str | None | Awaitable[str | None]]
    """Offers the model the tool `user.ask`, and answers its questions."""
    on_goal_check: Callable[[types.GoalInfo], inputs.GoalVerdict | Awaitable[inputs.GoalVerdict]]
    """Says whether a goal whose check is `host` is complete."""


class ConnectOptions(Callbacks, total=False):
    tools: Sequence[Tool[..., Any]]


class OpenOptions(ConnectOptions, total=False):
    model: Model | ScriptedModel
    """The model of the role `primary`, which runs use unless they name another."""
    models: Mapping[str, Model | ScriptedModel]
    """The models of other roles."""
    credentials: Mapping[str, str]
    """The secret for each reference `host:ID`, by its ID. None is stored."""
    instructions: str
    """The system text of every run."""
    max_turns: int
    budget: inputs.Budget
    """The budget of each run."""

    hooks: Sequence[Hook]
    builtin_tools: Sequence[inputs.BuiltinTools]
    network_destinations: Sequence[str]
    """Offers `network.http` and `web.fetch` for these origins. Commands reach the same."""
    mcp_servers: Mapping[str, inputs.ServerSettings]
    skills: Sequence[StrPath]
    agents: Mapping[str, inputs.NamedAgent]
    """The agents that a model can delegate to."""
    handoffs: Mapping[str, inputs.NamedAgent]
    """The agents that a model can hand its session to."""
    first_agent: str
    caller_folders: StrPath
    """Gives each narrower caller a folder of its own below this one."""
    run_tools: Sequence[str]
    """The names of tools that only some runs have, so that `allow` and `deny` can name them."""

    allow: Sequence[str]
    """The actions that need no approval."""
    deny: Sequence[str]
    approval_mode: inputs.ApprovalMode
    """The default is `ask` if there is an `on_approval`, and otherwise `deny`."""
    approval_timeout_ms: int
    document: inputs.Document
    """A whole configuration. It replaces the defaults, so choose its access profile."""

    state_dir: StrPath
    in_memory: bool
    postgres: str
    """The connection string of a database for the state."""


class ResumeOptions(TypedDict, total=False):
    """What a run has in this process, and so needs again when it is resumed."""

    model: Model
    """A model for this run, instead of any role's."""
    tools: Sequence[Tool[..., Any]]
    """Tools that only this run has."""
    hooks: Sequence[Hook]
    local_context: object
    """Any object for the run's tools and hooks. It never leaves this process."""


class Terms(TypedDict, total=False):
    role: str
    instructions: str
    """Instructions for this run, which follow all others."""
    context: object
    """A JSON value for the run's tools and hooks. It is stored, and the model does not see it."""
    budget: inputs.Budget
    max_turns: int
    model_settings: inputs.ModelSettings


class RunOptions(ResumeOptions, Terms, total=False):
    session_id: str | None
    """The session to continue. Without it, the run has a new one."""
    attachments: Sequence[Attachment]
    replaces: str
    """A run whose place this one takes, in a fork of its session."""
    plan: bool
    """The run only reads, and its answer becomes a draft plan."""
    execute_plan_id: str
    """The approved plan to carry out, in place of a prompt."""


class CallerOptions(TypedDict, total=False):
    scopes: Sequence[inputs.Scope]
    """The parts of the API that it can use."""
    roles: Sequence[str]
    """The model roles that its runs can use."""
    tools: Sequence[str]
    """The tools that its runs can call."""
    budget: inputs.Budget
    """What it and the callers within it may spend."""
