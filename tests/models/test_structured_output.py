import asyncio
import datetime
import json
from dataclasses import dataclass
from typing import Annotated, TypedDict

import pytest
from pydantic import BaseModel, Field
from support.providers import model_for, turn
from support.server import Server, calls, error, text

from toolbind import AIMessage, ScriptedModel, StructuredOutputError, capture


class Person(BaseModel):
    """Somebody."""

    name: str
    age: int = Field(ge=0)
    tags: list[str] = []


@dataclass
class Visit:
    day: datetime.date


class Note(TypedDict):
    text: Annotated[str, ..., "What to remember"]


class Tree(BaseModel):
    children: list["Tree"]


RAW = {"title": "Score", "type": "object", "properties": {"n": {"type": "integer", "maximum": 5}}, "required": ["n"]}
ADA = {"name": "Ada", "age": 36}


@pytest.mark.parametrize(
    ("schema", "name", "args", "expected"),
    [
        (Person, "Person", {"name": "Ada", "age": "36"}, Person(**ADA)),
        (Visit, "Visit", {"day": "2026-01-02"}, Visit(datetime.date(2026, 1, 2))),
        (Note, "Note", {"text": "milk"}, {"text": "milk"}),
        (Tree, "Tree", {"children": [{"children": []}]}, Tree(children=[Tree(children=[])])),
        (RAW, "Score", {"n": 3}, {"n": 3}),
        ({"name": "Rate", "parameters": RAW}, "Rate", {"n": 3}, {"n": 3}),
        (list[int], "Response", {"value": [1]}, [1]),
        (Person | Visit, "Response", {"value": ADA}, Person(**ADA)),
    ],
)
def test_each_kind_of_schema_by_call_and_by_text(schema, name, args, expected):
    model = ScriptedModel([{"name": name, "args": args}, f"```json\n{json.dumps(args)}\n```"]).with_structured_output(
        schema
    )
    assert model.invoke("Go") == asyncio.run(model.ainvoke("Go")) == expected


def test_the_model_reads_the_descriptions():
    with capture() as exchanges:
        ScriptedModel(['{"text": "milk"}']).with_structured_output(Note).invoke("Go")
    assert (
        exchanges[0].request["tools"][0]["function"]["parameters"]["properties"]["text"]["description"]
        == "What to remember"
    )


@pytest.mark.parametrize(
    ("schema", "reply", "reason"),
    [
        (Person, '{"name": "Ada", "age": -1}', "age: Input should be greater"),
        (Person, '{"name": "Ada", "age": true}', "expected integer"),
        (Person, '{"name": "Ada", "age": 3, "age": 4}', "not JSON"),
        (Person, "I do not know", "not JSON"),
        (Person, "[]", "not a JSON object"),
        (Person, AIMessage(json.dumps(ADA), response_metadata={"finish_reason": "length"}), "max_tokens"),
        (Person, AIMessage(additional_kwargs={"refusal": "No."}), "refused"),
        (Person, [{"name": "Person", "args": {**ADA, "age": age}} for age in (1, 2)], "2 different answers"),
        (RAW, '{"n": 6}', "maximum of 5"),
        (list[int], {"name": "Response", "args": {}}, "required"),
    ],
)
def test_a_reply_that_does_not_fit_is_never_returned(schema, reply, reason):
    model = ScriptedModel([reply, reply])
    with pytest.raises(StructuredOutputError, match=reason):
        model.with_structured_output(schema).invoke("Go")
    result = model.with_structured_output(schema, include_raw=True).invoke("Go")
    assert type(result["raw"]) is AIMessage
    assert result["parsed"] is None
    assert type(result["parsing_error"]) is StructuredOutputError


@pytest.mark.parametrize(
    ("protocol", "path"),
    [
        ("chat", "response_format json_schema schema"),
        ("responses", "text format schema"),
        ("anthropic", "output_config format schema"),
        ("gemini", "generationConfig responseJsonSchema"),
        ("ollama", "format"),
    ],
)
def test_native_output(protocol, path):
    with Server(turn(protocol, json.dumps({**ADA, "tags": None}))) as server:
        method = "json_schema" if protocol in ("chat", "responses") else None  # Loopback is not OpenAI's own host
        assert model_for(protocol, server).with_structured_output(Person, method=method).invoke("Go") == Person(**ADA)
        found = body = server.requests[0].json
    for key in path.split():
        found = found[key]
    assert list(found["properties"]) == ["name", "age", "tags"] and "tools" not in body


def test_a_server_that_refuses_one_way_is_asked_in_the_next():
    with Server(error(400, "Thinking mode does not support this tool_choice"), always=calls(("Person", ADA))) as server:
        model = server.model().with_structured_output(Person)
        assert [model.invoke("Go") for _ in range(2)] == [Person(**ADA)] * 2
        assert ["tool_choice" in request.json for request in server.requests] == [True, False, False]
    with Server(error(400, "Schema is too complex for compilation"), turn("anthropic", "", ("Person", ADA))) as server:
        assert model_for("anthropic", server).with_structured_output(Person).invoke("Go") == Person(**ADA)


@pytest.mark.parametrize("reply", ["{'name': 'Ada',}", 'Hm.</think>{"name": "Ada"}'])
def test_an_answer_with_one_reading_is_repaired(reply):
    schema = {"title": "Named", "properties": {"name": {"type": "string"}}}
    assert ScriptedModel([reply]).with_structured_output(schema).invoke("Who?") == {"name": "Ada"}


def test_a_class_as_response_format_is_sent_as_its_schema():
    class Named(BaseModel):
        name: str

    with Server(text("{}")) as server:
        server.model().invoke("Who?", response_format=Named)
    assert server.requests[0].json["response_format"]["json_schema"]["name"] == "Named"


def test_json_mode():
    with Server(text('{"any": 1}')) as server:
        assert server.model().with_structured_output(None, method="json_mode").invoke("JSON, please") == {"any": 1}
        assert server.requests[0].json["response_format"] == {"type": "json_object"}


def test_what_is_not_a_schema_or_a_method_is_named():
    with pytest.raises(TypeError, match="is not a schema"):
        ScriptedModel().with_structured_output(Person(**ADA))
    with pytest.raises(ValueError, match="json_schema"):
        ScriptedModel().with_structured_output(Person, method="json")
