"""Where a call stands in its run: inside which tool call, sub-agents and `Send`s."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NotRequired, TypedDict

from toolbind.runtime.invocations import GraphRun, NodeRun, ToolRun
from toolbind.runtime.observe import Activity
from toolbind.runtime.scope import node_names_in

_MAX_GIST = 80
_DEFAULT_NAMES = ("agent", "graph")


class Group(TypedDict):
    """The run of a subgraph, or the task of one `Send`."""

    key: str  # Tells it from the groups beside it
    name: str
    node: str
    branch: NotRequired[int]  # Which of its step's `Send`s it is, from 1
    input: NotRequired[str]


def around(activity: Activity) -> Iterator[Activity]:
    """From the inside out."""
    outer = activity.parent
    while outer is not None:
        yield outer
        outer = outer.parent


def call_around(activity: Activity) -> ToolRun | None:
    """The tool call that this is part of, such as a script or a sub-agent."""
    return next((outer for outer in around(activity) if isinstance(outer, ToolRun)), None)


def node_path(ns: str) -> str:
    return ":".join(node_names_in(ns))


def groups_around(activity: Activity) -> list[Group]:
    """Those inside `call_around`, from the outside in."""
    groups: list[Group] = []
    for outer in around(activity):
        if isinstance(outer, ToolRun):
            break
        if isinstance(outer, GraphRun):
            groups += _as_subgraph(outer)
        if isinstance(outer, NodeRun):
            groups += _as_branch(outer)
            if "|" not in _ns_of(outer):  # A node of the thread's own graph
                break
    return groups[::-1]


def _as_subgraph(graph: GraphRun) -> list[Group]:
    caller = next((outer for outer in around(graph) if isinstance(outer, NodeRun | ToolRun)), None)
    node = next((outer for outer in around(graph) if isinstance(outer, NodeRun)), None)
    if caller is None or node is None:
        return []
    name = caller.name if graph.name in _DEFAULT_NAMES else graph.name
    return [Group(key=f"{_ns_of(node)[-8:]}/{name}", name=name, node=node_path(_ns_of(node)))]


def _as_branch(node: NodeRun) -> list[Group]:
    match node.config["metadata"].get("langgraph_path"):
        case ("__pregel_push", int(number), *_):
            ns = _ns_of(node)
            return [Group(key=ns[-8:], name=node.name, node=node_path(ns), branch=number + 1, input=_gist(node.input))]
    return []


def _ns_of(node: NodeRun) -> str:
    return str(node.config["metadata"]["langgraph_checkpoint_ns"])


def _gist(value: object) -> str:
    """The plain values of a `Send`'s argument, which may also hold a whole conversation."""
    if isinstance(value, str | int | float):
        return str(value)[:_MAX_GIST]
    fields = value if isinstance(value, Mapping) else getattr(value, "__dict__", {})
    plain = [f"{key}: {_gist(item)}" for key, item in fields.items() if isinstance(item, str | int | float)]
    return ", ".join(plain)[:_MAX_GIST]
