"""Refuses a value that fits an arm of a union only by losing a key.

pydantic ignores unknown keys. So when the arm that was meant refuses a value, a broader arm with defaults may take it:
`{"days": 0}` is no valid `Older`, and would become `Everything()`. Where a schema has such a union, pydantic is told to
forbid them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TypeVar

from toolbind.tools.schema import Schema, subschemas_of

T = TypeVar("T")


def may_lose_keys(schema: Schema) -> bool:
    """Whether it has a union of objects. An arm that takes any key loses none, and forbidding keys would break it."""
    unions = [each for each in subschemas_of(schema) if _is_union_of_objects(each)]
    return bool(unions) and not any(_is_open_record(part) for union in unions for part in subschemas_of(union))


def validate_losing_nothing(validate: Callable[..., T]) -> T:
    """`validate` is one of pydantic's methods, with its value."""
    from pydantic import ValidationError

    try:
        return validate(extra="forbid")
    except ValidationError as error:
        if any(problem["type"] != "extra_forbidden" for problem in error.errors()):
            raise
    return validate()  # No arm has refused anything else, so the keys belong to a part that takes them


def _is_union_of_objects(schema: Schema) -> bool:
    branches = [*schema.get("anyOf", ()), *schema.get("oneOf", ())]
    return sum(isinstance(each, dict) and each.get("type", "object") in ("object", "array") for each in branches) > 1


def _is_open_record(schema: Schema) -> bool:
    return "properties" in schema and schema.get("additionalProperties", False) is not False
