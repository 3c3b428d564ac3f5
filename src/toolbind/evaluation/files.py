"""Reads the records of a JSON Lines, JSON or YAML file, however an editor or a shell saved it."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path

from toolbind.evaluation.records import CasesError, Record
from toolbind.replies.repair import Cursor, Unreadable

MAX_BYTES = 50_000_000

# Windows-1252 decodes nearly any bytes. But no Western text has NULs, UTF-8's letters, or four accents in a row
_NOT_WESTERN = re.compile(rb"\0|[\xc2-\xdf][\x80-\xbf]|[\xe0-\xf4][\x80-\xbf]{2}|[\xc0-\xff]{4}")
# Commas, comments, the byte order marks of files that were joined, DOS's end of file, and the record separator
_BETWEEN_RECORDS = re.compile(r"(?:[\s,\ufeff\x1a\x1e]+|(?:#|//)[^\n]*)*")
_LINE_END = re.compile(r"\r+\n?")
_CODE_FENCE = re.compile(r"^```\w*[ \t]*$", re.MULTILINE)


def read_records(path: Path) -> list[Record]:
    """Raises `CasesError`."""
    text = _LINE_END.sub("\n", _decode(_read_bytes(path), path))
    if text.lstrip().startswith("```"):  # Pasted from a chat with its fence
        text = _CODE_FENCE.sub("", text)
    if _is_json(text, path):
        return list(_read_json(text, path))
    from toolbind.evaluation.yaml_records import read_yaml

    return read_yaml(text, path)


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CasesError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > MAX_BYTES:
        raise CasesError(f"{path} is larger than {MAX_BYTES // 1_000_000} MB.")
    return data


def _decode(data: bytes, path: Path) -> str:
    from bs4.dammit import UnicodeDammit

    # `detect_encoding` tells which of Unicode's forms the file would be in. Windows-1252 is Windows' older default
    decoded = UnicodeDammit(data, user_encodings=[json.detect_encoding(data), "windows-1252"])
    if decoded.original_encoding == "windows-1252":
        is_garbled = bool(_NOT_WESTERN.search(data))
    else:
        is_garbled = not str(decoded.original_encoding).startswith("utf") or decoded.contains_replacement_characters
    if is_garbled:
        line = data.decode("utf-8", "replace").partition("\ufffd")[0].count("\n") + 1
        raise CasesError(f"{path}, line {line}: the text's encoding is unknown or mixed. Save the file as UTF-8.")
    return decoded.unicode_markup or ""


def _is_json(text: str, path: Path) -> bool:
    """The file's name decides, or else how its first record starts."""
    suffix = path.suffix.lower()
    if suffix in (".jsonl", ".ndjson", ".json"):
        return True
    if suffix in (".yaml", ".yml"):
        return False
    cursor = Cursor(text)
    cursor.skip(_BETWEEN_RECORDS)
    return cursor.sees("{", "[")


def _read_json(text: str, path: Path) -> Iterator[Record]:
    cursor = Cursor(text)
    cursor.skip(_BETWEEN_RECORDS)
    line = 1
    start = 0
    while not cursor.at_end():
        line += text.count("\n", start, cursor.position)
        start = cursor.position
        try:
            yield Record(line, cursor.value())
        except Unreadable as error:
            problem = str(error)
            error_line = line + text.count("\n", start, cursor.position)
            if error_line > line and not cursor.at_end():
                problem += f" (line {error_line})"
            raise CasesError(f"{path}, line {line}: this is not valid JSON: {problem}.") from None
        cursor.skip(_BETWEEN_RECORDS)
