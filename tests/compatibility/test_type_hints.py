"""Hints that cannot be evaluated where they stand: types that only a type checker sees, or that are defined later.

Python allows them after `from __future__ import annotations`, and from 3.14 on also without it.
"""

import sys
import types
from textwrap import dedent

import pytest

from toolbind import GraphDefinitionError

HEADERS = {"postponed": "from __future__ import annotations\n"}
if sys.version_info >= (3, 14):
    HEADERS["deferred"] = ""

IMPORTS = """
from dataclasses import dataclass
from typing import Annotated, Literal, TypedDict
import operator
from toolbind import *

def one_node(state, node, **options):
    return StateGraph(state, **options).add_node("node", node).add_edge(START, "node").compile()
"""


@pytest.fixture(params=HEADERS.values(), ids=HEADERS)
def result_of(request, monkeypatch):
    """Runs a program as a module, and gives its `result`."""

    def run(source):
        module = types.ModuleType("program")
        monkeypatch.setitem(sys.modules, module.__name__, module)
        exec(request.param + IMPORTS + dedent(source), vars(module))
        return module.result

    return run


def test_a_node_gets_what_it_asks_for(result_of):
    program = """
        def node(state: Unseen, config: Unseen) -> Unseen:
            return {"messages": config["configurable"]["word"]}

        result = one_node(MessagesState, node).invoke({"messages": []}, {"configurable": {"word": "hi"}})
    """
    assert result_of(program)["messages"][0].content == "hi"


def test_a_router_routes(result_of):
    program = """
        def route(state: Unseen) -> Unseen:
            return "node"

        graph = StateGraph(MessagesState).add_node("node", lambda state: {"messages": "hi"})
        result = graph.add_conditional_edges(START, route).compile().invoke({"messages": []})
    """
    assert result_of(program)["messages"][0].content == "hi"


@pytest.mark.parametrize("head", ["class State(TypedDict):", "@dataclass\n        class State:"])
def test_a_state_may_name_a_class_further_down(result_of, head):
    program = f"""
        {head}
            rows: Annotated[list[Row], operator.add]

        @dataclass
        class Row:
            number: int

        result = one_node(State, lambda state: {{"rows": [Row(2)]}}).invoke({{"rows": [Row(1)]}})
    """
    assert [row.number for row in result_of(program)["rows"]] == [1, 2]


def test_a_state_with_an_unknown_type_is_refused_by_name(result_of):
    program = """
        class State(TypedDict):
            rows: Unseen

        StateGraph(State)
    """
    with pytest.raises(GraphDefinitionError, match=r"State.*Unseen"):
        result_of(program)


def test_a_context_may_hold_an_unknown_type(result_of):
    program = """
        @dataclass
        class Context:
            client: Unseen

        def node(state, runtime: Runtime[Context]):
            return {"messages": runtime.context.client}

        result = one_node(MessagesState, node, context_schema=Context).invoke({"messages": []}, context={"client": "a"})
    """
    assert result_of(program)["messages"][0].content == "a"


def test_middleware_runs(result_of):
    program = """
        result = []

        class Noting(AgentMiddleware):
            log: Unseen

            def before_model(self, state: Unseen, runtime: Unseen) -> Unseen:
                result.append("method")

        @after_model
        def note(state: Unseen, runtime: Unseen) -> Unseen:
            result.append("function")

        @dynamic_prompt
        def prompt(request: Unseen) -> Unseen:
            result.append("prompt")
            return "Be brief."

        create_agent(ScriptedModel(["ok"]), middleware=[Noting(), note, prompt]).invoke("hi")
    """
    assert result_of(program) == ["method", "prompt", "function"]


def test_a_function_in_a_chain_runs(result_of):
    program = """
        def shout(reply: Unseen) -> Unseen:
            return reply.text.upper()

        result = (ScriptedModel(["ok"]) | shout).invoke("hi")
    """
    assert result_of(program) == "OK"


def test_a_model_of_ones_own_answers(result_of):
    program = """
        class Own(BaseChatModel):
            def _generate(self, messages: Unseen, stop: Unseen = None, run_manager: Unseen = None) -> Unseen:
                return ChatResult(generations=[ChatGeneration(message=AIMessage("ok"))])

        result = Own().invoke("hi")
    """
    assert result_of(program).content == "ok"


def test_a_token_counter_is_known_to_take_one_message(result_of):
    program = """
        del BaseMessage

        def count(message: BaseMessage) -> int:
            return len(message.content)

        result = trim_messages([HumanMessage("long"), HumanMessage("ok")], max_tokens=3, token_counter=count)
    """
    assert [message.content for message in result_of(program)] == ["ok"]


def test_an_approval_rule_and_an_error_handler_are_called(result_of):
    program = """
        def needs_approval(number: Unseen) -> Unseen:
            return number > 1

        def explain(error: Unseen) -> Unseen:
            return "explained"

        @tool(approval=needs_approval)
        def fail(number: int):
            "Fail."
            raise ValueError

        node = ToolNode([fail], handle_tool_errors=explain)
        call = AIMessage("", tool_calls=[{"name": "fail", "args": {"number": 1}, "id": "1"}])
        result = one_node(MessagesState, node).invoke({"messages": [call]})
    """
    assert result_of(program)["messages"][-1].content == "explained"


def test_a_tool_may_return_an_unknown_type(result_of):
    program = """
        def make():
            @tool
            def price(item: str) -> Unseen:
                "Price."
                return 1

            return price

        result = make().invoke({"item": "pen"})
    """
    assert result_of(program) == 1


def test_a_tool_may_take_a_class_further_down(result_of):
    program = """
        class Shop:
            @tool
            def count(self, rows: list[Row]) -> int:
                "Count."
                return rows[0].number

        @dataclass
        class Row:
            number: int

        result = Shop().count.invoke({"rows": [{"number": 3}]})
    """
    assert result_of(program) == 3


def test_a_subclass_may_have_a_field_of_an_unknown_type(result_of):
    program = """
        class Lookup(BaseTool):
            name: str = "lookup"
            description: str = "Look up."
            client: Unseen = None

            def _run(self, word: str) -> Unseen:
                return self.client[word]

        result = Lookup(client={"a": "b"}).invoke({"word": "a"})
    """
    assert result_of(program) == "b"
