"""The sub-agents and tool calls that a node, a hook or a tool's body has started, perhaps several at a time.

Their parent is ordinary code, and `gather`, a `TaskGroup` or a thread pool knows nothing of pauses. It hands the parent
the first pause, and cancels the other children or leaves them running. Either would leave effects that the journal
does not know of. So these rules hold, however the children were started:

    1. A parent that pauses or fails first lets each child finish the step that it is in.
    2. From then on no child starts or goes on. It does so when the parent is resumed.
    3. A child's pause counts even if the parent has caught it, and all the children's questions are asked together.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from typing import Protocol, TypeVar

from toolbind.concurrency.drivers import Driver, Work
from toolbind.control import GraphInterrupt, Interrupt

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
    def __init__(self) -> None:
        self.is_closed = False
        self.is_paused = False
        self.earlier: EarlierChildren | None = None
        self.lock = threading.Lock()
        self._at_work = 0
        self._questions: dict[str, Interrupt] = {}

    # What a child does

    async def run(self, driver: Driver, work: Callable[[], Work[T]]) -> T:
        self.start()
        try:
            return await work()
        except GraphInterrupt as pause:
            self.add_pause(pause)
        finally:
            self.stop_work()
        raise await self.pause_for_parent(driver)

    def start(self) -> None:
        with self.lock:
            self.check_open()
            self._at_work += 1

    def check_open(self) -> None:
        if not self.is_closed:
            return
        if not self.is_paused:
            raise RuntimeError(_TOO_LATE)
        pause = GraphInterrupt(list(self._questions.values()))
        pause.add_note(_TOO_LATE)
        raise pause

    def resume_work(self) -> None:
        with self.lock:
            self._at_work += 1

    def stop_work(self) -> None:
        with self.lock:
            self._at_work -= 1

    def add_pause(self, pause: GraphInterrupt) -> None:
        with self.lock:
            self.is_paused = True
            self._questions.update({question.id: question for question in pause.interrupts})

    async def pause_for_parent(self, driver: Driver) -> GraphInterrupt:
        """What a paused child raises. An async one waits for its siblings, which a `TaskGroup` would then cancel."""
        if driver.is_async:
            await self.close_when_idle(driver)
        return self._joint_pause()

    # What the parent does

    async def close_when_idle(self, driver: Driver) -> None:
        await driver.sleep(0)  # Children that are only scheduled get to start
        while True:
            with self.lock:
                if not self._at_work:
                    self.is_closed = True
                    return
            await driver.sleep(POLL_SECONDS)

    async def parent_returned(self, driver: Driver) -> None:
        """Children may outlive a parent that has finished, since it will not start them again."""
        if self.is_paused:
            await self._stop(driver)
            raise self._joint_pause()
        if self.earlier:
            self.earlier.warn_if_forgotten()

    async def parent_raised(self, driver: Driver, error: BaseException) -> None:
        """Raises the joint pause if the error is a pause. Otherwise the caller raises the error."""
        if not isinstance(error, Exception):  # A cancel or Ctrl-C waits for nothing
            self.is_closed = True
            return
        pause = as_pause(error)
        if pause:
            self.add_pause(pause)
        await self._stop(driver)
        if pause:
            raise self._joint_pause() from None

    async def _stop(self, driver: Driver) -> None:
        with self.lock:
            self.is_closed = True
        while self._at_work:
            await driver.sleep(POLL_SECONDS)

    def _joint_pause(self) -> GraphInterrupt:
        with self.lock:
            questions = self._questions.copy()
        if self.earlier:  # Somebody may hold their ids, and must still be able to answer
            questions.update({question.id: question for question in self.earlier.waiting_questions()})
        return GraphInterrupt(list(questions.values()))


def as_pause(error: Exception) -> GraphInterrupt | None:
    """A `TaskGroup` wraps the pauses of its tasks, and they must not count as a failure."""
    if isinstance(error, GraphInterrupt):
        return error
    if not isinstance(error, ExceptionGroup):
        return None
    questions = {}
    for pause in map(as_pause, error.exceptions):
        if pause is None:
            return None
        questions.update({question.id: question for question in pause.interrupts})
    return GraphInterrupt(list(questions.values()))
