"""JSON Schemas in the form that providers take best."""

from __future__ import annotations

from typing import Any

from pydantic import TypeAdapter
from pydantic.json_schema import GenerateJsonSchema

from ._call import Json


class WithoutFieldTitles(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: object) -> bool:
        return False


def schema_of(adapter: TypeAdapter[Any]) -> Json:
    """Derives a schema without titles, and with references only where a type contains itself.

    Not every provider follows `$ref`, and every byte is paid for on every turn.
    """
    schema = adapter.json_schema(schema_generator=WithoutFieldTitles)
    definitions: dict[str, Json] = schema.pop("$defs", {})
    for definition in (schema, *definitions.values()):
        definition.pop("title", None)
    recursive: set[str] = set()

    def inlined(value: Any, enclosing: tuple[str, ...]) -> Any:
        if isinstance(value, list):
            return [inlined(item, enclosing) for item in value]
        if not isinstance(value, dict):
            return value
        fields = {key: inlined(item, enclosing) for key, item in value.items()}
        if "oneOf" in fields:
            # OpenAPI's keyword, which names the definitions.
            fields.pop("discriminator", None)
        reference = fields.get("$ref")
        name = reference.removeprefix("#/$defs/") if isinstance(reference, str) else ""
        if name in enclosing:
            recursive.add(name)
        elif name in definitions:
            del fields["$ref"]
            return inlined(definitions[name], (*enclosing, name)) | fields
        return fields

    result: Json = inlined(schema, ())
    return result | {"$defs": definitions} if recursive else result
