"""Writes the generated modules of the Python package."""

import json
import keyword
import re
import textwrap

from api import (
    NOTICE,
    NULL,
    Alias,
    Api,
    Constant,
    Field,
    Group,
    ListOf,
    MapOf,
    Named,
    OneOf,
    Operation,
    Primitive,
    Record,
    TupleOf,
    Type,
    one_of,
)

PRIMITIVES = {"any": "Any", "boolean": "bool", "integer": "int", "null": "None", "number": "float", "string": "str"}

TYPES_HEAD = '''# pydantic copies a default that is a list.
# ruff: noqa: RUF012
"""What Colossus replies with, and the events that it streams."""

from __future__ import annotations

from datetime import datetime
from typing import Any, Literal, TypeAlias

from pydantic import Field

from ._record import Record
'''
INPUTS_HEAD = '''"""What requests are made of. Each is a plain dictionary or string."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, TypeAlias

from typing_extensions import Required, TypedDict
'''
OPERATIONS_HEAD = '''# mypy: disable-error-code="no-any-return"
"""A method for each operation."""

from __future__ import annotations

import builtins
from collections.abc import Mapping, Sequence
from datetime import datetime
from typing import Any

from . import inputs as _inputs
from . import types
from .{module} import {prefix}Group, {prefix}Stream
'''


def files(api: Api, version: str) -> dict[str, str]:
    texts = {
        "_version.py": f'__version__ = "{version}"\n',
        "types.py": TYPES_HEAD + definitions(api, is_input=False),
        "inputs.py": INPUTS_HEAD + definitions(api, is_input=True),
        "_sync_operations.py": operations(api.root, is_async=False),
        "_async_operations.py": operations(api.root, is_async=True),
    }
    return {name: f"# {NOTICE}\n{text}" for name, text in texts.items()}


def hint(type: Type, is_input: bool, is_outside: bool = False) -> str:
    """Writes a type. Outside its module, a name is qualified, and a method can hide `list`."""

    def inner(part: Type) -> str:
        return hint(part, is_input, is_outside)

    match type:
        case Primitive("timestamp"):
            return "datetime | str" if is_input else "datetime"
        case Primitive(name):
            return PRIMITIVES[name]
        case Constant(value):
            return f"Literal[{json.dumps(value)}]"
        case Named(name):
            return f"{'_inputs' if is_input else 'types'}.{name}" if is_outside else name
        case ListOf(item) if is_input:
            return f"Sequence[{inner(item)}]"
        case ListOf(item):
            return f"{'builtins.' if is_outside else ''}list[{inner(item)}]"
        case MapOf(value):
            return f"{'Mapping' if is_input else 'dict'}[str, {inner(value)}]"
        case TupleOf(items):
            return f"tuple[{', '.join(map(inner, items))}]"
        case OneOf(members):
            values = [json.dumps(member.value) for member in members if isinstance(member, Constant)]
            others = [inner(member) for member in members if not isinstance(member, Constant)]
            return " | ".join(([f"Literal[{', '.join(values)}]"] if values else []) + others)


def identifier(name: str) -> str:
    snake_case = re.sub("[A-Z]", lambda capital: "_" + capital[0].lower(), name).replace("-", "_")
    return snake_case + "_" if keyword.iskeyword(snake_case) else snake_case


def docstring(text: str, indent: int) -> str:
    if not text:
        return ""
    escaped = text.replace("\\", "\\\\").replace('"', '\\"')
    lines = [textwrap.fill(line, 104, subsequent_indent=" " * 8 * line.startswith(" ")) for line in escaped.split("\n")]
    body = "\n".join(lines)
    return textwrap.indent(f'"""{body}\n"""\n' if "\n" in body else f'"""{body}"""\n', " " * indent)


def definitions(api: Api, is_input: bool) -> str:
    classes, aliases = [], []
    for named, definition in api.definitions.items():
        if named.is_input != is_input:
            continue
        if isinstance(definition, Alias):
            alias = f"{named.name}: TypeAlias = {hint(definition.type, is_input)}\n"
            aliases.append(alias + docstring(definition.doc, 0))
        else:
            classes.append((typed_dict if is_input else model)(named.name, definition))
    # An alias is evaluated at once, and the annotations in a class are not.
    return "\n\n" + "\n\n".join(classes) + "\n\n" + "\n".join(aliases)


def model(name: str, record: Record) -> str:
    text = f"class {name}(Record):\n{docstring(record.doc, 4)}"
    for field in record.fields:
        # pydantic's models have a method of that name.
        attribute = "schema_" if field.name == "schema" else identifier(field.name)
        type, default = (field.type, None) if field.is_required else absent_value(field.type)
        if attribute != field.name:
            default = f'Field({f"default={default}, " if default else ""}alias="{field.name}")'
        text += f"    {attribute}: {hint(type, False)}{f' = {default}' if default else ''}\n{docstring(field.doc, 4)}"
    return text


def absent_value(type: Type) -> tuple[Type, str]:
    """Returns the type and the value of a field that a reply can leave out."""
    if isinstance(type, ListOf):
        return type, "[]"
    if type == Primitive("boolean"):
        return type, "False"
    return one_of([type, NULL]), "None"


def typed_dict(name: str, record: Record) -> str:
    def annotation(field: Field, text: str) -> str:
        return f"Required[{text}]" if field.is_required else text

    if any(keyword.iskeyword(field.name) for field in record.fields):
        entries = [f'    "{f.name}": {annotation(f, json.dumps(hint(f.type, True)))},\n' for f in record.fields]
        return f'{name} = TypedDict("{name}", {{\n{"".join(entries)}}}, total=False)\n{docstring(record.doc, 0)}'
    lines = [f"    {f.name}: {annotation(f, hint(f.type, True))}\n{docstring(f.doc, 4)}" for f in record.fields]
    return f"class {name}(TypedDict, total=False):\n{docstring(record.doc, 4)}{''.join(lines)}"


def operations(root: Group, is_async: bool) -> str:
    prefix = "Async" if is_async else ""
    text = OPERATIONS_HEAD.format(module="_async_calls" if is_async else "_sync_calls", prefix=prefix)
    for group in root.all():
        members = [method(word, operation, prefix) for word, operation in group.operations.items()]
        for word, inner in group.groups.items():
            name = prefix + inner.class_name()
            members.append(f"    @property\n    def {word}(self) -> {name}:\n        return {name}(self._client)\n")
        text += f"\n\nclass {prefix}{group.class_name()}({prefix}Group):\n" + "\n".join(members)
    return text


def method(word: str, operation: Operation, prefix: str) -> str:
    required = [field for field in operation.fields if field.is_required]
    optional = [field for field in operation.fields if not field.is_required]
    parameters = ["self"] + [f"{identifier(field.name)}: {hint(field.type, True, True)}" for field in required]
    if optional:
        parameters.append("*")
    for field in optional:
        parameters.append(f"{identifier(field.name)}: {hint(one_of([field.type, NULL]), True, True)} = None")

    reply = hint(operation.reply, False, True)
    arguments = [f'"{operation.name}"', reply]
    for fields in (required, optional):
        arguments.append("{" + ", ".join(f'"{field.name}": {identifier(field.name)}' for field in fields) + "}")

    if operation.is_stream:
        start, returned, call = "def", f"{prefix}Stream[{reply}]", "self._stream"
    elif prefix:
        start, returned, call = "async def", reply, "await self._call"
    else:
        start, returned, call = "def", reply, "self._call"
    documented = [f"\n    {identifier(field.name)}: {field.doc}" for field in operation.fields if field.doc]
    doc = operation.doc + ("\n\nArgs:" + "".join(documented) if documented else "")
    return (
        wrapped(f"    {start} {identifier(word)}(", parameters, f") -> {returned}:")
        + docstring(doc, 8)
        + wrapped(f"        return {call}(", arguments, ")")
    )


def wrapped(opening: str, items: list[str], closing: str) -> str:
    """Writes a list on one line if it fits, and otherwise with a line for each item."""
    line = opening + ", ".join(items) + closing
    if len(line) <= 120:
        return line + "\n"
    indent = " " * (len(opening) - len(opening.lstrip()))
    return opening + "\n" + "".join(f"{indent}    {item},\n" for item in items) + indent + closing + "\n"
