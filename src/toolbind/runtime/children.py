"""The sub-agents and tool calls that a node, a hook or a tool's body has started, perhaps several at a time.

Their parent is ordinary code, and `gather`, a `TaskGroup` or a thread pool knows nothing of pauses. It hands the parent
the first pause, and cancels the other children or leaves them running. Either would leave effects that the journal
does not know of. So these rules hold, however the children were started:

    1. A parent that pauses or fails first lets each child finish the step that it is in.
    2. From then on no child starts or goes on. It does so when the parent is resumed.
    3. A cancel that a pause has caused does not cut a tool call short.
    4. A child's pause counts even if the parent has caught it, and all the children's questions are asked together.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Protocol, TypeVar

from toolbind.concurrency.drivers import Driver, Work
from toolbind.control import GraphInterrupt, GraphSignal, Interrupt, ParentCommand

T = TypeVar("T")

POLL_SECONDS = 0.005

_TOO_LATE = (
    "The node or tool that started this work has paused or failed, so the work cannot be recorded and does not run. "
    "Work that should outlive its run must start in a fresh contextvars.Context, without the node's config."
)


class EarlierChildren(Protocol):
    """The children of the parent's earlier attempts that it has not come back to in this one."""

    def waiting_questions(self) -> list[Interrupt]: ...

    def warn_if_forgotten(self) -> None: ...


class Children:
    def __init__(self, *, are_recorded: bool) -> None:
        self.is_closed = False
        self.is_paused = False
        self.is_pause_on_its_way = False  # A child's, or the parent's own, which it may yet catch
        self.earlier: EarlierChildren | None = None
        self.lock = threading.Lock()
        self._are_recorded = are_recorded
        self._at_work = 0
        self._questions: dict[str, Interrupt] = {}
        self._handoffs: list[ParentCommand] = []

    # What a child does

    @contextmanager
    def child(self) -> Iterator[None]:
        with self.at_work():
            self.check_open()
            try:
                yield
            except GraphSignal as signal:
                self._add(signal)
                raise

    @contextmanager
    def at_work(self, change: int = 1) -> Iterator[None]:
        """For this long, the parent waits for one more child, or with -1 for one fewer."""
        with self.lock:
            self._at_work += change
        try:
            yield
        finally:
            with self.lock:
                self._at_work -= change

    def check_open(self) -> None:
        if not self.is_closed:
            return
        if not self.is_paused:
            raise RuntimeError(_TOO_LATE)
        pause = GraphInterrupt(list(self._questions.values()))
        pause.add_note(_TOO_LATE)
        raise pause

    def _add(self, signal: GraphSignal) -> None:
        with self.lock:
            self.is_pause_on_its_way = True
            if isinstance(signal, GraphInterrupt):
                self.is_paused = True
                self._questions.update({question.id: question for question in signal.interrupts})
            elif isinstance(signal, ParentCommand) and signal not in self._handoffs:
                self._handoffs.append(signal)

    # What the parent does

    def close(self) -> None:
        with self.lock:
            self.is_closed = True

    async def wait_until_idle(self, driver: Driver) -> None:
        await driver.sleep(0)  # Children that are only scheduled get to start
        while self._at_work:
            await driver.sleep(POLL_SECONDS)

    async def parent_returned(self, driver: Driver) -> None:
        """Children may outlive a parent that has finished, since it will not start them again."""
        if self.is_paused:
            await self._stop(driver)
            raise self._joint_signal()
        if self.earlier:
            self.earlier.warn_if_forgotten()

    async def parent_raised(self, driver: Driver, error: Exception) -> None:
        """Raises what should leave the parent in place of the error, if anything should."""
        signals, failure = _split(error)
        for signal in signals:
            self._add(signal)
        await self._stop(driver)
        if failure is None:
            raise self._joint_signal() from None
        if signals:  # The questions are asked once the failure is mended
            raise failure from None

    async def _stop(self, driver: Driver) -> None:
        self.close()
        if self._are_recorded and self._at_work:
            await self.wait_until_idle(driver)

    def _joint_signal(self) -> GraphSignal:
        if not self.is_paused:
            return ParentCommand.joining(self._handoffs)
        with self.lock:
            questions = self._questions.copy()
        if self.earlier:  # Somebody may hold their ids, and must still be able to answer
            questions.update({question.id: question for question in self.earlier.waiting_questions()})
        return GraphInterrupt(list(questions.values()))


def _split(error: Exception) -> tuple[list[GraphSignal], Exception | None]:
    """The signals in an error, and what is left of it. A `TaskGroup` wraps those of all its tasks in one."""
    if isinstance(error, GraphInterrupt | ParentCommand):
        return [error], None
    if not isinstance(error, ExceptionGroup):
        return [], error
    signals = [signal for each in error.exceptions for signal in _split(each)[0]]
    return signals, error.split((GraphInterrupt, ParentCommand))[1]


async def shielded_if(should_go_on: Callable[[], bool], work: Work[T]) -> T:
    """Await the work. A cancel is raised only once the work has ended, and reaches it unless `should_go_on`."""
    import asyncio

    task = asyncio.ensure_future(work)
    try:
        return await asyncio.shield(task)
    except asyncio.CancelledError:
        if not should_go_on():
            task.cancel()
        await asyncio.gather(task, return_exceptions=True)  # A second cancel does reach it
        raise
