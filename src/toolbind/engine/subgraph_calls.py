"""What tells one call of a subgraph from another, in a form that another process can derive too."""

from __future__ import annotations

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

from toolbind.engine.context import plain_entries
from toolbind.engine.options import RunOptions
from toolbind.engine.program import Program
from toolbind.engine.task import Task
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.messages.cache import Key, cache_of
from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.util.values import canonical_json, digest

_DIGEST: Key[str] = Key("digest as input")


class SubgraphCall(NamedTuple):
    """`name` and `graph` are `None` for a run whose graph is not on record."""

    name: str | None
    graph: str | None  # A digest of what the graph is made of, and of the settings that this call gave it
    input: str

    def matches(self, earlier: SubgraphCall) -> bool:
        return self.input == earlier.input and earlier.graph in (self.graph, None) and self.may_be(earlier)

    def may_be(self, earlier: SubgraphCall) -> bool:
        return earlier.name in (self.name, None)


def describe_call(program: Program, options: RunOptions, caller: Task, input: object) -> SubgraphCall:
    config = options.config or {}
    settings = _own_entries(config.get("configurable"), caller.config["configurable"])
    settings.pop("thread_id", None)  # A subgraph has no use for it, and programs often pass a random one
    context = _own_entries(options.context, caller.runtime.context)
    nodes = {name: _what_runs_in(program, name) for name in program.nodes}
    graph = digest(canonical_json([nodes, program.instructions, settings, context]))
    return SubgraphCall(program.name, graph, input_digest(input))


def stored_input_of(thread: Thread, head: Checkpoint) -> object:
    """What the run of this checkpoint began with."""
    for task in head.first.tasks[:1]:
        if not isinstance(task, str):
            return thread.codec.decode(task[1], lenient=True)
    return None


def input_digest(input: object) -> str:
    try:
        return digest(canonical_json(_without_ids(input)))
    except (TypeError, ValueError, RecursionError):  # JSON cannot hold it, so only its order counts
        return ""


def _what_runs_in(program: Program, name: str) -> object:
    node = program.nodes[name]
    if node.toolset:
        return sorted(node.toolset.by_name)
    return getattr(node.source, "__qualname__", None)


def _own_entries(given: object, inherited: object) -> dict[str, object]:
    """The plain values that a call adds to its caller's. Those that it only passes on may differ at each resume."""
    passed_on = plain_entries(_fields_of(inherited))
    return {key: value for key, value in plain_entries(_fields_of(given)).items() if passed_on.get(key) != value}


def _fields_of(value: object) -> Mapping[str, object]:
    if isinstance(value, Mapping):
        return {str(key): item for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    return getattr(value, "__dict__", {})


def _without_ids(value: object) -> object:
    """A message that is made anew at each attempt gets a new id each time."""
    if isinstance(value, BaseMessage):
        return _message_digest(value)
    if isinstance(value, dict):
        return {str(key): _without_ids(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_without_ids(item) for item in value]
    return value


def _message_digest(message: BaseMessage) -> str:
    cache = cache_of(message)
    known = cache.get(_DIGEST)
    if known:
        return known
    calls = message.tool_calls if isinstance(message, AIMessage) else []
    parts = [message.type, message.name, message.content, [[call["name"], call["args"]] for call in calls]]
    return cache.set(_DIGEST, digest(canonical_json(parts)))
