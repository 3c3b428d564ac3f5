"""The nodes and edges of a drawing."""

from __future__ import annotations

from typing import Any, NamedTuple

INTERRUPT_KEY = "__interrupt"  # In a node's metadata: whether the graph pauses "before" it, "after" it, or both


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


def pause_of(node: Node) -> object:
    return (node.metadata or {}).get(INTERRUPT_KEY)
