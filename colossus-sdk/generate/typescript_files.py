"""Writes the generated modules of the TypeScript package."""

import json
import textwrap

from api import (
    NOTICE,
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
    TupleOf,
    Type,
    pascal_case,
)

PRIMITIVES = {"any": "unknown", "integer": "number"}

OPERATIONS_HEAD = """// A method for each operation.

import { Group, type CallOptions, type Stream } from "../calls.js";
import type * as inputs from "./inputs.js";
import type * as types from "./types.js";
"""


def files(api: Api, version: str) -> dict[str, str]:
    texts = {
        "version.ts": f'export const VERSION = "{version}";\n',
        "types.ts": "// What Colossus replies with, and the events that it streams.\n" + definitions(api, False),
        "inputs.ts": "// What requests are made of.\n" + definitions(api, True),
        "operations.ts": OPERATIONS_HEAD + "".join(map(group_class, api.root.all())),
    }
    return {name: f"// {NOTICE}\n{text}" for name, text in texts.items()}


def annotation(type: Type, is_input: bool, is_outside: bool = False) -> str:
    """Writes a type. Outside its module, a name is qualified."""

    def inner(part: Type) -> str:
        return annotation(part, is_input, is_outside)

    match type:
        case Primitive("timestamp"):
            return "Date | string" if is_input else "string"
        case Primitive(name):
            return PRIMITIVES.get(name, name)
        case Constant(value):
            return json.dumps(value)
        case Named(name):
            return f"{'inputs' if is_input else 'types'}.{name}" if is_outside else name
        case ListOf(item):
            return f"{'ReadonlyArray' if is_input else 'Array'}<{inner(item)}>"
        case MapOf(value):
            return f"Record<string, {inner(value)}>"
        case TupleOf(items):
            return f"[{', '.join(map(inner, items))}]"
        case OneOf(members):
            return " | ".join(map(inner, members))


def comment(text: str, indent: int) -> str:
    lines = textwrap.wrap(text.replace("*/", "*\\/"), 92 - indent)
    if len(lines) > 1:
        return textwrap.indent("/**\n" + "".join(f" * {line}\n" for line in lines) + " */\n", " " * indent)
    return "".join(f"{' ' * indent}/** {line} */\n" for line in lines)


def object_type(fields: list[Field], indent: int, is_input: bool, is_outside: bool = False) -> str:
    text = "{\n"
    for field in fields:
        written = annotation(field.type, is_input, is_outside)
        if is_input and not field.is_required and written != "unknown":
            written += " | undefined"
        text += comment(field.doc, indent + 2)
        text += f"{' ' * indent}  {field.name}{'' if field.is_required else '?'}: {written};\n"
    return text + " " * indent + "}"


def definitions(api: Api, is_input: bool) -> str:
    text = ""
    for named, definition in api.definitions.items():
        if named.is_input != is_input:
            continue
        text += "\n" + comment(definition.doc, 0)
        if isinstance(definition, Alias):
            text += f"export type {named.name} = {annotation(definition.type, is_input)};\n"
        else:
            text += f"export interface {named.name} {object_type(definition.fields, 0, is_input)}\n"
    return text


def group_class(group: Group) -> str:
    members = [method(word, operation) for word, operation in group.operations.items()]
    for word, inner in group.groups.items():
        name = inner.class_name()
        members.append(f"  get {word}(): {name} {{\n    return new {name}(this.client);\n  }}\n")
    return f"\nexport class {group.class_name()} extends Group {{\n" + "\n".join(members) + "}\n"


def method(word: str, operation: Operation) -> str:
    name = word[0] + pascal_case(word)[1:]
    reply = annotation(operation.reply, False, True)
    returned, call = ("Stream", "stream") if operation.is_stream else ("Promise", "call")
    parameter, argument = "", "{}"
    if operation.fields:
        default = "" if any(field.is_required for field in operation.fields) else " = {}"
        parameter, argument = f"request: {object_type(operation.fields, 2, True, True)}{default}, ", "request"
    return (
        comment(operation.doc, 2)
        + f"  {name}({parameter}options?: CallOptions): {returned}<{reply}> {{\n"
        + f'    return this.client.{call}("{operation.name}", {argument}, options);\n  }}\n'
    )
