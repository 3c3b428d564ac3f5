"""One of LangGraph's checkpoints, as a state and the tasks that come next.

LangGraph keeps no list of tasks. Its channels say what is due, beside those that hold the state:

    __start__          the input
    __pregel_tasks     the `Send`s
    branch:to:NODE     an edge has led to the node. For a deferred node, it also says whether its turn has come
    join:A+B:NODE      which of a join's sources have run

What became of each task is in the checkpoint's pending writes, under an id that is derived from the task.
"""

from __future__ import annotations

import uuid
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import datetime
from importlib import import_module
from typing import Any

from toolbind.control import START, Interrupt, Send
from toolbind.engine.program import Target, node_of
from toolbind.engine.state import ROOT, Values, Writes
from toolbind.errors import StorageError
from toolbind.messages.calls import ToolCall
from toolbind.migration.stored.source import SavedCheckpoint
from toolbind.util.values import as_list

_SENDS = "__pregel_tasks"
_EDGE = "branch:to:"
_JOIN = "join:"
_PULL = "__pregel_pull"
_PUSH = "__pregel_push"
_NO_TASK = str(uuid.UUID(int=0))  # Writes under this id are those of a `Command` that was given as input
_FIRST_PLAIN_VERSION = 3  # Before it, an edge left no trace that can be read without LangGraph's compiled graph


@dataclass
class Attempt:
    """What LangGraph recorded of one of its tasks. It records nothing when a task starts."""

    id: str
    is_finished: bool = False
    writes: Writes = field(default_factory=list)
    targets: list[Target] = field(default_factory=list)
    questions: list[Interrupt] = field(default_factory=list)
    answers: list[object] = field(default_factory=list)
    error: str | None = None

    @property
    def has_record(self) -> bool:
        return bool(self.is_finished or self.questions or self.answers or self.error)

    def add(self, channel: str, value: Any) -> None:
        match channel:
            case "__interrupt__":
                self.questions += as_list(value)
            case "__resume__":
                self.answers = value if isinstance(value, list) and self.id != _NO_TASK else [value]
            case "__error__":
                self.error = str(value)
            case "__error_source_node__":
                pass
            case _:
                self._add_output(channel, value)

    def _add_output(self, channel: str, value: Any) -> None:
        self.is_finished = True
        if channel == _SENDS:
            self.targets += as_list(value)
        elif channel.startswith(_EDGE):
            self.targets.append(channel.removeprefix(_EDGE))
        elif is_state_key(channel):
            self.writes.append((channel, value))


@dataclass
class Task:
    """One of toolbind's tasks. An agent's `tools` stands for several of LangGraph's: one for each of `calls`."""

    target: Target
    attempts: list[Attempt]
    calls: list[ToolCall] = field(default_factory=list)
    replaces_review: bool = False  # LangGraph stood at the review's node, so this task has not begun

    @property
    def name(self) -> str:
        return node_of(self.target)

    @property
    def is_finished(self) -> bool:
        return all(attempt.is_finished for attempt in self.attempts)


class Step:
    def __init__(self, saved: SavedCheckpoint, task_paths: Mapping[str, str]) -> None:
        checkpoint = saved.checkpoint
        self.ns = saved.ns
        self.id: str = checkpoint["id"]
        self.parent_id = saved.parent_id
        self.metadata = saved.metadata
        self.number: int = saved.metadata.get("step", -1)
        self.time_ms = int(datetime.fromisoformat(checkpoint["ts"]).timestamp() * 1000)
        self.is_legacy: bool = checkpoint["v"] < _FIRST_PLAIN_VERSION
        self._versions: dict[str, Any] = checkpoint["channel_versions"]
        self._seen: dict[str, dict[str, Any]] = checkpoint["versions_seen"]
        if "__previous__" in self._versions or "__end__" in self._versions:
            raise StorageError("An @entrypoint wrote it. Only the threads of graphs and agents can be imported.")

        channels: Values = checkpoint["channel_values"]
        self.nodes_run = {name for name in self._seen if not name.startswith("__")}
        not_state = self.nodes_run if self.is_legacy else set()  # Each node had a channel of its own
        self.values = {key: value for key, value in channels.items() if is_state_key(key) and key not in not_state}
        self.keys_written = {key for key in self._versions if is_state_key(key) and key not in not_state}
        self.writes = [(key, value) for _, key, value in saved.writes if is_state_key(key)]

        attempts: dict[str, Attempt] = {}
        for task_id, channel, value in saved.writes:
            attempts.setdefault(task_id, Attempt(task_id)).add(channel, value)
        self.command = attempts.pop(_NO_TASK, Attempt(_NO_TASK))

        self.joins: dict[str, list[str]] = {}
        self.deferred: set[str] = set()
        self.tasks: list[Task] = []
        if not self.is_legacy:
            sends = channels.get(_SENDS) or checkpoint.get("pending_sends") or []
            self._plan(channels, sends, attempts, task_paths)
        self.strays = list(attempts.values())  # Of no task here: a `@task`, an error handler, or `update_state`

    @property
    def source(self) -> str:
        return str(self.metadata.get("source", "loop"))

    @property
    def last_node(self) -> str:
        """The node that has seen the newest version of any channel."""
        seen = [(version, name) for name in self.nodes_run for version in self._seen[name].values()]
        return max(seen)[1] if seen else START

    def _plan(
        self, channels: Values, sends: list[Send], attempts: dict[str, Attempt], task_paths: Mapping[str, str]
    ) -> None:
        """Takes each task's attempt out of `attempts`."""
        ids_by_path = {tuple(task_paths[each].split(", ")[:2]): each for each in attempts if each in task_paths}

        def add(target: Target, path: tuple[str, str], derived_id: str) -> None:
            task_id = derived_id if derived_id in attempts else ids_by_path.get(path, derived_id)
            self.tasks.append(Task(target, [attempts.pop(task_id, Attempt(task_id))]))

        if START in channels and self._is_news(START, START):
            add(Send(START, channels[START]), (f"~{_PULL}", START), self._task_id(START, _PULL, START))
        sent = [each for each in self.command.targets if isinstance(each, Send)]
        for number, send in enumerate([*sends, *sent]):
            add(send, (f"~{_PUSH}", f"{number:010d}"), self._task_id(send.node, _PUSH, str(number)))
        chosen = [each for each in self.command.targets if isinstance(each, str)]
        for name in dict.fromkeys([*self._due_nodes(channels), *chosen]):
            joins = [key for key in self._versions if key.startswith(_JOIN) and key.endswith(f":{name}")]
            add(name, (f"~{_PULL}", name), self._task_id(name, _PULL, *sorted([_EDGE + name, *joins])))

    def _due_nodes(self, channels: Values) -> Iterator[str]:
        """Also notes the joins and the deferred nodes that wait."""
        for channel, value in channels.items():
            if not channel.startswith((_EDGE, _JOIN)):
                continue
            name = channel.rpartition(":")[2]
            is_deferred = isinstance(value, list)
            has_turn = value[1] if is_deferred else True
            if channel.startswith(_JOIN):
                sources = sorted(channel.split(":")[1].split("+"))
                arrived = sorted(value[0] if is_deferred else value)
                if arrived:
                    self.joins[f"{'+'.join(sources)}:{name}"] = arrived
                if arrived != sources:
                    continue
            if is_deferred:
                self.deferred.add(name)
            if has_turn and self._is_news(channel, name):
                yield name

    def _is_news(self, channel: str, node: str) -> bool:
        seen = self._seen.get(node, {}).get(channel)
        return seen is None or bool(self._versions.get(channel, seen) > seen)

    def _task_id(self, name: str, *how: str) -> str:
        place = f"{self.ns}|{name}" if self.ns else name
        text = "".join([place, str(self.number + 1), name, *how])
        digest = import_module("xxhash").xxh3_128_hexdigest(uuid.UUID(self.id).bytes + text.encode())
        return str(uuid.UUID(digest))


def is_state_key(channel: str) -> bool:
    if channel.startswith("__") and (channel.endswith("__") or channel.startswith("__pregel_")):
        return channel == ROOT
    return not channel.startswith(("branch:", "start:", _JOIN))
