"""New input drops the step that was waiting. Its tool calls first get the results that the journal knows of."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from toolbind.control import Command
from toolbind.engine.program import Program
from toolbind.engine.snapshots import PlannedTask, tasks_of
from toolbind.engine.state import Values
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.messages.pairing import Round, last_round
from toolbind.messages.reducer import add_messages
from toolbind.messages.tool_results import call_done, results_in
from toolbind.messages.types import BaseMessage, ToolMessage
from toolbind.tools.guard import CallNote, recorded_outcome


def close_step(program: Program, thread: Thread, checkpoint: Checkpoint, values: Values, input: Any) -> Values:
    """The state with what the step's calls did. It never fails, since that would block the thread for good."""
    tasks = [task for task in tasks_of(program, thread, checkpoint) if task.name in program.nodes]
    notes = _notes_of(thread, tasks)
    # Only a ToolNode records every call that it starts, so only there does "no record" mean "not run"
    knows_all = any(hasattr(program.nodes[task.name].source, "tools_by_name") for task in tasks)
    for key in [key for key, value in values.items() if _is_conversation(value)]:
        for task in tasks:
            if program.channels.reducers.get(key) is add_messages:
                values = {**values, key: _with_subgraphs(thread, task, key, values[key])}
            for call in _open_calls(values[key], results_in(input)):
                if call["id"] in notes or (knows_all and key == "messages"):
                    values = _with_outcome(
                        program, values, key, call, recorded_outcome(notes.get(call["id"], {}), call)
                    )
    return values


def _notes_of(thread: Thread, tasks: list[PlannedTask]) -> dict[str, CallNote]:
    """By call id, what is recorded of the calls in these tasks and their subgraphs."""
    ids, inside = {task.id for task in tasks}, tuple(f"{task.ns}|" for task in tasks)
    return {
        note["call"]: thread.codec.decode(note, lenient=True)
        for note in thread.notes.values()
        if note.get("task") in ids or thread.codec.decode(note.get("ns", "")).startswith(inside)
    }


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(item, BaseMessage) for item in value)


def _open_calls(messages: list[Any], given: list[ToolMessage]) -> list[Any]:
    reply, results = last_round(messages)
    return Round(reply, [*results, *given]).open_calls()


def _with_subgraphs(thread: Thread, task: PlannedTask, key: str, messages: list[Any]) -> list[Any]:
    """A subgraph that took this conversation on and called tools hands it back, or the model would repeat them."""
    for ns in sorted(ns for ns in thread.heads if f"{ns}|".startswith(f"{task.ns}|")):
        head = thread.heads[ns]
        if key in head.versions and thread.has_called_tools(head) and not _open_calls(messages, []):
            inner = thread.values({key: head.versions[key]}, lenient=True)[key]
            if _is_conversation(inner) and not {each.id for each in messages}.isdisjoint(each.id for each in inner):
                messages = add_messages(messages, inner)
    return messages


def _with_outcome(program: Program, values: Values, key: str, call: Any, outcome: Any) -> Values:
    channels = program.channels
    for update in _updates(key, call, outcome):
        if key in update and key not in channels.reducers:
            update = {key: values[key] + update[key]}
        with suppress(Exception):
            values = channels.apply(values, channels.writes_in(update, "A tool's update", quiet=True))
    return values


def _updates(key: str, call: Any, outcome: Any) -> Iterator[dict[str, Any]]:
    """The result goes by itself, so that a faulty update cannot take it down too."""
    results = []
    for item in outcome if isinstance(outcome, list) else [outcome]:
        update = item.update if isinstance(item, Command) else None
        if isinstance(update, dict) and not item.graph:
            yield {name: value for name, value in update.items() if name != key}
        results += [each for each in results_in(update or [item]) if each.tool_call_id == call["id"]]
    yield {key: results[:1] or [call_done(call)]}
