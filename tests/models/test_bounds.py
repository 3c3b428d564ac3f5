"""A reply is held to bounds that a provider's schemas may not have, so the model is told of them."""

import json

import pytest
from pydantic import BaseModel, Field
from support.providers import model_for, turn
from support.server import Server


class Review(BaseModel):
    """An opinion."""

    stars: int = Field(gt=0, le=5, description="How good.")
    code: str = Field(min_length=2, pattern=r"^\d+$")


STARS = {
    "anthropic": "How good. (maximum: 5, exclusiveMinimum: 0)",
    "ollama": "How good. (maximum: 5, exclusiveMinimum: 0)",
    "gemini": "How good. (exclusiveMinimum: 0)",
    "chat": "How good.",
    "responses": "How good.",
}
CODE = {
    "anthropic": "(minLength: 2)",
    "ollama": r"(minLength: 2, pattern: ^\d+$)",
    "gemini": r"(minLength: 2, pattern: ^\d+$)",
    "chat": "(minLength: 2)",
    "responses": "(minLength: 2)",
}


def properties_in(value):
    """The first that a request has."""
    if isinstance(value, dict) and "properties" in value:
        return value["properties"]
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return next(filter(None, map(properties_in, value)), None)
    return None


def sent(protocol, prepare):
    with Server(turn(protocol, json.dumps({"stars": 3, "code": "12"}))) as server:
        prepare(model_for(protocol, server)).invoke("Go")
    return properties_in(server.requests[0].json)


@pytest.mark.parametrize("protocol", STARS)
def test_what_is_removed_from_a_tool_is_told(protocol):
    properties = sent(protocol, lambda model: model.bind_tools([Review], strict=True))
    assert properties["stars"]["description"] == STARS[protocol]
    assert properties["code"]["description"] == CODE[protocol]


@pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic", "gemini"])
def test_what_is_removed_from_a_response_schema_is_told(protocol):
    properties = sent(protocol, lambda model: model.with_structured_output(Review, method="json_schema"))
    assert properties["stars"]["description"] == STARS[protocol]
    assert properties["code"]["description"] == CODE[protocol]


@pytest.mark.parametrize("protocol", ["chat", "responses", "anthropic"])
def test_nothing_is_told_where_nothing_is_removed(protocol):
    assert "description" not in sent(protocol, lambda model: model.bind_tools([Review]))["code"]


@pytest.mark.parametrize(("keyword", "value"), [("format", "uri"), ("pattern", "(?=a)")])
def test_a_value_that_strict_mode_refuses_is_told(keyword, value):
    schema = {"title": "Link", "properties": {"to": {"type": "string", keyword: value}}}
    properties = sent("responses", lambda model: model.bind_tools([schema], strict=True))
    assert properties["to"]["description"] == f"({keyword}: {value})"


def test_ollama_is_told_the_bounds_of_an_optional_value():
    class Page(BaseModel):
        size: int | None = Field(None, le=50)

    assert sent("ollama", lambda model: model.bind_tools([Page]))["size"]["description"] == "(maximum: 50)"
