"""Reads JSON with comments, and files of variables. Each function raises `ValueError` with the reason."""

from __future__ import annotations

import io
import json
import os
import re
from pathlib import Path
from typing import NamedTuple

from toolbind.util.values import JsonObject

MAX_FILE_BYTES = 10_000_000

# Strings are matched too, so that what looks like a comment or a comma inside one is passed over
_JSON_STRING = r'(?P<string>"(?:[^"\\\n]|\\.)*+"?)'
_COMMENT = re.compile(_JSON_STRING + r"|//[^\n]*|/\*(?:.*?\*/|.*)", re.DOTALL)
_TRAILING_COMMA = re.compile(_JSON_STRING + r"|,(?=\s*+[]}])")
_SINGLE_QUOTED = re.compile(r"=\s*'")
_ENV_REFERENCE = re.compile(r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}")


class _Repeated(NamedTuple):
    """Stands for the values of a key that is given twice. That is an error only in a setting that we read."""

    key: str


def read_text(path: Path) -> str:
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise ValueError(error.strerror or str(error)) from None
    if len(data) > MAX_FILE_BYTES:
        raise ValueError(f"it is larger than {MAX_FILE_BYTES:,} bytes")
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise ValueError("save it as UTF-8") from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_json(path: Path) -> object:
    """Take its parts out with `lookup`."""
    text = _COMMENT.sub(_blank_unless_string, read_text(path))
    text = _TRAILING_COMMA.sub(_blank_unless_string, text)
    if not text.strip():
        return {}
    try:
        return json.loads(text, object_pairs_hook=_mark_repeated)
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def _blank_unless_string(found: re.Match[str]) -> str:
    """Blanked and not removed, so that an error names the right line and column."""
    return found["string"] or re.sub(r"[^\n]", " ", found[0])


def _mark_repeated(pairs: list[tuple[str, object]]) -> JsonObject:
    members: JsonObject = {}
    for key, value in pairs:
        if key in members and members[key] != value and not key.startswith("//"):
            value = _Repeated(key)
        members[key] = value
    return members


def lookup(document: object, path: str) -> object:
    """The value at a dotted path, or None. VS Code's settings may have the dots inside one key."""
    if isinstance(document, _Repeated) or not path:
        _refuse_repeated(document)
        return document
    if not isinstance(document, dict):
        return None
    for key, value in document.items():
        if key and f"{path}.".startswith(f"{key}."):
            found = lookup(value, path[len(key) + 1 :])
            if found is not None:
                return found
    return None


def _refuse_repeated(value: object) -> None:
    pending = [value]
    while pending:
        item = pending.pop()
        if isinstance(item, _Repeated):
            raise ValueError(f"the key {item.key!r} appears twice")
        if isinstance(item, dict):
            pending += item.values()
        elif isinstance(item, list):
            pending += item


def read_env_file(path: Path) -> dict[str, str]:
    """`dotenv_values` would skip a faulty line, and put nothing in the place of a variable that is not set."""
    from dotenv.parser import parse_stream

    variables: dict[str, str] = {}
    for binding in parse_stream(io.StringIO(read_text(path))):
        written = binding.original.string
        if binding.error or (binding.key is not None and binding.value is None):
            blank_lines = written.removesuffix(written.lstrip()).count("\n")
            raise ValueError(f"line {binding.original.line + blank_lines} is not of the form NAME=value")
        if binding.key is None or binding.value is None:  # A comment
            continue
        if _SINGLE_QUOTED.match(written, written.index("=")):
            variables[binding.key] = binding.value
        else:
            variables[binding.key] = _ENV_REFERENCE.sub(lambda found: _referred_to(found, variables), binding.value)
    return variables


def _referred_to(found: re.Match[str], earlier: dict[str, str]) -> str:
    value = earlier.get(found["name"], os.environ.get(found["name"]))
    if value is None and found["default"] is None:
        raise ValueError(f"it uses the variable {found['name']}, which is not set")
    return value or found["default"] or ""
