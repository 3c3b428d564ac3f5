"""How to reach one MCP server and which of its tools may run, from LangChain's dict or an editor's file."""

from __future__ import annotations

import json
import os
import re
import warnings
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, cast
from urllib.parse import parse_qsl

from toolbind.integrations.mcp.oauth_settings import OAuthSettings, read_oauth
from toolbind.integrations.mcp.reading import read_env_file
from toolbind.integrations.mcp.rules import Action, Rule, action_for, matches
from toolbind.integrations.mcp.spellings import invalid, is_switched_off, respell

if TYPE_CHECKING:
    import httpx2

T = TypeVar("T")


class _Setting(NamedTuple):
    """What a setting accepts, and how to say so. With `is_text`, its numbers, paths and booleans become strings."""

    types: tuple[type, ...]
    description: str
    is_text: bool = False


_STRING = _Setting((str, os.PathLike), "a string", is_text=True)
_OBJECT = _Setting((Mapping,), "an object", is_text=True)
_NAMES = _Setting((list, tuple), "a list of tool names", is_text=True)
_SWITCH = _Setting((bool,), "true or false")
_WHICH_TOOLS = _Setting((bool, list, tuple, set), "true, false or a list of tool names")
_ANYTHING = _Setting((object,), "anything")
_SETTINGS = {
    **dict.fromkeys(("transport", "command", "cwd", "url", "envFile"), _STRING),
    **dict.fromkeys(("env", "headers"), _OBJECT),
    **dict.fromkeys(("includeTools", "excludeTools"), _NAMES),
    **dict.fromkeys(("disabled", "enabled", "sandboxEnabled", "elicitation"), _SWITCH),
    **dict.fromkeys(("auth", "autoApprove", "alwaysAllow", "trust"), _ANYTHING),
    "args": _Setting((list, tuple), "a list", is_text=True),
    **dict.fromkeys(("timeout", "sse_read_timeout"), _Setting((int, float), "a number of seconds")),
    "oauth": _Setting((bool, Mapping), "true, false or an object"),
    **dict.fromkeys(("approval", "idempotent"), _WHICH_TOOLS),
}
_SAME_AS_FIELDS: tuple[str, ...] = ("command", "args", "env", "cwd", "url", "headers", "auth", "timeout")
_SAME_AS_FIELDS += ("approval", "idempotent", "elicitation")
_TRANSPORTS = {
    **dict.fromkeys(("stdio", "local"), "stdio"),
    **dict.fromkeys(("http", "streamablehttp", "httpstream", "streamable", "remote"), "http"),
    "sse": "sse",
}

_SHORTEST_TOKEN = 12  # A shorter one could be part of the data
_POSSIBLE_SECRET = re.compile(r"[^\s/?&=:@]{12,}")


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
    oauth: OAuthSettings | None = None
    timeout: float = 300  # For one call
    connect_timeout: float | None = None
    approval: bool | Collection[str] | None = None
    idempotent: bool | Collection[str] = False
    elicitation: bool = True
    disabled: bool = False
    include_tools: Sequence[str] | None = None
    exclude_tools: Sequence[str] = ()
    rules: Sequence[Rule] = ()  # From the rest of an editor's file
    editor_asks: str | None = None  # A setting by which an editor would ask before some calls
    # The latest Authorization headers that `auth` has sent, for a server's error may quote them
    authorizations: deque[str] = field(default_factory=lambda: deque(maxlen=8))

    def offers(self, tool_name: str) -> bool:
        if self.include_tools is not None and not any(matches(tool_name, each) for each in self.include_tools):
            return False
        if any(matches(tool_name, each) for each in self.exclude_tools):
            return False
        return action_for(tool_name, self.rules) is not Action.DENY

    def needs_approval(self, tool_name: str) -> bool:
        if action_for(tool_name, self.rules) is Action.ASK:
            return True
        if isinstance(self.approval, Collection):
            return tool_name in self.approval
        return bool(self.approval)

    def is_idempotent(self, tool_name: str) -> bool:
        if isinstance(self.idempotent, Collection):
            return tool_name in self.idempotent
        return self.idempotent

    def without_tokens(self, data: T) -> T:
        """JSON from the server, without the tokens of a sign-in. Unlike keys, they are hidden in good results too."""
        if self.auth is None:
            return data
        text = json.dumps(data)
        for header in self.authorizations.copy():
            token = header.rpartition(" ")[2]
            if len(token) >= _SHORTEST_TOKEN:
                text = text.replace(token, "[hidden]")
        return cast(T, json.loads(text))

    def without_secrets(self, text: str, *, suspects: bool = False) -> str:
        """The start of a server's error, without tokens, or the keys whose names say that they are.

        With `suspects`, also without any long word of our URL, headers or variables. That is not for a tool's own
        error, which may well need a path or a host from them.
        """
        from toolbind.transport.secrets import Secrets

        secrets = Secrets(guesses=False)
        for named in (self.headers, self.env, dict(parse_qsl(self.url.partition("?")[2]))):
            secrets.add_named(named)
        for header in self.authorizations.copy():
            secrets.add_named({"authorization": header})
        if self.oauth is not None and self.oauth.client_secret:
            secrets.add(self.oauth.client_secret)
        if suspects:
            given = " ".join([self.url, *self.headers.values(), *self.env.values()])
            for word in _POSSIBLE_SECRET.findall(given):
                secrets.add(word)
        return secrets.scrub(text)


def read_connection(server: str, given: object) -> Connection:
    """Raises `ToolDefinitionError`."""
    if isinstance(given, Connection):
        return given
    if is_switched_off(given):
        return Connection("stdio", disabled=True)
    settings = read_settings(server, given)
    if "envFile" in settings:
        settings["env"] = read_variables(server, Path(settings["envFile"])) | settings.get("env", {})
    return to_connection(server, settings)


def read_settings(server: str, given: object) -> dict[str, Any]:
    """The settings that we know, by the names in `_SETTINGS`, each of the right type."""
    return {key: _read_value(server, key, value) for key, value in respell(server, given).items()}


def read_variables(server: str, env_file: Path) -> dict[str, str]:
    try:
        return read_env_file(env_file)
    except ValueError as error:
        raise invalid(server, f"has the 'envFile' {env_file}, which cannot be read: {error}") from None


def to_connection(server: str, settings: Mapping[str, Any]) -> Connection:
    if settings.get("sandboxEnabled"):
        raise invalid(
            server, "has 'sandboxEnabled', but toolbind has no sandbox. Remove it to run the server with none"
        )
    connection = Connection(
        transport=_transport_of(server, settings),
        include_tools=settings.get("includeTools"),
        exclude_tools=settings.get("excludeTools", ()),
        editor_asks=_editor_asks(settings),
        **{key: settings[key] for key in _SAME_AS_FIELDS if key in settings},
    )
    if connection.transport == "stdio":
        if not connection.command:
            raise invalid(server, "needs a 'command' or a 'url'")
    elif not connection.url.lower().startswith(("http://", "https://")):
        raise invalid(server, "needs a 'url' that starts with http:// or https://")
    for key in ("timeout", "sse_read_timeout"):
        if key in settings and not settings[key] > 0:  # Also refuses NaN
            raise invalid(server, f"needs a {key!r} above zero")
    if "sse_read_timeout" in settings:  # LangChain's name for the wait. Its `timeout` is for connecting
        connection.connect_timeout = settings.get("timeout")
        connection.timeout = settings["sse_read_timeout"]
    connection.oauth = _oauth_of(server, connection, settings.get("oauth"))
    return connection


def _oauth_of(server: str, connection: Connection, given: object) -> OAuthSettings | None:
    oauth = read_oauth(server, given)
    if oauth is None:
        return None
    if connection.transport == "stdio":
        reason = "it is for a server with a 'url'"
    elif connection.auth is not None or "authorization" in map(str.lower, connection.headers):
        reason = "its 'auth' or its Authorization header is used instead"
    else:
        return oauth
    warnings.warn(f"The MCP server {server!r} has 'oauth', which is not applied: {reason}.", stacklevel=2)
    return None


def _read_value(server: str, key: str, value: object) -> object:
    setting = _SETTINGS[key]
    if hasattr(value, "total_seconds"):  # A timedelta
        value = value.total_seconds()
    if not isinstance(value, setting.types):
        raise invalid(server, f"needs {setting.description} for {key!r}, not {type(value).__name__}")
    if not setting.is_text:
        return value
    if isinstance(value, Mapping):
        return {name: _as_text(server, key, item) for name, item in value.items() if item is not None}
    if isinstance(value, list | tuple):
        return [_as_text(server, key, item) for item in value]
    return _as_text(server, key, value)


def _as_text(server: str, key: str, value: object) -> str:
    if isinstance(value, Mapping | list | tuple | None):
        raise invalid(server, f"needs strings in {key!r}, not {type(value).__name__}")
    if isinstance(value, bool):
        return str(value).lower()
    return str(value)


def _transport_of(server: str, settings: Mapping[str, str]) -> str:
    written = settings.get("transport")
    if written is None:
        if settings.get("url") and not settings.get("command"):
            return "http"
        return "stdio"
    transport = _TRANSPORTS.get(re.sub("[-_ ]", "", written.lower()))
    if transport is None:
        raise invalid(server, f"has the transport {written!r}. Use 'stdio', 'http' or 'sse'")
    return transport


def _editor_asks(settings: Mapping[str, object]) -> str | None:
    for key in ("autoApprove", "alwaysAllow", "trust"):
        if settings.get(key, True) not in (True, ["*"]):
            return key
    return None
