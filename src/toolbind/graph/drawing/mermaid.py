"""A graph as the source of a Mermaid flowchart. Any name stays text: none can be read as Mermaid, HTML or Markdown."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from toolbind.control import END, START
from toolbind.graph.drawing.elements import INTERRUPT_KEY, Edge, Node
from toolbind.util.values import to_json

_KEYWORDS = (
    "end|graph|flowchart|swimlane|subgraph|style|linkStyle|class|classDef|click|call|href|default|interpolate|"
    "direction|_self|_blank|_top|_parent"
)
# A keyword's first character, punctuation, and a hyphen that is not inside a word
_UNSAFE_IN_ID = re.compile(rf"^(?=(?:{_KEYWORDS})\b).|[^\w-]|(?<!\w)-|-(?!\w)", re.ASCII)
# Punctuation, and an underscore at a word's edge, which is Markdown
_UNSAFE_IN_TEXT = re.compile(r"[^\w ]|(?<![^\W_])_|_(?![^\W_])")
_DEFAULT_FRONTMATTER = {"config": {"flowchart": {"curve": "linear"}}}
_STYLES = {"default": "fill:#eef2ff,stroke:#6366f1,color:#1e1b4b", "first": "fill:#e2e8f0", "last": "fill:#c7d2fe"}
_CLASSES = {START: "first", END: "last"}


def to_mermaid(
    nodes: Mapping[str, Node],
    edges: list[Edge],
    with_styles: bool,
    frontmatter: Mapping[str, object] | None,
    node_colors: object = None,
) -> str:
    statements = list(_node_statements(nodes, "", with_styles))
    statements += [_edge_statement(edge) for edge in edges]
    if with_styles:
        statements += [f"classDef {name} {getattr(node_colors, name, style)}" for name, style in _STYLES.items()]
        frontmatter = frontmatter or _DEFAULT_FRONTMATTER
    lines = []
    if frontmatter:
        settings = [f"{key}: {to_json(value)}" for key, value in frontmatter.items()]
        lines += ["---", *settings, "---"]
    lines.append("graph TD;")
    lines += [f"\t{statement}" for statement in statements]
    return "\n".join(lines) + "\n"


def with_curve(frontmatter: Mapping[str, object] | None, curve: object) -> Mapping[str, object]:
    """`curve` is a name, or a member of LangChain's `CurveStyle`."""
    settings = _copy_of(frontmatter)
    config = settings["config"] = _copy_of(settings.get("config"))
    flowchart = config["flowchart"] = _copy_of(config.get("flowchart"))
    flowchart["curve"] = getattr(curve, "value", curve)
    return settings


def _copy_of(section: object) -> dict[str, object]:
    return dict(section) if isinstance(section, Mapping) else {}


def _node_statements(nodes: Mapping[str, Node], prefix: str, with_styles: bool) -> Iterator[str]:
    """The nodes whose ids begin with `prefix`: first the graph's own, and then each of its subgraphs."""
    inside = {id.removeprefix(prefix): node for id, node in nodes.items() if id.startswith(prefix)}
    for name, node in inside.items():
        if name in (START, END):
            yield _terminal_statement(node, name, with_styles)
        elif ":" not in name:
            yield f"{_escape_id(node.id)}({_label(node, prefix)})"
    subgraphs = dict.fromkeys(name.partition(":")[0] for name in inside if ":" in name)
    for subgraph in subgraphs:
        inner_prefix = f"{prefix}{subgraph}:"
        yield f"subgraph {_escape_id(inner_prefix)}[{_escape_text(subgraph)}]"
        yield from _node_statements(nodes, inner_prefix, with_styles)
        yield "end"


def _terminal_statement(node: Node, name: str, with_styles: bool) -> str:
    statement = f"{_escape_id(node.id)}([<p>{name}</p>])"
    if with_styles:
        statement += f":::{_CLASSES[name]}"
    return statement


def _label(node: Node, prefix: str) -> str:
    name = _escape_text(node.name.removeprefix(prefix))
    if not node.metadata:
        return name
    notes = []
    for key, value in node.metadata.items():
        if key != INTERRUPT_KEY:  # That one is written as LangGraph writes it
            key = _escape_text(key)
        notes.append(f"{key} = {_escape_text(value)}")
    return f"{name}<hr/><small><em>{'<br/>'.join(notes)}</em></small>"


def _edge_statement(edge: Edge) -> str:
    return f"{_escape_id(edge.source)} {_arrow(edge)} {_escape_id(edge.target)};"


def _arrow(edge: Edge) -> str:
    if edge.data is None:
        return "-.->" if edge.conditional else "-->"
    label = f"&nbsp;{_escape_text(edge.data)}&nbsp;"
    if edge.conditional:
        return f"-. {label} .->"
    return f"-- {label} -->"


def _escape_id(id: str) -> str:
    return _UNSAFE_IN_ID.sub(_as_hex_escape, id)


def _as_hex_escape(character: re.Match[str]) -> str:
    code = ord(character[0])
    if code < 256:
        return f"\\{code:02x}"
    return f"\\u{code:06x}"


def _escape_text(value: object) -> str:
    text = str(value).replace("direction ", "direction\xa0")  # Mermaid finds "direction TB" even inside a label
    return _UNSAFE_IN_TEXT.sub(lambda character: f"#{ord(character[0])};", text)
