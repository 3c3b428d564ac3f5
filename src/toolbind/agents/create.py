"""`create_agent`: the loop of model and tools, with middleware hooks as nodes around it.

START ─► before_agent ─► before_model ─► model ─► after_model ─► after_agent ─► END
                              ▲                        │
                              └──────── tools ◄────────┘
"""

from __future__ import annotations

import copy
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple

from toolbind.agents.hooks import HookNode, hooks_of
from toolbind.agents.middleware.base import AgentMiddleware, AgentState, Hooks, to_system_message
from toolbind.agents.model_node import ModelLike, ModelNode
from toolbind.agents.routing import Route, round_ends_the_run
from toolbind.agents.tool_node import ToolNode
from toolbind.agents.wrapping import Wrapper
from toolbind.control import END, START
from toolbind.engine.program import UNNAMED, Checkpointer, NodeNames
from toolbind.engine.state import hints_of, record_type, split_hint
from toolbind.errors import GraphDefinitionError
from toolbind.graph.builder import StateGraph
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.messages.pairing import last_round
from toolbind.messages.types import SystemMessage
from toolbind.runtime.adapter import adapter, is_langchains
from toolbind.runtime.context import Context, Store
from toolbind.tools.convert import ToolOrSchema, check_tool_list


def create_agent(
    model: ModelLike,
    tools: Sequence[ToolOrSchema] | ToolNode | None = None,
    *,
    system_prompt: str | SystemMessage | None = None,
    middleware: Sequence[AgentMiddleware] = (),
    response_format: object = None,
    state_schema: type | None = None,
    context_schema: type[Context] | None = None,
    checkpointer: Checkpointer = None,
    store: Store | None = None,
    interrupt_before: NodeNames = None,
    interrupt_after: NodeNames = None,
    debug: bool = False,
    name: str | None = None,
) -> CompiledStateGraph[Any, Context]:
    """A graph that calls the model, runs the calls it asks for, and repeats until there is an answer.

    No prompt is added. `system_prompt` is sent exactly as given.
    """
    given = list(middleware)
    middleware = [_adopted(each) for each in given]
    for each in middleware:
        if not isinstance(each, AgentMiddleware):
            raise GraphDefinitionError(f"{each!r} is not middleware. Pass an instance, or use a hook's decorator.")
    tool_node, offered = split_tools(tools, [tool for each in middleware for tool in each.tools])
    all_hooks = [hooks_of(each, tool_node.__toolset__()) for each in middleware]

    _add_hooks(tool_node, all_hooks)
    model_wrappers = _model_wrappers(all_hooks)
    model_node = ModelNode(model, offered, to_system_message(system_prompt), response_format, model_wrappers, name)

    graph = _empty_graph([*(each.state_schema for each in middleware), state_schema], context_schema)
    graph.add_node("model", model_node)
    if offered or response_format is not None or middleware:
        graph.add_node("tools", tool_node)
    _wire(graph, _hook_nodes(middleware, all_hooks), tool_node)
    agent = graph.compile(
        checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        debug=debug,
        name=name or "agent",
    )
    agent.program.involves_langchain = any(map(is_langchains, given))  # Its hooks look for LangChain's config
    agent.program.run_name = name or UNNAMED
    agent.program.instructions = instructions_in(system_prompt)
    for hooks in all_hooks:
        if hooks.metering:
            hooks.metering.add_to(agent.program)
    return agent


def _add_hooks(tool_node: ToolNode, all_hooks: list[Hooks]) -> None:
    tool_node.streams_each_result = True
    outer = [hooks.wrap_tool_call for hooks in all_hooks]
    inner = [hooks.read_result for hooks in all_hooks]
    tool_node.wrappers = list(filter(None, [*outer, *tool_node.wrappers, *inner]))
    for hooks in all_hooks:
        tool_node.reviews.update(hooks.reviews)
        tool_node.__watched__.update(hooks.watched_tools)


def _model_wrappers(all_hooks: list[Hooks]) -> list[Wrapper]:
    wrappers = [hooks.wrap_model_call for hooks in all_hooks]
    wrappers += [hooks.hide_tools for hooks in all_hooks]
    wrappers += [hooks.rewrite_tools for hooks in all_hooks]
    return list(filter(None, wrappers))


def _adopted(middleware: object) -> Any:
    if isinstance(middleware, AgentMiddleware) or not is_langchains(middleware):
        return middleware
    return adapter("middleware").WithTheirMessages(middleware)


def instructions_in(prompt: object) -> str:
    """The text of a system prompt, where it is fixed."""
    if isinstance(prompt, SystemMessage):
        return str(prompt.text)
    return prompt if isinstance(prompt, str) else ""


def split_tools(
    tools: Sequence[ToolOrSchema] | ToolNode | None, more: Sequence[ToolOrSchema] = ()
) -> tuple[ToolNode, list[ToolOrSchema]]:
    """A node for the tools that can run here, and all that the model is offered. A dict is a provider's own tool."""
    given = [*more, *(tools.tools if isinstance(tools, ToolNode) else check_tool_list(tools or []))]
    node = ToolNode([each for each in given if not isinstance(each, Mapping)])
    if isinstance(tools, ToolNode):  # The user's node keeps its class and options. A copy, since agents may share it
        own_copy = copy.copy(tools)
        own_copy.tools = node.tools
        own_copy.tools_by_name = node.tools_by_name
        own_copy.reviews = {}
        own_copy.__watched__ = set()
        node = own_copy
    return node, [*node.tools, *(each for each in given if isinstance(each, Mapping))]


def _empty_graph(state_schemas: list[type | None], context_schema: type[Context] | None) -> StateGraph[Any, Context]:
    """A graph whose state has the keys of all the schemas."""
    hints = hints_of(AgentState)
    for schema in state_schemas:
        if schema is not None and not hints_of(schema):
            raise GraphDefinitionError(f"state_schema must be a TypedDict that extends AgentState, not {schema!r}.")
        hints |= hints_of(schema)
    public = {key: hint for key, hint in hints.items() if not key.startswith("_")}
    output = {key: hint for key, hint in public.items() if not _is_omitted(hint, "output")}
    input = {
        key: hint for key, hint in public.items() if key != "structured_response" and not _is_omitted(hint, "input")
    }
    return StateGraph(
        record_type("State", hints),
        context_schema,
        input_schema=record_type("Input", input),
        output_schema=record_type("Output", output),
    )


def _is_omitted(hint: object, side: str) -> bool:
    """LangChain's middleware marks its private keys with an `OmitFromSchema`."""
    markers = split_hint(hint)[1]
    return any(type(marker).__name__ == "OmitFromSchema" and getattr(marker, side) for marker in markers)


class _HookNodes(NamedTuple):
    """Each stage's nodes, in the order in which they run."""

    before_agent: list[HookNode]
    before_model: list[HookNode]
    after_model: list[HookNode]
    after_agent: list[HookNode]


def _hook_nodes(middleware: Sequence[AgentMiddleware], all_hooks: list[Hooks]) -> _HookNodes:
    nodes = _HookNodes([], [], [], [])
    for each, hooks in zip(middleware, all_hooks, strict=True):
        if hooks.before_agent:
            nodes.before_agent.append(HookNode(f"{each.name}.before_agent", hooks.before_agent))
        if hooks.before_model:
            nodes.before_model.append(HookNode(f"{each.name}.before_model", hooks.before_model))
        if hooks.after_model:
            nodes.after_model.insert(0, HookNode(f"{each.name}.after_model", hooks.after_model))
        if hooks.after_agent:
            nodes.after_agent.insert(0, HookNode(f"{each.name}.after_agent", hooks.after_agent))
    return nodes


def _wire(graph: StateGraph, hooks: _HookNodes, tool_node: ToolNode) -> None:
    turn = [*_names(hooks.before_model), "model", *_names(hooks.after_model)]
    ending = [*_names(hooks.after_agent), END]
    again = turn[0]
    done = ending[0]
    has_tools = "tools" in graph.nodes

    def after_reply(state: AgentState) -> str:
        latest = last_round(state["messages"])
        if has_tools and latest.open_calls():
            return "tools"
        # A hook, or the check of a structured answer, may have given every call its result already
        if latest.results and not round_ends_the_run(latest.results, tool_node.tools_by_name):
            return again
        return done

    def after_tools(state: AgentState) -> str:
        if round_ends_the_run(last_round(state["messages"]).results, tool_node.tools_by_name):
            return done
        return again

    routes = {}
    for source, end in [*pairwise([START, *_names(hooks.before_agent), *turn]), *pairwise(ending)]:
        routes[source] = Route([end])
    routes[turn[-1]] = Route(["tools", done] if has_tools else [done], after_reply)
    if hooks.after_model:
        routes[turn[-1]].ends.append(again)
    if has_tools:
        routes["tools"] = Route([again], after_tools)
        if any(tool.return_direct for tool in tool_node.tools):
            routes["tools"].ends.append(done)

    for stage in hooks:
        places = {"model": again, "tools": "tools", "end": END if stage is hooks.after_agent else done}
        for node in stage:
            graph.add_node(node.name, node)
            routes[node.name] = node.with_jumps(routes[node.name], places)
    for source, route in routes.items():
        route.add_to(graph, source)


def _names(nodes: list[HookNode]) -> list[str]:
    return [node.name for node in nodes]
