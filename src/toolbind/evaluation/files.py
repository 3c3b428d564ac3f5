"""Reads the records of a JSON Lines, JSON or YAML file, however an editor or a shell saved it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from toolbind.evaluation.records import CasesError, Record
from toolbind.replies.repair import Cursor, Unreadable

if TYPE_CHECKING:
    from charset_normalizer import CharsetMatch

MAX_BYTES = 50_000_000

_ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]
_OTHER_ALPHABET = re.compile(rb"[\xc0-\xff]{4}")  # No Western word has four accented letters in a row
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
    from charset_normalizer import from_bytes

    # With no threshold, every encoding that can decode the file is a match, the likeliest first
    matches = from_bytes(
        data, steps=1, chunk_size=len(data), threshold=math.inf, cp_isolation=_ENCODINGS, preemptive_behaviour=False
    )
    readable = [match for match in matches if not _would_garble(match)]
    if not readable:
        valid_start = data.decode("utf-8", "replace").partition("\ufffd")[0]
        line = valid_start.count("\n") + 1
        raise CasesError(f"{path}, line {line}: the text's encoding is unknown or mixed. Save the file as UTF-8.")
    # The library ranks by how the text looks, so for text full of symbols it would pass over valid UTF-8
    return str(max(readable, key=_is_utf8_text))


def _is_utf8_text(match: CharsetMatch) -> bool:
    """English in UTF-16 is valid UTF-8 too, but with a NUL beside each letter."""
    return match.encoding == "utf_8" and b"\0" not in match.raw


def _would_garble(match: CharsetMatch) -> bool:
    """Windows-1252, and UTF-16 with no byte order mark, decode nearly any bytes. So success proves little."""
    has_nul = b"\0" in match.raw
    if match.encoding in ("utf_16_le", "utf_16_be"):
        return not has_nul
    if match.encoding == "cp1252":
        has_utf8_part = not match.raw.decode("utf-8", "ignore").isascii()
        return has_nul or has_utf8_part or bool(_OTHER_ALPHABET.search(match.raw))
    return False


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
