"""Reads the records of a JSON Lines, JSON or YAML file, however an editor or a shell saved it."""

from __future__ import annotations

import codecs
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from toolbind.errors import ToolbindError
from toolbind.replies.repair import Cursor, Unreadable

MAX_BYTES = 50_000_000
MAX_VALUES = 1_000_000

_BETWEEN_RECORDS = re.compile(r"(?:[\s,\ufeff\x1a\x1e]+|(?:#|//)[^\n]*)*")
_OTHER_SCRIPT = re.compile(rb"[\xc0-\xff]{4}")  # No Western word has four accented letters in a row
_NUMBER_SIGN = re.compile(r" +#\d")
# YAML 1.1 would read `no` as false, `0042` as 34, `12:30` as 750 and `2026-01-01` as a date
_YAML_SCALARS = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(?:0|[1-9][0-9]*)",
    "float": r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][-+]?[0-9]+)?",
    "merge": r"<<",
}


class CasesError(ToolbindError, ValueError):
    """A file of cases cannot be used."""


def read_records(path: Path) -> list[tuple[int, Any]]:
    """Each top-level value, with the line where it starts."""
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CasesError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise CasesError(f"{path} is larger than {MAX_BYTES // 1_000_000} MB.")
    text = re.sub(r"\r+\n?", "\n", _decoded(data, path))
    if text.lstrip().startswith("```"):  # Pasted from a chat with its fence
        text = re.sub(r"(?m)^```\w*[ \t]*$", "", text)
    cursor = Cursor(text)
    cursor.skip(_BETWEEN_RECORDS)
    suffix = path.suffix.lower()
    is_json = suffix in (".jsonl", ".ndjson", ".json") or (suffix not in (".yaml", ".yml") and cursor.sees("{", "["))
    return list(_json_records(cursor, path) if is_json else _yaml_records(text, path))


def _decoded(data: bytes, path: Path) -> str:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        encodings = ["utf-32"]
    elif data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        encodings = ["utf-16"]
    elif b"\0" in data[:2]:
        encodings = ["utf-16-be" if data[0] == 0 else "utf-16-le"]
    else:  # Windows' older default, unless a part of the file is UTF-8 and would be garbled
        is_western = data.decode("utf-8", "ignore").isascii() and not _OTHER_SCRIPT.search(data)
        encodings = ["utf-8-sig", "cp1252"] if is_western else ["utf-8-sig"]
    for encoding in encodings:
        try:
            return data.decode(encoding)
        except UnicodeDecodeError as error:
            line = data.count(b"\n", 0, error.start) + 1
    raise CasesError(f"{path}, line {line}: the text's encoding is unknown or mixed. Save the file as UTF-8.")


def _json_records(cursor: Cursor, path: Path) -> Iterator[tuple[int, Any]]:
    line, counted = 1, 0
    while not cursor.at_end():
        line, counted = line + cursor.text.count("\n", counted, cursor.position), cursor.position
        try:
            yield line, cursor.value()
        except Unreadable as error:
            reached = line + cursor.text.count("\n", counted, cursor.position)
            where = f" (line {reached})" if reached > line and not cursor.at_end() else ""
            raise CasesError(f"{path}, line {line}: this is not valid JSON: {error}{where}.") from None
        cursor.skip(_BETWEEN_RECORDS)


def _yaml_records(text: str, path: Path) -> Iterator[tuple[int, Any]]:
    import yaml

    class Loader(yaml.SafeLoader):
        yaml_implicit_resolvers: dict[Any, Any] = {}

    for tag, pattern in _YAML_SCALARS.items():
        Loader.add_implicit_resolver(f"tag:yaml.org,2002:{tag}", re.compile(f"(?:{pattern})$"), None)
    try:
        loader = Loader(text.rstrip("\x1a"))
        while loader.check_node():
            document: Any = loader.get_node()
            _check_nodes(document, text, path)
            for node in document.value if document.id == "sequence" else [document]:
                yield node.start_mark.line + 1, loader.construct_document(node)
    except yaml.MarkedYAMLError as error:
        line = error.problem_mark.line + 1 if error.problem_mark else 1
        hint = "Indent with spaces, and put text that has ': ' or starts with a symbol in quotes."
        if (place := text.find(":\xa0")) >= 0:
            hint = f"Line {len(text[: place + 1].splitlines())} has a no-break space after a colon."
        raise CasesError(f"{path}, line {line}: this is not valid YAML: {error.problem}. {hint}") from None
    except CasesError:
        raise
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise CasesError(f"{path} is not valid YAML: {str(error).splitlines()[0]}.") from None


def _check_nodes(document: Any, text: str, path: Path) -> None:
    """Refuses what YAML would silently drop, such as a repeated key or the end of "order #12", and endless aliases."""
    waiting, count = [document], 0
    while waiting:
        node = waiting.pop()
        if node.id == "scalar":
            if node.style is None and node.value and _NUMBER_SIGN.match(text, node.end_mark.index):
                raise CasesError(
                    f"{path}, line {node.end_mark.line + 1}: '#' starts a comment. Put the text in quotes."
                )
            continue
        if (count := count + len(node.value)) > MAX_VALUES:
            raise CasesError(f"{path} has more than {MAX_VALUES:,} values once its aliases are expanded.")
        if node.id == "sequence":
            waiting += node.value
            continue
        seen = set()
        for key, value in node.value:
            if key.id != "scalar" or key.value in seen:
                problem = f"{key.value!r} is given twice. Is a '-' missing?" if key.id == "scalar" else "bad key."
                raise CasesError(f"{path}, line {key.start_mark.line + 1}: {problem}")
            seen.add(key.value)
            waiting.append(value)
