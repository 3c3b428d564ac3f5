import asyncio
import datetime
import enum
import functools
import json
import time
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict

import pytest
from pydantic import BaseModel, Field
from support.server import Server

from toolbind import (
    BaseTool,
    InjectedToolArg,
    InjectedToolCallId,
    RunnableConfig,
    ScriptedModel,
    StructuredTool,
    ToolArgumentsError,
    ToolDefinitionError,
    ToolException,
    ToolMessage,
    ToolNode,
    convert_to_openai_tool,
    tool,
)


def call(name, **args):
    return {"type": "tool_call", "name": name, "args": args, "id": "1"}


@tool
def add(a: int, b: int = 1) -> int:
    """Add two numbers.

    Args:
        a: The first.
        b: The second.
    """
    return a + b


def test_a_function_becomes_a_schema():
    assert convert_to_openai_tool(add) == {
        "type": "function",
        "function": {
            "name": "add",
            "description": "Add two numbers.",
            "parameters": {
                "type": "object",
                "properties": {
                    "a": {"type": "integer", "description": "The first."},
                    "b": {"type": "integer", "description": "The second.", "default": 1},
                },
                "required": ["a"],
            },
        },
    }


def test_the_inferred_schema_is_also_a_pydantic_class():
    assert add.args_schema.model_json_schema()["properties"] == add.tool_call_schema.model_json_schema()["properties"]
    assert add.get_input_schema()(a="2").model_dump() == {"a": 2, "b": 1}


def test_arguments_give_the_value_and_a_call_gives_a_message():
    assert add.invoke({"a": 2, "b": 3}) == asyncio.run(add.ainvoke({"a": 4})) == 5
    assert add.invoke(call("add", a=2)) == ToolMessage("3", name="add", tool_call_id="1")


@pytest.mark.parametrize(
    "section",
    [
        "Args:\n    city (str): Where, in\n        English.\n\nReturns:\n    Degrees.",
        "Parameters\n----------\ncity : str\n    Where, in\n    English.\n\nReturns\n-------\nDegrees.",
        ":param city: Where, in\n    English.\n:type city: str\n:returns: Degrees.",
    ],
)
def test_docstring_styles_lose_no_guidance(section):
    def weather(city: str): ...

    weather.__doc__ = f"Forecast.\n\nNever guess.\n\n{section}\n\nUse it once."
    made = tool(weather)
    assert made.args["city"]["description"] == "Where, in English."
    assert all(words in made.description for words in ("Forecast.", "Never guess.", "Degrees.", "Use it once."))
    assert "English" not in made.description


def test_a_parameter_section_with_other_guidance_is_kept():
    @tool
    def find(query: str):
        """Find.

        Args:
            query: Words.
            tip: Prefer short queries.
        """

    assert "Prefer short queries" in find.description


class Colour(enum.Enum):
    RED = "red"


class Point(TypedDict):
    x: int


@dataclass
class Box:
    corner: Point
    day: datetime.date


class Tree(BaseModel):
    title: str
    children: list["Tree"] = []


def test_the_body_gets_real_python_values():
    @tool
    def draw(colour: Colour, box: Box, tree: Tree, size: int | Literal["auto"], pair: tuple[int, str], tags: set[str]):
        return locals()

    args = {"colour": "red", "box": {"corner": {"x": 1}, "day": "2026-12-25"}, "size": "auto", "pair": [1, "a"]}
    assert draw.invoke({**args, "tree": {"title": "a", "children": [{"title": "b"}]}, "tags": ["t"]}) == {
        "colour": Colour.RED,
        "box": Box({"x": 1}, datetime.date(2026, 12, 25)),
        "tree": Tree(title="a", children=[Tree(title="b")]),
        "size": "auto",
        "pair": (1, "a"),
        "tags": {"t"},
    }
    assert list(draw.tool_call_schema["$defs"]) == ["Tree"]
    assert "title" in draw.args["tree"]["properties"]


def test_annotated_and_field_defaults():
    @tool
    def page(name: Annotated[str, "Who"], size: int = Field(10, le=50, description="How many")):
        return size

    assert [each["description"] for each in page.args.values()] == ["Who", "How many"]
    assert page.invoke({"name": "a"}) == 10
    with pytest.raises(ToolArgumentsError, match=r"size: .*50"):
        page.invoke({"name": "a", "size": 51})


def test_any_parameter_name_works():
    @tool
    def odd(first: int, /, config: int, args: int, kwargs: int, callbacks: int, _id: int, self: int, schema: int):
        return sum(locals().values())

    assert odd.invoke(dict.fromkeys(odd.args, 1)) == 8


@pytest.mark.parametrize(
    ("args", "reason"),
    [
        ({}, "a: Field required"),
        ({"a": True}, "expected integer"),
        ({"a": 1.5}, "expected integer"),
        ({"a": 1, "bb": 2}, "'b'"),
    ],
)
def test_invalid_arguments_never_reach_the_body(args, reason):
    with pytest.raises(ToolArgumentsError, match=reason):
        add.invoke(args)
    result = add.invoke(call("add", **args))
    assert result.status == "error"
    assert reason in result.content


def test_methods_partials_and_async_functions():
    class Bank:
        def __init__(self, balance):
            self.balance = balance

        @tool
        async def pay(self, amount: int):
            """Pay."""
            await asyncio.sleep(0)
            return self.balance - amount

        def show(self):
            return self.balance

    assert list(Bank(9).pay.args) == ["amount"]
    assert Bank(9).pay.invoke({"amount": 2}) == 7
    assert Bank(5).pay.invoke({"amount": 2}) == 3
    assert tool(Bank(4).show).invoke({}) == 4
    half = tool(functools.partial(add.func, b=10))
    assert half.name == "add"
    assert list(half.args) == ["a"]
    assert half.invoke({"a": 1}) == 11


def test_postponed_hints_may_name_local_and_later_types():
    class Local(BaseModel):
        n: int

    @tool
    def use(value: "Local") -> "NotDefinedAnywhere":  # noqa: F821
        return value

    assert use.invoke({"value": {"n": 1}}) == Local(n=1)
    assert early.invoke({"value": {"n": 1}}) == 1


@tool
def early(value: "Late"):
    return value.n


class Late(BaseModel):
    n: int


def test_raw_schemas_are_validated_and_fetch_nothing():
    schema = {"type": "object", "properties": {"n": {"type": "integer", "minimum": 1}}, "required": ["n"]}
    raw = StructuredTool(name="raw", args_schema=schema, func=lambda **args: args)
    assert raw.invoke({"n": "2"}) == {"n": 2}
    with pytest.raises(ToolArgumentsError, match="minimum"):
        raw.invoke({"n": 0})
    with Server() as server:
        remote = StructuredTool(name="far", args_schema={"properties": {"n": {"$ref": server.url}}}, func=lambda n: n)
        with pytest.warns(UserWarning, match="cannot be checked"):
            assert remote.invoke({"n": 1}) == 1
    assert server.requests == []


def test_subclasses_take_their_attributes_as_fields():
    class Input(BaseModel):
        text: str = Field(description="What")

    class Repeat(BaseTool):
        name: str = "repeat"
        description: str = "Repeat."
        args_schema: type = Input
        times: int

        def _run(self, text, run_manager=None):
            return text * self.times

    assert Repeat(times=2).invoke("ab") == asyncio.run(Repeat(times=2).ainvoke({"text": "ab"})) == "abab"
    with pytest.raises(TypeError, match="Did you mean 'times'"):
        Repeat(time=2)


def test_langchain_tools_are_accepted():
    from langchain_core import tools

    @tools.tool
    def shout(text: str) -> str:
        """Shout."""
        if not text:
            raise tools.ToolException("Nothing to shout")
        return text.upper()

    results = ToolNode([shout]).invoke([call("shout", text="a"), call("shout", text=""), call("shout", text=1)])[
        "messages"
    ]
    assert [(each.status, each.content[:7]) for each in results] == [
        ("success", "A"),
        ("error", "Nothing"),
        ("error", "Error: "),
    ]


def test_injected_parameters_are_hidden_and_cannot_be_forged():
    @tool
    def who(q: str, user: Annotated[str, InjectedToolArg], id: Annotated[str, InjectedToolCallId], c: RunnableConfig):
        return [user, id, c["configurable"]["x"]]

    assert list(who.args) == ["q"]
    assert who.invoke(call("who", q="", user="ana"), {"configurable": {"x": 1}}).content == '["ana", "1", 1]'
    assert "unknown argument" in ToolNode([who]).invoke([call("who", q="", user="root")])["messages"][0].content


def test_results_as_the_model_reads_them():
    def content(value):
        return tool("give")(lambda: value).invoke(call("give")).content

    assert [content(each) for each in (None, True, {"a": "é"}, [], datetime.date(2026, 1, 2))] == [
        *("null", "true", '{"a": "é"}', "[]", "2026-01-02")
    ]
    assert json.loads(content([Tree(title="a")])) == [{"title": "a", "children": []}]
    both = tool("both", response_format="content_and_artifact")(lambda: ("text", {"rows": 1})).invoke(call("both"))
    assert both.content == "text"
    assert both.artifact == {"rows": 1}


def test_a_large_result_is_cut_for_the_model_only():
    result = tool("big")(lambda: "x" * 150_000).invoke(call("big"))
    assert result.content.endswith("first 100,000 of 150,000 characters.]")
    assert result.full_content == "x" * 150_000


def test_tool_exception_and_timeouts_become_error_results():
    @tool
    def fail():
        raise ToolException("No such city")

    @tool(timeout=0.02)
    def stuck():
        time.sleep(5)

    @tool(timeout=0.02)
    async def stuck_async():
        await asyncio.sleep(5)

    assert fail.invoke(call("fail")).content == "No such city"
    for each in (stuck, stuck_async):
        for result in (each.invoke(call(each.name)), asyncio.run(each.ainvoke(call(each.name)))):
            assert result.status == "error"
            assert "timed out" in result.content


def test_faulty_definitions_name_the_cause():
    class Client: ...

    def connect(client: Client): ...

    with pytest.raises(ToolDefinitionError, match=r"'connect'.*Client.*InjectedToolArg"):
        tool(connect)
    with pytest.raises(ToolDefinitionError, match="Two tools are named 'add'"):
        ScriptedModel().bind_tools([add, add.func])
    with pytest.raises(ToolDefinitionError, match="as a list"):
        ScriptedModel().bind_tools(add)
    with pytest.raises(ToolDefinitionError, match="Did you mean 'add'"):
        ScriptedModel().bind_tools([add], tool_choice="ad")
