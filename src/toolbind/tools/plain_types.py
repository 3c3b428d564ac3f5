"""Parameters of the plainest types, which most tools have: their schemas and their check need no pydantic.

Importing it takes longer than all the rest of a short run. The schemas are the very ones that it would give, and any
value that is not exactly right still goes to it.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from types import NoneType, UnionType
from typing import Literal, NamedTuple, Union, get_args, get_origin

from toolbind.tools.schema import Schema

_SCALARS: dict[object, str] = {str: "string", int: "integer", float: "number", bool: "boolean"}


class PlainType(NamedTuple):
    schema: Schema
    accepts: Callable[[object], bool]  # Whether a value is right as it is


def plain_type(hint: object) -> PlainType | None:
    """For a scalar, a choice of texts, a list of those, or any of them with `None`."""
    if type(hint) is type and hint in _SCALARS:
        return PlainType({"type": _SCALARS[hint]}, lambda value: type(value) is hint)
    origin = get_origin(hint)
    arguments = get_args(hint)
    if origin is Literal and len(arguments) > 1 and all(type(each) is str for each in arguments):
        schema: Schema = {"enum": list(arguments), "type": "string"}
        return PlainType(schema, lambda value: type(value) is str and value in arguments)
    inner = plain_type(arguments[0]) if arguments else None
    if inner is None:
        return None
    if origin is list and len(arguments) == 1:
        schema = {"items": inner.schema, "type": "array"}
        return PlainType(schema, lambda value: type(value) is list and all(map(inner.accepts, value)))
    if origin in (Union, UnionType) and arguments[1:] == (NoneType,):
        schema = {"anyOf": [inner.schema, {"type": "null"}]}
        return PlainType(schema, lambda value: value is None or inner.accepts(value))
    return None


def is_plain_default(value: object) -> bool:
    return type(value) in (str, int, bool, NoneType) or (type(value) is float and math.isfinite(value))
