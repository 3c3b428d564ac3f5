"""JSON Schemas as Python signatures, for a model to read. Nothing runs or checks this text."""

from __future__ import annotations

import keyword
import re
import unicodedata
from collections.abc import Container, Iterable
from textwrap import indent
from typing import NamedTuple

from toolbind.tools.schema import Schema, resolve
from toolbind.util.values import as_list, to_json

_SIMPLE_TYPES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}
_BOUNDS = ("format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf")
_LENGTHS = ("minLength", "maxLength", "minItems", "maxItems")
_COMBINATORS = ("anyOf", "oneOf", "allOf", "$ref")


def python_names(names: Iterable[str], reserved: Container[str] = ()) -> dict[str, str]:
    """From a distinct identifier to each name. A name that is a fit identifier keeps it."""
    names = list(names)
    taken = {name: name for name in names if name == _as_identifier(name) and name not in reserved}
    by_identifier = {}
    for name in names:
        identifier = _as_identifier(name)
        while identifier in reserved or taken.setdefault(identifier, name) != name:
            identifier += "_"
        by_identifier[identifier] = name
    return by_identifier


def _as_identifier(name: str) -> str:
    normalised = unicodedata.normalize("NFKC", name)
    identifier = "".join(each if f"_{each}".isidentifier() else "_" for each in normalised)
    if not identifier.isidentifier():
        return f"_{identifier}"
    if keyword.iskeyword(identifier):
        return f"{identifier}_"
    return identifier


def parameters_in(schema: Schema) -> dict[str, str]:
    """From the name of each parameter in a script to its name in the schema, with the required ones first."""
    required = schema.get("required", ())
    return python_names(sorted(schema.get("properties", {}), key=lambda name: name not in required))


class Function(NamedTuple):
    name: str
    description: str
    parameters: Schema
    result: Schema | None


def stubs_of(functions: Iterable[Function]) -> str:
    types = _Types()
    stubs = [_stub(function, types) for function in functions]
    return "\n\n".join([*types.definitions, *stubs])


def _stub(function: Function, types: _Types) -> str:
    schema = function.parameters
    parameters = []
    notes = []
    for name, key in parameters_in(schema).items():
        field = schema["properties"][key]
        parameter = f"{name}: {types.of(field, key, schema)}"
        if key not in schema.get("required", ()):
            parameter += f" = {field['default']!r}" if isinstance(field, dict) and "default" in field else " = ..."
        parameters.append(parameter)
        if _note_on(field):
            notes.append(f"{name}: {_note_on(field)}")
    is_combined = any(each in schema for each in _COMBINATORS)
    if is_combined:
        notes.append(f"The arguments must fit this JSON Schema: {to_json(schema)}")
    if is_combined or schema.get("additionalProperties", "properties" not in schema):
        parameters.append("**more")

    result = types.of(function.result, f"{function.name}_result", function.result or {})
    head = f"async def {function.name}({', '.join(parameters)}) -> {result}:"
    docstring = "\n".join(filter(None, [function.description.strip(), *notes])).replace('"""', "'''")
    if not docstring:
        return f"{head} ..."
    if docstring.endswith(('"', "\\")):
        docstring += " "
    return head + "\n" + indent(f'"""{docstring}"""', "    ")


def _note_on(field: object) -> str:
    """Its description, and the limits that a type cannot show."""
    if not isinstance(field, dict):
        return ""
    words = str(field.get("description", "")).split()
    arms = [field, *(arm for arm in field.get("anyOf", ()) if isinstance(arm, dict))]
    limits = [f"{key} {arm[key]}" for arm in arms for key in (*_BOUNDS, *_LENGTHS) if key in arm]
    if limits:
        words += f"({', '.join(limits)})".split()
    return " ".join(words)


class _Types:
    """Writes type hints, and a `TypedDict` for each object in them."""

    def __init__(self) -> None:
        self.definitions: list[str] = []
        self._names: dict[str, str] = {}  # By the JSON of an object's schema

    def of(self, schema: object, label: str, root: Schema, open_references: tuple[str, ...] = ()) -> str:
        """`label` names the type, if it needs a name."""
        if not isinstance(schema, dict):
            return "Any"
        reference = schema.get("$ref")
        if isinstance(reference, str) and reference not in open_references:
            return self.of(resolve(reference, root), reference.rpartition("/")[2], root, (*open_references, reference))
        if "const" in schema or "enum" in schema:
            return f"Literal[{', '.join(map(repr, schema.get('enum') or [schema.get('const')]))}]"
        arms = schema.get("anyOf") or schema.get("oneOf")
        if not arms and len(schema.get("allOf", ())) == 1:
            arms = schema["allOf"]
        if not arms and isinstance(schema.get("type"), list):
            arms = [{**schema, "type": kind} for kind in schema["type"]]
        if arms:
            return " | ".join(dict.fromkeys(self.of(arm, label, root, open_references) for arm in arms))

        kind = schema.get("type")
        if kind == "array":
            items = schema.get("prefixItems") or as_list(schema.get("items"))
            hints = [self.of(item, f"{label}_item", root, open_references) for item in items]
            return f"{'tuple' if len(hints) > 1 else 'list'}[{', '.join(hints)}]"
        if schema.get("properties"):
            return self._typed_dict(schema, str(schema.get("title") or label), root)
        if kind == "object":
            return f"dict[str, {self.of(schema.get('additionalProperties'), label, root, open_references)}]"
        return _SIMPLE_TYPES.get(str(kind), "Any")

    def _typed_dict(self, schema: Schema, label: str, root: Schema) -> str:
        key = to_json([schema["properties"], schema.get("required")])
        if key in self._names:
            return self._names[key]
        name = _as_identifier("".join(word[:1].upper() + word[1:] for word in re.split(r"[\W_]+", label)))
        while name in self._names.values():
            name += "_"
        self._names[key] = name  # Before its fields, one of which may have this type

        is_class = all(field == _as_identifier(field) for field in schema["properties"])
        lines = []
        for field, field_schema in schema["properties"].items():
            hint = self.of(field_schema, field, root)
            if field not in schema.get("required", ()):
                hint = f"NotRequired[{hint}]"
            line = f"{field}: {hint}" if is_class else f"{field!r}: {hint},"
            note = _note_on(field_schema)
            lines.append(f"    {line}  # {note}" if note else f"    {line}")
        if is_class:
            self.definitions.append("\n".join([f"class {name}(TypedDict):", *lines]))
        else:
            self.definitions.append("\n".join([f"{name} = TypedDict({name!r}, {{", *lines, "})"]))
        return name
