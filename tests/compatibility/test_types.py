"""A user's program under `mypy --strict`. Each `type: ignore` is a planted mistake, and an unused one is an error."""

import subprocess
import sys

import pytest

PROGRAM = '''
from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal, TypedDict, assert_type

from toolbind import (
    START, AgentMiddleware, AgentState, AIMessage, AnyMessage, BaseMessage, Command, CompiledStateGraph,
    HumanInTheLoopMiddleware, HumanMessage, InMemorySaver, InMemoryStore, ModelRequest, ModelResponse, RunnableConfig,
    Runtime, ScriptedModel, StateGraph, StateSnapshot, ToolCallRequest, ToolMessage, ToolNode, ToolRuntime,
    add_messages, before_model, create_agent, create_react_agent, dynamic_prompt, tool, tools_condition,
)


@dataclass
class Ctx:
    user: str


class S(TypedDict):
    messages: Annotated[list[AnyMessage], add_messages]


@tool
def whoami(runtime: ToolRuntime[Ctx]) -> str:
    """Who is asking."""
    assert_type(runtime.context, Ctx)
    assert_type(runtime.call_tool("other", {}), ToolMessage)
    return runtime.context.user


@dynamic_prompt
def prompt(request: ModelRequest[Ctx]) -> str:
    return assert_type(request.runtime.context, Ctx).user


@before_model(can_jump_to=["end"])
def check(state: AgentState, runtime: Runtime[Ctx]) -> dict[str, Any] | None:
    return None


class Logged(AgentMiddleware[AgentState, Ctx]):
    def wrap_model_call(
        self, request: ModelRequest[Ctx], handler: Callable[[ModelRequest[Ctx]], ModelResponse]
    ) -> ModelResponse:
        return handler(request.override(model=request.model))

    def wrap_tool_call(
        self, request: ToolCallRequest, handler: Callable[[ToolCallRequest], ToolMessage | Command[Any]]
    ) -> ToolMessage | Command[Any]:
        return handler(request)


def answer(state: S, runtime: Runtime[Ctx]) -> dict[str, list[AIMessage]]:
    return {"messages": [AIMessage(runtime.context.user)]}


def route(state: S) -> Command[Literal["answer"]]:
    return Command(goto="answer")


builder: StateGraph[S, Ctx] = StateGraph[S, Ctx](S, Ctx)
builder.add_node(answer).add_node("route", route).add_node("tools", ToolNode([whoami]))
builder.add_edge(START, "route").add_conditional_edges("answer", tools_condition)
graph: CompiledStateGraph[S, Ctx, S, S] = builder.compile(InMemorySaver(), store=InMemoryStore())
inferred = StateGraph(S, context_schema=Ctx).add_node(answer).add_edge(START, "answer").compile()
plain: CompiledStateGraph = StateGraph(S).add_node("inner", inferred).add_edge(START, "inner").compile()
model = ScriptedModel(lambda messages: "Hi")
middleware = [prompt, check, Logged(), HumanInTheLoopMiddleware({"whoami": True})]
agent = create_agent(model, [whoami, {"type": "web_search"}], middleware=middleware, context_schema=Ctx)
react = create_react_agent(model, [whoami], prompt="Be brief.", context_schema=Ctx)
config: RunnableConfig = {"configurable": {"thread_id": "1"}}

assert_type(graph.invoke({"messages": [HumanMessage("Hi")]}, config, context=Ctx("ana")), dict[str, Any])
assert_type(agent.invoke({"messages": [{"role": "user", "content": "Hi"}]}, context=Ctx("ana")), dict[str, Any])
assert_type(inferred.invoke("Hi", context=Ctx("ana"), version="v2").value, S)
assert_type(graph.get_state(config), StateSnapshot)
for update in react.stream([("user", "Hi")]):
    assert_type(update, dict[str, Any])
for message, metadata in react.stream("Hi", stream_mode="messages"):
    assert_type(message, BaseMessage)
for mode, data in react.stream("Hi", stream_mode=["values", "custom"]):
    pass
for part in react.stream("Hi", stream_mode="updates", subgraphs=True, version="v2"):
    assert_type(part["ns"], tuple[str, ...])


async def main() -> None:
    assert_type(await graph.ainvoke(Command(resume=True), config), dict[str, Any])
    async for values in graph.astream(None, config, stream_mode="values"):
        assert_type(values, dict[str, Any])


def mistakes() -> None:
    graph.invoke("Hi", config, context=42)  # type: ignore[call-overload]
    inferred.invoke("Hi", context="ana")  # type: ignore[call-overload]
    agent.stream("Hi", context=object())  # type: ignore[call-overload]
    graph.stream("Hi", config, stream_mode="mesages")  # type: ignore[arg-type]
    graph.astream("Hi", config, stream_mode=["values", "mesages"])  # type: ignore[list-item]
    graph.invoke("Hi", config, contxt=Ctx("ana"))  # type: ignore[call-overload]
    graph.invoke(42)  # type: ignore[call-overload]
    create_agent(42)  # type: ignore[arg-type]
    create_agent(model, checkpointer="no")  # type: ignore[arg-type]
    create_agent(model, [42])  # type: ignore[list-item]
    builder.add_node("b", 42)  # type: ignore[arg-type]
    builder.compile(store="memory")  # type: ignore[arg-type]
'''


@pytest.mark.slow
@pytest.mark.parametrize("command", [["-m", "mypy", "--strict"], []], ids=["mypy", "python"])
def test_a_typed_program_is_checked_and_runs(tmp_path, command):
    (tmp_path / "program.py").write_text(PROGRAM, encoding="utf-8")
    result = subprocess.run([sys.executable, *command, "program.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
