"""How to reach MCP servers: LangChain's dict of connections, or the `mcpServers` file that editors and apps use."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from toolbind.errors import ToolDefinitionError
from toolbind.util.values import strict_json

MAX_FILE_BYTES = 10_000_000
_TRANSPORTS = {"stdio": "stdio", "sse": "sse", "http": "http", "streamablehttp": "http"}
_SYNONYMS = {"type": "transport", "serverUrl": "url", "httpUrl": "url"}
_TEXT, _MAP = ((str, os.PathLike), "a string"), (Mapping, "an object")
_SETTINGS: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("transport", "command", "cwd", "url"), _TEXT),
    **dict.fromkeys(("env", "headers"), _MAP),
    "args": ((list, tuple), "a list"),
    "timeout": ((int, float), "a number of seconds"),
    "approval": ((bool, list, tuple, set), "true, false or a list of tool names"),
    "disabled": (bool, "true or false"),
    "auth": (object, ""),
}
_COMMENT = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|//[^\n]*|/\*(?:.*?\*/|.*)', re.DOTALL)
_LAST_COMMA = re.compile(r'("(?:[^"\\\n]|\\.)*+"?)|,(?=\s*+[]}])')
_VARIABLE = re.compile(r"\$\{(?:env:)?(\w+)(?::-([^}]*))?\}")


@dataclass(repr=False)  # Arguments, variables, headers and the URL may all hold keys
class Connection:
    transport: str
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    auth: Any = None
    timeout: float = 300
    approval: Any = False
    disabled: bool = False

    def scrub(self, text: str) -> str:
        """A server's error without anything that it may have echoed of our URL, headers or variables."""
        given = " ".join([self.url, *self.headers.values(), *self.env.values()])
        for secret in sorted(re.findall(r"[^\s/?&=:@]{12,}", given), key=len, reverse=True):
            text = text.replace(secret, "…")
        return text


def read_connection(name: str, given: Any) -> Connection:
    def refuse(problem: str) -> ToolDefinitionError:
        return ToolDefinitionError(f"The MCP server {name!r} {problem}.")

    if not isinstance(given, Mapping):
        raise refuse("must be an object with a 'command' or a 'url'")
    settings = {}
    for key, value in given.items():
        key = _SYNONYMS.get(key) or str(key)
        if key not in _SETTINGS:  # Other programs keep their own settings here, so only a near miss is an error
            if close := get_close_matches(key.strip().lower(), _SETTINGS, 1, 0.8):
                raise refuse(f"has the unknown setting {key!r}. Write {close[0]!r}")
        elif value is not None:
            value = value.total_seconds() if hasattr(value, "total_seconds") else value
            if not isinstance(value, _SETTINGS[key][0]):
                raise refuse(f"needs {_SETTINGS[key][1]} for {key!r}, not {type(value).__name__}")
            settings[key] = value if key in ("auth", "timeout", "approval", "disabled") else _as_text(value)
    written = settings.pop("transport", "stdio" if "command" in settings or "url" not in settings else "http")
    if (transport := _TRANSPORTS.get(re.sub("[-_ ]", "", written.lower()))) is None:
        raise refuse(f"has the transport {written!r}. Use 'stdio', 'http' or 'sse'")
    connection = Connection(transport, **settings)
    if transport == "stdio" and not connection.command:
        raise refuse("needs a 'command' or a 'url'")
    if transport != "stdio" and not connection.url.lower().startswith(("http://", "https://")):
        raise refuse("needs a 'url' that starts with http:// or https://")
    if not connection.timeout > 0:
        raise refuse("needs a 'timeout' above zero")
    return connection


def _as_text(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _as_text(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    return str(value).lower() if isinstance(value, bool) else str(value)


def read_file(path: str | os.PathLike[str]) -> dict[str, Any]:
    """The servers in a JSON file, which may have comments and trailing commas, with `${VARIABLES}` filled in."""
    try:
        with Path(path).expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
        text = data.decode(json.detect_encoding(data)).replace("\r\n", "\n").replace("\r", "\n")
        for noise in (_COMMENT, _LAST_COMMA):  # Blanked and not removed, so that an error names the right place
            text = noise.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)
        document = strict_json(text)
        servers = document.get("mcpServers", document.get("servers")) if isinstance(document, dict) else None
        if not isinstance(servers, dict):
            raise ValueError('it needs an object named "mcpServers"')
        enabled = (
            name for name, each in servers.items() if not isinstance(each, dict) or each.get("disabled") is not True
        )
        return {name: _expand(servers[name]) for name in enabled}
    except (OSError, ValueError, RecursionError) as error:
        reason = "save it as UTF-8" if isinstance(error, UnicodeError) else getattr(error, "strerror", None) or error
        raise ToolDefinitionError(f"Cannot read the MCP file {os.fspath(path)}: {reason}.") from None


def _expand(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _expand(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand(item) for item in value]
    return _VARIABLE.sub(_look_up, value) if isinstance(value, str) else value


def _look_up(found: re.Match[str]) -> str:
    if (value := os.environ.get(found[1], found[2])) is None:
        raise ValueError(f"it uses the environment variable {found[1]}, which is not set")
    return value or found[2] or ""
