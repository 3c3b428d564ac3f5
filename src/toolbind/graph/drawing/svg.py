"""A graph as SVG, in layers from top to bottom.

Edges that close a loop are laid out backwards. Nodes take the even rows. An edge has a box of its own in each row
that it crosses, the first of which holds its label, so nothing is ever drawn over a node. Colours are attributes,
which a page's CSS can override, and they are chosen to read on white and on black.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from html import escape
from itertools import accumulate, pairwise
from statistics import fmean
from typing import TYPE_CHECKING
from unicodedata import east_asian_width

from toolbind.control import END, START

if TYPE_CHECKING:
    from toolbind.graph.drawing.diagram import Drawing, Edge, Node

GAP, ROW_GAP, MARGIN, LOOP = 24, 24, 12, 30
MAX_LABEL = 48
LINE = "#8590a5"
FONTS = "Inter, 'Segoe UI', Helvetica, Arial, 'DejaVu Sans', sans-serif"
_NOT_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


@dataclass(eq=False)
class Box:
    """`x` and `y` are the centre. `reach` is the room that it needs on the right, for an edge to itself."""

    row: int
    width: float = 0
    height: float = 0
    reach: float = 0
    x: float = 0
    y: float = 0
    above: list[Box] = field(default_factory=list)
    below: list[Box] = field(default_factory=list)
    lane: list[Box] = field(default_factory=list)  # The boxes of a long edge, which want to be in line


def draw(drawing: Drawing) -> str:
    ranks = _ranks(drawing)
    boxes = {id: _node_box(drawing.nodes[id], 2 * rank) for id, rank in ranks.items()}
    routes = [_route(edge, boxes[edge.source], boxes[edge.target]) for edge in drawing.edges]
    everything = list(dict.fromkeys([*boxes.values(), *(box for route in routes for box in route)]))
    width, height = _place(everything) if everything else (1, 1)
    parts = [_edge(edge, route, boxes[edge.source]) for edge, route in zip(drawing.edges, routes, strict=True)]
    parts += [_node(drawing.nodes[id], box) for id, box in boxes.items()]
    size = f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}"'
    style = f'font-family="{FONTS}" text-anchor="middle" role="img" aria-label="Graph"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>', *parts, "</svg>"])


def _ranks(drawing: Drawing) -> dict[str, int]:
    """Each node's longest distance from the start, over the edges that do not close a loop."""
    targets = defaultdict(list)
    for edge in drawing.edges:
        targets[edge.source].append(edge.target)
    sources: dict[str, list[str]] = {}
    path: dict[str | None, Iterator[str]] = {None: iter(sorted(drawing.nodes, key=lambda id: id != START))}
    while path:  # Depth first, without recursion
        current = next(reversed(path))
        if (target := next(path[current], None)) is None:
            path.popitem()
        elif target not in path:
            if target not in sources:
                sources[target], path[target] = [], iter(targets[target])
            sources[target] += [] if current is None else [current]
    ranks = dict.fromkeys(sources, 0)
    for id in TopologicalSorter(sources).static_order():
        ranks[id] = max((ranks[source] + 1 for source in sources[id]), default=0)
    if END in ranks and not targets[END]:
        ranks[END] = max((rank + 1 for id, rank in ranks.items() if id != END), default=0)
    return ranks


def _shown(text: object) -> str:
    text = _NOT_XML.sub(lambda found: ascii(found[0])[1:-1], str(text))
    return text if len(text) <= MAX_LABEL else text[: MAX_LABEL - 1] + "…"


def _width(text: str, size: int) -> float:
    return size * sum(1 if each in "MWmw@" or east_asian_width(each) in "WF" else 0.62 for each in text)


def _captions(node: Node) -> tuple[str, str]:
    """A node's name, and a note of its subgraph and its pause."""
    parent = node.id.rpartition(":")[0]
    name = node.name.removeprefix(f"{parent}:")
    pause = (node.metadata or {}).get("__interrupt")
    notes = filter(None, [parent and f"in {parent}", pause and f"pauses {pause}"])
    return _shown(name.strip("_") if name in (START, END) else name), _shown(" · ".join(notes))


def _node_box(node: Node, row: int) -> Box:
    name, note = _captions(node)
    height = 50 if note else 28 if node.id in (START, END) else 38
    return Box(row, max(_width(name, 14), _width(note, 11), 44) + 28, height)


def _label(edge: Edge) -> str:
    return "" if edge.data is None else _shown(edge.data)


def _route(edge: Edge, source: Box, target: Box) -> list[Box]:
    """The boxes that an edge passes, from the top down."""
    room = _width(label, 11) + 12 if (label := _label(edge)) else 0
    if source is target:
        source.reach = max(source.reach, LOOP + room)
        return [source]
    top, bottom = sorted((source, target), key=lambda box: box.row)
    route = [top, Box(top.row + 1, room, 18 if label else 0), *map(Box, range(top.row + 2, bottom.row)), bottom]
    lane = route[2:-2]
    for box in lane:
        box.lane = lane
    for upper, lower in pairwise(route):
        upper.below.append(lower)
        lower.above.append(upper)
    return route


def _place(boxes: list[Box]) -> tuple[float, float]:
    """Sweep down and up, moving each box towards its neighbours. Returns the size of the picture."""
    rows: list[list[Box]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    for box in boxes:
        rows[box.row].append(box)
    for sweep in range(30):  # The first ones choose the order within each row, and the rest only the positions
        downwards, settling = sweep % 2 == 0, sweep >= 7
        lanes = {box: fmean(each.x for each in box.lane) for box in boxes if box.lane and sweep >= 14}
        for row in rows if downwards else rows[::-1]:
            near = {box: box.above + box.below if settling else box.above if downwards else box.below for box in row}
            wish = {box: fmean(each.x for each in others or [box]) for box, others in near.items()}
            if not settling:
                row.sort(key=wish.__getitem__)
            _spread(row, {box: (lanes[box], 1000) if box in lanes else (wish[box], 1) for box in row})
    left, top = min(box.x - box.width / 2 for box in boxes) - MARGIN, float(MARGIN)
    for row in rows:
        height = max((box.height for box in row), default=0)
        for box in row:
            box.x, box.y = box.x - left, top + height / 2
            box.height = box.height or height  # An edge runs straight past the nodes beside it
        top += height + ROW_GAP
    return max(box.x + box.width / 2 + box.reach for box in boxes) + MARGIN, top - ROW_GAP + MARGIN


def _spread(row: list[Box], wishes: dict[Box, tuple[float, int]]) -> None:
    """Put boxes as near their weighted wishes as they can be without touching: those that collide move as a block."""
    offsets = list(accumulate(((a.width + b.width) / 2 + a.reach + GAP for a, b in pairwise(row)), initial=0.0))
    blocks: list[tuple[float, int, int]] = []
    for box, offset in zip(row, offsets, strict=False):
        start, weight, size = wishes[box][0] - offset, wishes[box][1], 1
        while blocks and blocks[-1][0] > start:
            other, pull, more = blocks.pop()
            start, weight, size = fmean((start, other), (weight, pull)), weight + pull, size + more
        blocks.append((start, weight, size))
    starts = [start for start, _, size in blocks for _ in range(size)]
    for box, start, offset in zip(row, starts, offsets, strict=False):
        box.x = start + offset


def _port(box: Box, side: list[Box], neighbour: Box) -> float:
    """Where an edge meets a node: edges share its side, in the order of where they go."""
    step = min(GAP, (box.width - 24) / len(side))
    return box.x + step * (sorted(side, key=lambda each: each.x).index(neighbour) - (len(side) - 1) / 2)


def _edge(edge: Edge, route: list[Box], source: Box) -> str:
    if len(route) == 1:
        x, y = source.x + source.width / 2, source.y
        path = f"M{x:.1f} {y - 8:.1f}c{LOOP} -10 {LOOP + 6} 16 7 16"
        head, label_at = f"M{x:.1f} {y + 8:.1f}l8 -4v8z", (x + (LOOP + source.reach) / 2, y)
    else:
        top, *middle, bottom = route
        points = [(_port(top, top.below, middle[0]), top.y + top.height / 2)]
        points += [(middle[0].x, middle[0].y)] if middle[0].height else []  # Steer round the labels
        points += [(box.x, box.y + side * box.height / 2) for box in middle[1::2] for side in (-1, 1)]
        points.append((_port(bottom, bottom.above, middle[-1]), bottom.y - bottom.height / 2))
        points, back = (points, -1) if top is source else (points[::-1], 1)
        x, y = points.pop()
        points.append((x, y + 7 * back))
        path = "M{:.1f} {:.1f}".format(*points[0]) + "".join(
            f"C{x0:.1f} {(y0 + y1) / 2:.1f} {x1:.1f} {(y0 + y1) / 2:.1f} {x1:.1f} {y1:.1f}"
            for (x0, y0), (x1, y1) in pairwise(points)
        )
        head, label_at = f"M{x:.1f} {y:.1f}l-4 {8 * back}h8z", (middle[0].x, middle[0].y)
    dashes = ' stroke-dasharray="5 4"' if edge.conditional else ""
    shapes = (
        f'<path d="{path}" fill="none" stroke="{LINE}" stroke-width="1.5"{dashes}/><path d="{head}" fill="{LINE}"/>'
    )
    if label := _label(edge):
        tag = Box(0, _width(label, 11) + 12, 18, 0, *label_at)
        shapes += _rect(tag, 9, "#e2e8f0", "none") + _text(label, tag.x, tag.y + 4, 11, "#334155")
    return f'<g class="edge">{shapes}</g>'


def _node(node: Node, box: Box) -> str:
    name, note = _captions(node)
    if node.id in (START, END):
        shapes = _rect(box, 14, "#475569", LINE) + _text(name, box.x, box.y + 4.5, 13, "#f8fafc")
    else:
        colours = ("#fef3c7", "#d97706") if "__interrupt" in (node.metadata or {}) else ("#eef2ff", "#6366f1")
        shapes = _rect(box, 8, *colours) + _text(name, box.x, box.y + (-2 if note else 5), 14, "#1e1b4b")
        shapes += note and _text(note, box.x, box.y + 15, 11, "#475569")
    id = escape(_NOT_XML.sub("\ufffd", node.id))
    return f'<g class="node" data-node="{id}"><title>{id}</title>{shapes}</g>'


def _rect(box: Box, radius: int, fill: str, stroke: str) -> str:
    corner = f'x="{box.x - box.width / 2:.1f}" y="{box.y - box.height / 2:.1f}"'
    return (
        f'<rect {corner} width="{box.width:.1f}" height="{box.height}" rx="{radius}" fill="{fill}" stroke="{stroke}"/>'
    )


def _text(text: str, x: float, y: float, size: int, colour: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" fill="{colour}">{escape(text)}</text>'
