"""Finds the graphs inside a graph, to read their state or to draw them."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from toolbind.engine.program import Compiled, Node, Program
from toolbind.runtime.runnable import unbound
from toolbind.runtime.scope import node_names_in


def subgraph_in(node: Node) -> Compiled | None:
    """The graph that a node is, or that its function refers to."""
    for candidate in map(unbound, _referred_to(node.source)):
        if isinstance(candidate, Compiled):
            return candidate
    return None


def program_at(program: Program, ns: str) -> Program:
    """The graph whose checkpoints are in this namespace, ready to read them. Raises `LookupError`."""
    for name in node_names_in(ns):
        if name not in program.nodes:  # Such as the part that tells a node's second subgraph from its first
            continue
        subgraph = subgraph_in(program.nodes[name])
        if subgraph is None:
            raise LookupError(
                f"The subgraph that the node {name!r} calls cannot be found. Add it as a node to read its state."
            )
        program = subgraph.program
    program.learn_types()
    return program


def _referred_to(source: Any) -> Iterator[object]:
    yield source
    code = getattr(source, "__code__", None)
    if code is None:
        return
    for name in code.co_names:
        yield source.__globals__.get(name)
    for cell in source.__closure__ or ():
        with suppress(ValueError):  # A variable that has no value yet
            yield cell.cell_contents
