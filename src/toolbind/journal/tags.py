"""The types that JSON lacks and a thread can hold, each stored as `{"$": tag, "v": parts}`."""

from __future__ import annotations

import collections
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple

from toolbind.control import Command, Interrupt, Overwrite, Send
from toolbind.journal.types import contents_of

_DEFAULT_FACTORIES = {factory.__name__: factory for factory in (list, dict, set, int, float, str)}


class Tagged(NamedTuple):
    cls: type | None
    take_apart: Callable[[Any], object]
    put_together: Callable[[Any], object]


@cache
def tagged_types() -> dict[str, Tagged]:
    """By tag. The table is built at first use, since most threads need none of these imports."""
    import base64
    import datetime as dt
    import decimal
    import pathlib
    import uuid
    import zoneinfo

    def to_datetime(parts: list[str]) -> dt.datetime:
        text, zone = parts
        moment = dt.datetime.fromisoformat(text)
        return moment.astimezone(zoneinfo.ZoneInfo(zone)) if zone else moment

    return {
        "url": Tagged(None, list, _to_url),  # pydantic has many URL classes, which the codec knows by their names
        "bytearray": Tagged(bytearray, bytearray.hex, bytearray.fromhex),
        "dict": Tagged(dict, _pairs, dict),
        "tuple": Tagged(tuple, list, tuple),
        "set": Tagged(set, list, set),
        "frozenset": Tagged(frozenset, list, frozenset),
        "float": Tagged(float, repr, float),
        "complex": Tagged(complex, repr, complex),
        "bytes": Tagged(bytes, lambda value: base64.b64encode(value).decode(), base64.b64decode),
        "datetime": Tagged(
            dt.datetime, lambda value: [value.isoformat(), getattr(value.tzinfo, "key", None)], to_datetime
        ),
        "date": Tagged(dt.date, dt.date.isoformat, dt.date.fromisoformat),
        "time": Tagged(dt.time, dt.time.isoformat, dt.time.fromisoformat),
        "timedelta": Tagged(
            dt.timedelta, lambda value: [value.days, value.seconds, value.microseconds], lambda v: dt.timedelta(*v)
        ),
        "decimal": Tagged(decimal.Decimal, str, decimal.Decimal),
        "uuid": Tagged(uuid.UUID, str, uuid.UUID),
        "path": Tagged(type(pathlib.Path()), str, pathlib.Path),
        "deque": Tagged(collections.deque, lambda value: [list(value), value.maxlen], lambda v: collections.deque(*v)),
        "ordered": Tagged(collections.OrderedDict, _pairs, collections.OrderedDict),
        "counter": Tagged(collections.Counter, _pairs, lambda pairs: collections.Counter(dict(pairs))),
        "defaultdict": Tagged(
            collections.defaultdict,
            lambda value: [getattr(value.default_factory, "__name__", ""), _pairs(value)],
            lambda parts: collections.defaultdict(_DEFAULT_FACTORIES.get(parts[0]), parts[1]),
        ),
        "send": Tagged(Send, contents_of, lambda fields: Send(**fields)),
        "command": Tagged(Command, contents_of, lambda fields: Command(**fields)),
        "overwrite": Tagged(Overwrite, contents_of, lambda fields: Overwrite(**fields)),
        "interrupt": Tagged(Interrupt, contents_of, lambda fields: Interrupt(**fields)),
    }


@cache
def tags_by_class() -> dict[type | None, str]:
    return {tagged.cls: tag for tag, tagged in tagged_types().items()}


def _pairs(mapping: Mapping[object, object]) -> list[list[object]]:
    return [list(pair) for pair in mapping.items()]


def _to_url(parts: list[str]) -> object:
    from pydantic import AnyHttpUrl, AnyUrl, HttpUrl

    class_name, text = parts
    return {"HttpUrl": HttpUrl, "AnyHttpUrl": AnyHttpUrl}.get(class_name, AnyUrl)(text)
