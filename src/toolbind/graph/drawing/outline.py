"""A compiled graph as nodes and edges to draw."""

from __future__ import annotations

from toolbind.control import END, START
from toolbind.engine.program import Program
from toolbind.graph.drawing.diagram import Drawing
from toolbind.graph.drawing.elements import Edge, Node
from toolbind.graph.subgraphs import subgraph_in


def outline(program: Program, xray: bool | int) -> Drawing:
    nodes = {name: Node(name, name, node.source, _metadata_of(program, name)) for name, node in program.nodes.items()}
    nodes[END] = Node(END, END, None, None)
    edges = _edges_of(program)
    if xray:
        depth_left = True if xray is True else xray - 1
        for name, node in program.nodes.items():
            subgraph = subgraph_in(node)
            if subgraph is not None and subgraph.program is not program:
                edges = _open_subgraph(name, outline(subgraph.program, depth_left), nodes, edges)
    return Drawing(nodes, edges)


def _metadata_of(program: Program, name: str) -> dict[str, object] | None:
    metadata = dict(program.nodes[name].metadata)
    stops = [when for when, names in program.breakpoints._asdict().items() if name in names]
    if stops:
        metadata["__interrupt"] = ",".join(stops)
    return metadata or None


def _edges_of(program: Program) -> list[Edge]:
    edges = [Edge(source, join.target, None, False) for join in program.joins.values() for source in join.sources]
    for name, node in program.nodes.items():
        edges += [Edge(name, end, None, False) for end in node.edges]
        edges += [Edge(name, end, label, True) for end, label in node.destinations.items()]
        for branch in node.branches:
            # A router that declares no paths may go anywhere
            paths = branch.paths or {end: end for end in [*program.nodes, END] if end not in (START, name)}
            edges += [Edge(name, end, str(label), True) for label, end in paths.items()]
    sources = {edge.source for edge in edges}
    edges += [Edge(name, END, None, False) for name in program.nodes if name not in sources]
    by_ends: dict[tuple[str, str], list[Edge]] = {}
    for edge in edges:
        if edge.target in program.nodes or edge.target == END:
            by_ends.setdefault((edge.source, edge.target), []).append(edge)
    return [_as_one(by_ends[ends]) for ends in sorted(by_ends)]


def _as_one(edges: list[Edge]) -> Edge:
    """Several routes may lead to one node. A lone label that only repeats the node's name is left out."""
    labels = list(dict.fromkeys(edge.data for edge in edges if edge.data is not None))
    if labels in ([], [edges[0].target]):
        return edges[-1]._replace(data=None)
    return edges[-1]._replace(data=", ".join(map(str, labels)))


def _open_subgraph(name: str, inner: Drawing, nodes: dict[str, Node], edges: list[Edge]) -> list[Edge]:
    """Put a subgraph's nodes in place of its node. Its start and end go, where one plain edge makes them idle."""
    entry = START
    exit = END
    first_edges = [edge for edge in inner.edges if edge.source == START]
    if len(first_edges) == 1 and not first_edges[0].conditional:
        entry = first_edges[0].target
    last_edges = [edge for edge in inner.edges if edge.target == END]
    if len(last_edges) == 1 and not last_edges[0].conditional:
        exit = last_edges[0].source
    hidden = {START, END} - {entry, exit}

    del nodes[name]
    for key, node in inner.nodes.items():
        if key not in hidden:
            nodes[f"{name}:{key}"] = Node(f"{name}:{key}", node.name, node.data, node.metadata)

    opened = []
    for edge in edges:
        source = f"{name}:{exit}" if edge.source == name else edge.source
        target = f"{name}:{entry}" if edge.target == name else edge.target
        opened.append(Edge(source, target, edge.data, edge.conditional))
    for edge in inner.edges:
        if hidden.isdisjoint((edge.source, edge.target)):
            opened.append(Edge(f"{name}:{edge.source}", f"{name}:{edge.target}", edge.data, edge.conditional))
    return opened
