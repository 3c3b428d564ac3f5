"""What tells one call of a subgraph from another, in a form that another process can derive too."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Mapping
from datetime import date
from enum import Enum
from pathlib import PurePath
from typing import NamedTuple
from uuid import UUID

from toolbind.engine.options import RunOptions
from toolbind.engine.program import Program
from toolbind.engine.task import Task
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.journal.types import has_fields
from toolbind.messages.cache import Key
from toolbind.messages.sealing import cache_of
from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.util.values import canonical_json, digest

_DIGEST: Key[str] = Key("digest as input")
_MAX_DEPTH = 3
_SCALARS = (str, int, float, Enum, UUID, date, PurePath)
# The engine's own entries, and secrets, which change and should not reach the journal even as a digest
_LEFT_OUT = re.compile(r"^__|^checkpoint_|(?:api.?key|token|secret|password|credentials?)$", re.IGNORECASE)


class SubgraphCall(NamedTuple):
    """Digests, but for `name`. Of a run that the first release began, only the input is on record."""

    input: str
    settings: str | None = None  # The context and config that the call adds
    name: str | None = None
    graph: str | None = None  # Its nodes, tools and system prompt

    def matches(self, earlier: SubgraphCall) -> bool:
        return self == earlier or earlier == SubgraphCall(self.input)

    def has_input_of(self, earlier: SubgraphCall) -> bool:
        return self.input == earlier.input and earlier.settings in (self.settings, None)

    def resembles(self, earlier: SubgraphCall) -> bool:
        """Whether a redeploy may have made this graph of the earlier one."""
        return earlier.name in (self.name, None) or earlier.graph == self.graph


def describe_call(program: Program, options: RunOptions, caller: Task, input: object) -> SubgraphCall:
    config = options.config or {}
    configurable = _own_entries(config.get("configurable"), caller.config["configurable"])
    configurable.pop("thread_id", None)  # A subgraph has no use for it, and programs often pass a random one
    settings = [configurable, _own_entries(options.context, caller.runtime.context)]
    nodes = {name: _what_runs_in(program, name) for name in program.nodes}
    graph = digest(canonical_json([nodes, program.instructions]))
    return SubgraphCall(input_digest(input), input_digest(settings), program.name, graph)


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
    """What a call adds to its caller's values. Those that it only passes on may differ at each resume."""
    if given is None or given is inherited:
        return {}
    passed_on = _plain_fields(inherited, _MAX_DEPTH)
    return {key: value for key, value in _plain_fields(given, _MAX_DEPTH).items() if passed_on.get(key) != value}


def _plain_fields(record: object, depth: int) -> dict[str, object]:
    fields: Mapping[object, object]
    if isinstance(record, Mapping):
        fields = record
    elif dataclasses.is_dataclass(record):
        fields = {field.name: getattr(record, field.name, None) for field in dataclasses.fields(record)}
    else:
        fields = getattr(record, "__dict__", {})
    return {str(key): _plain(value, depth) for key, value in fields.items() if not _LEFT_OUT.search(str(key))}


def _plain(value: object, depth: int) -> object:
    """`None` for a client or any other live object, which is another one in each process."""
    if isinstance(value, _SCALARS):
        return str(value)
    if depth and isinstance(value, list | tuple):
        return [_plain(item, depth - 1) for item in value]
    if depth and (isinstance(value, dict) or has_fields(type(value))):
        return _plain_fields(value, depth - 1)
    return None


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
