"""Schemas as MCP servers and OpenAPI documents have them, on their way to each provider."""

import copy
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator
from support.providers import PROTOCOLS, model_for, turn
from support.server import Server

from toolbind import StructuredTool, create_agent

every_protocol = pytest.mark.parametrize("protocol", PROTOCOLS)

TEXT = {"type": "string"}
NUMBER = {"type": "integer"}
ID_OR_SLUG = {
    "type": "object",
    "properties": {"id": TEXT, "slug": TEXT},
    "oneOf": [{"required": ["id"]}, {"required": ["slug"]}],
}
SHAPES = {
    "oneOf": [{"$ref": "#/$defs/Circle"}, {"$ref": "#/$defs/Square"}],
    "$defs": {
        "Circle": {"properties": {"kind": {"const": "circle"}, "radius": NUMBER}, "required": ["kind", "radius"]},
        "Square": {"properties": {"kind": {"const": "square"}, "side": NUMBER}, "required": ["kind", "side"]},
    },
}


@pytest.fixture(scope="module")
def server():
    with Server() as server:
        yield server


def sent_tool(server, schema, protocol="chat", **options):
    """The tool as it went out, with its schema under "parameters"."""
    server.add(turn(protocol, "ok"))
    model_for(protocol, server).bind_tools([{"name": "act", "parameters": schema}], **options).invoke("Hi")
    tool = server.requests[-1].json["tools"][0]
    tool = tool.get("function") or tool.get("functionDeclarations", [tool])[0]
    for key in ("input_schema", "parametersJsonSchema"):
        if key in tool:
            tool["parameters"] = tool.pop(key)
    return tool


@every_protocol
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("keyword", ["oneOf", "anyOf", "allOf"])
def test_the_branches_of_the_root_become_one_object(server, protocol, strict, keyword):
    schema = {keyword: [{"properties": {"id": TEXT}}, {"properties": {"page": NUMBER}}]}
    parameters = sent_tool(server, schema, protocol, strict=strict)["parameters"]
    parameters.pop("description", None)
    assert parameters == {"type": "object", "properties": {"id": TEXT, "page": NUMBER}}


@every_protocol
def test_the_model_is_told_the_rule(server, protocol):
    tool = sent_tool(server, ID_OR_SLUG, protocol)
    described = tool if protocol == "ollama" else tool["parameters"]
    assert described["description"].endswith('{"oneOf":[{"required":["id"]},{"required":["slug"]}]}')


def test_the_schemas_own_description_stays(server):
    description = sent_tool(server, {**ID_OR_SLUG, "description": "A page."})["parameters"]["description"]
    assert description.startswith("A page. The arguments must")


@pytest.mark.parametrize("rule", [{"not": {"required": ["id"]}}, {"enum": [{"id": "a"}]}, {"const": {"id": "a"}}])
def test_other_rules_of_the_root_are_told_too(server, rule):
    parameters = sent_tool(server, {"properties": {"id": TEXT}, **rule}, strict=True)["parameters"]
    assert parameters.keys() == {"type", "properties", "description"}


def test_a_union_shows_each_form_of_a_shared_property(server):
    properties = sent_tool(server, SHAPES)["parameters"]["properties"]
    assert properties == {
        "kind": {"anyOf": [{"const": "circle"}, {"const": "square"}]},
        "radius": NUMBER,
        "side": NUMBER,
    }


def test_only_what_every_choice_needs_is_required(server):
    schema = {**SHAPES, "allOf": [{"properties": {"name": TEXT}, "required": ["name"]}]}
    assert sent_tool(server, schema)["parameters"]["required"] == ["name", "kind"]


def test_one_choice_does_not_narrow_a_property_of_the_root(server):
    schema = {"properties": {"mode": TEXT}, "anyOf": [{"properties": {"mode": {"const": "all"}}}, {"required": ["id"]}]}
    assert sent_tool(server, schema)["parameters"]["properties"] == {"mode": TEXT}


def test_a_union_behind_a_reference_at_the_root(server):
    schema = {"$ref": "#/$defs/Shape", "$defs": {"Shape": {"oneOf": SHAPES["oneOf"]}, **SHAPES["$defs"]}}
    assert list(sent_tool(server, schema, strict=True)["parameters"]["properties"]) == ["kind", "radius", "side"]


def test_a_call_is_still_held_to_the_rule(server):
    ran = []
    act = StructuredTool(name="act", description="Act.", args_schema=ID_OR_SLUG, func=lambda **given: ran.append(given))
    server.add(turn("chat", "", ("act", {"id": "1", "slug": "a"}), ("act", {"id": "2"})), turn("chat", "Done."))
    create_agent(model_for("chat", server), [act]).invoke("Go")
    assert ran == [{"id": "2"}]


@every_protocol
@pytest.mark.parametrize("strict", [False, True])
@pytest.mark.parametrize("reference", ["#/components/schemas/Page", "page.json"])
def test_a_reference_that_leads_nowhere_is_left_out(server, protocol, strict, reference):
    schema = {"properties": {"page": {"$ref": reference, "description": "A page."}}}
    properties = sent_tool(server, schema, protocol, strict=strict)["parameters"]["properties"]
    assert properties == {"page": {"description": "A page."}}


@pytest.mark.parametrize("reference", ["#/properties/a/anyOf/0", "#/$defs/Plain%20text"])
def test_a_reference_into_a_list_or_with_escapes_is_followed(server, reference):
    schema = {"properties": {"a": {"anyOf": [TEXT, NUMBER]}, "b": {"$ref": reference}}, "$defs": {"Plain text": TEXT}}
    assert sent_tool(server, schema, "gemini")["parameters"]["properties"]["b"] == TEXT


LEAVES = [True, False, {}, TEXT, {"type": ["string", "null"]}, {"const": 1}, {"$ref": "#"}, {"$ref": "#/$defs/Gone"}]
LEAVES += [{"$ref": "#/$defs/Node"}, {"$ref": "#/oneOf/0"}, {**TEXT, "nullable": True}, {"nullable": True}]
LEAVES += [{**NUMBER, "minimum": 0, "exclusiveMinimum": True}, {**NUMBER, "maximum": 9, "exclusiveMaximum": False}]
LEAVES += [{"type": "object", "properties": {"a": TEXT}, "required": True}]


def nodes(children):
    branches = st.lists(children, min_size=1, max_size=3)
    keywords = {"oneOf": branches, "anyOf": branches, "allOf": branches, "not": children, "type": st.just("object")}
    keywords["properties"] = st.dictionaries(st.sampled_from("ab"), children)
    keywords["required"] = st.lists(st.sampled_from("ab"), unique=True)
    return st.fixed_dictionaries({}, optional=keywords)


def schemas(leaves):
    return nodes(st.recursive(st.sampled_from(leaves), nodes, max_leaves=6))


@settings(max_examples=300)
@given(schemas(LEAVES), st.sampled_from(PROTOCOLS), st.booleans())
def test_any_odd_schema_goes_out_as_an_object_and_stays_as_it_was(server, schema, protocol, strict):
    schema["$defs"] = {"Node": {"type": "object", "properties": {"next": {"$ref": "#/$defs/Node"}}}}
    before = copy.deepcopy(schema)
    parameters = sent_tool(server, schema, protocol, strict=strict)["parameters"]
    assert parameters["type"] == "object"
    assert parameters.keys().isdisjoint({"oneOf", "anyOf", "allOf", "not"})
    assert "Gone" not in json.dumps(parameters)
    assert schema == before


@given(st.lists(st.dictionaries(st.sampled_from("abc"), st.sampled_from(["x", 1, None])), min_size=1, max_size=3))
def test_what_a_choice_allows_is_still_allowed(server, choices):
    branches = [
        {"properties": {name: {"const": value} for name, value in choice.items()}, "required": list(choice)}
        for choice in choices
    ]
    validator = Draft202012Validator(sent_tool(server, {"anyOf": branches})["parameters"])
    assert [choice for choice in choices if not validator.is_valid(choice)] == []
