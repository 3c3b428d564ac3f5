"""Places the boxes of a picture in layers, from top to bottom. It knows their sizes, and nothing of what they show.

Nodes take the even rows, by their distance from the start. Edges that close a loop are laid out backwards. An edge has
a box of its own in each row that it crosses, the first of which holds its label, so nothing is ever drawn over a node.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from graphlib import TopologicalSorter
from itertools import pairwise
from statistics import fmean
from typing import NamedTuple

from toolbind.control import END, START
from toolbind.graph.drawing.elements import Edge

GAP = 24  # Between the boxes of a row
_ROW_GAP = 24
_MARGIN = 12

_SWEEPS = 30
_ORDERING_SWEEPS = 7  # The first ones choose the order within each row, and the rest only the positions
_FIRST_STRAIGHTENING_SWEEP = 14
_STRAIGHTENING_WEIGHT = 1000  # A long edge stays straight, and the nodes beside it give way


@dataclass(eq=False)
class Box:
    """A node, or an edge where it crosses a row. `x` and `y` are the centre."""

    row: int
    width: float = 0
    height: float = 0
    loop_width: float = 0  # The room that it needs on the right, for an edge to itself
    x: float = 0
    y: float = 0
    above: list[Box] = field(default_factory=list)
    below: list[Box] = field(default_factory=list)
    lane: list[Box] = field(default_factory=list)  # The boxes of a long edge, which should be in line


class _Target(NamedTuple):
    """Where a box should be, and how much that counts when it collides with others."""

    x: float
    weight: int


class _Cluster(NamedTuple):
    """Neighbouring boxes that touch and move as one. `shift` is how far they are from their places in a packed row."""

    shift: float
    weight: int
    size: int


def node_rows(node_ids: Iterable[str], edges: list[Edge]) -> dict[str, int]:
    """Each node's row: twice its longest distance from the start, over the edges that do not close a loop."""
    successors = defaultdict(list)
    for edge in edges:
        successors[edge.source].append(edge.target)
    predecessors = _predecessors_without_loops(node_ids, successors)
    rows = dict.fromkeys(predecessors, 0)
    for node in TopologicalSorter(predecessors).static_order():
        rows[node] = max((rows[predecessor] + 2 for predecessor in predecessors[node]), default=0)
    if END in rows and not successors[END]:
        rows[END] = max((row + 2 for node, row in rows.items() if node != END), default=0)
    return rows


def _predecessors_without_loops(node_ids: Iterable[str], successors: Mapping[str, list[str]]) -> dict[str, list[str]]:
    """Search depth first from the start, without recursion. An edge to a node on the current path closes a loop."""
    predecessors: dict[str, list[str]] = {}
    for root in sorted(node_ids, key=lambda node: node != START):
        if root in predecessors:
            continue
        predecessors[root] = []
        path = {root: iter(successors[root])}  # Each node, with the successors that are still to be visited
        while path:
            node = next(reversed(path))
            successor = next(path[node], None)
            if successor is None:
                path.popitem()
            elif successor not in predecessors:
                predecessors[successor] = [node]
                path[successor] = iter(successors[successor])
            elif successor not in path:
                predecessors[successor].append(node)
    return predecessors


def connect(source: Box, target: Box, label_width: float, label_height: float) -> list[Box]:
    """Link two nodes by a box in each row between them. Returns all the boxes of that route, from the top down."""
    top, bottom = sorted((source, target), key=lambda box: box.row)
    label = Box(top.row + 1, label_width, label_height)
    crossings = [Box(row) for row in range(top.row + 2, bottom.row)]
    route = [top, label, *crossings, bottom]
    lane = crossings[:-1]  # The last is free to bend towards the node
    for box in lane:
        box.lane = lane
    for upper, lower in pairwise(route):
        upper.below.append(lower)
        lower.above.append(upper)
    return route


def place(boxes: list[Box]) -> tuple[float, float]:
    """Set the position of each box. Returns the width and the height of the picture."""
    if not boxes:
        return 1, 1
    rows: list[list[Box]] = [[] for _ in range(max(box.row for box in boxes) + 1)]
    for box in boxes:
        rows[box.row].append(box)
    for number in range(_SWEEPS):
        _sweep(rows, number)

    left = min(box.x - box.width / 2 for box in boxes) - _MARGIN
    top: float = _MARGIN
    for row in rows:
        row_height = max((box.height for box in row), default=0)
        for box in row:
            box.x -= left
            box.y = top + row_height / 2
            box.height = box.height or row_height  # An edge runs straight past the nodes beside it
        top += row_height + _ROW_GAP
    right = max(box.x + box.width / 2 + box.loop_width for box in boxes)
    return right + _MARGIN, top - _ROW_GAP + _MARGIN


def _sweep(rows: list[list[Box]], number: int) -> None:
    """Move each box towards those that it is linked with, a row at a time. Sweeps go down and up in turn."""
    is_downwards = number % 2 == 0
    is_ordering = number < _ORDERING_SWEEPS
    lane_targets = {}
    if number >= _FIRST_STRAIGHTENING_SWEEP:
        lane_targets = _lane_targets(rows)
    if not is_downwards:
        rows = rows[::-1]
    for row in rows:
        targets = {}
        for box in row:
            neighbours = _neighbours(box, is_ordering, is_downwards) or [box]
            targets[box] = lane_targets.get(box) or _Target(_mean_x(neighbours), weight=1)
        if is_ordering:
            row.sort(key=targets.__getitem__)
        _spread(row, targets)


def _lane_targets(rows: list[list[Box]]) -> dict[Box, _Target]:
    return {box: _Target(_mean_x(box.lane), _STRAIGHTENING_WEIGHT) for row in rows for box in row if box.lane}


def _neighbours(box: Box, is_ordering: bool, is_downwards: bool) -> list[Box]:
    """While the order is chosen, only the row that the sweep has just left counts."""
    if not is_ordering:
        return box.above + box.below
    if is_downwards:
        return box.above
    return box.below


def _mean_x(boxes: list[Box]) -> float:
    return fmean(box.x for box in boxes)


def _spread(row: list[Box], targets: dict[Box, _Target]) -> None:
    """Put boxes as near their targets as they can be without touching. Those that collide move as a cluster."""
    packed_x = [0.0]
    for left, right in pairwise(row):
        distance = (left.width + right.width) / 2 + left.loop_width + GAP
        packed_x.append(packed_x[-1] + distance)
    clusters: list[_Cluster] = []
    for box, x in zip(row, packed_x, strict=False):
        cluster = _Cluster(targets[box].x - x, targets[box].weight, size=1)
        while clusters and clusters[-1].shift > cluster.shift:
            cluster = _merged(cluster, clusters.pop())
        clusters.append(cluster)
    shifts = [cluster.shift for cluster in clusters for _ in range(cluster.size)]
    for box, shift, x in zip(row, shifts, packed_x, strict=False):
        box.x = shift + x


def _merged(one: _Cluster, other: _Cluster) -> _Cluster:
    shift = fmean((one.shift, other.shift), weights=(one.weight, other.weight))
    return _Cluster(shift, one.weight + other.weight, one.size + other.size)
