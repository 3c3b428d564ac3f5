"""The shapes in which a run's result and its events reach the caller, wherever the graph ran."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Generic, NotRequired, TypeAlias, TypedDict

from typing_extensions import TypeVar

from toolbind.control import INTERRUPT, Interrupt
from toolbind.engine.events import with_interrupts
from toolbind.engine.state import Shape
from toolbind.engine.stream import MODES, Event, Mode, Namespace
from toolbind.errors import did_you_mean
from toolbind.util.ignored import warn_ignored

Value = TypeVar("Value", default=Any)
StreamMode: TypeAlias = Mode | Sequence[Mode] | None


@dataclass(frozen=True)
class GraphOutput(Generic[Value]):
    """What `invoke(version="v2")` returns."""

    value: Value
    interrupts: tuple[Interrupt, ...] = ()


class StreamPart(TypedDict):
    """What `stream(version="v2")` yields."""

    type: Mode
    ns: Namespace
    data: Any
    interrupts: NotRequired[tuple[Interrupt, ...]]


def as_result(shape: Shape, output: Any, interrupts: list[Interrupt], version: str) -> object:
    if version != "v2":
        _check_version(version)
        return with_interrupts(output, interrupts)
    if not shape.is_dict:
        output = shape.schema(**output)
    return GraphOutput(output, tuple(interrupts))


class StreamFormat:
    """The modes that a caller asked for, and how it wants each event."""

    def __init__(self, stream_mode: StreamMode, subgraphs: bool, version: str) -> None:
        self.subgraphs = subgraphs
        self.version = version
        _check_version(version)
        self.is_single = isinstance(stream_mode, str | None)
        self.modes: list[Mode] = [stream_mode or "updates"] if isinstance(stream_mode, str | None) else [*stream_mode]
        for mode in self.modes:
            if mode not in MODES:
                raise ValueError(f"stream_mode {mode!r} is not one of {', '.join(MODES)}.{did_you_mean(mode, MODES)}")

    def show(self, event: Event) -> object:
        ns, mode, data = event
        if self.version == "v2":
            return _as_part(ns, mode, data)
        if self.subgraphs:
            return (ns, data) if self.is_single else event
        return data if self.is_single else (mode, data)


def _check_version(version: str) -> None:
    if version not in ("v1", "v2", None):
        warn_ignored(f"version={version!r}", "there are only 'v1' and 'v2', and the output has the form of 'v1'")


def _as_part(ns: Namespace, mode: Mode, data: object) -> StreamPart:
    if mode != "values":
        return {"type": mode, "ns": ns, "data": data}
    interrupts = ()
    if isinstance(data, dict):
        data = dict(data)
        interrupts = data.pop(INTERRUPT, ())
    return {"type": mode, "ns": ns, "data": data, "interrupts": interrupts}
