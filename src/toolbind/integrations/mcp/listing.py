"""A server's list of tools, read one tool at a time, since the SDK refuses a whole list for one odd entry."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias, TypeVar

from toolbind.tools.schema import Schema, map_subschemas
from toolbind.util.values import JsonObject, as_list

T = TypeVar("T")
_Types: TypeAlias = type | tuple[type, ...]

_JSON_TYPES = ("string", "integer", "number", "boolean", "null", "array", "object")
_SUBSCHEMA = (dict, bool)
_TEXTS = ("description", "title", "format", "pattern", "$ref", "$dynamicRef", "$schema", "$id")
_NUMBERS = ("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf", "minLength", "maxLength")
_COUNTS = ("minItems", "maxItems", "minContains", "maxContains", "minProperties", "maxProperties")
_SUBSCHEMAS = ("additionalProperties", "unevaluatedProperties", "unevaluatedItems", "propertyNames", "contains")

# What validators and providers rely on a keyword to hold: its type, and the type of its members if it has any
_SHAPES: dict[str, tuple[_Types, _Types]] = {
    **dict.fromkeys(_TEXTS, (str, object)),
    **dict.fromkeys((*_NUMBERS, *_COUNTS), ((int, float), object)),
    **dict.fromkeys((*_SUBSCHEMAS, "not", "if", "then", "else"), (_SUBSCHEMA, object)),
    **dict.fromkeys(("properties", "$defs", "definitions"), (dict, object)),
    **dict.fromkeys(("patternProperties", "dependentSchemas"), (dict, _SUBSCHEMA)),
    **dict.fromkeys(("anyOf", "oneOf", "prefixItems"), (list, _SUBSCHEMA)),
    "allOf": (list, dict),
    "items": ((*_SUBSCHEMA, list), object),
    "required": (list, str),
    "dependentRequired": (dict, list),
    "enum": (list, object),
}


class ListedTool(NamedTuple):
    name: str
    description: str
    schema: Schema
    annotations: JsonObject | None
    result_schema: Schema  # Only to be shown: results are not checked against it


@dataclass
class Listing:
    tools: dict[str, ListedTool] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    notices: list[tuple[str | None, str]] = field(default_factory=list)  # A tool's name, and what is odd about it
    pages: list[list[object]] = field(default_factory=list)

    def add_page(self, entries: list[object]) -> None:
        if entries in self.pages:  # The server took the cursor for none, and started again
            return
        self.pages.append(entries)
        for entry in entries:
            self._add(entry)

    def _add(self, entry: object) -> None:
        if not isinstance(entry, dict) or not _is_name(entry.get("name")):
            self.notices.append((None, f"has no usable name, so it is left out: {entry!r:.80}"))
            return
        name = entry["name"]
        if name in self.tools:
            self.notices.append((name, "is listed twice, so the second is left out"))
            return
        schema = self._read_schema(name, entry.get("inputSchema"))
        if schema is None:
            self.leave_out(name, "has an input schema that does not describe an object")
            return
        description = self._optional(entry, "description", str) or ""
        annotations = self._optional(entry, "annotations", dict)
        if annotations is not None:
            annotations = {key: value for key, value in annotations.items() if value is not None}
        result_schema = without_faults(self._optional(entry, "outputSchema", dict) or {}, set(), is_old_draft=False)
        self.tools[name] = ListedTool(name, description, schema, annotations, result_schema)

    def leave_out(self, name: str, reason: str) -> None:
        self.tools.pop(name, None)
        self.left_out.append(name)
        self.notices.append((name, f"{reason}, so it is left out"))

    def _optional(self, entry: JsonObject, key: str, kind: type[T]) -> T | None:
        value = entry.get(key)
        if value is None or isinstance(value, kind):
            return value
        self.notices.append((entry["name"], f"has a faulty {key!r}, which is ignored"))
        return None

    def _read_schema(self, name: str, schema: object) -> Schema | None:
        if schema is None:
            self.notices.append((name, "has no input schema, so its arguments are not checked"))
            return {"type": "object"}
        if not isinstance(schema, dict) or "object" not in as_list(schema.get("type") or "object"):
            return None
        faults: set[str] = set()
        is_old_draft = "draft-0" in str(schema.get("$schema"))
        mended = without_faults({**schema, "type": "object"}, faults, is_old_draft)
        if faults:
            keywords = ", ".join(map(repr, sorted(faults)))
            self.notices.append((name, f"has faults in its input schema, so some uses of {keywords} are not checked"))
        return mended


def _is_name(name: object) -> bool:
    return isinstance(name, str) and bool(name.strip())


def without_faults(schema: Schema, faults: set[str], is_old_draft: bool) -> Schema:
    """A copy without the keywords that are malformed, which are added to `faults`. The server still checks its own."""
    kept = {}
    for keyword, value in schema.items():
        if keyword == "items" and isinstance(value, list) and not is_old_draft:  # A tuple, as old drafts wrote it
            keyword = "prefixItems"
        if _is_well_formed(keyword, value):
            kept[keyword] = value
        else:
            faults.add(keyword)
    for name, member in kept.get("properties", {}).items():
        if not isinstance(member, _SUBSCHEMA):  # The argument stays, and takes any value
            kept["properties"] = {**kept["properties"], name: {}}
            faults.add("properties")
    return map_subschemas(kept, lambda child: without_faults(child, faults, is_old_draft))


def _is_well_formed(keyword: str, value: object) -> bool:
    if keyword == "type":
        return bool(value) and all(name in _JSON_TYPES for name in as_list(value))
    if keyword == "multipleOf" and value == 0:
        return False
    kind, member_kind = _SHAPES.get(keyword, (object, object))
    if not isinstance(value, kind):
        return False
    members = list(value.values()) if isinstance(value, dict) else value
    return not isinstance(members, list) or all(isinstance(member, member_kind) for member in members)
