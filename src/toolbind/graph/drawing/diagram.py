"""A graph's shape, as `get_graph()` returns it, and the ways to show it. Nothing is sent anywhere."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from toolbind.control import END, START
from toolbind.errors import require
from toolbind.util.printable import printable
from toolbind.util.values import to_json

_KEYWORDS = (
    "end|graph|flowchart|swimlane|subgraph|style|linkStyle|class|classDef|click|call|href|default|interpolate|"
    "direction|_self|_blank|_top|_parent"
)
_UNSAFE_IN_ID = re.compile(rf"^(?=(?:{_KEYWORDS})\b).|[^\w-]|(?<!\w)-|-(?!\w)", re.ASCII)
_UNSAFE_IN_TEXT = re.compile(r"[^\w ]|(?<![^\W_])_|_(?![^\W_])")  # An underscore at a word's edge is Markdown
_STYLES = ("default fill:#eef2ff,stroke:#6366f1,color:#1e1b4b", "first fill:#e2e8f0", "last fill:#c7d2fe")


class Node(NamedTuple):
    """A subgraph's nodes have ids like "parent:child"."""

    id: str
    name: str
    data: Any = None
    metadata: dict[str, Any] | None = None


class Edge(NamedTuple):
    """`data` is the label, if there is one."""

    source: str
    target: str
    data: Any = None
    conditional: bool = False


@dataclass
class Drawing:
    nodes: dict[str, Node] = field(default_factory=dict)
    edges: list[Edge] = field(default_factory=list)

    def to_json(self) -> dict[str, list[dict[str, Any]]]:
        nodes = [
            {"id": node.id, "data": {"name": node.name}} | ({"metadata": node.metadata} if node.metadata else {})
            for node in self.nodes.values()
        ]
        edges = [{k: v for k, v in edge._asdict().items() if v is not None and v is not False} for edge in self.edges]
        return {"nodes": nodes, "edges": edges}

    def draw_mermaid(
        self, *, with_styles: bool = True, frontmatter_config: Mapping[str, Any] | None = None, **unused: Any
    ) -> str:
        """Mermaid source. LangGraph's other styling options are accepted and have no effect."""
        settings = frontmatter_config or ({"config": {"flowchart": {"curve": "linear"}}} if with_styles else {})
        lines = ["---", *(f"{key}: {to_json(value)}" for key, value in settings.items()), "---"] if settings else []
        body = [*self._mermaid_nodes("", with_styles), *map(_mermaid_edge, self.edges)]
        body += [f"classDef {style}" for style in _STYLES if with_styles]
        return "\n".join([*lines, "graph TD;", *(f"\t{line}" for line in body), ""])

    def _mermaid_nodes(self, prefix: str, with_styles: bool) -> Iterator[str]:
        inside = {id.removeprefix(prefix): node for id, node in self.nodes.items() if id.startswith(prefix)}
        for name, node in inside.items():
            if name in (START, END):
                style = (":::first" if name == START else ":::last") if with_styles else ""
                yield f"{_mermaid_id(node.id)}([<p>{name}</p>]){style}"
            elif ":" not in name:
                notes = "<br/>".join(
                    f"{key if key == '__interrupt' else _mermaid_text(key)} = {_mermaid_text(value)}"
                    for key, value in (node.metadata or {}).items()
                )
                label = _mermaid_text(node.name.removeprefix(prefix))
                yield f"{_mermaid_id(node.id)}({label}{notes and f'<hr/><small><em>{notes}</em></small>'})"
        for group in dict.fromkeys(name.partition(":")[0] for name in inside if ":" in name):
            yield f"subgraph {_mermaid_id(f'{prefix}{group}:')}[{_mermaid_text(group)}]"
            yield from self._mermaid_nodes(f"{prefix}{group}:", with_styles)
            yield "end"

    def draw_svg(self) -> str:
        """A picture for light and dark pages. Each node is a `<g class="node" data-node="its id">`."""
        from toolbind.graph.drawing.picture import draw

        return draw(self)

    _repr_svg_ = draw_svg

    def draw_mermaid_png(
        self, *, output_file_path: str | os.PathLike[str] | None = None, background_color: str = "white", **unused: Any
    ) -> bytes:
        """`draw_svg` as a PNG. It needs the `draw` extra."""
        render = require("resvg_py", "draw").svg_to_bytes
        png = bytes(render(svg_string=self.draw_svg(), background=background_color, zoom=2))
        if output_file_path is not None:
            with open(output_file_path, "wb") as file:
                file.write(png)
        return png

    def draw_png(self, output_file_path: str | os.PathLike[str] | None = None, **unused: Any) -> bytes:
        return self.draw_mermaid_png(output_file_path=output_file_path)

    def draw_ascii(self) -> str:
        """Each node, and under it the edges that leave it. A conditional edge is dotted."""
        lines = []
        for node in self.nodes.values():
            pause = (node.metadata or {}).get("__interrupt")
            lines.append(f"{node.id} (pauses {pause})" if pause else node.id)
            for _, target, label, conditional in (edge for edge in self.edges if edge.source == node.id):
                lines.append(f"  {'..>' if conditional else '-->'} {target}{'' if label is None else f' [{label}]'}")
        return "\n".join(printable(line).replace("\n", "\\n") for line in lines)

    def print_ascii(self) -> None:
        print(self.draw_ascii())


def _mermaid_id(id: str) -> str:
    return _UNSAFE_IN_ID.sub(lambda found: f"\\{code:02x}" if (code := ord(found[0])) < 256 else f"\\u{code:06x}", id)


def _mermaid_text(text: object) -> str:
    return _UNSAFE_IN_TEXT.sub(lambda found: f"#{ord(found[0])};", str(text).replace("direction ", "direction\xa0"))


def _mermaid_edge(edge: Edge) -> str:
    arrow = "-.->" if edge.conditional else "-->"
    if edge.data is not None:
        label = f"&nbsp;{_mermaid_text(edge.data)}&nbsp;"
        arrow = f"-. {label} .->" if edge.conditional else f"-- {label} -->"
    return f"{_mermaid_id(edge.source)} {arrow} {_mermaid_id(edge.target)};"
