"""The base of the replies' types, and how a reply is read as one."""

from functools import lru_cache
from typing import Any

from pydantic import BaseModel, ConfigDict, TypeAdapter


class Record(BaseModel):
    # Each validator is built at its first use, since a program uses few of them.
    model_config = ConfigDict(defer_build=True, extra="allow", validate_by_name=True, serialize_by_alias=True)


@lru_cache(maxsize=512)
def adapter_of(hint: Any) -> TypeAdapter[Any]:
    return TypeAdapter(hint)


def read_as(hint: Any, value: object) -> Any:
    return adapter_of(hint).validate_python(value)
