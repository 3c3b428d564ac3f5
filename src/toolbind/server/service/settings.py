"""The limits of a server, and what it does with new input for a thread that waits."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

WhenWaiting: TypeAlias = Literal["replace", "refuse", "queue"]

MAX_QUEUED_PER_THREAD = 100


@dataclass(frozen=True)
class Settings:
    max_runs: int = 500  # At work in this process. Further runs are queued
    max_queued: int = 1000  # In the whole database
    max_streams: int = 1000  # Requests to this process that follow a run or wait for one
    keep_events: float = 3600  # Seconds after a run's end
    when_waiting: WhenWaiting = "replace"

    def __post_init__(self) -> None:
        for name, least in {"max_runs": 1, "max_queued": 0, "max_streams": 1, "keep_events": 1}.items():
            if not getattr(self, name) >= least:  # Written so, it refuses NaN too
                raise ValueError(f"{name} must be at least {least}, not {getattr(self, name)!r}.")
        if self.when_waiting not in get_args(WhenWaiting):
            raise ValueError(f"when_waiting is 'replace', 'refuse' or 'queue', not {self.when_waiting!r}.")
