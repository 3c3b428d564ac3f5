"""The metadata of a GGUF file. The `gguf` package takes seconds over a vocabulary, and this is read at every start."""

from __future__ import annotations

import mmap
import struct
from pathlib import Path
from typing import Any, TypeAlias

from toolbind.errors import ModelError

# The type of a value depends on its key
Metadata: TypeAlias = dict[str, Any]

# GGUF's codes for the type of a value, and for the numbers their formats in `struct`
_STRING = 8
_ARRAY = 9
_NUMBER_FORMATS = {0: "B", 1: "b", 2: "H", 3: "h", 4: "I", 5: "i", 6: "f", 7: "?", 10: "Q", 11: "q", 12: "d"}


def read_metadata(path: Path) -> Metadata:
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            return _read_header(data)
    except (OSError, ValueError, KeyError, OverflowError, RecursionError, struct.error) as error:
        raise ModelError(f"{path} cannot be read as a GGUF file: {error}.") from None


def _read_header(data: mmap.mmap) -> Metadata:
    if data.read(4) != b"GGUF":
        raise ValueError("it does not start with 'GGUF'")
    _version, _tensor_count, entry_count = _unpack(data, "IQQ")
    metadata = {}
    for _ in range(entry_count):
        key = _read_string(data)
        (type_code,) = _unpack(data, "I")
        metadata[key] = _read_value(data, type_code)
    return metadata


def _read_value(data: mmap.mmap, type_code: int) -> object:
    if type_code == _STRING:
        return _read_string(data)
    if type_code != _ARRAY:
        return _unpack(data, _NUMBER_FORMATS[type_code])[0]
    item_type_code, count = _unpack(data, "IQ")
    if item_type_code in _NUMBER_FORMATS:
        return _unpack(data, f"{count}{_NUMBER_FORMATS[item_type_code]}")
    return [_read_value(data, item_type_code) for _ in range(count)]


def _read_string(data: mmap.mmap) -> str:
    (length,) = struct.unpack("<Q", data.read(8))
    return data.read(length).decode(errors="replace")


def _unpack(data: mmap.mmap, formats: str) -> tuple[Any, ...]:
    little_endian = "<" + formats
    return struct.unpack(little_endian, data.read(struct.calcsize(little_endian)))
