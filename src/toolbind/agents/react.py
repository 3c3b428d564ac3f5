"""`create_react_agent`: LangGraph's older agent, with a prompt and two hooks in place of middleware."""

from __future__ import annotations

import copy
from collections.abc import Sequence
from typing import Any

from toolbind.agents.create import split_tools
from toolbind.agents.hooks import Route
from toolbind.agents.middleware.base import AgentState, to_system_message
from toolbind.agents.model_node import to_model
from toolbind.agents.routing import round_ends_the_run
from toolbind.agents.tool_node import ToolNode
from toolbind.concurrency.drivers import Driver
from toolbind.control import END, START
from toolbind.engine.program import NodeNames
from toolbind.engine.state import hints_of, record_type
from toolbind.errors import GraphDefinitionError
from toolbind.graph.actions import to_action
from toolbind.graph.builder import StateGraph
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.messages.convert import convert_to_messages
from toolbind.messages.pairing import Round, last_round
from toolbind.messages.types import AIMessage, SystemMessage, all_calls
from toolbind.runtime.config import Config
from toolbind.runtime.runnable import Runnable
from toolbind.runtime.scope import get_runtime, require_scope

OUT_OF_STEPS = "Stopped: the recursion_limit leaves no steps for more tool calls."


def create_react_agent(
    model: Any,
    tools: Sequence[Any] | ToolNode,
    *,
    prompt: Any = None,
    response_format: Any = None,
    pre_model_hook: Any = None,
    post_model_hook: Any = None,
    state_schema: Any = None,
    context_schema: Any = None,
    checkpointer: Any = None,
    store: Any = None,
    interrupt_before: NodeNames = None,
    interrupt_after: NodeNames = None,
    debug: bool = False,
    version: str = "v2",
    name: str | None = None,
) -> CompiledStateGraph:
    """A graph that calls the model, runs the calls it asks for, and repeats until there is an answer.

    `prompt` is a system message, sent exactly as given, or a function or runnable from the state to the messages.
    `pre_model_hook` may return `llm_input_messages` to change what the model sees and keep the history as it is.
    `model` may be a function of the state and the runtime. `response_format` costs one more request at the end.
    """
    tool_node, offered = split_tools(tools)
    tool_node.streams_each_result = version == "v2"
    state_schema = state_schema or AgentState
    if "messages" not in hints_of(state_schema):
        raise GraphDefinitionError("The state_schema of an agent needs the key 'messages'.")
    extra: dict[str, Any] = {"llm_input_messages": list} if pre_model_hook else {}
    if response_format is not None:
        extra["structured_response"] = Any
    graph = StateGraph(state_schema, context_schema)
    graph.shapes.add(record_type("Private", extra))
    agent = _AgentNode(model, offered, prompt, name)
    graph.add_node("agent", agent)
    again, last, done = (
        "pre_model_hook" if pre_model_hook else "agent",
        "post_model_hook" if post_model_hook else "agent",
        END,
    )
    if pre_model_hook:
        graph.add_node(again, _PreModelHook(pre_model_hook), input_schema=state_schema).add_edge(again, "agent")
    if post_model_hook:
        graph.add_node(last, post_model_hook).add_edge("agent", last)
    if response_format is not None:
        done = "generate_structured_response"
        graph.add_node(done, _AnswerNode(agent, response_format)).add_edge(done, END)
        graph.output_schema = record_type("Output", {**hints_of(state_schema), "structured_response": Any})
    _add_loop(graph.add_edge(START, again), tool_node if offered else None, again, last, done)
    options: dict[str, Any] = {"interrupt_before": interrupt_before, "interrupt_after": interrupt_after, "debug": debug}
    return graph.compile(checkpointer, store=store, name=name or "agent", **options)


def _add_loop(graph: StateGraph, tool_node: ToolNode | None, again: str, last: str, done: str) -> None:
    if tool_node is None:
        graph.add_edge(last, done)
        return

    def after_reply(state: Any) -> str:
        reply, results = last_round(_messages(state))
        return "tools" if Round(reply, results).open_calls() else again if results else done

    def after_tools(state: Any) -> str:
        return END if round_ends_the_run(last_round(_messages(state))[1], tool_node.tools_by_name) else again

    graph.add_node("tools", tool_node)
    Route(["tools", done, *([again] if last != "agent" else [])], after_reply).add_to(graph, last)
    is_direct = any(tool.return_direct for tool in tool_node.tools)
    (Route([again, END], after_tools) if is_direct else Route([again])).add_to(graph, "tools")


def _messages(state: Any) -> Any:
    return state["messages"] if isinstance(state, dict) else state.messages


def _task() -> Any:
    return require_scope("An agent's node").task


class _PreModelHook(Runnable[Any, Any]):
    def __init__(self, hook: Any) -> None:
        self.action = to_action(hook, "pre_model_hook")

    async def __invoke__(self, driver: Driver, input: Any, config: Config, **_: Any) -> Any:
        update = await self.action(driver, input)
        if _task().step.values.get("llm_input_messages") and isinstance(update, dict | None):
            return {"llm_input_messages": None, **(update or {})}  # The last turn's must not be sent again
        return update


class _AgentNode(Runnable[Any, Any]):
    def __init__(self, model: Any, tools: list[Any], prompt: Any, name: str | None) -> None:
        self.chooses_model = callable(model) and not hasattr(model, "invoke")
        self.model, self.agent_name = model if self.chooses_model else to_model(model), name
        is_bound = self.chooses_model or "tools" in getattr(self.model, "kwargs", {})
        self.bound = self.model.bind_tools(tools) if tools and not is_bound else self.model
        is_fixed = isinstance(prompt, str | SystemMessage | None)
        self.system = [to_system_message(prompt)] if is_fixed and prompt is not None else []
        self.prompt = None if is_fixed else to_action(prompt, "The prompt")

    async def chosen(self, driver: Driver, state: Any, fixed: Any) -> Any:
        return await driver.call(self.model, state, get_runtime()) if self.chooses_model else fixed

    async def __invoke__(self, driver: Driver, input: Any, config: Config, **_: Any) -> Any:
        task = _task()
        messages = task.step.values.get("llm_input_messages") or _messages(input)
        if self.prompt:
            seen = {**input, "messages": messages} if isinstance(input, dict) else copy.copy(input)
            if not isinstance(seen, dict):
                seen.messages = messages
            messages = await self.prompt(driver, seen)
        model = await self.chosen(driver, input, self.bound)
        reply = await driver.invoke(model, [*self.system, *convert_to_messages(messages)])
        reply.name = self.agent_name or reply.name
        if task.step.remaining < 2 and all_calls(reply):
            reply = AIMessage(OUT_OF_STEPS, id=reply.id)
        return {"messages": [reply]}


class _AnswerNode(Runnable[Any, Any]):
    def __init__(self, agent: _AgentNode, response_format: Any) -> None:
        self.agent = agent
        prompt, schema = response_format if isinstance(response_format, tuple) else (None, response_format)
        self.system = [SystemMessage(prompt)] if prompt else []
        self.schema = getattr(schema, "schema", schema) if not isinstance(schema, type) else schema

    async def __invoke__(self, driver: Driver, input: Any, config: Config, **_: Any) -> Any:
        model = (await self.agent.chosen(driver, input, self.agent.model)).with_structured_output(self.schema)
        return {"structured_response": await driver.invoke(model, [*self.system, *_messages(input)])}
