"""`StateGraph`: declare nodes and edges, then compile."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

from toolbind.concurrency.drivers import Driver
from toolbind.control import END, START, RetryPolicy
from toolbind.engine.program import Branch, Join, Node, Program
from toolbind.engine.state import Channels, Shape
from toolbind.errors import GraphDefinitionError, did_you_mean
from toolbind.graph.actions import declared_destinations, declared_input, declared_routes, to_action
from toolbind.graph.compiled import CompiledStateGraph, NodeNames


class StateGraph:
    """A graph whose nodes read a shared state and return updates to it.

    The state is a `TypedDict`, a dataclass or a pydantic model. A key annotated with a reducer,
    as in `Annotated[list, operator.add]`, combines its updates; any other key is replaced.
    """

    def __init__(
        self,
        state_schema: Any,
        context_schema: Any = None,
        *,
        input_schema: Any = None,
        output_schema: Any = None,
        **older: Any,
    ) -> None:
        input_schema, output_schema = older.pop("input", input_schema), older.pop("output", output_schema)
        context_schema = older.pop("config_schema", context_schema)
        for name in older:
            raise TypeError(f"StateGraph takes no argument {name!r}.")
        if isinstance(state_schema, Mapping | None):
            raise GraphDefinitionError("StateGraph takes a class that describes the state, such as MessagesState.")
        self.state_schema, self.context_schema = state_schema, context_schema
        self.input_schema, self.output_schema = input_schema or state_schema, output_schema or state_schema
        self.nodes: dict[str, Node] = {}
        self.edges: list[tuple[str, str]] = []
        self._joins: list[Join] = []
        self._branches: list[tuple[str, Branch]] = []
        self._shapes: dict[Any, Shape] = {}
        for schema in (state_schema, self.input_schema, self.output_schema):
            self._shape(schema)

    def __class_getitem__(cls, parameters: Any) -> type[Self]:
        return cls

    def _shape(self, schema: Any) -> Shape:
        schema = schema or self.state_schema
        if schema not in self._shapes:
            self._shapes[schema] = Shape(schema)
        return self._shapes[schema]

    def _shape_for(self, source: Any, given: Any = None) -> Shape:
        return self._shape(given or (None if self._shape(None).is_root else declared_input(source)))

    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        defer: bool = False,
        metadata: dict[str, Any] | None = None,
        input_schema: Any = None,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        destinations: Mapping[str, str] | Sequence[str] | None = None,
        retry: RetryPolicy | None = None,  # The older name of `retry_policy`
    ) -> Self:
        """Add a function, a runnable or a compiled graph, under a name or its own.

        A function takes the state, and may also name `config`, `runtime`, `store` or `writer`.
        A deferred node waits until nothing else is left to run.
        """
        if action is None and not isinstance(node, str):
            node, action = getattr(node, "name", None) or getattr(node, "__name__", type(node).__name__), node
        if not isinstance(node, str) or not node or node in (START, END) or ":" in node or "|" in node:
            raise GraphDefinitionError(f"{node!r} cannot be a node's name: use a string without ':' or '|'.")
        if node in self.nodes:
            raise GraphDefinitionError(f"There is already a node named {node!r}.")
        retry_policy = retry_policy or retry
        named = destinations or declared_destinations(action)
        self.nodes[node] = Node(
            node,
            to_action(action, f"The node {node!r}"),
            self._shape_for(action, input_schema),
            action,
            destinations=dict(named) if isinstance(named, Mapping) else dict.fromkeys(named),
            retry=[retry_policy] if isinstance(retry_policy, RetryPolicy) else retry_policy or (),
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
            self._joins.append(Join(frozenset(starts), end_key))
        return self

    def add_conditional_edges(
        self, source: str, path: Any, path_map: Mapping[Any, str] | Sequence[str] | None = None
    ) -> Self:
        """After `source`, go where `path(state)` says: a name, a key of `path_map`, a `Send`, or a list of these."""
        routes = declared_routes(path) if path_map is None else path_map
        return self._add_branch(source, path, routes, is_strict=path_map is not None)

    def _add_branch(self, source: str, path: Any, routes: Any, *, is_strict: bool) -> Self:
        paths = None if routes is None else dict(routes) if isinstance(routes, Mapping) else {r: r for r in routes}
        router = to_action(path, f"The router after {source!r}")
        self._branches.append((source, Branch(router, self._shape_for(path), paths, is_strict)))
        return self

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add functions, or `(name, function)` pairs, that run one after another."""
        before = len(self.nodes)
        for node in nodes:
            self.add_node(*node) if isinstance(node, tuple) else self.add_node(node)
        names = list(self.nodes)[before:]
        self.edges += zip(names, names[1:], strict=False)  # noqa: RUF007
        return self

    def set_entry_point(self, key: str) -> Self:
        return self.add_edge(START, key)

    def set_conditional_entry_point(self, path: Any, path_map: Mapping[Any, str] | Sequence[str] | None = None) -> Self:
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        return self.add_edge(key, END)

    def compile(
        self,
        checkpointer: Any = None,
        *,
        store: Any = None,
        interrupt_before: NodeNames = None,
        interrupt_after: NodeNames = None,
        debug: bool = False,
        name: str | None = None,
    ) -> CompiledStateGraph:
        """Check the graph and make it runnable.

        A subgraph uses its parent's checkpointer; `True` also keeps its state from call to call, and `False` opts out.
        """
        self._check()
        nodes = {START: Node(START, _pass_on, self._shape(self.input_schema))}
        nodes |= {key: replace(node, edges=[], branches=[]) for key, node in self.nodes.items()}
        for start, end in dict.fromkeys(self.edges):
            nodes[start].edges.append(end)
        for start, branch in self._branches:
            nodes[start].branches.append(branch)
        channels = Channels()
        for shape in self._shapes.values():
            channels.add(shape)
        joins = {f"{'+'.join(sorted(join.sources))}:{join.target}": join for join in self._joins}
        shapes = self._shape(self.input_schema), self._shape(self.output_schema)
        program = Program(name or "graph", nodes, joins, channels, *shapes, self.context_schema)
        return CompiledStateGraph(self, program, checkpointer, store, interrupt_before, interrupt_after, debug)

    def _check(self) -> None:
        links = [*self.edges, *((source, join.target) for join in self._joins for source in join.sources)]
        links += [(source, end) for source, branch in self._branches for end in (branch.paths or {0: END}).values()]
        links += [(name, end) for name, node in self.nodes.items() if not node.is_subgraph for end in node.destinations]
        for start, end in links:
            self._check_name(start, f"An edge to {end!r} starts at", [START])
            self._check_name(end, f"An edge from {start!r} leads to", [END])
        if all(start != START for start, _ in links):
            first = next(iter(self.nodes), "my_node")
            raise GraphDefinitionError(f"The graph has no entry point. Add one, such as add_edge(START, {first!r}).")

    def _check_name(self, name: Any, context: str, also: Iterable[str]) -> None:
        if name not in self.nodes and name not in also:
            hint = did_you_mean(name, [*self.nodes, *also])
            raise GraphDefinitionError(f"{context} {name!r}, which is not a node that can stand there.{hint}")


async def _pass_on(driver: Driver, input: Any) -> Any:
    return input
