"""After a pause or a crash a script starts again from its first line, and the journal answers its finished calls.

That is safe only if it makes the same calls as before. A script's course depends on nothing but its calls' results,
the clock and `random`. So before each round of calls, a note records those calls and the clock's readings since the
round before. The first note also has the seed. A replay is given the same readings and seed, and each of its rounds
is compared with the note. Readings after the last note have led to no call, so they may be taken afresh.

A note is written before its calls start, so the flush of the first start puts it on the disk too.
"""

from __future__ import annotations

import os
import time
from collections.abc import Sequence

from toolbind.agents.middleware.code_mode.report import describe_call
from toolbind.concurrency.drivers import Driver
from toolbind.messages.calls import ToolCall
from toolbind.runtime.ledger import Ledger, Note, RunLedger
from toolbind.tools.keys import call_label


class DivergedError(Exception):
    """The script did not do what it had done before."""


class Replay:
    def __init__(self, ledger: Ledger | None, key: str) -> None:
        self._ledger = ledger or RunLedger()
        self._key = key
        self._round = 0
        self._readings: list[float] = []
        self._note = self._read(0)
        self.seed: str = self._note["seed"] if self._note else os.urandom(16).hex()

    @property
    def is_behind(self) -> bool:
        """Whether an earlier attempt came further than this."""
        return self._note is not None

    def read_clock(self) -> float:
        if self._note is None:
            reading = time.time()
        elif len(self._readings) < len(self._note["clock"]):
            reading = self._note["clock"][len(self._readings)]
        else:
            raise DivergedError
        self._readings.append(reading)
        return reading

    async def begin_round(self, driver: Driver, calls: Sequence[ToolCall]) -> None:
        """Record the calls, or check them against the record."""
        labels = [call_label(call["name"], call["args"]) for call in calls]
        if self._note is None:
            note = {"calls": labels, "shown": list(map(describe_call, calls)), "clock": self._readings}
            seed = {} if self._round else {"seed": self.seed}
            await self._ledger.write(driver, self._key_of(self._round), {**note, **seed})
        elif self._note["calls"] != labels:
            raise DivergedError
        self._round += 1
        self._readings = []
        self._note = self._read(self._round)

    def calls_not_reached(self) -> list[str]:
        """Those that an earlier attempt came to, and this one has not."""
        calls = []
        number = self._round
        note = self._note
        while note is not None:
            calls += note["shown"]
            number += 1
            note = self._read(number)
        return calls

    def _key_of(self, number: int) -> str:
        return f"script/{self._key}/{number}"

    def _read(self, number: int) -> Note | None:
        return self._ledger.read(self._key_of(number))
