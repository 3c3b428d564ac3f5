"""Which of a node's earlier subgraph runs a call continues.

A node that is resumed starts again from its first line, and calls its sub-agents again, perhaps in another order. Each
run has a number in its scope, from which all its ids derive. The roster is a note in the ledger that lists the runs by
number, each with a digest of its graph and of its input. A call continues the run with the same graph and input.

But an input may hold the time, or a model's words, and a redeploy changes the graph. Starting afresh would then repeat
the run's effects, and ask for each approval for ever. So a call that matches no run may stand in for one:

    it has the same input as an unclaimed run         the graph has changed
    it comes at the same place in the same order      the input has changed, but the job has not (`other_job.py`)

It first waits a moment, in case the run's own caller is just slower. If that caller turns up even later, the node
starts again, and from then on only exact matches count in that scope.
"""

from __future__ import annotations

import time
import warnings
from collections.abc import Callable
from itertools import count
from typing import NamedTuple

from toolbind.concurrency.drivers import Driver
from toolbind.control import GraphInterrupt, Interrupt
from toolbind.engine.subgraph_calls import SubgraphCall, input_digest, stored_input_of
from toolbind.engine.task import Task
from toolbind.engine.task_ids import subgraph_path
from toolbind.journal.thread import Checkpoint
from toolbind.runtime.children import POLL_SECONDS
from toolbind.runtime.scope import Scope
from toolbind.util.values import digest

WAIT_SECONDS = 1.0

_EXACT_ONLY = "exact"


class Claim(NamedTuple):
    number: int
    has_same_input: bool = True


class Roster:
    """One scope's subgraph runs, during one attempt of its node or tool."""

    def __init__(self, task: Task, scope: Scope) -> None:
        self._task = task
        self._path = scope.path
        self._lock = scope.children.lock
        self._key = f"subgraphs/{scope.key_of(scope.path)}"
        note = dict(task.ledger.read(self._key) or {}) if task.ledger else {}
        self._is_exact_only = bool(note.pop(_EXACT_ONLY, False))
        self._listed = {int(number): SubgraphCall(*entry) for number, entry in note.items()}
        self._unclaimed = dict(sorted((self._unlisted_runs() | self._listed).items()))
        self._order = list(self._unclaimed)
        self._new_numbers = (number for number in count() if number not in self._order)
        self._arrivals = count()
        self._is_in_order = True
        self._taken_by_stand_ins: list[SubgraphCall] = []

    @classmethod
    def of(cls, task: Task, scope: Scope) -> Roster:
        children = scope.children
        with children.lock:
            if not isinstance(children.earlier, cls):
                children.earlier = cls(task, scope)
            return children.earlier

    async def claim(self, driver: Driver, call: SubgraphCall, may_continue: Callable[[Checkpoint], bool]) -> Claim:
        """`may_continue` says whether a stand-in should take over the run that has this checkpoint."""
        with self._lock:
            arrival = next(self._arrivals)
            number = next((number for number, earlier in self._unclaimed.items() if call.matches(earlier)), None)
            if number is not None:
                del self._unclaimed[number]
                self._is_in_order &= self._order[arrival : arrival + 1] == [number]
                return Claim(number)
        if any(map(call.matches, self._taken_by_stand_ins)):
            await self._restart_task(driver)

        with self._lock:
            number = self._run_to_stand_in_for(call, arrival)
        head = None if number is None else self._head_of(number)
        if head and not may_continue(head):
            number = None
        if number is not None and not self._taken_by_stand_ins:  # The first stand-in waits for all
            await self._wait_for_own_caller(driver, call, arrival, number)
        with self._lock:
            if number is not None and number != self._run_to_stand_in_for(call, arrival):
                number = self._run_with_same_input(call)  # Another stand-in may have been first
            if number is None:
                return Claim(next(self._new_numbers))
            earlier = self._unclaimed.pop(number)
            self._taken_by_stand_ins.append(earlier)
            return Claim(number, has_same_input=earlier.input == call.input)

    async def list_run(self, driver: Driver, number: int, call: SubgraphCall) -> None:
        """Call it before the run with this number takes the call's input in."""
        if self._task.ledger and self._listed.get(number) != call:
            await self._task.ledger.write(driver, self._key, {str(number): list(call)})

    # Stand-ins

    def _run_with_same_input(self, call: SubgraphCall) -> int | None:
        for number, earlier in self._unclaimed.items():
            if call.may_be(earlier) and earlier.input == call.input:
                return number
        return None

    def _run_to_stand_in_for(self, call: SubgraphCall, arrival: int) -> int | None:
        if self._is_exact_only:
            return None
        number = self._run_with_same_input(call)
        if number is not None or not self._is_in_order or arrival >= len(self._order):
            return number
        earlier = self._unclaimed.get(self._order[arrival])
        if earlier is None or not call.may_be(earlier):
            return None
        # After a failure, with nothing left half done, other input is new work: the next item of a queue, say
        is_retracing = self._task.was_paused or any(head.tasks for head in self._unclaimed_heads())
        return self._order[arrival] if is_retracing else None

    async def _wait_for_own_caller(self, driver: Driver, call: SubgraphCall, arrival: int, number: int) -> None:
        deadline = time.monotonic() + WAIT_SECONDS
        while time.monotonic() < deadline:
            await driver.sleep(POLL_SECONDS)
            with self._lock:
                if number != self._run_to_stand_in_for(call, arrival):
                    return

    async def _restart_task(self, driver: Driver) -> None:
        assert self._task.ledger is not None
        await self._task.ledger.write(driver, self._key, {_EXACT_ONLY: True})
        self._task.must_restart = True
        raise GraphInterrupt  # As a pause, it leaves the tools around this call free to start again

    # The runs that no call has claimed

    def waiting_questions(self) -> list[Interrupt]:
        writer = self._task.step.writer
        if writer is None:
            return []
        with self._lock:
            heads = self._unclaimed_heads()
        return [question for head in heads for question in writer.thread.unanswered(head)]

    def warn_if_forgotten(self) -> None:
        writer = self._task.step.writer
        if writer and any(map(writer.thread.has_called_tools, self._unclaimed_heads())):
            warnings.warn(
                f"An earlier attempt of the node {self._task.node.name!r} ran a sub-agent that called tools, and this "
                "attempt did not call it with the same input. If that was the same job, its effects may have repeated.",
                stacklevel=2,
            )

    def _unclaimed_heads(self) -> list[Checkpoint]:
        return list(filter(None, map(self._head_of, self._unclaimed)))

    def _head_of(self, number: int) -> Checkpoint | None:
        writer = self._task.step.writer
        if writer is None:
            return None
        return writer.thread.subgraph_heads.get(digest(self._task.id + subgraph_path(self._path, number)))

    def _unlisted_runs(self) -> dict[int, SubgraphCall]:
        """The first release kept no roster. Its runs are known by the input in their first checkpoint."""
        runs = {}
        writer = self._task.step.writer
        for number in count():
            if number in self._listed:
                continue
            head = self._head_of(number)
            if writer is None or head is None:
                break
            runs[number] = SubgraphCall(name=None, graph=None, input=input_digest(stored_input_of(writer.thread, head)))
        return runs
