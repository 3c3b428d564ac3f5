"""Tool names and call ids, in the shapes that servers accept."""

from __future__ import annotations

import re

from toolbind.tools.convert import ToolSchemas
from toolbind.util.values import digest

_MAX_NAME_LENGTH = 64
_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class ToolNames:
    """Maps a tool's own name to one that every provider accepts, and back.

    Characters that a provider would refuse become underscores. Only a name that is then too long, or the same as
    another tool's, gets a hash as a suffix.
    """

    def __init__(self, tools: ToolSchemas) -> None:
        self.renamed: dict[str, str] = {}  # From the wire name to the tool's own, where the two differ
        self.clashing: dict[str, str] = {}  # From the tool's own name to the wire name, where a clash decided it
        for name in tools.by_name:
            wire_name = self.to_wire(name)
            if wire_name == name:
                continue
            if wire_name in tools.by_name or wire_name in self.renamed:
                wire_name = _with_hash(wire_name, name)
                self.clashing[name] = wire_name
            self.renamed[wire_name] = name

    def to_wire(self, name: str | None) -> str:
        if not name:
            return "unknown"
        if _PORTABLE_NAME.fullmatch(name):
            return name
        if name in self.clashing:
            return self.clashing[name]
        portable = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)
        if len(portable) > _MAX_NAME_LENGTH:
            return _with_hash(portable, name)
        return portable

    def from_wire(self, name: str | None) -> str | None:
        return self.renamed.get(name or "", name)


def _with_hash(portable: str, name: str) -> str:
    suffix = "_" + digest(name)[:6]
    return portable[: _MAX_NAME_LENGTH - len(suffix)] + suffix


def wire_call_id(call_id: str | None, allowed: re.Pattern[str]) -> str:
    """A call's id may come from another provider. If this one would refuse it, a hash that all accept stands in."""
    text = str(call_id)
    if allowed.fullmatch(text):
        return text
    return digest(text)[:9]
