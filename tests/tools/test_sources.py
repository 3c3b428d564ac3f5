"""Tools as people really write them: loose docstrings, unusual callables, and LangChain's objects."""

import asyncio
import datetime
from typing import Annotated, NotRequired, TypedDict

import pytest
from pydantic import BaseModel, ConfigDict, Field, field_validator

from toolbind import ScriptedModel, convert_to_openai_function, create_agent, tool


def documented(docstring):
    def find(a: str, b: int = 3): ...

    find.__doc__ = docstring
    made = tool(find)
    return made.description, [each.get("description") for each in made.args.values()]


def result_of(made, **args):
    model = ScriptedModel([{"name": convert_to_openai_function(made)["name"], "args": args}, "Done."])
    return create_agent(model, [made]).invoke("Go", {"configurable": {"user": "Ada"}})["messages"][2]


@pytest.mark.parametrize(
    "section",
    [
        "Args:\na: The a.\nb: The b.",
        "Parameters:\n- a (str): The a.\n- b (int, optional): The b.",
        "args:\n    `a` -- The a.\n    **b** - The b.",
        "Args:\n    a:\n        The a.\n\nKeyword Args:\n    b (dict[str, int] or None): The b.",
        "Parameters\n----------\na: str\n    The a.\n\nb\n    The b.",
        ":param str a: The\n    a.\n\n:param b: The b.\n:type b: int",
        "@param a: The a.\n@param b: The b.",
    ],
)
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_loosely_written_sections(section, gap):
    assert documented(f"Find.{gap}{section}{gap}Note:\n    Once.") == (
        "Find.\n\nNote:\n    Once.",
        ["The a.", "The b."],
    )


def test_guidance_beside_a_type_or_among_the_entries_is_kept():
    assert documented("Find.\n\nArgs:\n    a (str, ISO only): A day.")[1][0] == "A day. (str, ISO only)"
    text = "Find.\n\nArgs:\n    a: The a.\n    Never call twice."
    assert documented(text) == (text, ["The a.", None])


def test_annotated_notes_count_at_any_depth():
    class Filter(TypedDict):
        word: NotRequired[Annotated[str, ..., "What to find"]]

    def find(where: Filter, limit: Annotated[int, "At most"] | None = None): ...

    assert tool(find).args["where"]["properties"]["word"]["description"] == "What to find"
    assert tool(find).args["limit"]["description"] == "At most"
    assert convert_to_openai_function(Filter)["parameters"]["properties"]["word"]["description"] == "What to find"


def test_defaults_aliases_and_strict_models():
    class Trip(BaseModel):
        model_config = ConfigDict(strict=True)
        day: datetime.date

    @tool
    def book(trip: Trip, start: Annotated[str, Field(alias="from")] = "here", stops: list[str] = []):  # noqa: B006
        stops.append(start)
        return trip.day, stops

    for _ in range(2):
        assert book.invoke({"trip": {"day": "2026-12-25"}, "from": "Oslo"}) == (datetime.date(2026, 12, 25), ["Oslo"])


def test_class_methods_and_generators():
    class Counter:
        start = 1

        @tool
        @classmethod
        def upto(cls, end: int):
            yield from range(cls.start, end)

        @tool
        async def later(self, end: int):
            for number in range(self.start, end):
                yield number

    assert Counter.upto.invoke({"end": 3}) == Counter().upto.invoke({"end": 3}) == [1, 2]
    assert Counter().later.invoke({"end": 3}) == asyncio.run(Counter().later.ainvoke({"end": 3})) == [1, 2]


def test_data_with_a_type_is_not_taken_for_content_parts():
    def listing():
        return [{"type": "file", "path": "a.txt", "url": "b"}]

    assert result_of(listing).content == '[{"type": "file", "path": "a.txt", "url": "b"}]'


def test_langchain_tools_get_their_injected_arguments():
    from langchain.tools import ToolRuntime
    from langchain_core import runnables, tools
    from langgraph.prebuilt import InjectedState

    def who(
        id: Annotated[str, tools.InjectedToolCallId],
        history: Annotated[list, InjectedState("messages")],
        runtime: ToolRuntime,
        config: runnables.RunnableConfig,
    ):
        """Who."""
        return [id == runtime.tool_call_id, len(history), config["configurable"]["user"]]

    for made in (who, tools.tool(who)):
        assert convert_to_openai_function(made)["parameters"]["properties"] == {}
        assert result_of(made).content == '[true, 2, "Ada"]'


def test_langchain_tools_keep_their_validators_and_the_old_kind_works():
    from langchain_core import tools

    class Mail(BaseModel):
        sender: str = Field(alias="from")

        @field_validator("sender")
        @classmethod
        def has_domain(cls, value):
            assert "@" in value, "needs a domain"
            return value

    send = tools.StructuredTool.from_function(lambda sender: sender, name="send", description="Send.", args_schema=Mail)
    assert result_of(send, **{"from": "a@b"}).content == "a@b"
    assert "needs a domain" in result_of(send, **{"from": "a"}).content
    assert result_of(tools.Tool("shout", str.upper, "Shout."), tool_input="a").content == "A"
