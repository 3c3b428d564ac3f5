"""What a run is asked to do, in a form that can wait in the queue, and what each API adds to that."""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

from toolbind.engine.stream import Event, Mode
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.graph.sources import assistant_id_of
from toolbind.runtime.config import RunnableConfig, merge_configs
from toolbind.runtime.user import User
from toolbind.server.responses import encode
from toolbind.server.storage.runs import RunRow
from toolbind.util.values import JsonObject

Shown: TypeAlias = tuple[str, bytes]  # An event's name, and its data as JSON


@dataclass
class RunRequest:
    """All but `user` is JSON. Another release may take it from the queue, so the names must stay."""

    input: object = None
    command: JsonObject | None = None  # With `resume`, `update` or `goto`
    config: JsonObject = field(default_factory=dict)
    context: object = None
    stream_mode: list[str] = field(default_factory=list)
    subgraphs: bool = False
    interrupt_before: list[str] | str | None = None
    interrupt_after: list[str] | str | None = None
    expected_position: str | None = None  # It runs only if the thread still stands there
    user: User | None = None

    @property
    def goes_on_from_pause(self) -> bool:
        return "resume" in (self.command or ()) or self.expected_position is not None

    @property
    def leaves_questions_behind(self) -> bool:
        """Whether it moves a waiting thread on without answering."""
        if self.command:
            return "resume" not in self.command
        return self.input is not None or bool(self.config.get("configurable", {}).get("checkpoint_id"))

    def to_text(self) -> str:
        return encode({**vars(self), "user": self.user.fields if self.user else None}).decode()

    @classmethod
    def from_text(cls, text: str) -> RunRequest:
        fields = json.loads(text)
        user = fields.pop("user")
        return cls(**fields, user=User(user) if user else None)


def config_for(thread_id: str | None, graph: str, user: User | None) -> RunnableConfig:
    """What the server tells a graph, or its factory, and no client can change."""
    configurable: JsonObject = {"thread_id": thread_id, "graph_id": graph}
    if user:
        configurable["langgraph_auth_user"] = user
        configurable["langgraph_auth_user_id"] = user.identity
        configurable["langgraph_auth_permissions"] = list(user.permissions)
    return {"configurable": configurable}


def config_of_run(run: RunRow, request: RunRequest, user: User | None) -> RunnableConfig:
    """The ids become the metadata of the run's checkpoints, by which the journal tells what the run wrote."""
    ids = {"thread_id": run.thread_id, "graph_id": run.graph, "run_id": run.id}
    ids["assistant_id"] = str(assistant_id_of(run.graph))
    config = merge_configs(request.config, config_for(run.thread_id, run.graph, user))
    return merge_configs(config, {"configurable": ids, "metadata": {**run.metadata, **ids}})


class Dialect(ABC):
    """How one API reads a run's input and shows its events. There is one for each run."""

    name: ClassVar[str]  # It is stored with the run

    def __init__(self, run: RunRow, request: RunRequest) -> None:
        self.run = run
        self.request = request

    @property
    @abstractmethod
    def modes(self) -> list[Mode]:
        """The graph's events that `show` needs. It gets those of "values" in any case."""

    @abstractmethod
    async def input_for(self, graph: CompiledStateGraph) -> object: ...

    def opening(self) -> Iterator[Shown]:
        return iter(())

    @abstractmethod
    def show(self, event: Event) -> Iterator[Shown]: ...

    @abstractmethod
    async def closing(self, graph: CompiledStateGraph) -> Shown:
        """The last event of a run that did not fail, which holds its result."""
