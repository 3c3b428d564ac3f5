"""A server's `oauth` setting, checked."""

from __future__ import annotations

import math
import warnings
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from toolbind.integrations.mcp.spellings import fold, invalid, is_comment

if TYPE_CHECKING:
    from mcp.client.oauth import OAuthStore

SIGN_IN_SECONDS = 300

_LOOPBACK_HOSTS = ("127.0.0.1", "::1", "localhost")


@dataclass(repr=False)  # It may hold a secret
class OAuthSettings:
    client_id: str | None = None
    client_secret: str | None = None
    issuer: str | None = None
    scopes: Sequence[str] | None = None
    callback_port: int | None = None
    redirect_uri: str | None = None
    timeout: float = SIGN_IN_SECONDS
    browser: bool | Callable[[str], object] | None = None  # None: only if a person seems to be there
    store: OAuthStore | None = None


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value)


def _are_scopes(value: object) -> bool:
    return isinstance(value, str) or (isinstance(value, list | tuple) and all(map(_is_text, value)))


def _is_port(value: object) -> bool:
    return str(value).isdecimal() and int(str(value)) < 2**16


def _is_duration(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 0 < value < math.inf


def _is_loopback_url(value: object) -> bool:
    try:
        url = urlsplit(str(value))
        return url.scheme == "http" and url.hostname in _LOOPBACK_HOSTS and url.port is not None
    except ValueError:
        return False


def _is_browser(value: object) -> bool:
    return isinstance(value, bool) or callable(value)


def _is_store(value: object) -> bool:
    return hasattr(value, "get") and hasattr(value, "compare_and_set")


# What each field accepts, and how to say so
_FIELDS: dict[str, tuple[Callable[[object], bool], str]] = {
    **dict.fromkeys(("client_id", "client_secret", "issuer"), (_is_text, "a string that is not empty")),
    "scopes": (_are_scopes, "a list of strings"),
    "callback_port": (_is_port, "a port number"),
    "redirect_uri": (_is_loopback_url, "an address such as http://localhost:8080/callback"),
    "timeout": (_is_duration, "a number of seconds above zero"),
    "browser": (_is_browser, "true, false or a function that takes the link"),
    "store": (_is_store, "an OAuthStore of the MCP SDK"),
}
_FIELD_BY_KEY = {fold(name): name for name in _FIELDS} | {"scope": "scopes"}


def read_oauth(server: str, given: object) -> OAuthSettings | None:
    """`None` if it is switched off. Raises `ToolDefinitionError`, which quotes no value."""
    if not isinstance(given, Mapping):
        return OAuthSettings() if given else None
    if given.get("enabled") is False:  # Gemini CLI
        return None
    settings = OAuthSettings(**_read_fields(server, given))
    if settings.client_secret and not settings.client_id:
        raise invalid(server, "has a 'clientSecret' in 'oauth', but no 'clientId'")
    if settings.redirect_uri and settings.callback_port not in (None, urlsplit(settings.redirect_uri).port):
        raise invalid(server, "has a 'callbackPort' in 'oauth' that is not the port of its 'redirectUri'")
    return settings


def _read_fields(server: str, given: Mapping[object, object]) -> dict[str, Any]:
    fields: dict[str, Any] = {}
    for key, value in given.items():
        name = _FIELD_BY_KEY.get(fold(key))
        if value is None or key == "enabled" or is_comment(key):
            continue
        if name is None:
            warnings.warn(f"The MCP server {server!r} has {key!r} in 'oauth', which is not applied.", stacklevel=2)
            continue
        accepts, description = _FIELDS[name]
        if not accepts(value):
            raise invalid(server, f"needs {description} for {key!r} in 'oauth'")
        fields[name] = value
    if isinstance(fields.get("scopes"), str):
        fields["scopes"] = [fields["scopes"]]
    if "scopes" in fields:
        fields["scopes"] = [scope for text in fields["scopes"] for scope in text.split()]
    if "callback_port" in fields:  # From a placeholder it is text
        fields["callback_port"] = int(fields["callback_port"])
    return fields
