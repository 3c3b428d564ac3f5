"""JSON Schema as GBNF, the grammar notation of llama.cpp.

A grammar fixes the shape of a value: names, types, required keys and enums. Ranges, lengths and patterns are left to
validation, since a model that is forced into a range writes a number that it did not mean. What cannot be expressed
becomes any JSON value, so a grammar never rules out the value that a schema asks for.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

from toolbind.tools.schema import resolve
from toolbind.util.values import JsonObject, to_json

_MAX_DEPTH = 32

# Spacing is fixed. A model that may pretty-print does, and pays a token for each indent.
_JSON_RULES = r"""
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
_SCALAR_TYPES = ("null", "boolean", "integer", "number", "string")  # Each has a rule of its name


def schema_grammar(schema: Mapping[str, Any]) -> str:
    """The grammar of a reply that is one JSON value."""
    grammar = Grammar()
    root = _SchemaCompiler(grammar, dict(schema)).compile()
    return grammar.text(root)


def literal(text: str) -> str:
    """An expression for exactly this text."""
    return '"' + "".join(map(_escape, text)) + '"'


def not_starting_with(prefixes: Iterable[str]) -> str:
    """An expression for any text, the empty one too, that begins with none of the prefixes.

    GBNF has no negation. So the text begins either with a character that starts no prefix, or with one that does and
    then goes on with none of the rests of those prefixes.
    """
    rests_by_initial: dict[str, list[str]] = {}
    for prefix in prefixes:
        rests_by_initial.setdefault(prefix[0], []).append(prefix[1:])
    initials = "".join(map(_code_point, rests_by_initial))
    alternatives = [f"[^{initials}] .*"]
    for initial, rests in rests_by_initial.items():
        if "" not in rests:  # Or else this character completes a prefix
            alternatives.append(f"{literal(initial)} {not_starting_with(rests)}")
    return f"({' | '.join(alternatives)})?"


class Grammar:
    """Collects numbered rules. `text` gives the finished grammar."""

    def __init__(self) -> None:
        self._rules: dict[str, str] = {}

    def rule(self, alternatives: list[str]) -> str:
        """Add a rule, and return its name."""
        name = f"r{len(self._rules)}"
        self._rules[name] = " | ".join(alternatives)
        return name

    def redefine(self, name: str, expression: str) -> None:
        self._rules[name] = expression

    def arguments(self, function: JsonObject) -> str:
        """An expression for a tool's arguments. Unlike other objects, they must be empty if no property is listed."""
        schema = function.get("parameters") or {}
        if schema.get("properties") == {} and not schema.get("additionalProperties"):
            return '"{}"'
        return _SchemaCompiler(self, schema).compile()

    def text(self, root: str) -> str:
        lines = [f"root ::= {root}"]
        for name, expression in self._rules.items():
            lines.append(f"{name} ::= {expression}")
        return "\n".join(lines) + _JSON_RULES


class _SchemaCompiler:
    """Adds the rules for one schema to a grammar. Each method returns an expression."""

    def __init__(self, grammar: Grammar, root: JsonObject) -> None:
        self._grammar = grammar
        self._root = root
        self._rules_by_reference: dict[str, str] = {}

    def compile(self) -> str:
        return self._value(self._root, 0)

    def _value(self, schema: object, depth: int, followed: tuple[str, ...] = ()) -> str:
        """`followed` holds the references taken since the last bracket. To meet one again is left recursion."""
        if not isinstance(schema, Mapping) or depth > _MAX_DEPTH:
            return "value"
        reference = schema.get("$ref")
        if isinstance(reference, str):
            return self._reference(reference, depth, followed)
        constants = [schema["const"]] if "const" in schema else schema.get("enum")
        if constants:
            return self._grammar.rule([literal(to_json(constant)) for constant in constants])
        branches = schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf")
        # A grammar can choose between schemas, but it cannot combine two
        if branches and "properties" not in schema and len(schema.get("allOf", ())) < 2:
            return self._grammar.rule([self._value(branch, depth + 1, followed) for branch in branches])
        return self._grammar.rule([self._typed(name, schema, depth + 1) for name in _type_names(schema)])

    def _reference(self, reference: str, depth: int, followed: tuple[str, ...]) -> str:
        if reference in followed:
            return "value"
        if reference not in self._rules_by_reference:
            # The rule gets its name first, since its target may refer to it
            name = self._grammar.rule(["value"])
            self._rules_by_reference[reference] = name
            target = resolve(reference, self._root)
            self._grammar.redefine(name, self._value(target, depth + 1, (*followed, reference)))
        return self._rules_by_reference[reference]

    def _typed(self, type_name: object, schema: Mapping[str, Any], depth: int) -> str:
        if type_name == "object":
            return self._object(schema, depth)
        if type_name == "array":
            return self._array(schema, depth)
        if type_name in _SCALAR_TYPES:
            return str(type_name)
        return "value"

    def _array(self, schema: Mapping[str, Any], depth: int) -> str:
        tuple_items = schema.get("prefixItems")
        if not tuple_items:
            item = self._value(schema.get("items"), depth)
            return f'"[" ({item} (comma {item})*)? "]"'
        if schema.get("minItems") != len(tuple_items) or schema.get("maxItems") != len(tuple_items):
            return "array"
        items = " comma ".join([self._value(item_schema, depth) for item_schema in tuple_items])
        return f'"[" {items} "]"'

    def _object(self, schema: Mapping[str, Any], depth: int) -> str:
        properties = schema.get("properties") or {}
        required = schema.get("required") or ()
        additional = schema.get("additionalProperties")
        if not properties and additional is not False:
            member = f"string colon {self._value(additional, depth)}"
            return f'"{{" ({member} (comma {member})*)? "}}"'
        has_unlisted_keys = additional or "patternProperties" in schema or "allOf" in schema
        if has_unlisted_keys or not properties.keys() >= set(required):
            return "object"
        return f'"{{" {self._members(properties, set(required), depth)}'

    def _members(self, properties: JsonObject, required: set[str], depth: int) -> str:
        """The properties in the schema's order, which rules out a repeated key, and then the closing brace.

        It is built from the last property back. Each gets two rules for the rest of the object from there on: one for
        when no member has been written yet, and one for when a comma must come first.
        """
        rest_as_first = '"}"'
        rest_after_member = '"}"'
        for name, schema in reversed(properties.items()):
            member = f"{literal(to_json(name))} colon {self._value(schema, depth)} {rest_after_member}"
            as_first = [member]
            after_member = [f"comma {member}"]
            if name not in required:
                as_first.append(rest_as_first)
                after_member.append(rest_after_member)
            rest_as_first = self._grammar.rule(as_first)
            rest_after_member = self._grammar.rule(after_member)
        return rest_as_first


def _type_names(schema: Mapping[str, object]) -> list[object]:
    declared = schema.get("type")
    if not declared:
        declared = "object" if "properties" in schema else "any"
    if isinstance(declared, list):
        return declared
    return [declared]


def _escape(character: str) -> str:
    if character in '"\\':
        return "\\" + character
    if " " <= character <= "~":
        return character
    return _code_point(character)


def _code_point(character: str) -> str:
    return f"\\U{ord(character):08x}"
