"""The MCP files that editors and apps save: where each keeps its servers, and what else in it bears on them."""

from __future__ import annotations

import os
import re
import shlex
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from toolbind.errors import ToolDefinitionError
from toolbind.integrations.mcp import rules
from toolbind.integrations.mcp.config import Connection, read_settings, read_variables, to_connection
from toolbind.integrations.mcp.placeholders import Placeholders, has_unbraced_variable, with_braces
from toolbind.integrations.mcp.reading import lookup, read_json
from toolbind.integrations.mcp.spellings import is_comment, is_switched_off
from toolbind.integrations.mcp.workspace import workspace_of

# VS Code has the same two keys, "servers" and "inputs", in mcp.json, settings, a workspace and a dev container
_VS_CODE = ("", "mcp.", "settings.mcp.", "customizations.vscode.mcp.", "customizations.vscode.settings.mcp.")
_PLACES = ("mcpServers", *(f"{prefix}servers" for prefix in _VS_CODE))
_PLACES += ("context_servers", "mcp_servers", "mcp.mcpServers", "amp.mcpServers")

_SHELLS = {"sh", "bash", "zsh", "dash", "fish", "pwsh", "powershell", "cmd", "wsl"}
_COMMAND_LINE = re.compile(r"[\w.-]+ +\S")  # A program's bare name and then more, which no path looks like
_LONGEST_USUAL_TIMEOUT = 3600


def read_file(path: str | os.PathLike[str], inputs: Mapping[str, str]) -> dict[str, Connection]:
    """The servers that are switched on. Raises `ToolDefinitionError`."""
    try:
        return _File(Path(os.path.abspath(os.path.expanduser(path))), inputs).connections()
    except ValueError as error:
        reason = str(error).rstrip(".")
    raise ToolDefinitionError(f"Cannot read the MCP file {os.fspath(path)}: {reason}.")


class _File:
    def __init__(self, path: Path, inputs: Mapping[str, str]) -> None:
        self.path = path
        self.document = read_json(path)
        self.workspace = workspace_of(path, self.document)
        self.is_opencode = bool(_servers_among(lookup(self.document, "mcp")))
        self.is_gemini = path.parent.name in (".gemini", ".qwen") or path.name == "gemini-extension.json"
        self.documents = {path: self.document, **_claude_settings_for(path)}
        defaults = _input_defaults(self.document)
        self.placeholders = Placeholders(path, self.document, self.workspace, inputs, defaults, self.is_gemini)
        self.project = _claude_project(self.document)

    def connections(self) -> dict[str, Connection]:
        enabled = {name: given for name, given in self._servers().items() if self._is_enabled(name, given)}
        filled = {name: self._fill(name, read_settings(name, given)) for name, given in enabled.items()}
        if self.placeholders.missing:  # All at once, since a file often needs several keys
            raise ValueError("it uses " + ". It also uses ".join(self.placeholders.missing))
        for path, document in self.documents.items():
            rules.warn_of_limits_not_applied(path, document)
        return {name: self._to_connection(name, settings) for name, settings in filled.items()}

    def _servers(self) -> dict[str, object]:
        """Those of every place. Of two that share a name, the first is taken."""
        found = [lookup(self.project, "mcpServers"), *(lookup(self.document, place) for place in _PLACES)]
        groups = [group for group in map(_by_name, found) if group is not None]
        if self.is_opencode:
            groups.append(_servers_among(lookup(self.document, "mcp")))
        if not groups:  # A Claude Code plugin has its servers at the top
            groups = [_servers_among(lookup(self.document, ""))]
            if not groups[0] and lookup(self.document, "mcp") != {}:
                raise ValueError('it needs an object named "mcpServers" or "servers"')
        servers: dict[str, object] = {}
        for group in groups:
            for name, given in group.items():
                if isinstance(given, dict) or not (is_comment(name) or name == "inputs"):
                    servers.setdefault(name, given)
        return servers

    def _is_enabled(self, name: str, given: object) -> bool:
        if is_switched_off(given):
            return False
        if not all(rules.may_start(name, document) for document in (*self.documents.values(), self.project)):
            return False
        if isinstance(given, dict) and "settings" in given and not (given.get("command") or given.get("url")):
            warnings.warn(
                f"The MCP server {name!r} is left out: only its extension for Zed can start it.", stacklevel=2
            )
            return False
        return True

    def _fill(self, server: str, settings: dict[str, Any]) -> dict[str, Any]:
        """The settings with their placeholders filled in, and the variables of their `envFile` added."""
        fill = self.placeholders.fill
        variables: dict[str, str] = {}
        if "envFile" in settings:
            env_file = fill(settings["envFile"], {})
            if not self.placeholders.missing:
                variables = read_variables(server, self.workspace.resolve(env_file))
        for name, text in settings.get("env", {}).items():
            variables[name] = fill(with_braces(text), variables)
        headers = {name: fill(with_braces(text), variables) for name, text in settings.get("headers", {}).items()}
        command, *args = _command_line(settings)
        is_script = Path(command).stem in _SHELLS
        if not self.is_gemini:
            _warn_of_unbraced_variables(server, settings, [] if is_script else args)
        filled = {
            **settings,
            "env": variables,
            "headers": headers,
            "command": command,
            "args": [fill(text, variables, is_script=is_script) for text in args],
        }
        for key in ("command", "cwd", "url", "transport"):
            if key in filled:
                filled[key] = os.path.expanduser(fill(with_braces(filled[key]), variables))
        for key in ("includeTools", "excludeTools"):
            if key in filled:
                filled[key] = [fill(text, variables) for text in filled[key]]
        if isinstance(filled.get("oauth"), Mapping):
            filled["oauth"] = {key: self._fill_value(value, variables) for key, value in filled["oauth"].items()}
        return filled

    def _fill_value(self, value: object, variables: dict[str, str]) -> object:
        if isinstance(value, str):
            return self.placeholders.fill(with_braces(value), variables)
        if isinstance(value, list):
            return [self._fill_value(item, variables) for item in value]
        return value

    def _to_connection(self, server: str, settings: dict[str, Any]) -> Connection:
        connection = to_connection(server, settings)
        if connection.cwd or self.workspace.start:
            connection.cwd = str(self.workspace.resolve(connection.cwd or "."))
        if "timeout" in settings and "sse_read_timeout" not in settings:
            connection.timeout = self._in_seconds(server, connection.timeout, settings.get("transport"))
        connection.rules = self._rules_for(server)
        return connection

    def _in_seconds(self, server: str, timeout: float, transport: str | None) -> float:
        if self.is_gemini or (self.is_opencode and transport in ("local", "remote")):
            return timeout / 1000
        if timeout > _LONGEST_USUAL_TIMEOUT:
            warnings.warn(f"The 'timeout' of the MCP server {server!r} is read as {timeout:g} seconds.", stacklevel=2)
        return timeout

    def _rules_for(self, server: str) -> list[rules.Rule]:
        if self.is_opencode:
            return list(rules.opencode_rules(server, self.document))
        return [
            *rules.zed_rules(server, self.document),
            *rules.claude_rules(server, list(self.documents.values())),
            *rules.gemini_rules(server, self.document),
        ]


def _by_name(group: object) -> dict[str, object] | None:
    """Servers are an object, or a list in which each has a name."""
    if isinstance(group, dict):
        return group
    if not (isinstance(group, list) and group and all(isinstance(each, dict) and "name" in each for each in group)):
        return None
    servers: dict[str, object] = {str(each["name"]): each for each in group}
    if len(servers) < len(group):
        raise ValueError("two of its servers have the same name")
    return servers


def _servers_among(members: object) -> dict[str, object]:
    """For an object that may hold other settings than servers."""
    if not isinstance(members, dict):
        return {}
    signs = {"command", "url", "serverUrl", "httpUrl", "type", "enabled"}
    return {name: value for name, value in members.items() if isinstance(value, dict) and value.keys() & signs}


def _input_defaults(document: object) -> dict[str, object]:
    defaults = {}
    for prefix in (*_VS_CODE, "servers."):  # The last is a common slip
        declared = lookup(document, f"{prefix}inputs")
        for entry in declared if isinstance(declared, list) else ():
            if isinstance(entry, dict) and "id" in entry:
                defaults[str(entry["id"])] = entry.get("default")
    return defaults


def _claude_settings_for(path: Path) -> dict[Path, object]:
    """Claude Code keeps the limits on the servers of `.mcp.json` in these files."""
    if path.name != ".mcp.json":
        return {}
    documents = {}
    for name in ("settings.json", "settings.local.json"):
        file = path.parent / ".claude" / name
        try:
            if file.is_file():
                documents[file] = read_json(file)
        except ValueError as error:
            raise ValueError(f"{file} may limit its servers, and cannot be read: {error}") from None
    return documents


def _claude_project(document: object) -> object:
    """What `~/.claude.json` has for the working directory."""
    projects = lookup(document, "projects")
    if not isinstance(projects, dict):
        return None
    return projects.get(Path.cwd().as_posix())


def _warn_of_unbraced_variables(server: str, settings: Mapping[str, Any], args: list[str]) -> None:
    """The warning quotes no value, since what looks like a variable may be part of a password."""
    texts = {
        "args": args,
        "url": [with_braces(settings.get("url", ""))],
        "env": [with_braces(text) for text in settings.get("env", {}).values()],
        "headers": [with_braces(text) for text in settings.get("headers", {}).values()],
    }
    for key, values in texts.items():
        if any(map(has_unbraced_variable, values)):
            warnings.warn(
                f"The MCP server {server!r} has $NAME or %NAME% in {key!r}, which is passed on as it is. "
                "Write ${NAME} to have it filled in.",
                stacklevel=2,
            )


def _command_line(settings: Mapping[str, Any]) -> list[str]:
    """Cursor takes a whole command line as the `command`."""
    command = settings.get("command", "")
    if settings.get("args") or not _COMMAND_LINE.match(command):
        return [command, *settings.get("args", ())]
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split = True
    lexer.commenters = lexer.escape = ""  # A backslash is part of a Windows path
    return list(lexer)
