"""A tool's parameters as every provider wants them: one object, with its properties at the root.

OpenAI and Anthropic refuse a whole request if one tool has `oneOf`, `anyOf` or `allOf` at the root of its schema. So
the branches' properties move up, and the description states the rule. Calls are still validated against the original.
"""

from __future__ import annotations

from typing import TypeAlias

from toolbind.models.protocols.schemas import REFUSED_AT_ROOT, as_object, inlined, without
from toolbind.tools.schema import Schema
from toolbind.transport.framing import compact

Subschema: TypeAlias = Schema | bool

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_SAYS_WHAT_IT_IS = ("type", "enum", "const", "anyOf", "oneOf", "allOf", "$ref")


def as_parameters(schema: Schema) -> Schema:
    schema = as_object(schema)
    if schema.keys().isdisjoint(REFUSED_AT_ROOT):
        return schema
    schema = inlined(schema)
    properties = _properties_of(schema)
    rule = _without_repeats({key: schema[key] for key in REFUSED_AT_ROOT if key in schema}, properties)
    description = f"{schema.get('description') or ''} The arguments must also match this JSON Schema: {compact(rule)}"
    folded = {**without(schema, *REFUSED_AT_ROOT), "type": "object", "properties": properties}
    folded["description"] = description.lstrip()
    required = _required_by(schema)
    if required:
        folded["required"] = required
    return as_object(folded)  # A recursive reference may have led into a branch


def _branches(node: Schema, keyword: str) -> list[Schema]:
    """Those that an object can match. `true` is a branch with no rules."""
    branches: list[Subschema] = [{} if branch is True else branch for branch in node.get(keyword) or ()]
    return [branch for branch in branches if isinstance(branch, dict) and "object" in (branch.get("type") or "object")]


def _required_by(node: Schema) -> list[str]:
    """The properties that are needed whichever branch applies."""
    own = node.get("required")
    required = list(own) if isinstance(own, list) else []
    for branch in _branches(node, "allOf"):
        required += _required_by(branch)
    for keyword in ("anyOf", "oneOf"):
        choices = [_required_by(branch) for branch in _branches(node, keyword)]
        if choices:
            required += [name for name in choices[0] if all(name in choice for choice in choices)]
    return list(dict.fromkeys(required))


def _properties_of(node: Schema) -> dict[str, Subschema]:
    """A node's own properties, and those of its branches at any depth."""
    properties: dict[str, Subschema] = dict(node.get("properties") or {})
    for branch in _branches(node, "allOf"):
        for name, subschema in _properties_of(branch).items():
            properties[name] = _both(properties.get(name, True), subschema)
    for keyword in ("anyOf", "oneOf"):
        choices = [_properties_of(branch) for branch in _branches(node, keyword)]
        for name in dict.fromkeys(name for choice in choices for name in choice):
            forms = [choice[name] for choice in choices if name in choice]
            own = properties.get(name, True)
            # What only some branches say must not narrow a property that all of them share
            if len(forms) == len(choices) or not _is_typed(own):
                properties[name] = _both(own, _either(forms))
    return properties


def _is_typed(subschema: Subschema) -> bool:
    return isinstance(subschema, dict) and not subschema.keys().isdisjoint(_SAYS_WHAT_IT_IS)


def _both(first: Subschema, second: Subschema) -> Subschema:
    """Where they use the same keyword, the first one's stands, and the description has the other."""
    if isinstance(first, dict) and isinstance(second, dict):
        return {**second, **first}
    if first is True or second is False:
        return second
    return first


def _either(forms: list[Subschema]) -> Subschema:
    distinct: list[Subschema] = []
    for form in forms:
        if form is not False and form not in distinct:  # `false` only keeps the property out of one branch
            distinct.append(form)
    if len(distinct) == 1:
        return distinct[0]
    if not distinct or True in distinct:
        return {}
    return {"anyOf": distinct}


def _without_repeats(node: Subschema, shown: dict[str, Subschema]) -> Subschema:
    """A property that the root shows in the same form needs only its name."""
    if not isinstance(node, dict):
        return node
    node = dict(node)
    if node.get("properties"):
        node["properties"] = {
            name: {} if form == shown.get(name) else form for name, form in node["properties"].items()
        }
    for keyword in _COMBINATORS:
        if node.get(keyword):
            node[keyword] = [_without_repeats(branch, shown) for branch in node[keyword]]
    return node
