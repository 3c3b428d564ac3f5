"""The validator of a raw JSON Schema. A keyword that cannot be checked is passed over, with a warning."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from functools import cache
from typing import Any, TypeAlias

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.protocols import Validator
from referencing import Registry

from toolbind.tools.dialects import warn_of_unusable
from toolbind.tools.patterns import matches
from toolbind.tools.schema import Schema

# The validator, the keyword's value, the instance and its schema. jsonschema has no public type for the first
Keyword: TypeAlias = Callable[[Any, Any, object, Schema], Iterable[ValidationError] | None]


def validator_for(schema: Schema) -> Validator:
    kind = _tolerant(validators.validator_for(schema, default=Draft202012Validator))
    # With `$schema`, a reference to the root would go back to jsonschema's own class
    root = {keyword: value for keyword, value in schema.items() if keyword != "$schema"}
    return kind(root, registry=Registry())  # An empty registry fetches nothing


@cache
def _tolerant(kind: type[Validator]) -> type[Validator]:
    keywords: dict[str, Keyword] = {
        **kind.VALIDATORS,
        "pattern": _pattern,
        "patternProperties": _pattern_properties,
        "additionalProperties": _additional_properties,
    }
    checks = {name: _skipped_if_unusable(name, keyword) for name, keyword in keywords.items()}
    extended: type[Validator] = validators.extend(kind, checks)  # type: ignore[no-untyped-call]
    return extended


def _skipped_if_unusable(name: str, keyword: Keyword) -> Keyword:
    def check(validator: Validator, value: object, instance: object, schema: Schema) -> Iterator[ValidationError]:
        try:
            yield from keyword(validator, value, instance, schema) or ()
        except Exception:  # Such as a reference to a definition that the server left out
            warn_of_unusable(name, value)

    return check


# jsonschema's own forms of these three know only Python's patterns


def _pattern(validator: Validator, pattern: str, instance: object, schema: Schema) -> Iterator[ValidationError]:
    if isinstance(instance, str) and not matches(pattern, instance):
        yield ValidationError(f"{instance!r} does not match {pattern!r}")


def _pattern_properties(
    validator: Any, subschemas: Schema, instance: object, schema: Schema
) -> Iterator[ValidationError]:
    if not isinstance(instance, dict):
        return
    for pattern, subschema in subschemas.items():
        for key, value in instance.items():
            if matches(pattern, key):
                yield from validator.descend(value, subschema, path=key)


def _additional_properties(
    validator: Any, subschema: Schema | bool, instance: object, schema: Schema
) -> Iterator[ValidationError]:
    if not isinstance(instance, dict):
        return
    patterns = schema.get("patternProperties", ())
    for key, value in instance.items():
        if key in schema.get("properties", ()) or any(matches(pattern, key) for pattern in patterns):
            continue
        if subschema is False:
            yield ValidationError(f"the key {key!r} is not allowed")
        else:
            yield from validator.descend(value, subschema, path=key)
