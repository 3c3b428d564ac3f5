"""`StateGraph`: declare nodes and edges, then compile."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, Generic, Self, TypeAlias

from toolbind.concurrency.drivers import Driver
from toolbind.control import END, START, RetryPolicy
from toolbind.engine.program import UNNAMED, Branch, Breakpoints, Checkpointer, Join, Node, NodeNames, Program
from toolbind.engine.state import Channels, Shape
from toolbind.errors import GraphDefinitionError, did_you_mean
from toolbind.graph.actions import (
    NodeLike,
    declared_destinations,
    declared_input,
    declared_routes,
    router_name,
    to_action,
    to_error_handler,
)
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.graph.signatures import Input, Output, State
from toolbind.runtime.adapter import is_langchains
from toolbind.runtime.context import Context, Store

PathMap: TypeAlias = Mapping[Any, str] | Sequence[str]


class DrawnPaths(list[str]):
    """A `path_map` that serves only the drawing: the router may also go elsewhere."""


class Shapes:
    """The schemas that a graph has met. Together they declare its state's keys."""

    def __init__(self, state_schema: type) -> None:
        self.state = Shape(state_schema)
        self.by_schema: dict[object, Shape] = {state_schema: self.state}

    def add(self, schema: object) -> Shape:
        if schema not in self.by_schema:
            self.by_schema[schema] = Shape(schema)
        return self.by_schema[schema]

    def read_by(self, source: object, given_schema: type | None = None) -> Shape:
        """What a node or a router sees: the schema that it was given or is annotated with, or else the whole state."""
        if given_schema:
            return self.add(given_schema)
        declared = None if self.state.is_root else declared_input(source)
        return self.add(declared) if declared else self.state


class StateGraph(Generic[State, Context, Input, Output]):
    """A graph whose nodes read a shared state and return updates to it.

    The state is a `TypedDict`, a dataclass or a pydantic model. A key annotated with a reducer,
    as in `Annotated[list, operator.add]`, combines its updates; any other key is replaced.
    """

    def __init__(
        self,
        state_schema: type[State],
        context_schema: type[Context] | None = None,
        *,
        input_schema: type[Input] | None = None,
        output_schema: type[Output] | None = None,
        **older_names: type | None,
    ) -> None:
        if isinstance(state_schema, Mapping | None):
            raise GraphDefinitionError("StateGraph takes a class that describes the state, such as MessagesState.")
        self.state_schema = state_schema
        self.context_schema = older_names.pop("config_schema", context_schema)
        self.input_schema = older_names.pop("input", input_schema) or state_schema
        self.output_schema = older_names.pop("output", output_schema) or state_schema
        if older_names:
            raise TypeError(f"StateGraph takes no argument {next(iter(older_names))!r}.")
        self.nodes: dict[str, Node] = {}
        self.edges: list[tuple[str, str]] = []
        self.shapes = Shapes(state_schema)
        self.shapes.add(self.input_schema)
        self.shapes.add(self.output_schema)
        self.__joins: list[Join] = []
        self.__branches: list[tuple[str, Branch]] = []

    @property
    def schemas(self) -> dict[object, dict[str, object]]:
        """For each schema that the graph has met, its keys and their types."""
        return {schema: dict(shape.hints) for schema, shape in self.shapes.by_schema.items()}

    def add_node(
        self,
        node: str | NodeLike,
        action: NodeLike | None = None,
        *,
        defer: bool = False,
        metadata: dict[str, Any] | None = None,
        input_schema: type | None = None,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        error_handler: Callable[..., object] | None = None,
        destinations: Mapping[str, str] | Sequence[str] | None = None,
        retry: RetryPolicy | None = None,  # The older name of `retry_policy`
    ) -> Self:
        """Add a function, a runnable or a compiled graph, under a name or its own.

        A function takes the state, and may also name `config`, `runtime`, `store` or `writer`.
        A deferred node waits until nothing else is left to run. If the node still fails after its retries,
        `error_handler` gives its update, and the run goes on only where that one's `Command` says.
        """
        name: object = node
        if action is None and not isinstance(node, str):
            action = node
            name = getattr(node, "name", None) or getattr(node, "__name__", type(node).__name__)
        if not isinstance(name, str) or not name or name in (START, END) or ":" in name or "|" in name:
            raise GraphDefinitionError(f"{name!r} cannot be a node's name: use a string without ':' or '|'.")
        if name in self.nodes:
            raise GraphDefinitionError(f"There is already a node named {name!r}.")
        policies = retry_policy or retry or []
        if isinstance(policies, RetryPolicy):
            policies = [policies]
        ends = destinations or declared_destinations(action)
        self.nodes[name] = Node(
            name,
            to_action(action, f"The node {name!r}"),
            self.shapes.read_by(action, input_schema),
            source=action,
            destinations=dict(ends) if isinstance(ends, Mapping) else dict.fromkeys(ends),
            retry=policies,
            error_handler=error_handler and to_error_handler(error_handler),
            defer=defer,
            metadata=metadata or {},
            is_subgraph=isinstance(action, CompiledStateGraph),
        )
        return self

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run `end_key` after `start_key`. With a list, run it once, after all of them."""
        starts = [start_key] if isinstance(start_key, str) else start_key
        if not isinstance(starts, list | tuple | set) or not all(isinstance(name, str) for name in (*starts, end_key)):
            raise GraphDefinitionError(f"An edge joins nodes by name, not {start_key!r} and {end_key!r}.")
        if isinstance(start_key, str):
            self.edges.append((start_key, end_key))
        else:
            self.__joins.append(Join(frozenset(starts), end_key))
        return self

    def add_conditional_edges(self, source: str, path: NodeLike, path_map: PathMap | None = None) -> Self:
        """After `source`, go where `path(state)` says: a name, a key of `path_map`, a `Send`, or a list of these."""
        is_strict = path_map is not None and not isinstance(path_map, DrawnPaths)
        if path_map is None:
            path_map = declared_routes(path)
        paths: dict[Hashable, str] | None = None
        if isinstance(path_map, Mapping):
            paths = dict(path_map)
        elif path_map is not None:
            paths = {name: name for name in path_map}
        router = to_action(path, f"The router after {source!r}")
        name = None if isinstance(path_map, DrawnPaths) else router_name(path)
        self.__branches.append((source, Branch(router, self.shapes.read_by(path), paths, is_strict, name)))
        return self

    def add_sequence(self, nodes: Sequence[NodeLike | tuple[str, NodeLike]]) -> Self:
        """Add functions, or `(name, function)` pairs, that run one after another."""
        before = len(self.nodes)
        for node in nodes:
            if isinstance(node, tuple):
                self.add_node(*node)
            else:
                self.add_node(node)
        self.edges += pairwise(list(self.nodes)[before:])
        return self

    def set_entry_point(self, key: str) -> Self:
        return self.add_edge(START, key)

    def set_conditional_entry_point(self, path: NodeLike, path_map: PathMap | None = None) -> Self:
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        return self.add_edge(key, END)

    def compile(
        self,
        checkpointer: Checkpointer = None,
        *,
        store: Store | None = None,
        interrupt_before: NodeNames = None,
        interrupt_after: NodeNames = None,
        debug: bool = False,
        name: str | None = None,
    ) -> CompiledStateGraph[State, Context, Input, Output]:
        """Check the graph and make it runnable.

        A subgraph uses its parent's checkpointer; `True` also keeps its state from call to call, and `False` opts out.
        """
        _check_links(self.nodes, self.__links())
        input_shape = self.shapes.add(self.input_schema)
        output_shape = self.shapes.add(self.output_schema)
        # Copies, so that the builder can go on without changing the compiled graph
        nodes = {START: Node(START, _pass_on, input_shape)}
        nodes |= {key: replace(node, edges=[], branches=[]) for key, node in self.nodes.items()}
        for start, end in dict.fromkeys(self.edges):
            nodes[start].edges.append(end)
        for start, branch in self.__branches:
            nodes[start].branches.append(branch)
        program = Program(
            name=name or "graph",
            run_name=name or UNNAMED,
            involves_langchain=any(is_langchains(node.source) for node in nodes.values()),
            nodes=nodes,
            joins={f"{'+'.join(sorted(join.sources))}:{join.target}": join for join in self.__joins},
            channels=Channels(self.shapes.by_schema.values()),
            input=input_shape,
            output=output_shape,
            context_schema=self.context_schema,
            breakpoints=Breakpoints().overridden(nodes, interrupt_before, interrupt_after),
        )
        return CompiledStateGraph(self, program, checkpointer, store, debug)

    def __links(self) -> list[tuple[str, str]]:
        """Every way from one name to another that the graph declares."""
        links = list(self.edges)
        for join in self.__joins:
            links += [(source, join.target) for source in join.sources]
        for source, branch in self.__branches:
            ends = list((branch.paths or {}).values())
            links += [(source, end) for end in ends or [END]]
        for name, node in self.nodes.items():
            if not node.is_subgraph:
                links += [(name, end) for end in node.destinations]
        return links


def _check_links(nodes: Mapping[str, Node], links: list[tuple[str, str]]) -> None:
    for start, end in links:
        if start != START and start not in nodes:
            raise _not_a_node(f"An edge to {end!r} starts at", start, [*nodes, START])
        if end != END and end not in nodes:
            raise _not_a_node(f"An edge from {start!r} leads to", end, [*nodes, END])
    if all(start != START for start, _ in links):
        first = next(iter(nodes), "my_node")
        raise GraphDefinitionError(f"The graph has no entry point. Add one, such as add_edge(START, {first!r}).")


def _not_a_node(where: str, name: str, allowed: list[str]) -> GraphDefinitionError:
    hint = did_you_mean(name, allowed)
    return GraphDefinitionError(f"{where} {name!r}, which is not a node that can stand there.{hint}")


async def _pass_on(driver: Driver, input: object) -> object:
    return input
