"""What the protocol answers with. `select` can leave out any key, so none is required."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

from typing_extensions import TypedDict

from toolbind.errors import did_you_mean
from toolbind.server.errors import ApiError
from toolbind.server.protocol.bodies import RunStatus, ThreadStatus
from toolbind.util.values import JsonObject


class AssistantObject(TypedDict, total=False):
    assistant_id: str
    graph_id: str
    name: str
    description: str | None
    config: JsonObject
    context: JsonObject
    metadata: JsonObject
    version: int
    created_at: str
    updated_at: str


class InterruptObject(TypedDict, total=False):
    id: str
    value: Any
    response_schema: JsonObject


class CheckpointObject(TypedDict, total=False):
    thread_id: str
    checkpoint_ns: str
    checkpoint_id: str | None
    checkpoint_map: JsonObject


class TaskObject(TypedDict, total=False):
    id: str
    name: str
    path: Sequence[Any]
    error: str | None
    interrupts: list[InterruptObject]
    checkpoint: CheckpointObject | None  # Of its subgraph
    state: Mapping[str, Any] | None
    result: Any


class StateObject(TypedDict, total=False):
    values: Any
    next: Sequence[str]
    tasks: list[TaskObject]
    interrupts: list[InterruptObject]
    metadata: JsonObject | None
    created_at: str | None
    checkpoint: CheckpointObject | None
    parent_checkpoint: CheckpointObject | None
    checkpoint_id: str | None
    parent_checkpoint_id: str | None


class ThreadObject(TypedDict, total=False):
    thread_id: str
    created_at: str
    updated_at: str
    state_updated_at: str
    metadata: JsonObject
    status: ThreadStatus
    config: JsonObject
    context: JsonObject
    values: Any
    error: str | None
    interrupts: dict[str, list[InterruptObject]]  # By task


class RunObject(TypedDict, total=False):
    run_id: str
    thread_id: str
    assistant_id: str
    status: RunStatus
    metadata: JsonObject
    kwargs: JsonObject  # Empty, since a run's request is not kept
    multitask_strategy: str
    created_at: str
    updated_at: str


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="microseconds")


def selected(whole: Mapping[str, object], names: Sequence[str]) -> Mapping[str, object]:
    """Only these fields, if any are named. `values.KEY` names one key of the state."""
    if not names:
        return whole
    part: JsonObject = {}
    for name in sorted(names, reverse=True):  # So that "values" replaces its keys
        field, _, key = name.partition(".")
        values = whole.get("values")
        if field not in whole or (key and field != "values"):
            raise ApiError(422, "bad_body", f"select: {name!r:.80} is not implemented.{did_you_mean(name, whole)}")
        if not key:
            part[field] = whole[field]
        elif isinstance(values, dict) and key in values:
            part.setdefault("values", {})[key] = values[key]
    return part


def contains(whole: object, part: object) -> bool:
    """Whether JSON data has all that `part` has, at any depth, as a search means it."""
    if isinstance(part, dict):
        return isinstance(whole, dict) and all(key in whole and contains(whole[key], part[key]) for key in part)
    if isinstance(part, list):
        return isinstance(whole, list) and all(any(contains(each, item) for each in whole) for item in part)
    return whole == part


def page_headers(offset: int, limit: int, found: int, is_complete: bool = True) -> dict[str, str]:
    headers = {"x-pagination-total": str(found)} if is_complete else {}
    if found > offset + limit:
        headers["x-pagination-next"] = str(offset + limit)
    return headers
