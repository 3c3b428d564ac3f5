"""JSON Schema in the subset that each provider takes. Replies are still validated against the original.

No function here changes the schema that it is given. `strict.py` has the narrower subsets of the strict modes, and
`parameters.py` the rules for the root of a tool's schema.
"""

from __future__ import annotations

from toolbind.models.protocols.bounds import BOUNDS, with_bounds_told, with_lost_bounds
from toolbind.tools.schema import Schema, map_subschemas, resolve

COMMON_FORMATS = {"date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid"}
REFUSED_AT_ROOT = ("allOf", "anyOf", "oneOf", "not", "enum", "const")

_DEFINITIONS = ("$defs", "definitions")
_MAX_INLINED = 2000  # Definitions that refer to one another several times would otherwise grow exponentially
_GEMINI_KEYWORDS = {
    *("$id", "$defs", "$ref", "$anchor", "type", "format", "title", "description", "enum", "anyOf"),
    *("items", "prefixItems", "minItems", "maxItems", "minimum", "maximum"),
    *("properties", "additionalProperties", "required"),
}


def as_object(schema: Schema) -> Schema:
    """Providers want a tool's parameters to say that they are an object, and to list properties."""
    schema = _without_dangling_references(schema, schema)
    if "$ref" in schema:
        target = resolve(schema["$ref"], schema) or {}
        schema = {**target, **without(schema, "$ref")}
    schema = _with_items(schema)
    if "type" in schema and "properties" in schema:
        return schema
    return {"type": "object", "properties": {}, **schema}


def _without_dangling_references(node: Schema, root: Schema) -> Schema:
    """A provider refuses the whole request for one. In its place any value will do."""
    if "$ref" in node and _dangles(node["$ref"], root):
        node = without(node, "$ref")
    return map_subschemas(node, lambda child: _without_dangling_references(child, root))


def _dangles(reference: object, root: Schema) -> bool:
    if not isinstance(reference, str):
        return True
    is_anchor = reference.startswith("#") and "/" not in reference
    return not is_anchor and resolve(reference, root) is None


def _with_items(node: Schema) -> Schema:
    """OpenAI refuses an array without `items`, such as a tuple."""
    if "array" in (node.get("type") or ()) and "items" not in node:
        node = {**node, "items": {}}
    return map_subschemas(node, _with_items)


def for_gemini(schema: Schema) -> Schema:
    return _node_for_gemini(inlined(schema))


def _node_for_gemini(node: Schema) -> Schema:
    if "$ref" in node:
        return {"$ref": node["$ref"].replace("#/definitions/", "#/$defs/")}
    node = _with_keyword_renamed(simplified(node), "definitions", "$defs")
    known = {key: value for key, value in node.items() if key in _GEMINI_KEYWORDS}
    return map_subschemas(with_lost_bounds(known, node), _node_for_gemini)


def for_ollama(schema: Schema) -> Schema:
    """Ollama drops references, `const`, `oneOf` and bounds without a word, so they are said in other ways."""
    return _node_for_ollama(without(inlined(schema), *_DEFINITIONS))


def _node_for_ollama(node: Schema) -> Schema:
    if "$ref" in node:
        return {"type": "object"}
    node = simplified(node)
    match node.get("anyOf"):
        case [dict(value), {"type": "null"} as null]:  # Chat templates show only the property's own description
            node = with_bounds_told(node, value)
            node["anyOf"] = [without(value, *BOUNDS), null]
    return map_subschemas(with_bounds_told(node, node), _node_for_ollama)


def simplified(node: Schema) -> Schema:
    """A copy of one node with the same meaning, or a little wider, in the keywords that everybody knows."""
    match node.get("allOf"):
        case [dict(only)]:
            node = {**only, **without(node, "allOf")}
    if "const" in node:
        node = {**without(node, "const"), "enum": [node["const"]]}
    return _with_keyword_renamed(node, "oneOf", "anyOf")


def inlined(root: Schema) -> Schema:
    """References replaced by their targets. Recursive ones, and those past a budget, stay, and so does `$defs`."""
    budget = _MAX_INLINED
    has_references = False

    def visit(node: Schema, open_references: tuple[str, ...]) -> Schema:
        nonlocal budget, has_references
        reference = node.get("$ref")
        if reference is None:
            return map_subschemas(without(node, *_DEFINITIONS), lambda child: visit(child, open_references))
        target = resolve(reference, root)
        if target is None or reference in open_references or budget == 0:
            has_references = True
            return node
        budget -= 1
        return visit({**target, **without(node, "$ref")}, (*open_references, reference))

    result = visit(root, ("#",))
    if not has_references:
        return result
    definitions = {key: root[key] for key in _DEFINITIONS if key in root}
    return {**result, "$defs": {}, **definitions}


def without(node: Schema, *keywords: str) -> Schema:
    return {key: value for key, value in node.items() if key not in keywords}


def _with_keyword_renamed(node: Schema, old: str, new: str) -> Schema:
    return {new if key == old else key: value for key, value in node.items()}
