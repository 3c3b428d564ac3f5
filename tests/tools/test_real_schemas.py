"""Schemas as servers and programs really write them."""

import json
import warnings
from dataclasses import dataclass
from typing import Annotated, Literal, NotRequired

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import AliasChoices, BaseModel, ConfigDict, Field, field_validator
from typing_extensions import TypedDict

from toolbind import (
    ScriptedModel,
    StructuredOutputError,
    StructuredTool,
    ToolArgumentsError,
    ToolDefinitionError,
    ToolRuntime,
    create_agent,
    tool,
)


def taking(value_schema, **more):
    schema = {"type": "object", "properties": {"value": value_schema}, "required": ["value"], **more}
    return StructuredTool(name="act", args_schema=schema, func=lambda **args: args["value"])


LETTERS = r"^\p{L}+$"
DRAFT_4 = "http://json-schema.org/draft-04/schema#"
DRAFT_7 = "http://json-schema.org/draft-07/schema#"
RATE = {"type": "number", "minimum": 0, "exclusiveMinimum": True, "nullable": True}
ONE_TEXT = {"type": "array", "items": [{"type": "string"}], "additionalItems": False}


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("schema", "root", "good", "bad"),
    [
        ({"type": "string", "pattern": LETTERS}, {}, "Größe", "Größe 2"),
        ({"type": "string", "pattern": r"^(?<twice>.)\k<twice>\u{1F600}$"}, {}, "aa😀", "ab😀"),
        ({"type": "string", "pattern": r"(?i)^(?P<word>\w+)\Z"}, {}, "Größe", "a b"),
        ({"type": "object", "patternProperties": {LETTERS: {}}, "additionalProperties": False}, {}, {"é": 1}, {"2": 1}),
        ({"type": "string", "nullable": True}, {}, None, 1),
        ({"type": "string", "enum": ["a"], "nullable": True}, {}, None, "b"),
        ({"$ref": "#/$defs/Text", "nullable": True}, {"$defs": {"Text": {"type": "string"}}}, None, []),
        ({"type": "number", "minimum": 0, "exclusiveMinimum": True}, {}, 0.5, 0),
        ({"type": "number", "maximum": 0, "exclusiveMaximum": False}, {}, 0, 0.5),
        ({"type": "number", "maximum": 1, "exclusiveMaximum": True}, {"$schema": DRAFT_4}, 0.5, 1),
        ({"type": "string", "pattern": r"^(?<year>\d{4})\-\d\d$"}, {}, "2026-12", "2026"),
        ({"$ref": "#/components/schemas/Rate"}, {"components": {"schemas": {"Rate": RATE}}}, None, 0),
        ({"type": "object", "dependencies": {"a": ["b"]}}, {"$schema": DRAFT_4}, {"a": 1, "b": 1}, {"a": 1}),
        (ONE_TEXT, {}, ["a"], ["a", "b"]),
        (ONE_TEXT, {"$schema": DRAFT_7}, ["a"], ["a", "b"]),
        ({"type": "object", "properties": {"id": {"type": "int", "required": True}}}, {}, {"id": 1}, {}),
        ({"type": "STRING", "enum": None, "description": None}, {}, "a", 1),
    ],
)
def test_each_dialect_is_checked_by_its_own_meaning(schema, root, good, bad):
    act = taking(schema, **root)
    assert act.invoke({"value": good}) == good
    with pytest.raises(ToolArgumentsError):
        act.invoke({"value": bad})


def test_the_model_is_shown_standard_json_schema():
    act = taking({"type": "number", "minimum": 0, "exclusiveMinimum": True, "nullable": True})
    assert act.args == {"value": {"type": ["number", "null"], "exclusiveMinimum": 0}}


@pytest.mark.parametrize(
    ("schema", "named"),
    [
        ({"$ref": "#/$defs/Gone"}, "Gone"),
        ({"oneOf": [{"$ref": "#/$defs/Gone"}, {"$ref": "#/$defs/Lost"}]}, "Gone"),
        ({"type": "string", "pattern": "(unclosed"}, "unclosed"),
        ({"not": {"$ref": "#/$defs/Gone"}}, "Gone"),
        ({"type": "file"}, "file"),
        ({"type": "string", "maxLength": "ten"}, "ten"),
    ],
)
def test_what_cannot_be_checked_is_passed_over_with_a_warning(schema, named):
    with pytest.warns(UserWarning, match=f"{named}.*cannot be checked"):
        assert taking(schema).invoke({"value": "a"}) == "a"


KEYWORDS = st.sampled_from(
    "type properties required items enum const anyOf oneOf allOf not $ref $schema $defs pattern patternProperties "  # noqa: SIM905
    "additionalProperties prefixItems minimum exclusiveMinimum multipleOf nullable description default if then".split()
)
ATOMS = st.sampled_from([None, True, False, 0, 1.5, "", "a", "object", "array", "string", "#", "#/properties/a", "("])
NONSENSE = st.recursive(
    ATOMS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYWORDS | st.just("a"), inner, max_size=4)
)


@settings(max_examples=300)
@given(st.dictionaries(KEYWORDS, NONSENSE, max_size=3), st.dictionaries(KEYWORDS, NONSENSE, max_size=4), NONSENSE)
def test_no_schema_ends_a_run(root, inner, value):
    with warnings.catch_warnings(action="ignore"):
        odd = StructuredTool(name="odd", args_schema={"properties": {"a": inner}, **root}, func=lambda **args: "ran")
        model = ScriptedModel([{"name": "odd", "args": {"a": value}}, "Done"])
        assert create_agent(model, [odd]).invoke("Go")["messages"][-1].text == "Done"


# Unions


class Everything(BaseModel):
    scope: Literal["all"] = "all"


class Older(BaseModel):
    scope: Literal["older"] = "older"
    days: int = Field(ge=1)

    @field_validator("days")
    @classmethod
    def not_unlucky(cls, days):
        assert days != 13
        return days


@dataclass
class NoFilter:
    pass


class AnyAge(TypedDict):
    scope: NotRequired[str]


@pytest.mark.parametrize("days", [0, 13], ids=["bound", "validator"])
@pytest.mark.parametrize("broad", [Everything, NoFilter, AnyAge])
def test_a_value_that_its_own_arm_refuses_does_not_fall_to_a_broader_one(broad, days):
    @tool
    def purge(targets: list[broad | Older]):
        return targets

    assert purge.invoke({"targets": [{"days": 3}]}) == [Older(days=3)]
    with pytest.raises(ToolArgumentsError, match=r"Older\.days"):
        purge.invoke({"targets": [{"days": days}]})


def test_a_union_is_guarded_in_any_container_and_beside_parts_that_take_any_key():
    @tool
    def purge(by_shard: dict[int, Everything | Older], **more):
        return more

    assert purge.invoke({"by_shard": {"1": {"days": 3}}, "why": "tidy"}) == {"why": "tidy"}
    with pytest.raises(ToolArgumentsError, match=r"Older\.days"):
        purge.invoke({"by_shard": {"1": {"days": 0}}, "why": "tidy"})


def test_nor_does_it_in_a_structured_answer():
    class Plan(BaseModel):
        target: Everything | Older

    model = ScriptedModel([{"name": "Plan", "args": {"target": {"days": 0}}}] * 3)
    with pytest.raises(StructuredOutputError, match=r"Older\.days"):
        model.with_structured_output(Plan).invoke("Plan it")


# Aliases and hints


class Place(BaseModel):
    model_config = ConfigDict(populate_by_name=True)
    city: str = Field(validation_alias=AliasChoices("city", "town"))
    zip_code: str = Field("", alias="zipCode")


@tool
def find(place: Place, near: Annotated[str, Field(validation_alias=AliasChoices("near", "by"))] = ""):
    return f"{place.zip_code} {place.city} {near}"


def test_each_name_that_a_field_takes_is_accepted():
    model = ScriptedModel(
        [{"name": "find", "args": {"place": {"town": "Bern", "zip_code": "3000"}, "by": "Aare"}}, "."]
    )
    assert create_agent(model, [find]).invoke("Go")["messages"][2].text == "3000 Bern Aare"


def test_only_one_name_is_shown():
    assert "town" not in json.dumps(find.tool_call_schema)


def test_two_names_for_one_field_are_refused():
    with pytest.raises(ToolArgumentsError, match="city: given twice"):
        find.invoke({"place": {"city": "Bern", "town": "Thun"}})


def test_a_type_that_only_a_type_checker_sees_does_no_harm_where_the_schema_does_not_need_it():
    @tool(args_schema=Place)
    def look_up(city: "Name", zip_code: "codes.Zip", runtime: "ToolRuntime[Settings]"):  # noqa: F821
        return f"{city} {isinstance(runtime, ToolRuntime)}"

    assert look_up.invoke({"city": "Bern"}) == "Bern True"


def test_it_is_named_where_the_schema_does():
    @tool
    def look_up(city: "Name"):  # noqa: F821
        return city

    with pytest.raises(ToolDefinitionError, match="Name"):
        look_up.invoke({"city": "Bern"})
