"""Functions that a model can call."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any, Generic, ParamSpec, TypeVar, get_type_hints, overload

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError, create_model

from . import inputs
from ._call import Json
from ._context import AsyncContext, BaseContext, Context
from ._errors import InvalidInputError
from ._schema import schema_of

P = ParamSpec("P")
R = TypeVar("R")


class Tool(Generic[P, R]):
    """A function that a model can call. `tool` makes one, and you can still call it yourself."""

    def __init__(
        self,
        function: Callable[P, R],
        name: str | None,
        description: str | None,
        action_class: inputs.ActionClass,
        idempotent: bool,
    ) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.name = name or function.__name__
        self.is_async = inspect.iscoroutinefunction(function)
        self._context_parameter: str | None = None
        summary, parameter_docs = read_docstring(inspect.getdoc(function) or "")
        self._arguments = self._arguments_model(parameter_docs)
        self.declaration: inputs.ClientTool = {
            "name": self.name,
            "description": description or summary or self.name,
            "class": action_class,
            "input_schema": schema_of(TypeAdapter(self._arguments)),
            "idempotent": idempotent,
        }

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.function(*args, **kwargs)

    def __repr__(self) -> str:
        return f"Tool({self.name!r})"

    def _arguments_model(self, docs: dict[str, str]) -> Any:
        hints = get_type_hints(self.function, include_extras=True)
        fitting_context = AsyncContext if self.is_async else Context
        fields: dict[str, Any] = {}
        for name, parameter in inspect.signature(self.function).parameters.items():
            hint = hints.get(name, Any)
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f"a model cannot give `{parameter}` to {self.name}; use named parameters")
            if name == "self":
                raise TypeError(f"{self.name} is a method; give an object's, as in tool(shop.{self.name})")
            if hint in (fitting_context, fitting_context | None):
                self._context_parameter = name
            elif hint in (Context, AsyncContext):
                raise TypeError(
                    f"`{name}` of {self.name} has the wrong kind of context; use {fitting_context.__name__}"
                )
            else:
                named = Field(alias=name, description=docs[name]) if name in docs else Field(alias=name)
                default = ... if parameter.default is parameter.empty else parameter.default
                # A parameter can have a name that pydantic keeps for itself, such as `json`.
                fields[f"argument_{name}"] = (Annotated[hint, named], default)
        return create_model("Arguments", __config__=ConfigDict(extra="forbid"), **fields)

    def _invoke(self, arguments: Json, context: BaseContext) -> object:
        try:
            parsed = self._arguments.model_validate(arguments)
        except ValidationError as cause:
            faults = [f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in cause.errors()]
            raise InvalidInputError(f"the arguments are wrong: {'; '.join(faults)}") from None
        values = {name.removeprefix("argument_"): value for name, value in parsed}
        if self._context_parameter:
            values[self._context_parameter] = context
        function: Callable[..., object] = self.function
        return function(**values)


def read_docstring(text: str) -> tuple[str, dict[str, str]]:
    """Returns the description of a function, and those of its parameters."""
    if "\n" not in text:
        return text, {}
    # It is slow to import.
    import docstring_parser

    parsed = docstring_parser.parse(text)
    parameters = {parameter.arg_name: parameter.description for parameter in parsed.params if parameter.description}
    return (parsed.description or "").strip(), parameters


@overload
def tool(function: Callable[P, R], /) -> Tool[P, R]: ...
@overload
def tool(
    *,
    read: bool = False,
    action_class: inputs.ActionClass | None = None,
    idempotent: bool = False,
    name: str | None = None,
    description: str | None = None,
) -> Callable[[Callable[P, R]], Tool[P, R]]: ...
def tool(
    function: Callable[P, R] | None = None,
    /,
    *,
    read: bool = False,
    action_class: inputs.ActionClass | None = None,
    idempotent: bool = False,
    name: str | None = None,
    description: str | None = None,
) -> Tool[P, R] | Callable[[Callable[P, R]], Tool[P, R]]:
    """Makes a tool of a function, with a schema from its type hints and its docstring.

    Args:
        read: It changes nothing. It then needs no approval, and may be called again after a crash.
        action_class: What else it can do, such as `network`. The default is `mutation`.
        idempotent: A second call with the same `Context.idempotency_key` does no harm.
        name: Instead of the function's name.
        description: Instead of its docstring.
    """
    if read and action_class:
        raise TypeError("a tool has both `read` and `action_class`; give one of them")

    def decorate(function: Callable[P, R]) -> Tool[P, R]:
        return Tool(function, name, description, action_class or ("read" if read else "mutation"), idempotent)

    return decorate(function) if function else decorate
