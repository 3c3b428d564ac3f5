"""How to reach MCP servers: LangChain's dict of connections, or the `mcpServers` file that editors and apps use."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from difflib import get_close_matches
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from toolbind.errors import ToolDefinitionError
from toolbind.util.values import strict_json

if TYPE_CHECKING:
    import httpx2

MAX_FILE_BYTES = 10_000_000


class _Setting(NamedTuple):
    """What a setting accepts, and how to say so. With `is_text`, its numbers, paths and booleans become strings."""

    types: tuple[type, ...]
    description: str
    is_text: bool = False


_STRING = _Setting((str, os.PathLike), "a string", is_text=True)
_OBJECT = _Setting((Mapping,), "an object", is_text=True)
_SETTINGS = {
    "transport": _STRING,
    "command": _STRING,
    "cwd": _STRING,
    "url": _STRING,
    "env": _OBJECT,
    "headers": _OBJECT,
    "args": _Setting((list, tuple), "a list", is_text=True),
    "timeout": _Setting((int, float), "a number of seconds"),
    "approval": _Setting((bool, list, tuple, set), "true, false or a list of tool names"),
    "disabled": _Setting((bool,), "true or false"),
    "auth": _Setting((object,), "anything"),
}
_SYNONYMS = {"type": "transport", "serverUrl": "url", "httpUrl": "url"}
_TRANSPORTS = {"stdio": "stdio", "sse": "sse", "http": "http", "streamablehttp": "http"}

_POSSIBLE_SECRET = re.compile(r"[^\s/?&=:@]{12,}")
# Strings are matched too, so that what looks like a comment or a comma inside one is passed over
_JSON_STRING = r'(?P<string>"(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_JSON_STRING + r"|//[^\n]*|/\*(?:.*?\*/|.*)", re.DOTALL)
_TRAILING_COMMA = re.compile(_JSON_STRING + r"|,(?=\s*+[]}])")
_VARIABLE = re.compile(r"\$\{(?:env:)?(?P<name>\w+)(?::-(?P<default>[^}]*))?\}")


@dataclass(repr=False)  # Arguments, variables, headers and the URL may all hold keys
class Connection:
    """One server's settings, checked. `transport` is "stdio", "http" or "sse"."""

    transport: str
    command: str = ""
    args: list[str] = field(default_factory=list)
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str = ""
    headers: dict[str, str] = field(default_factory=dict)
    auth: httpx2.Auth | None = None
    timeout: float = 300
    approval: bool | Collection[str] = False
    disabled: bool = False

    def needs_approval(self, tool_name: str) -> bool:
        if isinstance(self.approval, bool):
            return self.approval
        return tool_name in self.approval

    def redact(self, text: str) -> str:
        """A server's error without anything that it may have echoed of our URL, headers or variables."""
        given = " ".join([self.url, *self.headers.values(), *self.env.values()])
        longest_first = sorted(_POSSIBLE_SECRET.findall(given), key=len, reverse=True)
        for secret in longest_first:
            text = text.replace(secret, "…")
        return text


def read_connection(server: str, given: object) -> Connection:
    """Raises `ToolDefinitionError`."""
    if not isinstance(given, Mapping):
        raise _invalid(server, "must be an object with a 'command' or a 'url'")
    settings = _read_settings(server, given)
    settings["transport"] = _transport_of(server, settings)
    connection = Connection(**settings)
    if connection.transport == "stdio":
        if not connection.command:
            raise _invalid(server, "needs a 'command' or a 'url'")
    elif not connection.url.lower().startswith(("http://", "https://")):
        raise _invalid(server, "needs a 'url' that starts with http:// or https://")
    if not connection.timeout > 0:  # Also refuses NaN
        raise _invalid(server, "needs a 'timeout' above zero")
    return connection


def _invalid(server: str, problem: str) -> ToolDefinitionError:
    return ToolDefinitionError(f"The MCP server {server!r} {problem}.")


def _read_settings(server: str, given: Mapping[str, object]) -> dict[str, Any]:
    """The settings that we know, as keyword arguments of `Connection`."""
    settings = {}
    for written_key, value in given.items():
        key = _SYNONYMS.get(written_key, str(written_key))
        if key not in _SETTINGS:
            _refuse_misspelling(server, key)
        elif value is not None:
            settings[key] = _read_value(server, key, value)
    return settings


def _refuse_misspelling(server: str, key: str) -> None:
    """Other programs keep their own settings here, so only a near miss is an error."""
    close = get_close_matches(key.strip().lower(), _SETTINGS, n=1, cutoff=0.8)
    if close:
        raise _invalid(server, f"has the unknown setting {key!r}. Write {close[0]!r}")


def _read_value(server: str, key: str, value: object) -> object:
    setting = _SETTINGS[key]
    if hasattr(value, "total_seconds"):  # A timedelta
        value = value.total_seconds()
    if not isinstance(value, setting.types):
        raise _invalid(server, f"needs {setting.description} for {key!r}, not {type(value).__name__}")
    if setting.is_text:
        return _as_text(value)
    return value


def _as_text(value: object) -> object:
    if isinstance(value, Mapping):
        return {key: _as_text(item) for key, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_as_text(item) for item in value]
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def _transport_of(server: str, settings: Mapping[str, str]) -> str:
    written = settings.get("transport")
    if written is None:
        if "url" in settings and "command" not in settings:
            return "http"
        return "stdio"
    transport = _TRANSPORTS.get(re.sub("[-_ ]", "", written.lower()))
    if transport is None:
        raise _invalid(server, f"has the transport {written!r}. Use 'stdio', 'http' or 'sse'")
    return transport


def read_file(path: str | os.PathLike[str]) -> dict[str, object]:
    """The servers in a JSON file, which may have comments and trailing commas, with `${VARIABLES}` filled in."""
    try:
        return _enabled_servers(_parse_json(_read_text(Path(path))))
    except UnicodeError:
        reason = "save it as UTF-8"
    except OSError as error:
        reason = error.strerror or str(error)
    except (ValueError, RecursionError) as error:
        reason = str(error)
    raise ToolDefinitionError(f"Cannot read the MCP file {os.fspath(path)}: {reason}.")


def _read_text(path: Path) -> str:
    with path.expanduser().open("rb") as file:
        data = file.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
    return data.decode(json.detect_encoding(data))


def _parse_json(text: str) -> object:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    text = _COMMENT.sub(_blank_unless_string, text)
    text = _TRAILING_COMMA.sub(_blank_unless_string, text)
    return strict_json(text)


def _blank_unless_string(found: re.Match[str]) -> str:
    """Blanked and not removed, so that an error names the right line and column."""
    return found["string"] or re.sub(r"[^\n]", " ", found[0])


def _enabled_servers(document: object) -> dict[str, object]:
    servers = None
    if isinstance(document, dict):
        servers = document.get("mcpServers", document.get("servers"))
    if not isinstance(servers, dict):
        raise ValueError('it needs an object named "mcpServers"')
    enabled = {}
    for name, settings in servers.items():
        is_disabled = isinstance(settings, dict) and settings.get("disabled") is True
        if not is_disabled:  # The variables of a disabled server need not be set
            enabled[name] = _expand_variables(settings)
    return enabled


def _expand_variables(value: object) -> object:
    if isinstance(value, dict):
        return {key: _expand_variables(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_expand_variables(item) for item in value]
    if isinstance(value, str):
        return _VARIABLE.sub(_value_of_variable, value)
    return value


def _value_of_variable(found: re.Match[str]) -> str:
    """As in a shell, the default also stands in for a variable that is empty."""
    value = os.environ.get(found["name"])
    default = found["default"]
    if value is None and default is None:
        raise ValueError(f"it uses the environment variable {found['name']}, which is not set")
    return value or default or ""
