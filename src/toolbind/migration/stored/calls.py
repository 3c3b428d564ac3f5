"""The tool calls that a task was to run, and the paths under which the guard will look for them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from typing import NamedTuple, TypeGuard, cast

from toolbind.control import START, Send
from toolbind.engine.program import Program
from toolbind.messages.calls import ToolCall, is_whole
from toolbind.messages.pairing import last_round
from toolbind.messages.types import BaseMessage
from toolbind.migration.stored.graphs import node_in
from toolbind.migration.stored.steps import Step, Task
from toolbind.tools.keys import call_label, execution_label
from toolbind.util.values import as_list

TOOLS = "tools"


class PlacedCall(NamedTuple):
    """`tools/keys.py` explains the two paths."""

    call: ToolCall
    path: str

    @property
    def execution_path(self) -> str:
        return f"{self.path}/{execution_label(self.call['name'])}#0"


def calls_of(task: Task, step: Step) -> list[PlacedCall]:
    """The calls without a result in what the task is given. Whether it is a task that runs calls is another matter."""
    if task.name == START:
        return []
    given = task.target.arg if isinstance(task.target, Send) else step.values
    counts: Counter[str] = Counter()
    placed = []
    for call in task.calls or _calls_sent(given) or open_calls(given):
        label = call_label(call["name"], call["args"])
        placed.append(PlacedCall(call, f"/{label}#{counts[label]}"))
        counts[label] += 1
    return placed


def is_tool_node(task: Task, program: Program | None) -> bool:
    """Without the graph, only an agent's is known for one."""
    node = node_in(program, task.name)
    return bool(task.calls) or (node is not None and node.toolset is not None)


def open_calls(state: object) -> list[ToolCall]:
    places = [state]
    if isinstance(state, Mapping):
        places = [state.get("messages"), *state.values()]
    elif hasattr(state, "__dict__"):
        places = list(vars(state).values())
    for place in filter(is_conversation, places):
        calls = [call for call in last_round(place).open_calls() if is_whole(call)]
        if calls:
            return calls
    return []


def is_conversation(value: object) -> TypeGuard[list[BaseMessage]]:
    return isinstance(value, list) and bool(value) and all(isinstance(item, BaseMessage) for item in value)


def _calls_sent(argument: object) -> list[ToolCall]:
    if isinstance(argument, dict) and argument.get("__type") == "tool_call_with_context":
        argument = argument["tool_call"]
    items = as_list(argument)
    if all(isinstance(item, dict) and item.get("type") == "tool_call" for item in items):
        return cast(list[ToolCall], items)
    return []


def join_agent_calls(step: Step, program: Program | None) -> None:
    """LangGraph's agents send each call to `tools` by itself. toolbind's run them all in one task, with the state."""
    if not step.tasks or any(task.name != TOOLS or isinstance(task.target, str) for task in step.tasks):
        return
    node = node_in(program, TOOLS)
    is_agent = node.toolset is not None if node else not step.nodes_run.isdisjoint(["model", "agent"])
    sent = [[each.call for each in calls_of(task, step)] for task in step.tasks]
    waiting = open_calls(step.values)
    if is_agent and sent == [[call] for call in waiting]:
        step.tasks = [Task(TOOLS, [task.attempts[0] for task in step.tasks], waiting)]
