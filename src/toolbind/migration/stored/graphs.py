"""What the user has told the import of the program that will go on with the threads."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from types import ModuleType
from typing import NamedTuple

from toolbind.engine.program import Node, Program
from toolbind.migration.stored.steps import Step

_HOOKS = (".before_agent", ".before_model", ".after_model", ".after_agent")


class Settings(NamedTuple):
    script: ModuleType | None = None  # FILE
    programs: Sequence[Program] = ()  # The graphs in it
    is_named: bool = False  # Both the graph and the threads were named, so it is theirs whatever nodes it has now
    breakpoints: Collection[str] = ()  # The nodes that runs were told to stop before, beside those of the graph
    dropped_keys: Collection[str] = ()

    def program_for(self, head: Step) -> Program | None:
        """The one graph that has the thread's nodes. Hooks do not count, as toolbind's middleware has other ones."""
        if self.is_named and self.programs:
            return self.programs[0]
        names = head.nodes_run | {task.name for task in head.tasks}
        names = {name for name in names if not name.endswith(_HOOKS)}
        fitting = [program for program in self.programs if names <= program.nodes.keys()]
        return fitting[0] if len(fitting) == 1 else None

    @property
    def how_to_name_the_graph(self) -> str:
        if not self.programs:
            return "Import again with FILE, the migrated program that defines the graph."
        return "No single graph in FILE has its nodes. Import it again with FILE:name and --thread."


def is_agents_node(name: str) -> bool:
    return name in ("model", "agent", "pre_model_hook", "generate_structured_response") or name.endswith(_HOOKS)


def node_in(program: Program | None, name: str) -> Node | None:
    return program.nodes.get(name) if program else None
