"""A graph as SVG: the size and the look of each node and edge. `layout.py` decides where they go.

Colours are attributes, which a page's CSS can override, and they are chosen to read on white and on black.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from html import escape
from itertools import pairwise
from typing import NamedTuple
from unicodedata import east_asian_width

from toolbind.control import END, START
from toolbind.graph.drawing.elements import INTERRUPT_KEY, Edge, Node, pause_of
from toolbind.graph.drawing.frames import TITLE_HEIGHT, FramedLayout, Size
from toolbind.graph.drawing.layout import GAP, Box, connect

_FONTS = "Inter, 'Segoe UI', Helvetica, Arial, 'DejaVu Sans', sans-serif"
_NAME_SIZE = 14
_NOTE_SIZE = 11  # Also of an edge's label
_MAX_CHARACTERS = 48
_LABEL_HEIGHT = 18
_LOOP_WIDTH = 30
_LINE_COLOUR = "#8590a5"
_NOT_XML = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


class _Point(NamedTuple):
    x: float
    y: float


class _Arrow(NamedTuple):
    """`line` and `head` are the data of SVG paths."""

    line: str
    head: str
    label_centre: _Point


def to_svg(nodes: Mapping[str, Node], edges: list[Edge]) -> str:
    layout = FramedLayout({id: _node_size(node) for id, node in nodes.items()}, edges, _route, _title_width)
    width, height = layout.size
    size = f'width="{width:.0f}" height="{height:.0f}" viewBox="0 0 {width:.0f} {height:.0f}"'
    style = f'font-family="{_FONTS}" text-anchor="middle" role="img" aria-label="Graph"'
    lines = [f'<svg xmlns="http://www.w3.org/2000/svg" {size} {style}>']
    for id, box in reversed(layout.frames.items()):
        lines.append(_draw_frame(id, box))
    for index, edge in enumerate(edges):
        lines.append(_draw_edge(edge, *layout.routes[index]))
    for id, box in layout.nodes.items():
        lines.append(_draw_node(nodes[id], box))
    lines.append("</svg>")
    return "\n".join(lines)


# Text


def _displayed(value: object) -> str:
    """The text, cut to length, with escapes for the characters that XML cannot hold."""
    text = _NOT_XML.sub(lambda character: ascii(character[0]).strip("'"), str(value))
    if len(text) > _MAX_CHARACTERS:
        return text[: _MAX_CHARACTERS - 1] + "…"
    return text


def _text_width(text: str, font_size: int) -> float:
    """An estimate, since the font is the viewer's."""
    return font_size * sum(map(_character_width, text))


def _character_width(character: str) -> float:
    if character in "MWmw@" or east_asian_width(character) in ("W", "F"):
        return 1
    return 0.62


def _captions(node: Node) -> tuple[str, str]:
    """A node's name, and a note of its pause."""
    subgraph = node.id.rpartition(":")[0]
    name = node.name.removeprefix(f"{subgraph}:")
    if name in (START, END):
        name = name.strip("_")
    note = f"pauses {pause_of(node)}" if pause_of(node) else ""
    return _displayed(name), _displayed(note)


def _label(edge: Edge) -> str:
    if edge.data is None:
        return ""
    return _displayed(edge.data)


def _label_size(label: str) -> tuple[float, float]:
    if not label:
        return 0, 0
    return _text_width(label, _NOTE_SIZE) + 12, _LABEL_HEIGHT


# Nodes


def _is_terminal(node: Node) -> bool:
    return node.id.rpartition(":")[2] in (START, END)


def _node_size(node: Node) -> Size:
    name, note = _captions(node)
    text_width = max(_text_width(name, _NAME_SIZE), _text_width(note, _NOTE_SIZE), 44)
    if note:
        height = 50
    elif _is_terminal(node):
        height = 28
    else:
        height = 38
    return text_width + 28, height


def _draw_node(node: Node, box: Box) -> str:
    if _is_terminal(node):
        shapes = _terminal_shapes(node, box)
    else:
        shapes = _step_shapes(node, box)
    return _named_group("node", node.id, shapes)


def _named_group(kind: str, id: str, shapes: str) -> str:
    id = _as_xml(id)
    return f'<g class="{kind}" data-node="{id}"><title>{id}</title>{shapes}</g>'


def _as_xml(text: str) -> str:
    return escape(_NOT_XML.sub("\ufffd", text))


def _terminal_shapes(node: Node, box: Box) -> str:
    name, _ = _captions(node)
    frame = _rect(box, radius=14, fill="#475569", stroke=_LINE_COLOUR)
    return frame + _text(name, box.x, box.y + 4.5, size=13, colour="#f8fafc")


def _step_shapes(node: Node, box: Box) -> str:
    name, note = _captions(node)
    if node.metadata and INTERRUPT_KEY in node.metadata:
        shapes = _rect(box, radius=8, fill="#fef3c7", stroke="#d97706")
    else:
        shapes = _rect(box, radius=8, fill="#eef2ff", stroke="#6366f1")
    baseline = box.y - 2 if note else box.y + 5
    shapes += _text(name, box.x, baseline, size=_NAME_SIZE, colour="#1e1b4b")
    if note:
        shapes += _text(note, box.x, box.y + 15, size=_NOTE_SIZE, colour="#475569")
    return shapes


# Subgraphs


def _title_width(name: str) -> float:
    return _text_width(_displayed(name), _NAME_SIZE) + 24


def _draw_frame(id: str, box: Box) -> str:
    title = _displayed(id.rpartition(":")[2])
    baseline = box.y - box.height / 2 + TITLE_HEIGHT
    shapes = _rect(box, radius=12, fill="none", stroke=_LINE_COLOUR)
    return _named_group("frame", id, shapes + _text(title, box.x, baseline, size=_NAME_SIZE, colour=_LINE_COLOUR))


# Edges


def _route(edge: Edge, source: Box, target: Box) -> list[Box]:
    """The boxes that an edge passes, from the top down. An edge from a node to itself has only that node's."""
    label_width, label_height = _label_size(_label(edge))
    if source is target:
        source.loop_width = max(source.loop_width, _LOOP_WIDTH + label_width)
        return [source]
    return connect(source, target, label_width, label_height)


def _draw_edge(edge: Edge, route: list[Box], source: Box) -> str:
    if len(route) == 1:
        arrow = _loop_arrow(source)
    else:
        arrow = _routed_arrow(route, points_down=route[0] is source)
    dashes = ' stroke-dasharray="5 4"' if edge.conditional else ""
    shapes = f'<path d="{arrow.line}" fill="none" stroke="{_LINE_COLOUR}" stroke-width="1.5"{dashes}/>'
    shapes += f'<path d="{arrow.head}" fill="{_LINE_COLOUR}"/>'
    label = _label(edge)
    if label:
        x, y = arrow.label_centre
        width, height = _label_size(label)
        shapes += _rect(Box(row=0, width=width, height=height, x=x, y=y), radius=9, fill="#e2e8f0", stroke="none")
        shapes += _text(label, x, y + 4, size=_NOTE_SIZE, colour="#334155")
        shapes += f"<title>{_as_xml(str(edge.data))}</title>"
    return f'<g class="edge">{shapes}</g>'


def _loop_arrow(box: Box) -> _Arrow:
    right = box.x + box.width / 2
    line = f"M{right:.1f} {box.y - 8:.1f}c{_LOOP_WIDTH} -10 {_LOOP_WIDTH + 6} 16 7 16"
    head = f"M{right:.1f} {box.y + 8:.1f}l8 -4v8z"
    return _Arrow(line, head, _Point(right + (_LOOP_WIDTH + box.loop_width) / 2, box.y))


def _routed_arrow(route: list[Box], points_down: bool) -> _Arrow:
    points = _waypoints(route)
    direction = 1
    if not points_down:
        points.reverse()
        direction = -1
    tip = points[-1]
    points[-1] = _Point(tip.x, tip.y - 7 * direction)  # The line ends inside the head
    line = f"M{points[0].x:.1f} {points[0].y:.1f}"
    for start, end in pairwise(points):
        middle_y = (start.y + end.y) / 2
        line += f"C{start.x:.1f} {middle_y:.1f} {end.x:.1f} {middle_y:.1f} {end.x:.1f} {end.y:.1f}"
    head = f"M{tip.x:.1f} {tip.y:.1f}l-4 {-8 * direction}h8z"
    label_box = route[1]
    return _Arrow(line, head, _Point(label_box.x, label_box.y))


def _waypoints(route: list[Box]) -> list[_Point]:
    """The points that an edge passes, from the top down."""
    top, *between, bottom = route
    label_box = between[0]
    points = [_Point(_port_x(top, top.below, label_box), top.y + top.height / 2)]
    if label_box.height:  # Its row has labels, to steer round
        points.append(_Point(label_box.x, label_box.y))
    for box in between[1::2]:  # These are in the rows of nodes
        points.append(_Point(box.x, box.y - box.height / 2))
        points.append(_Point(box.x, box.y + box.height / 2))
    points.append(_Point(_port_x(bottom, bottom.above, between[-1]), bottom.y - bottom.height / 2))
    return points


def _port_x(box: Box, side: list[Box], neighbour: Box) -> float:
    """Where an edge meets a node: edges share its side, in the order of where they go."""
    spacing = min(GAP, (box.width - 24) / len(side))
    position = sorted(side, key=lambda each: each.x).index(neighbour)
    return box.x + spacing * (position - (len(side) - 1) / 2)


# SVG elements


def _rect(box: Box, radius: int, fill: str, stroke: str) -> str:
    corner = f'x="{box.x - box.width / 2:.1f}" y="{box.y - box.height / 2:.1f}"'
    size = f'width="{box.width:.1f}" height="{box.height:.1f}"'
    return f'<rect {corner} {size} rx="{radius}" fill="{fill}" stroke="{stroke}"/>'


def _text(text: str, x: float, y: float, size: int, colour: str) -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" font-size="{size}" fill="{colour}">{escape(text)}</text>'
