"""Checks JSON against an SDK's `TypedDict`, and refuses any field that it does not declare.

The SDKs declare their requests for type checkers, and check nothing when they run.
"""

import collections.abc
import types
import typing
from typing import Any

import typing_extensions

WRAPPERS = (typing.Annotated, typing.Required, typing.NotRequired)
LISTS = (list, collections.abc.Iterable, collections.abc.Sequence)


class Mismatch(ValueError):
    def __init__(self, path: str, why: str) -> None:
        super().__init__(f"{path} {why}")
        self.depth = len(path)


def check(value: Any, hint: Any, path: str = "body") -> None:
    origin = typing.get_origin(hint)
    arguments = typing.get_args(hint)
    if hint in (object, Any):
        return
    if isinstance(hint, typing_extensions.TypeAliasType):
        check(value, hint.__value__, path)
    elif origin in WRAPPERS:
        check(value, arguments[0], path)
    elif origin in (typing.Union, types.UnionType):
        check_union(value, arguments, path)
    elif origin is typing.Literal:
        require(value in arguments, path, f"is {value!r}, not one of {arguments}")
    elif typing_extensions.is_typeddict(hint):
        check_fields(value, hint, path)
    elif origin in LISTS:
        require(isinstance(value, list), path, "is no list")
        for index, item in enumerate(value):
            check(item, arguments[0], f"{path}[{index}]")
    elif origin is dict:
        require(isinstance(value, dict), path, "is no object")
        for name, item in value.items():
            check(item, arguments[1], f"{path}.{name}")
    else:
        expected = (int, float) if hint is float else origin or hint
        require(isinstance(value, expected), path, f"is no {hint}")


def check_union(value: Any, alternatives: tuple[Any, ...], path: str) -> None:
    mismatches = []
    for alternative in alternatives:
        try:
            return check(value, alternative, path)
        except Mismatch as mismatch:
            mismatches.append(mismatch)
    raise max(mismatches, key=lambda mismatch: mismatch.depth)


def check_fields(value: Any, hint: Any, path: str) -> None:
    require(isinstance(value, dict), path, "is no object")
    fields = typing_extensions.get_type_hints(hint, include_extras=True)
    for name, field in fields.items():
        origin: object = typing.get_origin(field)
        is_required = origin is typing.Required
        require(name in value or not is_required, path, f"lacks {name}")
    for name, item in value.items():
        require(name in fields, path, f"has {name}, which {hint.__name__} does not")
        check(item, fields[name], f"{path}.{name}")


def require(holds: bool, path: str, why: str) -> None:
    if not holds:
        raise Mismatch(path, why)
