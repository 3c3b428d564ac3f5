"""A compiled graph as the engine sees it, and the rule that picks each step's tasks. Nothing here does I/O."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from toolbind.concurrency.drivers import Driver, Work
from toolbind.control import END, START, Command, NodeError, RetryPolicy, Send
from toolbind.engine.state import ROOT, Channels, Shape
from toolbind.errors import GraphDefinitionError, InvalidUpdateError, did_you_mean
from toolbind.journal.saver import BaseCheckpointSaver
from toolbind.journal.types import remember_types
from toolbind.messages.reducer import add_messages
from toolbind.messages.types import BaseMessage
from toolbind.runtime.config import Config
from toolbind.runtime.context import Store
from toolbind.runtime.runnable import unbound
from toolbind.runtime.scope import Meter
from toolbind.tools.toolset import ToolRunner, ToolSet

HANDLED = "__handled__"  # Stored among the targets of a task that has failed, whose own edges are not followed
UNNAMED = "LangGraph"  # Programs and dashboards look for this name among events and spans

Target: TypeAlias = str | Send
Action: TypeAlias = Callable[[Driver, Any], Work[Any]]
NodeNames: TypeAlias = Sequence[str] | str | None
# For a subgraph, `None` shares its parent's saver, `True` also keeps its state from call to call, and `False` opts out
Checkpointer: TypeAlias = BaseCheckpointSaver | bool | None


@dataclass(slots=True, eq=False, repr=False)
class Branch:
    """A conditional edge."""

    router: Action
    shape: Shape
    paths: dict[Any, str] | None
    is_strict: bool  # False where the paths serve only the drawing
    name: str | None = None  # For observers. The routers of toolbind's own agents have none


@dataclass(slots=True, eq=False, repr=False)
class Node:
    name: str
    action: Action
    shape: Shape
    source: object = None  # What the user gave
    edges: list[str] = field(default_factory=list)
    branches: list[Branch] = field(default_factory=list)
    destinations: dict[str, str | None] = field(default_factory=dict)  # Of its Commands, for checks and drawings
    retry: Sequence[RetryPolicy] = ()
    error_handler: Callable[[Driver, Any, NodeError], Work[Any]] | None = None
    defer: bool = False
    metadata: dict[str, object] = field(default_factory=dict)
    is_subgraph: bool = False

    @property
    def graph(self) -> Compiled | None:
        source = unbound(self.source)
        return source if isinstance(source, Compiled) else None

    @property
    def toolset(self) -> ToolSet | None:
        source = unbound(self.source)
        return source.__toolset__() if isinstance(source, ToolRunner) else None


class Join(NamedTuple):
    sources: frozenset[str]
    target: str


class Plan(NamedTuple):
    """The next step's tasks, and what is waiting for a later one."""

    tasks: list[Target]
    arrived: dict[str, list[str]]  # By join: the sources that have run
    deferred: list[str]


NO_PLAN = Plan([], {}, [])


class Breakpoints(NamedTuple):
    before: frozenset[str] = frozenset()
    after: frozenset[str] = frozenset()

    def overridden(self, nodes: Iterable[str], before: NodeNames, after: NodeNames) -> Breakpoints:
        """With other nodes on each side for which any are named."""
        known = set(nodes) - {START}
        return Breakpoints(_checked_names(before, known) or self.before, _checked_names(after, known) or self.after)


def _checked_names(names: NodeNames, known: set[str]) -> frozenset[str]:
    if names == "*":
        return frozenset(known)
    if isinstance(names, str):
        names = [names]
    for name in names or ():
        if name not in known:
            raise GraphDefinitionError(f"Cannot interrupt at {name!r}, which is not a node.{did_you_mean(name, known)}")
    return frozenset(names or ())


@dataclass(eq=False, repr=False)
class Program:
    name: str
    nodes: dict[str, Node]  # START is one of them: it writes the input
    joins: dict[str, Join]
    channels: Channels
    input: Shape
    output: Shape
    context_schema: type | None
    breakpoints: Breakpoints
    run_name: str = UNNAMED  # What callbacks and events call it
    involves_langchain: bool = False  # Whether LangChain's code runs in its nodes, and needs the config
    is_function: bool = False  # Made by `@entrypoint`
    instructions: str = ""  # An agent's system prompt, which may be all that tells it from another
    new_meter: Callable[..., Meter] | None = None  # From a run's `Progress`, if its usage is counted
    _knows_types: bool = False

    def learn_types(self) -> None:
        """Tell the journal of the classes in the state, before a thread is read."""
        if not self._knows_types:
            for node in self.nodes.values():
                remember_types(node.shape.schema)
            self._knows_types = True

    def as_update(self, input: object) -> object:
        """A graph that holds a conversation also takes a text, a message or a list of them as its input."""
        if self.is_function and input is not None and not isinstance(input, Command):
            return {"input": input, ROOT: None}
        if self.channels.reducers.get("messages") is not add_messages:
            return input
        if isinstance(input, list):
            return {"messages": input}
        if isinstance(input, str | tuple | BaseMessage):
            return {"messages": [input]}
        return input

    def check_target(self, target: object, who: str) -> None:
        if target == END:
            return
        name = target.node if isinstance(target, Send) else target
        if not isinstance(name, str) or name not in self.nodes or name == START:
            known = [*self.nodes.keys() - {START}, END]
            raise InvalidUpdateError(f"{who} goes to {name!r}, which is not a node.{did_you_mean(name, known)}")

    @cached_property
    def has_waiting_nodes(self) -> bool:
        """Whether any node waits for others: the target of a join, or a deferred one."""
        return bool(self.joins) or any(node.defer for node in self.nodes.values())

    def plan(self, before: Plan, finished: Iterable[tuple[str, Sequence[Target]]], *, ran: bool = True) -> Plan:
        """What follows the finished tasks, each a node's name and where it chose to go.

        `ran` is false for `update_state`, which writes in a node's name without running the planned tasks.
        """
        sources = set()
        names: set[str] = set()
        sends: list[Target] = []
        for source, targets in finished:
            if not (targets and targets[0] == HANDLED):
                sources.add(source)
                names.update(self.nodes[source].edges)
            for target in targets:
                if isinstance(target, Send):
                    sends.append(target)
                else:
                    names.add(target)

        names.discard(END)
        names.discard(HANDLED)
        if not (self.has_waiting_nodes or before.deferred):
            return Plan([*sends, *self._in_declared_order(names)], {}, [])

        done = {task for task in before.tasks if isinstance(task, str)} if ran else set()
        arrived = {}
        if self.joins:
            arrived = self._arrivals(before, sources, done)
            names.update(join.target for key, join in self.joins.items() if join.sources == set(arrived.get(key, ())))
            names.discard(END)

        deferred = {name for name in names if self.nodes[name].defer}.union(set(before.deferred) - done)
        due = names - deferred
        if not due:  # As in LangGraph, a `Send` does not hold a deferred node back
            due = deferred
        elif not ran:  # A deferred node whose turn had come keeps it
            due.update(name for name in before.deferred if name in before.tasks and name not in names)
        return Plan([*sends, *self._in_declared_order(due)], arrived, sorted(deferred))

    def _arrivals(self, before: Plan, sources: set[str], done: set[str]) -> dict[str, list[str]]:
        arrived = {}
        for key, join in self.joins.items():
            seen = set(before.arrived.get(key, ()))
            if seen == join.sources and join.target in done:  # The join has fired, and starts over
                seen.clear()
            seen |= sources & join.sources
            if seen:
                arrived[key] = sorted(seen)
        return arrived

    def _in_declared_order(self, names: set[str]) -> Iterable[str]:
        if len(names) < 2:
            return names
        return [name for name in self.nodes if name in names]


class Compiled:
    """What a `Run` needs of a graph. Programs may set all of it but `program` after they compile."""

    __tool_name__ = ""  # With `checkpointer=True`, tells its memory from that of the other tools of one node

    def __init__(self, program: Program, checkpointer: Checkpointer, store: Store | None) -> None:
        self.program = program
        self.checkpointer = checkpointer
        self.store = store
        self.config: Config = None


def toolsets_in(program: Program) -> Iterator[ToolSet]:
    for node in program.nodes.values():
        if node.graph:
            yield from toolsets_in(node.graph.program)
        elif node.toolset:
            yield node.toolset


def node_of(target: Target) -> str:
    return target if isinstance(target, str) else target.node


def as_targets(goto: Target | Iterable[Target] | None) -> list[Target]:
    if isinstance(goto, str | Send):
        return [goto]
    return list(goto or ())
