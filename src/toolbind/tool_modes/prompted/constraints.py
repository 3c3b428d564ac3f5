"""Holds a reply to well-formed calls: with a grammar where the server takes one, and otherwise with a JSON Schema."""

from __future__ import annotations

from collections.abc import Iterable

from toolbind.tool_modes.grammar import Grammar, literal, not_starting_with
from toolbind.tool_modes.prompted.family import Family
from toolbind.tool_modes.turn import Turn
from toolbind.tools.schema import map_subschemas
from toolbind.util.values import JsonObject

_NAME_CHARS = 100  # `not_starting_with` recurses once for each character


def calls_grammar(turn: Turn, family: Family, force_call: bool) -> str:
    """Calls in the family's format. Unless a call is forced, the model is free until it has opened one."""
    grammar = Grammar()
    call_of_each_tool = [
        f'{literal(family.write_call_head(name))} {grammar.arguments(function)} "}}"'
        for name, function in turn.tools.by_name.items()
    ]
    call = grammar.rule(call_of_each_tool)
    more_calls = f"({literal(family.separator)} {call})*"
    if turn.parallel_tool_calls is False:
        more_calls = ""
    alternatives = [f"{literal(family.opener)} {call} {more_calls} {literal(family.closer)}"]
    if not force_call:
        if family.closer.startswith("]"):  # The calls are a JSON list, which may be empty
            alternatives.append(literal(family.opener + family.closer))
        alternatives.append(not_starting_with(_call_openings(turn, family)))
    return grammar.text(" | ".join(alternatives))


def calls_schema(turn: Turn, family: Family, names: Iterable[str]) -> JsonObject:
    """`{"tool_calls": […]}`, with at least one call to the named tools."""
    definitions = {}
    call_of_each_tool = []
    for index, name in enumerate(names):
        key = f"tool{index}"
        location = f"#/$defs/{key}"
        parameters = turn.tools.by_name[name].get("parameters") or {"type": "object"}
        definitions[key] = _relocate(parameters, location)
        properties = {"name": {"type": "string", "enum": [name]}, family.arguments_key: {"$ref": location}}
        call_of_each_tool.append(_object_with_exactly(properties))
    calls = {"type": "array", "items": {"anyOf": call_of_each_tool}, "minItems": 1}
    if turn.parallel_tool_calls is False:
        calls["maxItems"] = 1
    return {**_object_with_exactly({"tool_calls": calls}), "$defs": definitions}


def _call_openings(turn: Turn, family: Family) -> list[str]:
    """The texts that commit a model to a call. Where no tag opens one, a tool's name does."""
    if family.opener:
        return [family.opener.strip()]
    return [family.write_call_head(name[:_NAME_CHARS]) for name in turn.tools.by_name]


def _object_with_exactly(properties: JsonObject) -> JsonObject:
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _relocate(schema: JsonObject, location: str) -> JsonObject:
    """The schema with its references changed for its new location in a larger one."""
    schema = map_subschemas(schema, lambda inner: _relocate(inner, location))
    reference = schema.get("$ref")
    if isinstance(reference, str) and reference.startswith("#"):
        return {**schema, "$ref": location + reference[1:]}
    return schema
