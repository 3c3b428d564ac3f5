"""Imports the items of the store, with their times. An item that the target has already is never replaced."""

from __future__ import annotations

import json
import time
from dataclasses import dataclass, field
from datetime import UTC, datetime

from toolbind.errors import StorageError
from toolbind.migration.stored.source import SavedItem, Source
from toolbind.store.backend import Row
from toolbind.store.base import BaseStore
from toolbind.store.memory import InMemoryStore


@dataclass
class ItemCounts:
    imported: int = 0
    present: int = 0
    expired: int = 0
    made_lasting: int = 0  # Of those imported, how many had a lifetime
    faults: list[tuple[str, str]] = field(default_factory=list)  # Each an item's name, and why it did not come over


def import_items(source: Source, target: BaseStore) -> ItemCounts:
    counts = ItemCounts()
    for item in source.items():
        name = f"{item.prefix}/{item.key}"
        try:
            row = _to_row(item)
            has_expired = item.expires_at is not None and _unix_time(item.expires_at) < time.time()
        except (StorageError, ValueError, TypeError) as error:
            counts.faults.append((name, str(error)))
            continue
        present = target.__backend__.read(row.path, row.key)
        if present is None and has_expired:
            counts.expired += 1
        elif present is None:
            _write(target, row)
            counts.imported += 1
            counts.made_lasting += item.expires_at is not None
        elif present.updated_at > row.updated_at or json.loads(present.value) == json.loads(row.value):
            counts.present += 1
        else:
            counts.faults.append((name, "The target has an older value. To take LangGraph's, delete the item there."))
    return counts


def _to_row(item: SavedItem) -> Row:
    """A store of its own checks and encodes the item, just as `put` would in the target."""
    value = json.loads(item.value) if isinstance(item.value, str | bytes) else item.value
    if not isinstance(value, dict):
        raise StorageError(f"Its value must be a dict, not {type(value).__name__}.")
    scratch = InMemoryStore()
    scratch.put(tuple(item.prefix.split(".")), item.key, value)
    (row,) = scratch.__backend__.scan("")
    return row._replace(created_at=_unix_time(item.created_at), updated_at=_unix_time(item.updated_at))


def _write(target: BaseStore, row: Row) -> None:
    """The first write sets both times, and a second only that of the update."""
    for moment in dict.fromkeys([row.created_at, row.updated_at]):
        target.__backend__.write(row.path, row.key, row.value, moment)


def _unix_time(stored: object) -> float:
    moment = stored if isinstance(stored, datetime) else datetime.fromisoformat(str(stored))
    if moment.tzinfo is None:  # SQLite's CURRENT_TIMESTAMP
        moment = moment.replace(tzinfo=UTC)
    return moment.timestamp()
