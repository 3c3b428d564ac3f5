"""Paths such as `notes[*].text`, which pick the texts of a value that are embedded."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TypeAlias

WHOLE_VALUE = "$"

# A field's name, a position in a list, None for every member, or a group of paths
Step: TypeAlias = "str | int | tuple[Steps, ...] | None"
Steps: TypeAlias = tuple[Step, ...]

_STEP = re.compile(r"\[(?P<position>-?\d+|\*)\]|\.?\{(?P<group>[^{}]+)\}|(?:^|\.)(?P<name>[^.\[\]{}]+)")


def check_fields(fields: object) -> list[str]:
    if not isinstance(fields, list | tuple) or not all(isinstance(path, str) for path in fields):
        raise TypeError(f"The fields to embed are a list of paths, such as ['title', 'notes[*]'], not {fields!r:.200}.")
    for path in fields:
        _parse(path)
    return list(fields)


def texts_in(value: object, fields: Iterable[str]) -> list[str]:
    """Each distinct text once. What is missing, null or blank gives none: some providers refuse an empty text."""
    found = [part for path in fields for part in _follow(value, _parse(path))]
    texts = [_as_text(part) for part in found if part is not None]
    return [text for text in dict.fromkeys(texts) if text.strip()]


@lru_cache(maxsize=256)
def _parse(path: str) -> Steps:
    if path == WHOLE_VALUE:
        return ()
    rest = path.removeprefix(f"{WHOLE_VALUE}.")
    matches = list(_STEP.finditer(rest))
    if not matches or "".join(match[0] for match in matches) != rest:
        raise ValueError(f"{path!r} is not a path. Write one like 'a.b', 'a[0]', 'a[*].b', 'a.{{b,c}}' or '$'.")
    return tuple(_step_of(match) for match in matches)


def _step_of(match: re.Match[str]) -> Step:
    if match["group"]:
        return tuple(_parse(path.strip()) for path in match["group"].split(","))
    if "*" in (match["name"], match["position"]):
        return None
    return match["name"] or int(match["position"])


def _follow(value: object, steps: Steps) -> Iterator[object]:
    if not steps:
        yield value
        return
    for part in _take(value, steps[0]):
        yield from _follow(part, steps[1:])


def _take(value: object, step: Step) -> Iterable[object]:
    match step, value:
        case tuple(), _:
            return [part for steps in step for part in _follow(value, steps)]
        case None, dict():
            return value.values()
        case None, list():
            return value
        case str(), dict() if step in value:
            return [value[step]]
        case int(), list() if -len(value) <= step < len(value):
            return [value[step]]
    return []


def _as_text(part: object) -> str:
    if isinstance(part, dict | list):
        return json.dumps(part, sort_keys=True, ensure_ascii=False)
    return str(part)
