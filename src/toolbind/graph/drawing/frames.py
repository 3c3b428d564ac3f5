"""Lays out a graph with its subgraphs. Each is laid out alone, and is then one large box of the graph above."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from typing import NamedTuple

from toolbind.graph.drawing.elements import Edge
from toolbind.graph.drawing.layout import Box, node_rows, place

TITLE_HEIGHT = 22

Size = tuple[float, float]
Connect = Callable[[Edge, Box, Box], list[Box]]


class Route(NamedTuple):
    """An edge to or from a subgraph's node ends at the subgraph's frame."""

    boxes: list[Box]
    source: Box


class FramedLayout:
    """`sizes` has each node by its id. `connect` makes an edge's route, and `title_width` measures a frame's title."""

    def __init__(
        self, sizes: Mapping[str, Size], edges: list[Edge], connect: Connect, title_width: Callable[[str], float]
    ) -> None:
        self.nodes: dict[str, Box] = {}
        self.frames: dict[str, Box] = {}  # The inner ones first
        self.routes: dict[int, Route] = {}  # By the edge's place in `edges`
        self._sizes = sizes
        self._edges = edges
        self._connect = connect
        self._title_width = title_width
        self.size, _ = self._lay_out("")

    def _lay_out(self, prefix: str) -> tuple[Size, list[Box]]:
        """The size of the graph whose ids have this prefix, and all the boxes in it."""
        names = {id: id.removeprefix(prefix).partition(":")[0] for id in self._sizes if id.startswith(prefix)}
        own_edges = {
            index: Edge(names[edge.source], names[edge.target])
            for index, edge in enumerate(self._edges)
            if edge.source in names and edge.target in names and not _is_further_in(edge, prefix, names)
        }
        entries = [names[edge.target] for edge in self._edges if edge.target in names and edge.source not in names]
        rows = node_rows(dict.fromkeys([*entries, *names.values()]), list(own_edges.values()))

        boxes: dict[str, Box] = {}
        contents: dict[Box, tuple[float, list[Box]]] = {}  # Of each frame, with their width
        for name, row in rows.items():
            id = prefix + name
            if id in self._sizes:
                boxes[name] = self.nodes[id] = Box(row, *self._sizes[id])
                continue
            (width, height), inner = self._lay_out(f"{id}:")
            boxes[name] = self.frames[id] = Box(row, max(width, self._title_width(name)), height + TITLE_HEIGHT)
            contents[boxes[name]] = (width, inner)

        for index, edge in own_edges.items():
            source = boxes[edge.source]
            self.routes[index] = Route(self._connect(self._edges[index], source, boxes[edge.target]), source)
        placed = list(dict.fromkeys(chain(boxes.values(), *(self.routes[index].boxes for index in own_edges))))
        size = place(placed)
        for frame, (width, inner) in contents.items():
            _move(inner, frame.x - width / 2, frame.y - frame.height / 2 + TITLE_HEIGHT)
            placed += inner
        return size, placed


def _is_further_in(edge: Edge, prefix: str, names: Mapping[str, str]) -> bool:
    name = names[edge.source]
    return name == names[edge.target] and edge.source != prefix + name


def _move(boxes: Iterable[Box], right: float, down: float) -> None:
    for box in boxes:
        box.x += right
        box.y += down
