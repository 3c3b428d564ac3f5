"""A compiled graph as nodes and edges to draw."""

from __future__ import annotations

from typing import TYPE_CHECKING

from toolbind.control import END, START
from toolbind.engine.program import Program
from toolbind.graph.drawing.diagram import Drawing, Edge, Node
from toolbind.graph.threads import subgraph_in

if TYPE_CHECKING:
    from toolbind.graph.compiled import CompiledStateGraph


def outline(graph: CompiledStateGraph, xray: bool | int) -> Drawing:
    program, breakpoints = graph._program, graph._breakpoints
    nodes = {}
    for name, node in program.nodes.items():
        stops = [
            when for when, names in (("before", breakpoints.before), ("after", breakpoints.after)) if name in names
        ]
        metadata = node.metadata | ({"__interrupt": ",".join(stops)} if stops else {})
        nodes[name] = Node(name, name, node.source, metadata or None)
    nodes[END] = Node(END, END, None, None)
    edges = _edges(program)
    for name, node in program.nodes.items():
        if xray and (subgraph := subgraph_in(node.source)) and subgraph is not graph:
            edges = _open(name, outline(subgraph, True if xray is True else xray - 1), nodes, edges)
    return Drawing(nodes, edges)


def _edges(program: Program) -> list[Edge]:
    edges = [Edge(source, join.target, None, False) for join in program.joins.values() for source in join.sources]
    for name, node in program.nodes.items():
        edges += [Edge(name, end, None, False) for end in node.edges]
        edges += [Edge(name, end, label, True) for end, label in node.destinations.items()]
        for branch in node.branches:
            # A router that declares no paths may go anywhere
            paths = branch.paths or {end: end for end in [*program.nodes, END] if end not in (START, name)}
            edges += [Edge(name, end, None if label == end else str(label), True) for label, end in paths.items()]
    sources = {edge.source for edge in edges}
    edges += [Edge(name, END, None, False) for name in program.nodes if name not in sources]
    known = [edge for edge in edges if edge.target in program.nodes or edge.target == END]
    return sorted({(edge.source, edge.target): edge for edge in known}.values(), key=lambda e: (e.source, e.target))


def _open(name: str, inner: Drawing, nodes: dict[str, Node], edges: list[Edge]) -> list[Edge]:
    """Put a subgraph's nodes in place of its node. Its start and end go, where one plain edge makes them idle."""
    first = [edge for edge in inner.edges if edge.source == START]
    last = [edge for edge in inner.edges if edge.target == END]
    entry = first[0].target if len(first) == 1 and not first[0].conditional else START
    exit = last[0].source if len(last) == 1 and not last[0].conditional else END
    hidden = {START, END} - {entry, exit}
    del nodes[name]
    for key, node in inner.nodes.items():
        if key not in hidden:
            nodes[f"{name}:{key}"] = Node(f"{name}:{key}", node.name, node.data, node.metadata)
    outer = [
        Edge(
            f"{name}:{exit}" if edge.source == name else edge.source,
            f"{name}:{entry}" if edge.target == name else edge.target,
            edge.data,
            edge.conditional,
        )
        for edge in edges
    ]
    kept = [edge for edge in inner.edges if not {edge.source, edge.target} & hidden]
    return outer + [Edge(f"{name}:{e.source}", f"{name}:{e.target}", e.data, e.conditional) for e in kept]
