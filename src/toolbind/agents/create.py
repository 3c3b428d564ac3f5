"""`create_agent`: the loop of model and tools, with middleware hooks as nodes around it."""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any

from toolbind.agents.hooks import HookNode, Route
from toolbind.agents.middleware.base import AgentMiddleware, AgentState, to_system_message
from toolbind.agents.model_node import ModelNode
from toolbind.agents.routing import round_ends_the_run
from toolbind.agents.tool_node import ToolNode
from toolbind.control import END, START
from toolbind.engine.program import NodeNames
from toolbind.engine.state import hints_of, record_type
from toolbind.errors import GraphDefinitionError
from toolbind.graph.builder import StateGraph
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.messages.pairing import Round, last_round
from toolbind.messages.types import SystemMessage
from toolbind.tools.convert import check_tool_list

_STAGES = ("before_agent", "before_model", "after_model", "after_agent")


def create_agent(
    model: Any,
    tools: Sequence[Any] | ToolNode | None = None,
    *,
    system_prompt: str | SystemMessage | None = None,
    middleware: Sequence[AgentMiddleware] = (),
    response_format: Any = None,
    state_schema: Any = None,
    context_schema: Any = None,
    checkpointer: Any = None,
    store: Any = None,
    interrupt_before: NodeNames = None,
    interrupt_after: NodeNames = None,
    debug: bool = False,
    name: str | None = None,
) -> CompiledStateGraph:
    """A graph that calls the model, runs the calls it asks for, and repeats until there is an answer.

    No prompt is added. `system_prompt` is sent exactly as given.
    """
    for each in middleware:
        if not isinstance(each, AgentMiddleware):
            raise GraphDefinitionError(f"{each!r} is not middleware. Pass an instance, or use a hook's decorator.")
    tool_node, offered = split_tools(tools, [tool for each in middleware for tool in each.tools])
    tool_node.streams_each_result = True
    tool_node.wrappers = [
        *filter(None, (each._wrapper("wrap_tool_call") for each in middleware)),
        *tool_node.wrappers,
    ]
    for each in middleware:
        each._attach(tool_node)
    wrappers = list(filter(None, (each._wrapper("wrap_model_call") for each in middleware)))
    state, input_schema, output_schema = _schemas([*(each.state_schema for each in middleware), state_schema])
    graph = StateGraph(state, context_schema, input_schema=input_schema, output_schema=output_schema)
    graph.add_node(
        "model", ModelNode(model, offered, to_system_message(system_prompt), response_format, wrappers, name)
    )
    if offered or response_format is not None or middleware:
        graph.add_node("tools", tool_node)
    _wire(graph, list(middleware), tool_node)
    return graph.compile(
        checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        debug=debug,
        name=name or "agent",
    )


def split_tools(tools: Any, more: Sequence[Any] = ()) -> tuple[ToolNode, list[Any]]:
    """A node for the tools that can run here, and all that the model is offered. A dict is a provider's own tool."""
    given = [*more, *(tools.tools if isinstance(tools, ToolNode) else check_tool_list(tools or []))]
    node = ToolNode([each for each in given if not isinstance(each, Mapping)])
    if isinstance(tools, ToolNode):
        own = {"tools": node.tools, "tools_by_name": node.tools_by_name, "reviews": {}}
        vars(node := copy.copy(tools)).update(own)
    return node, [*node.tools, *(each for each in given if isinstance(each, Mapping))]


def _schemas(extras: list[Any]) -> tuple[Any, Any, Any]:
    hints = hints_of(AgentState)
    for schema in extras:
        if schema is not None and not hints_of(schema):
            raise GraphDefinitionError(f"state_schema must be a TypedDict that extends AgentState, not {schema!r}.")
        hints |= hints_of(schema)
    output = {key: hint for key, hint in hints.items() if not key.startswith("_")}
    input = {key: hint for key, hint in output.items() if key != "structured_response"}
    return record_type("State", hints), record_type("Input", input), record_type("Output", output)


def _wire(graph: StateGraph, middleware: list[AgentMiddleware], tool_node: ToolNode) -> None:
    hooks = [HookNode(each, stage) for stage in _STAGES for each in middleware[:: 1 if "before" in stage else -1]]
    hooks = [hook for hook in hooks if hook.exists]
    names = {stage: [hook.name for hook in hooks if hook.stage == stage] for stage in _STAGES}
    loop = [*names["before_model"], "model", *names["after_model"]]
    finish = [*names["after_agent"], END]
    again, done, tools = loop[0], finish[0], ["tools"] if "tools" in graph.nodes else []

    def after_reply(state: Any) -> str:
        reply, results = last_round(state["messages"])
        if tools and Round(reply, results).open_calls():
            return "tools"
        return again if results and not round_ends_the_run(results, tool_node.tools_by_name) else done

    def after_tools(state: Any) -> str:
        return done if round_ends_the_run(last_round(state["messages"])[1], tool_node.tools_by_name) else again

    chain = [START, *names["before_agent"], *loop]
    routes = {source: Route([end]) for source, end in (*pairwise(chain), *pairwise(finish))}
    routes[loop[-1]] = Route([*tools, done, *([again] if names["after_model"] else [])], after_reply)
    if tools:
        routes["tools"] = Route(
            [again, *([done] if any(t.return_direct for t in tool_node.tools) else [])], after_tools
        )
    for hook in hooks:
        graph.add_node(hook.name, hook)
        places = {"model": again, "tools": "tools", "end": END if hook.stage == "after_agent" else done}
        routes[hook.name] = hook.with_jumps(routes[hook.name], places)
    for source, route in routes.items():
        route.add_to(graph, source)
