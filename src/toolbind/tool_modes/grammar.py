"""JSON Schema as GBNF, the grammar notation of llama.cpp.

A grammar fixes the shape of a value: names, types, required keys and enums. Ranges, lengths and patterns are left to
validation, since a model that is forced into a range writes a number that it did not mean. What cannot be expressed
becomes any JSON value, so a grammar never rules out the value that a schema asks for.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from toolbind.tools.schema import resolve
from toolbind.util.values import to_json

_MAX_DEPTH = 32

# Spacing is fixed. A model that may pretty-print does, and pays a token for each indent.
_JSON = r"""
comma ::= "," " "?
colon ::= ":" " "?
null ::= "null"
boolean ::= "true" | "false"
integer ::= "-"? ("0" | [1-9] [0-9]{0,39})
number ::= integer ("." [0-9]{1,24})? ([eE] [-+]? [0-9]{1,3})?
string ::= "\"" ([^"\\\x00-\x1f] | "\\" (["\\/bfnrt] | "u" [0-9a-fA-F]{4}))* "\""
array ::= "[" (value (comma value)*)? "]"
object ::= "{" (string colon value (comma string colon value)*)? "}"
value ::= null | boolean | number | string | array | object
"""
_SCALARS = ("null", "boolean", "integer", "number", "string")


def literal(text: str) -> str:
    return '"' + "".join(map(_escaped, text)) + '"'


def not_starting_with(prefixes: Iterable[str]) -> str:
    """An expression for any text, the empty one too, that begins with none of the prefixes."""
    rests: dict[str, list[str]] = {}
    for prefix in prefixes:
        rests.setdefault(prefix[0], []).append(prefix[1:])
    others = "".join(f"\\U{ord(first):08x}" for first in rests)
    onwards = (f" | {literal(first)} {not_starting_with(rest)}" for first, rest in rests.items() if all(rest))
    return f"([^{others}] .*{''.join(onwards)})?"


def schema_grammar(schema: Mapping[str, Any]) -> str:
    grammar = Grammar()
    return grammar.text(grammar.value(schema))


class Grammar:
    """Collects rules. `value` gives the expression for a schema, and `text` the finished grammar."""

    def __init__(self) -> None:
        self._rules: list[str] = []
        self._document: Any = None
        self._references: dict[str, str] = {}

    def text(self, root: str) -> str:
        return "\n".join([f"root ::= {root}", *(f"r{i} ::= {rule}" for i, rule in enumerate(self._rules))]) + _JSON

    def rule(self, alternatives: Iterable[str]) -> str:
        self._rules.append(" | ".join(alternatives))
        return f"r{len(self._rules) - 1}"

    def value(self, schema: Mapping[str, Any], *, closed: bool = False) -> str:
        """With `closed`, an object that lists no properties takes none, as for a tool without parameters."""
        self._document, self._references = schema, {}
        if closed and schema.get("properties") == {} and not schema.get("additionalProperties"):
            return '"{}"'
        return self._value(schema, 0, ())

    def _value(self, schema: Any, depth: int, followed: tuple[str, ...] = ()) -> str:
        """`followed` holds the references taken since the last bracket. To meet one again is left recursion."""
        if not isinstance(schema, Mapping) or depth > _MAX_DEPTH:
            return "value"
        if isinstance(reference := schema.get("$ref"), str):
            return "value" if reference in followed else self._reference(reference, depth, followed)
        if constants := [schema["const"]] if "const" in schema else schema.get("enum"):
            return self.rule(literal(to_json(constant)) for constant in constants)
        branches = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf", [])[:1]
        if branches and "properties" not in schema and len(schema.get("allOf", ())) < 2:
            return self.rule([self._value(branch, depth + 1, followed) for branch in branches])
        kinds = schema.get("type") or ("object" if "properties" in schema else "any")
        kinds = kinds if isinstance(kinds, list) else [kinds]
        return self.rule([self._typed(kind, schema, depth + 1) for kind in kinds])

    def _typed(self, kind: Any, schema: Mapping[str, Any], depth: int) -> str:
        if kind == "object":
            return self._object(schema, depth)
        if kind != "array":
            return kind if kind in _SCALARS else "value"
        if places := schema.get("prefixItems"):
            if schema.get("minItems") != len(places) or schema.get("maxItems") != len(places):
                return "array"
            return '"[" ' + " comma ".join([self._value(place, depth) for place in places]) + ' "]"'
        item = self._value(schema.get("items"), depth)
        return f'"[" ({item} (comma {item})*)? "]"'

    def _object(self, schema: Mapping[str, Any], depth: int) -> str:
        """Properties come in the schema's order, which rules out a repeated key."""
        properties, required = schema.get("properties") or {}, schema.get("required") or ()
        extra = schema.get("additionalProperties")
        if not properties and extra is not False:
            pair = f"string colon {self._value(extra, depth)}"
            return f'"{{" ({pair} (comma {pair})*)? "}}"'
        if extra or schema.keys() & {"patternProperties", "allOf"} or not properties.keys() >= set(required):
            return "object"
        first = later = '"}"'  # What may come from here on: with nothing written yet, and after some property
        for name, inner in reversed(properties.items()):
            pair = f"{literal(to_json(name))} colon {self._value(inner, depth)} {later}"
            skip = name not in required
            first = self.rule([pair, first] if skip else [pair])
            later = self.rule([f"comma {pair}", later] if skip else [f"comma {pair}"])
        return f'"{{" {first}'

    def _reference(self, reference: str, depth: int, followed: tuple[str, ...]) -> str:
        if reference not in self._references:
            name = self._references[reference] = self.rule(["value"])
            target = resolve(reference, self._document)
            self._rules[int(name[1:])] = self._value(target, depth + 1, (*followed, reference))
        return self._references[reference]


def _escaped(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    return character if " " <= character <= "~" else f"\\U{ord(character):08x}"
