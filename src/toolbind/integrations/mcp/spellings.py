"""The many ways in which editors write one server's settings, brought into one."""

from __future__ import annotations

import re
import warnings
from collections.abc import Mapping
from difflib import get_close_matches

from toolbind.errors import ToolDefinitionError

# Each of our settings, with its other names. Case, dashes and underscores make no difference
_NAMES = {
    "transport": ("type", "transportType"),
    "command": (),
    "args": (),
    "cwd": ("workingDirectory",),
    "env": ("environment",),
    "envFile": (),
    "url": ("serverUrl", "httpUrl"),
    "headers": ("httpHeaders",),
    "auth": (),
    "oauth": (),
    "timeout": (),
    "sse_read_timeout": (),
    "approval": (),
    "idempotent": (),
    "elicitation": (),
    "disabled": (),
    "enabled": ("enable", "isActive"),
    "includeTools": ("enabledTools", "allowedTools", "tools"),
    "excludeTools": ("disabledTools", "blockedTools", "disallowedTools"),
    "sandboxEnabled": (),
    "autoApprove": (),
    "alwaysAllow": (),
    "trust": (),
}
# What only describes a server, or only matters to an editor's own window
_HARMLESS = {"name", "title", "description", "comment", "note", "notes", "icon", "id", "version", "gallery", "source"}
_HARMLESS |= {"dev", "watchPaths", "alwaysLoad", "autoStart"}
_SIGN_IN = ("authProviderType", "headersHelper", "bearerTokenEnvVar")
_WRAPPERS = ("requestInit", "requestOptions")  # These hold `headers`


def fold(key: object) -> str:
    return re.sub(r"[-_\s]", "", str(key)).lower()


_SETTING_BY_KEY = {fold(key): name for name, others in _NAMES.items() for key in (name, *others)}


def invalid(server: str, problem: str) -> ToolDefinitionError:
    return ToolDefinitionError(f"The MCP server {server!r} {problem}.")


def is_comment(key: object) -> bool:
    """JSON has no comments, so people write keys such as "//" and "_note"."""
    return str(key).startswith(("//", "#", "_", "$"))


def is_switched_off(given: object) -> bool:
    if not isinstance(given, Mapping):
        return False
    switches = [(_SETTING_BY_KEY.get(fold(key)), value) for key, value in given.items()]
    return ("disabled", True) in switches or ("enabled", False) in switches


def respell(server: str, given: object) -> dict[str, object]:
    """The settings that we act on, by our names and in our shapes. Warns of any other that may matter."""
    if not isinstance(given, Mapping):
        raise invalid(server, "must be an object with a 'command' or a 'url'")
    settings: dict[str, object] = {}
    for key, value in _unnested(given):
        name = _SETTING_BY_KEY.get(fold(key))
        if value is None or is_comment(key):
            continue
        if name is None or _is_another_programs(key, value):
            _report_unused(server, key, value)
            continue
        if name in ("env", "headers"):
            value = _as_object(server, name, value)
        if name in settings:
            value = _combined(server, name, settings[name], value)
        settings[name] = value
    return settings


def _unnested(given: Mapping[object, object]) -> list[tuple[str, object]]:
    pairs: list[tuple[str, object]] = []
    for key, value in given.items():
        if key == "command" and isinstance(value, list | tuple) and value:  # OpenCode
            pairs += [("command", value[0]), ("args", list(value[1:]))]
        elif key == "command" and isinstance(value, Mapping):  # Zed
            pairs += [("command" if inner == "path" else inner, item) for inner, item in value.items()]
        elif key == "auth" and isinstance(value, Mapping) and "CLIENT_ID" in value:  # Cursor
            pairs.append(("oauth", value))
        elif key == "auth" and value == "oauth":  # FastMCP
            pairs.append(("oauth", True))
        elif key in ("transport", *_WRAPPERS) and isinstance(value, Mapping):
            pairs += _unnested(value)
        elif key != "url" or not given.get("httpUrl"):  # Gemini CLI prefers `httpUrl`
            pairs.append((str(key), value))
    return pairs


def _is_another_programs(key: str, value: object) -> bool:
    """One of our names, with a value that shows another meaning."""
    if key == "auth":
        return isinstance(value, Mapping | str)
    if key == "tools":  # Some files describe their tools here
        return not (isinstance(value, list | tuple) and all(isinstance(item, str) for item in value))
    return key == "environment" and isinstance(value, str)


def _report_unused(server: str, key: str, value: object) -> None:
    folded = fold(key)
    if folded in map(fold, _HARMLESS) or (key, value) == ("settings", {}):
        return
    advice = ""
    if folded in map(fold, ("auth", *_SIGN_IN)):
        advice = " If the server needs a token, give it in 'headers', or set 'oauth'."
    elif folded not in _SETTING_BY_KEY:
        _refuse_misspelling(server, key)
    warnings.warn(f"The MCP server {server!r} has the setting {key!r}, which is not applied.{advice}", stacklevel=2)


def _refuse_misspelling(server: str, key: str) -> None:
    """Other programs keep their own settings here, so only a near miss is an error."""
    names = {fold(name): name for name in (*_NAMES, "disabledTools")}
    close = get_close_matches(fold(key), names.keys() - {"autoapprove", "alwaysallow", "trust"}, n=1, cutoff=0.8)
    if close:
        raise invalid(server, f"has the unknown setting {key!r}. Write {names[close[0]]!r}")


def _as_object(server: str, name: str, value: object) -> object:
    """Variables and headers also come as a list, of `{"name": …, "value": …}` or of lines."""
    if not isinstance(value, list | tuple):
        return value
    separator = "=" if name == "env" else ":"
    entries = {}
    for item in value:
        if isinstance(item, Mapping) and "name" in item and "value" in item:
            entries[item["name"]] = item["value"]
        elif isinstance(item, str) and separator in item:
            key, _, text = item.partition(separator)
            entries[key.strip()] = text.strip()
        else:
            raise invalid(server, f"needs an object for {name!r}, or a list of 'NAME{separator}value'")
    return entries


def _combined(server: str, name: str, first: object, second: object) -> object:
    """A file that serves several editors may give one setting under several names."""
    if first == second:
        return first
    if isinstance(first, Mapping) and isinstance(second, Mapping):
        return {**first, **second}
    if name in ("args", "excludeTools") and isinstance(first, list | tuple) and isinstance(second, list | tuple):
        return [*first, *second]
    if name == "transport":  # As in "type": "remote" with "transport": "sse"
        return first if second in ("local", "remote") else second
    raise invalid(server, f"gives {name!r} twice, under different names and with different values")
