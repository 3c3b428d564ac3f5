"""The options of pydantic's `model_dump`, applied to a message's fields."""

from __future__ import annotations

import json
from collections.abc import Container, Mapping
from typing import Any

from toolbind.util.ignored import warn_ignored
from toolbind.util.values import to_json

# A message has no aliases, computed fields or serializers, so it is dumped the same whatever these say
_MOOT = ("by_alias", "round_trip", "warnings", "serialize_as_any", "exclude_computed_fields", "context")


def with_dump_options(fields: dict[str, Any], options: Mapping[str, object]) -> dict[str, Any]:
    include = options.get("include")
    if isinstance(include, Container):
        fields = {key: value for key, value in fields.items() if key in include}
    if isinstance(include, Mapping) and any(inner not in (True, ...) for inner in include.values()):
        warn_ignored("A nested include=", "each field that it names is dumped whole")
    for name, value in options.items():
        if value and name not in ("include", "mode", *_MOOT):
            warn_ignored(f"{name}=", "the message is dumped as without it")
    if options.get("mode") == "json":
        return _as_json_values(fields)
    return fields


def _as_json_values(fields: dict[str, Any]) -> dict[str, Any]:
    try:
        plain: dict[str, Any] = json.loads(to_json(fields))
    except (TypeError, ValueError) as error:
        warn_ignored("mode='json'", f"the values stay as they are, since JSON cannot carry them ({error})")
        return fields
    return plain
