"""A graph's shape, as `get_graph()` returns it, and the ways to show it. Nothing is sent anywhere."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from toolbind.errors import require
from toolbind.graph.drawing.elements import Edge, Node, pause_of
from toolbind.graph.drawing.mermaid import to_mermaid, with_curve
from toolbind.util.ignored import warn_ignored
from toolbind.util.printable import printable

__all__ = ["Drawing", "Edge", "Node"]

_LANGGRAPH_DEFAULTS = {"curve_style": "linear", "wrap_label_n_words": 9, "padding": 10}
_WAYS_TO_A_RENDERER = ("draw_method", "max_retries", "retry_delay", "proxies")  # None has to be reached


@dataclass
class Drawing:
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)

    def to_json(self) -> dict[str, list[dict[str, Any]]]:
        return {
            "nodes": [_node_as_json(node) for node in self.nodes.values()],
            "edges": [_edge_as_json(edge) for edge in self.edges],
        }

    def draw_mermaid(
        self,
        *,
        with_styles: bool = True,
        frontmatter_config: Mapping[str, object] | None = None,
        curve_style: object = None,
        node_colors: object = None,
        **unused: object,
    ) -> str:
        """Mermaid source. `node_colors` has the styles `default`, `first` and `last` as attributes."""
        if node_colors is not None and not hasattr(node_colors, "default"):
            unused["node_colors"] = node_colors
        _warn_of_options(unused, "the source is written as without it")
        if curve_style is not None and with_styles:
            frontmatter_config = with_curve(frontmatter_config, curve_style)
        return to_mermaid(self.nodes, self.edges, with_styles, frontmatter_config, node_colors)

    def draw_svg(self) -> str:
        """A picture for light and dark pages. Each node is a `<g class="node" data-node="its id">`.

        The nodes of a subgraph stand in a `<g class="frame">`, which has the id of the subgraph's node.
        """
        from toolbind.graph.drawing.svg import to_svg  # Its imports are slow, and most programs never draw

        return to_svg(self.nodes, self.edges)

    _repr_svg_ = draw_svg  # Jupyter's hook

    def draw_mermaid_png(
        self,
        *,
        output_file_path: str | os.PathLike[str] | None = None,
        background_color: str = "white",
        **unused: object,
    ) -> bytes:
        """`draw_svg` as a PNG. It needs the `draw` extra."""
        _warn_of_options(unused, "the picture is drawn on this machine, in toolbind's own style")
        resvg = require("resvg_py", "draw")
        png = bytes(resvg.svg_to_bytes(svg_string=self.draw_svg(), background=background_color, zoom=2))
        if output_file_path is not None:
            with open(output_file_path, "wb") as file:
                file.write(png)
        return png

    def draw_png(self, output_file_path: str | os.PathLike[str] | None = None, **options: Any) -> bytes:
        return self.draw_mermaid_png(output_file_path=output_file_path, **options)

    def draw_ascii(self) -> str:
        """Each node, and under it the edges that leave it. A conditional edge is dotted."""
        lines = []
        for node in self.nodes.values():
            lines.append(_node_as_text(node))
            lines += [_edge_as_text(edge) for edge in self.edges if edge.source == node.id]
        return "\n".join(printable(line).replace("\n", "\\n") for line in lines)

    def print_ascii(self) -> None:
        print(self.draw_ascii())


def _warn_of_options(options: Mapping[str, object], instead: str) -> None:
    for name, value in options.items():
        is_default = value is None or getattr(value, "value", value) == _LANGGRAPH_DEFAULTS.get(name)
        if not is_default and name not in _WAYS_TO_A_RENDERER:
            warn_ignored(f"{name}=", instead)


def _node_as_json(node: Node) -> dict[str, object]:
    fields: dict[str, object] = {"id": node.id, "data": {"name": node.name}}
    if node.metadata:
        fields["metadata"] = node.metadata
    return fields


def _edge_as_json(edge: Edge) -> dict[str, object]:
    return {key: value for key, value in edge._asdict().items() if value is not None and value is not False}


def _node_as_text(node: Node) -> str:
    pause = pause_of(node)
    if pause:
        return f"{node.id} (pauses {pause})"
    return node.id


def _edge_as_text(edge: Edge) -> str:
    arrow = "..>" if edge.conditional else "-->"
    if edge.data is None:
        return f"  {arrow} {edge.target}"
    return f"  {arrow} {edge.target} [{edge.data}]"
