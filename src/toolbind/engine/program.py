"""A compiled graph as the engine sees it, and the rule that picks each step's tasks. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

from toolbind.concurrency.drivers import Driver
from toolbind.control import END, START, RetryPolicy, Send
from toolbind.engine.state import Channels, Shape
from toolbind.errors import InvalidUpdateError, did_you_mean

Target: TypeAlias = str | Send
Action: TypeAlias = Callable[[Driver, Any], Awaitable[Any]]


@dataclass(slots=True)
class Branch:
    """A conditional edge."""

    router: Action
    shape: Shape
    paths: dict[Any, str] | None
    is_strict: bool  # False where the paths were only read from a type hint


@dataclass(slots=True)
class Node:
    name: str
    action: Action
    shape: Shape
    source: Any = None  # What the user gave
    edges: list[str] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    destinations: dict[str, str | None] = field(default_factory=dict)  # Of its Commands, for checks and drawings
    retry: Sequence[RetryPolicy] = ()
    defer: bool = False
    metadata: dict[str, Any] = field(default_factory=dict)
    is_subgraph: bool = False


class Join(NamedTuple):
    sources: frozenset[str]
    target: str


class Plan(NamedTuple):
    """The next step's tasks, and what is waiting for a later one."""

    tasks: list[Target]
    arrived: dict[str, list[str]]  # By join: the sources that have run
    deferred: list[str]


NO_PLAN = Plan([], {}, [])


@dataclass
class Program:
    name: str
    nodes: dict[str, Node]  # START is one of them: it writes the input
    joins: dict[str, Join]
    channels: Channels
    input: Shape
    output: Shape
    context_schema: Any

    def check_target(self, target: Any, who: str) -> None:
        name = target.node if isinstance(target, Send) else target
        if target != END and (not isinstance(name, str) or name not in self.nodes or name == START):
            known = [*self.nodes.keys() - {START}, END]
            raise InvalidUpdateError(f"{who} goes to {name!r}, which is not a node.{did_you_mean(name, known)}")

    def plan(self, before: Plan, finished: Iterable[tuple[str, Sequence[Target]]], *, ran: bool = True) -> Plan:
        """What follows the finished tasks, each a node's name and where it chose to go.

        `ran` is false for `update_state`, which speaks for a node without running the planned tasks.
        """
        names: set[str] = set()
        sends: list[Target] = []
        sources = set()
        for source, targets in finished:
            sources.add(source)
            names.update(self.nodes[source].edges)
            for target in targets:
                if isinstance(target, Send):
                    sends.append(target)
                else:
                    names.add(target)
        done = {task for task in before.tasks if isinstance(task, str)} if ran else set()
        arrived = self._arrivals(before, sources, done, names) if self.joins else {}
        names.discard(END)
        deferred = {name for name in names if self.nodes[name].defer}.union(set(before.deferred) - done)
        due = names - deferred
        if not due:  # As in LangGraph, a `Send` does not hold a deferred node back
            due = deferred
        elif not ran:  # A deferred node whose turn had come keeps it
            due.update(name for name in before.deferred if name in before.tasks and name not in names)
        return Plan(
            [*sends, *(due if len(due) < 2 else filter(due.__contains__, self.nodes))], arrived, sorted(deferred)
        )

    def _arrivals(self, before: Plan, sources: set[str], done: set[str], names: set[str]) -> dict[str, list[str]]:
        arrived = {}
        for key, join in self.joins.items():
            seen = set(before.arrived.get(key, ()))
            if seen == join.sources and join.target in done:
                seen.clear()
            if seen := seen | (sources & join.sources):
                arrived[key] = sorted(seen)
            if seen == join.sources:
                names.add(join.target)
        return arrived
