"""Several `Command(graph=Command.PARENT)` that leave a subgraph in one step, as its node's output in the parent."""

from __future__ import annotations

import warnings
from dataclasses import replace

from toolbind.control import Command
from toolbind.engine.state import ROOT, Channels, Writes
from toolbind.messages.types import BaseMessage


def joint_output(channels: Channels, node: str, commands: list[Command]) -> list[Command]:
    """Each command has its effect. Where they overlap, as copies of one state do, the first one counts."""
    if len(commands) == 1:
        return commands
    seen_messages: set[int] = set()
    first_values: dict[str, object] = {}
    joint = []
    for command in commands:
        writes: Writes = []
        for key, value in channels.writes_in(command.update, f"The update from node {node!r}", quiet=True):
            if key in channels.reducers:
                writes.append((key, _new_messages_in(value, seen_messages)))
            elif key not in first_values:
                first_values[key] = value
                writes.append((key, value))
            elif value is not first_values[key] and value != first_values[key]:
                warnings.warn(
                    f"Two commands from the node {node!r} set the state key {key!r} in one step, and the first counts. "
                    "To keep both values, give the key a reducer.",
                    stacklevel=2,
                )
        joint.append(replace(command, update=_as_update(writes)))
    return joint


def _as_update(writes: Writes) -> object:
    """A state that is a plain list takes the list itself."""
    return dict(writes).get(ROOT, writes or None)


def _new_messages_in(value: object, seen: set[int]) -> object:
    """Each handoff usually carries the whole conversation, and a reducer that only appends would repeat it."""
    if not isinstance(value, list):
        return value
    new = [item for item in value if id(item) not in seen]
    seen.update(id(item) for item in value if isinstance(item, BaseMessage))
    return new
