"""The journal's records. docs/storage.md describes each field. Values in them are encoded, as `codec.py` says."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Literal, NotRequired, Required, TypeAlias, TypedDict

FORMAT = 1  # Of a database's tables and a thread's header
# A record that needs format 2 says so in its kind. The first release does not know that kind, and so refuses its thread
FORMAT_2 = "/2"
MAX_ERROR_CHARS = 2000

Encoded: TypeAlias = Any  # JSON, with tags for the types that JSON lacks
Change: TypeAlias = list[Encoded]  # How a state key changed: see `changes.py`
StoredTask: TypeAlias = str | list[Encoded]  # A node's name, or [name, argument] for a `Send`
StoredWrite: TypeAlias = list[Encoded]  # [key, change], or [key] for a write that became the key's new value
Slot: TypeAlias = int | str | None  # Tells the tasks of one node in one step apart
Metadata: TypeAlias = dict[str, str | int | float | bool]

# Any record, as a back end stores it. It may also have "v", the entries that it adds to the thread's table, and "run"
Record: TypeAlias = Mapping[str, Any]


class HeaderRecord(TypedDict):
    t: Literal["thread"]
    format: int
    epoch: str
    at: int


class CheckpointRecord(TypedDict, total=False):
    """The most frequent record, so it has no "t", and leaves out whatever is empty or unchanged."""

    at: Required[int]  # Milliseconds since the header
    ns: str
    p: int | None  # The parent, if that is not the newest checkpoint in `ns`
    by: Literal["input", "update", "fork"]  # Left out after an ordinary step
    d: dict[str, Change]
    n: list[StoredTask]  # The next step's tasks
    w: list[StoredWrite]  # The writes of a task that was alone in its step
    joins: dict[str, list[str]]
    deferred: list[str]
    m: Metadata
    node: str  # An update's `as_node`
    caller: str
    scope: int
    slots: list[Slot]
    was: dict[str, str]  # By a task's index, the name that its node had when the task began
    context: bool  # The run was given a context


class ResultRecord(TypedDict):
    """Task `i` of checkpoint `c` has finished, with the writes `w` and the routes `g`."""

    t: Literal["result"]
    c: int
    i: int
    w: list[StoredWrite]
    g: list[StoredTask]


class StopRecord(TypedDict):
    """Task `i` of checkpoint `c` has paused or failed."""

    t: Literal["stop"]
    c: int
    i: int
    interrupts: list[Encoded]
    error: NotRequired[str]


class AmendRecord(TypedDict):
    """A `Command` as input has changed the state of checkpoint `c`, or added tasks to it."""

    t: Literal["amend"]
    c: int
    d: dict[str, Change]
    n: list[StoredTask]


class AnswersRecord(TypedDict):
    t: Literal["answers"]
    answers: dict[str, Encoded]


class RetractRecord(TypedDict):
    t: Literal["retract"]
    id: str


class NoteRecord(TypedDict):
    t: Literal["note"]
    key: str
    note: dict[str, Encoded]


def kind_of(record: Record) -> str:
    kind: str = record.get("t", "checkpoint")
    return kind.removesuffix(FORMAT_2)


def is_root_checkpoint(record: Record) -> bool:
    return kind_of(record) == "checkpoint" and "ns" not in record


def completes_input(record: Record) -> bool:
    """Whether a run that wrote this record has taken in all of its input. A fork only prepares the way."""
    return is_root_checkpoint(record) and record.get("by") != "fork"


def name_of_task(task: StoredTask) -> str:
    if isinstance(task, str):
        return task
    name: str = task[0]
    return name
