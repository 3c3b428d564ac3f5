"""Small helpers for plain data: copies, ids, fingerprints and strict JSON."""

from __future__ import annotations

import itertools
import json
import math
import os
from hashlib import blake2b
from typing import Any, NoReturn, TypeAlias, TypeVar

T = TypeVar("T")
JsonObject: TypeAlias = dict[str, Any]  # From outside, so its values may have any shape

AUTO_ID = "tb_"  # Starts every id that toolbind gave, and not a provider or the program

_id_prefix = ""
_id_counter = itertools.count()


def _reseed() -> None:
    global _id_prefix
    _id_prefix = AUTO_ID + os.urandom(10).hex()


_reseed()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reseed)


def new_id() -> str:
    """A unique id, twenty times cheaper than a UUID."""
    return f"{_id_prefix}{next(_id_counter):x}"


def new_call_id() -> str:
    return "call_" + os.urandom(12).hex()


def digest(text: str) -> str:
    """32 hex digits that identify a text."""
    return blake2b(text.encode("utf-8", "surrogatepass"), digest_size=16).hexdigest()


def clone(value: Any) -> Any:
    """Copy nested dicts and lists, and share everything else."""
    kind = type(value)
    if kind is dict:
        # The test saves a call for each string, and most values are strings
        return {key: item if type(item) is str else clone(item) for key, item in value.items()}
    if kind is list:
        return [clone(item) for item in value]
    return value


def as_list(value: T | list[T]) -> list[T]:
    """For an argument or a result that is one thing, or a list of them."""
    if isinstance(value, list):
        return value
    return [value]


def to_plain(value: object) -> object:
    """The `default=` of JSON meant for a model or a person: nothing is refused, and types are not kept."""
    if hasattr(value, "model_dump") and not isinstance(value, type):
        return value.model_dump()
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)
    from pydantic_core import to_jsonable_python

    try:
        return to_jsonable_python(value, fallback=str)
    except ValueError:
        return str(value)


to_json = json.JSONEncoder(ensure_ascii=False, default=to_plain).encode
canonical_json = json.JSONEncoder(sort_keys=True, separators=(",", ":"), default=to_plain).encode


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) != len(pairs):
        seen = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {key!r} appears twice")
            seen.add(key)
    return result


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


def _finite(text: str) -> float:
    number = float(text)
    if not math.isfinite(number):
        _refuse_constant(text[:40])
    return number


_strict = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=_refuse_constant, parse_float=_finite)


def strict_json(text: str) -> Any:
    """Parse JSON that has exactly one reading: no repeated key, no NaN. Raises `ValueError`."""
    try:
        return _strict.decode(text)
    except RecursionError:
        raise ValueError("the value is nested too deeply") from None
