"""`create_react_agent`: LangGraph's older agent, with a prompt and two hooks in place of middleware."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from typing import Any, Literal

from toolbind.agents.create import instructions_in, split_tools
from toolbind.agents.middleware.base import AgentState, to_system_message
from toolbind.agents.model_node import ModelLike, to_model
from toolbind.agents.routing import Route, round_ends_the_run
from toolbind.agents.tool_node import ToolNode
from toolbind.concurrency.drivers import Driver
from toolbind.control import END, START
from toolbind.engine.program import UNNAMED, Action, Checkpointer, NodeNames
from toolbind.engine.state import hints_of, record_type
from toolbind.engine.task import current_task
from toolbind.errors import GraphDefinitionError
from toolbind.graph.actions import NodeLike, to_action
from toolbind.graph.builder import StateGraph
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.messages.convert import convert_to_messages
from toolbind.messages.pairing import last_round
from toolbind.messages.types import AIMessage, SystemMessage, all_calls
from toolbind.models.empty_replies import ExpectingAnAnswer
from toolbind.runtime.config import Config
from toolbind.runtime.context import Context, Store
from toolbind.runtime.runnable import Runnable, to_runnable
from toolbind.runtime.scope import get_runtime
from toolbind.tools.convert import ToolOrSchema
from toolbind.util.ignored import warn_of_keywords

OUT_OF_STEPS = "Stopped: the recursion_limit leaves no steps for more tool calls."

_MODEL_INPUT = "llm_input_messages"


def create_react_agent(
    model: ModelLike | Callable[..., object],
    tools: Sequence[ToolOrSchema] | ToolNode,
    *,
    prompt: str | SystemMessage | NodeLike | None = None,
    response_format: object = None,
    pre_model_hook: NodeLike | None = None,
    post_model_hook: NodeLike | None = None,
    state_schema: type | None = None,
    context_schema: type[Context] | None = None,
    checkpointer: Checkpointer = None,
    store: Store | None = None,
    interrupt_before: NodeNames = None,
    interrupt_after: NodeNames = None,
    debug: bool = False,
    version: Literal["v1", "v2"] = "v2",
    name: str | None = None,
) -> CompiledStateGraph[Any, Context]:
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
    graph: StateGraph[Any, Context] = StateGraph(state_schema, context_schema)
    agent = _AgentNode(model, offered, prompt, name)
    graph.add_node("agent", agent)

    first = last = "agent"  # The nodes of one turn
    if pre_model_hook:
        first = "pre_model_hook"
        graph.shapes.add(record_type("Private", {_MODEL_INPUT: list}))
        graph.add_node(first, _PreModelHook(pre_model_hook), input_schema=state_schema)
        graph.add_edge(first, "agent")
    if post_model_hook:
        last = "post_model_hook"
        graph.add_node(last, post_model_hook)
        graph.add_edge("agent", last)
    done = END
    if response_format is not None:
        done = "generate_structured_response"
        graph.output_schema = record_type("Output", {**graph.shapes.state.hints, "structured_response": Any})
        graph.add_node(done, _AnswerNode(agent, response_format))
        graph.add_edge(done, END)

    graph.add_edge(START, first)
    if offered:
        _add_tool_loop(graph, tool_node, first, last, done)
    else:
        graph.add_edge(last, done)
    compiled = graph.compile(
        checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        debug=debug,
        name=name or "agent",
    )
    compiled.program.run_name = name or UNNAMED
    compiled.program.instructions = instructions_in(prompt)
    return compiled


def _add_tool_loop(graph: StateGraph, tool_node: ToolNode, first: str, last: str, done: str) -> None:
    def after_reply(state: object) -> str:
        latest = last_round(_messages(state))
        if latest.open_calls():
            return "tools"
        if latest.results:  # The hook has given every call its result
            return first
        return done

    def after_tools(state: object) -> str:
        if round_ends_the_run(last_round(_messages(state)).results, tool_node.tools_by_name):
            return END
        return first

    graph.add_node("tools", tool_node)
    ends = ["tools", done]
    if last != "agent":
        ends.append(first)
    Route(ends, after_reply).add_to(graph, last)
    if any(tool.return_direct for tool in tool_node.tools):
        Route([first, END], after_tools).add_to(graph, "tools")
    else:
        graph.add_edge("tools", first)


def _messages(state: Any) -> Sequence[object]:
    messages: Sequence[object] = state["messages"] if isinstance(state, dict) else state.messages
    return messages


def _with_messages(state: Any, messages: Sequence[object]) -> object:
    if isinstance(state, dict):
        return {**state, "messages": messages}
    changed = copy.copy(state)
    changed.messages = messages
    return changed


class _PreModelHook(Runnable[object, object]):
    def __init__(self, hook: NodeLike) -> None:
        self.action = to_action(hook, "pre_model_hook")

    async def __invoke__(self, driver: Driver, input: object, config: Config, **_: object) -> object:
        update = await self.action(driver, input)
        if current_task().step.values.get(_MODEL_INPUT) and isinstance(update, dict | None):
            return {_MODEL_INPUT: None, **(update or {})}  # The last turn's must not be sent again
        return update


class _AgentNode(Runnable[object, object]):
    def __init__(self, model: Any, tools: list[ToolOrSchema], prompt: object, name: str | None) -> None:
        self.agent_name = name
        self.is_model_chosen_each_turn = callable(model) and not hasattr(model, "invoke")
        self.model = model
        self.model_with_tools = model
        if not self.is_model_chosen_each_turn:
            self.model = self.model_with_tools = to_model(model)
            is_chain = not hasattr(self.model, "bind_tools")  # The model inside it has its tools already
            if tools and not is_chain and "tools" not in getattr(self.model, "kwargs", {}):
                self.model_with_tools = self.model.bind_tools(tools)
        self.system: list[SystemMessage | None] = []
        self.prompt: Action | None = None
        if isinstance(prompt, str | SystemMessage):
            self.system.append(to_system_message(prompt))
        elif prompt is not None:
            self.prompt = to_action(prompt, "The prompt")

    async def model_for(self, driver: Driver, state: object, *, with_tools: bool) -> Any:
        if self.is_model_chosen_each_turn:
            return to_model(await driver.call(self.model, state, get_runtime()))
        return self.model_with_tools if with_tools else self.model

    async def __invoke__(self, driver: Driver, input: object, config: Config, **_: object) -> object:
        step = current_task().step
        messages = step.values.get(_MODEL_INPUT) or _messages(input)
        if self.prompt:
            messages = await self.prompt(driver, _with_messages(input, messages))
        model = await self.model_for(driver, input, with_tools=True)
        with ExpectingAnAnswer():
            reply: AIMessage = await driver.invoke(model, [*self.system, *convert_to_messages(messages)])
        reply.name = self.agent_name or reply.name
        if step.remaining < 2 and all_calls(reply):
            reply = AIMessage(OUT_OF_STEPS, id=reply.id)
        return {"messages": [reply]}


def _warn_of_strategy_options(strategy: object) -> None:
    defaults = {"strict": None, "tool_message_content": None, "handle_errors": True}
    given = [name for name, default in defaults.items() if getattr(strategy, name, default) is not default]
    warn_of_keywords(given, "create_react_agent takes only the schema of a strategy. Use create_agent")


class _AnswerNode(Runnable[object, object]):
    """`response_format` is a schema or a strategy, alone or after a prompt in a pair."""

    def __init__(self, agent: _AgentNode, response_format: object) -> None:
        self.agent = agent
        self.system = []
        self.schema = response_format
        if isinstance(response_format, tuple):
            prompt, self.schema = response_format
            if prompt:
                self.system.append(SystemMessage(prompt))
        if not isinstance(self.schema, type):
            _warn_of_strategy_options(self.schema)
            self.schema = getattr(self.schema, "schema", self.schema)

    async def __invoke__(self, driver: Driver, input: object, config: Config, **_: object) -> object:
        model = await self.agent.model_for(driver, input, with_tools=False)
        if getattr(model, "__is_adopted__", False):  # Its own way, which also drops the tools that are bound to it
            structured = to_runnable(model.model.with_structured_output(self.schema))
        else:
            structured = model.with_structured_output(self.schema)
        answer = await driver.invoke(structured, [*self.system, *_messages(input)])
        return {"structured_response": answer}
