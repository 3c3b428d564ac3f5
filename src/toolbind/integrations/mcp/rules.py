"""The limits that an editor's file sets outside a server's own settings: which servers start, and which tools run."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterable, Iterator
from enum import Enum, auto
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

from toolbind.integrations.mcp.reading import lookup


class Action(Enum):
    ALLOW = auto()
    ASK = auto()
    DENY = auto()


class Rule(NamedTuple):
    """`pattern` is for the editor's name of a tool, which is `prefix` and then the tool's own name."""

    prefix: str
    pattern: str
    action: Action


_ACTIONS = {"allow": Action.ALLOW, "ask": Action.ASK, "confirm": Action.ASK, "deny": Action.DENY}

_ALLOWED_SERVERS = ("mcp.allowed", "allowMCPServers")
_EXCLUDED_SERVERS = ("mcp.excluded", "excludeMCPServers", "disabledMcpjsonServers", "disabledMcpServers")

# Limits that only the editor can apply, each with the values that set no limit
_NOT_APPLIED: dict[str, tuple[object, ...]] = {
    "chat.mcp.enabled": (True,),
    "chat.mcp.access": ("all",),
    "settings.chat.mcp.enabled": (True,),
    "settings.chat.mcp.access": ("all",),
    "allowedMcpServers": (),
    "deniedMcpServers": ([],),
    "hooks.PreToolUse": ([],),
    "hooks.BeforeTool": ([],),
    "sandbox": (False,),
    "tools.sandbox": (False,),
    "agent.profiles": ({},),
    "amp.tools.disable": ([],),
    "amp.permissions": ([],),
    "amp.mcpPermissions": ([],),
}


def matches(name: str, pattern: str) -> bool:
    return name == pattern or fnmatchcase(name, pattern)


def action_for(tool_name: str, rules: Iterable[Rule]) -> Action:
    """The last rule that matches decides."""
    action = Action.ALLOW
    for rule in rules:
        name = rule.prefix + tool_name
        if matches(name, rule.pattern) or matches(re.sub(r"[^A-Za-z0-9_-]", "_", name), rule.pattern):
            action = rule.action
    return action


def may_start(server: str, document: object) -> bool:
    """By the lists of Gemini CLI and Claude Code."""
    name = server.lower()
    for path in _ALLOWED_SERVERS:
        if isinstance(lookup(document, path), list) and name not in map(str.lower, _names_at(document, path)):
            return False
    return all(name not in map(str.lower, _names_at(document, path)) for path in _EXCLUDED_SERVERS)


def opencode_rules(server: str, document: object) -> Iterator[Rule]:
    prefix = f"{server}_"
    for pattern, is_on in _members_at(document, "tools").items():
        yield Rule(prefix, pattern, Action.ALLOW if is_on is True else Action.DENY)
    permission = lookup(document, "permission")
    if isinstance(permission, str):
        yield Rule(prefix, "*", _read_action(permission))
    for pattern, written in _members_at(document, "permission").items():
        if isinstance(written, dict):  # Its other keys match a built-in tool's argument
            written = written.get("*")
        if written is not None:
            yield Rule(prefix, pattern, _read_action(written))


def zed_rules(server: str, document: object) -> Iterator[Rule]:
    prefix = f"mcp:{server}:"
    default = lookup(document, "agent.tool_permissions.default")
    if default is not None:
        yield Rule(prefix, "*", _read_action(default))
    for name, permissions in _members_at(document, "agent.tool_permissions.tools").items():
        written = lookup(permissions, "default")
        if written is not None:
            yield Rule(prefix, name, _read_action(written))


def gemini_rules(server: str, document: object) -> Iterator[Rule]:
    """Its versions differ in how they name a server's tool."""
    for pattern in [*_names_at(document, "tools.exclude"), *_names_at(document, "excludeTools")]:
        for prefix in ("", f"{server}__", f"mcp_{server}_"):
            yield Rule(prefix, pattern, Action.DENY)


def claude_rules(server: str, documents: list[object]) -> Iterator[Rule]:
    """A denial in any of the files wins."""
    for word in ("ask", "deny"):
        for document in documents:
            for pattern in _names_at(document, f"permissions.{word}"):
                for whole in (pattern, f"{pattern}__*"):  # "mcp__server" stands for all of its tools
                    yield Rule(f"mcp__{server}__", whole, _ACTIONS[word])


def warn_of_limits_not_applied(path: Path, document: object) -> None:
    found = [key for key, open_values in _NOT_APPLIED.items() if lookup(document, key) not in (None, *open_values)]
    for name, agent in _members_at(document, "agent").items():  # OpenCode's agents
        if name != "tool_permissions" and isinstance(agent, dict) and agent.keys() & {"tools", "permission"}:
            found.append(f"agent.{name}")
    if found:
        keys = ", ".join(map(repr, found))
        warnings.warn(f"{path} may limit what runs with {keys}, which toolbind does not apply.", stacklevel=2)


def _read_action(written: object) -> Action:
    if not isinstance(written, str) or written not in _ACTIONS:
        raise ValueError(f"it has the permission {written!r:.80}. Use 'allow', 'ask' or 'deny'")
    return _ACTIONS[written]


def _names_at(document: object, path: str) -> list[str]:
    names = lookup(document, path)
    if names is None:
        return []
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise ValueError(f"it needs a list of names for {path!r}")
    return names


def _members_at(document: object, path: str) -> dict[str, object]:
    members = lookup(document, path)
    if isinstance(members, dict):
        return members
    return {}
