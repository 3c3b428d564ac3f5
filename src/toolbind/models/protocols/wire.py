"""Small tools for the JSON that goes to a server and comes back."""

from __future__ import annotations

from collections.abc import Iterable

from toolbind.util.values import JsonObject


def pick(fields: JsonObject, *keys: str) -> JsonObject:
    """Those of the keys that have a value other than null."""
    return {key: fields[key] for key in keys if fields.get(key) is not None}


def take(fields: JsonObject, *keys: str) -> JsonObject:
    """Remove those of the keys that are present, and return them with their values."""
    return {key: fields.pop(key) for key in keys if key in fields}


def rename(fields: JsonObject, old: str, new: str) -> None:
    if old in fields:
        fields[new] = fields.pop(old)


def json_array(items: Iterable[bytes]) -> bytes:
    """An array of items that are encoded already. Each may be several values with commas between them, or none."""
    return b"[%s]" % b",".join(filter(None, items))
