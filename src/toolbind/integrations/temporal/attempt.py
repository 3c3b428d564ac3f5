"""One worker's attempt at a run: it goes on from wherever earlier attempts stopped.

The attempt holds the thread's lease from before it looks at the journal until after it has stored the outcome.
It ends in one of two ways. Either the run has an outcome, which may be an error, or the attempt raises
`RunUnfinishedError`, and Temporal starts another.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Mapping
from contextlib import aclosing
from typing import TypeVar

from toolbind.concurrency.drivers import ASYNC, Work
from toolbind.control import INTERRUPT
from toolbind.databases.postgres import DatabaseDownError
from toolbind.engine.options import RunOptions
from toolbind.engine.run import Run
from toolbind.engine.stream import Event, Sink
from toolbind.errors import StorageError, ThreadBusyError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.graph.sources import GraphSource
from toolbind.integrations.temporal.events import EventPublisher
from toolbind.integrations.temporal.records import Outcome, Request, decode_request, encode_outcome
from toolbind.integrations.temporal.relay import Claim, Relay
from toolbind.integrations.temporal.takeover import CONTINUE, reached_breakpoint, remaining_request
from toolbind.integrations.temporal.workflow import RunCancelledError, TemporalError
from toolbind.journal.leases import Lease
from toolbind.journal.thread import Thread
from toolbind.journal.timeline import Timeline
from toolbind.runtime.observe import observing

T = TypeVar("T")

MAX_STALLS = 5

_UNCLAIMED = 0  # The attempt number of a run that no worker has begun
_BREAKPOINT_EVENT: Event = ((), "updates", {INTERRUPT: ()})

log = logging.getLogger("toolbind.worker")


class RunUnfinishedError(Exception):
    """The run needs another attempt."""


class Attempt:
    def __init__(self, graphs: Mapping[str | None, GraphSource], relay: Relay, thread_id: str, run_id: str) -> None:
        self._graphs = graphs
        self._relay = relay
        self._journal = relay.saver.journal
        self._thread_id = thread_id
        self._run_id = run_id
        self._is_handing_over = False
        self._is_cancelled = False
        self._interruption = asyncio.Event()

    def hand_over_after_step(self) -> None:
        """Stop before the next step, for another worker to go on. It works from any thread."""
        self._is_handing_over = True

    def hand_over_now(self) -> None:
        """Stop in mid-step, for another worker to go on. Call it on the attempt's loop."""
        self._interruption.set()

    def cancel(self) -> None:
        """Stop in mid-step, for good. Call it on the attempt's loop."""
        self._is_cancelled = True
        self._interruption.set()

    async def perform(self) -> BaseException | None:
        """Store the run's outcome, and return the error that it ended with, if any."""
        leases = self._journal.leases
        taking = await self._until_interrupted(leases.take(ASYNC, self._thread_id, self._relay.saver.lock_timeout))
        try:
            lease = taking.result()
        except asyncio.CancelledError:
            raise RunUnfinishedError("The worker stopped waiting for the thread.") from None
        except ThreadBusyError as error:
            # Only a run that has never begun gives up. For any other, the relay refuses this outcome
            await self._store_outcome(_UNCLAIMED, encode_outcome({"error": error}))
            return error
        try:
            return await self._claim_and_run(lease)
        finally:
            await ASYNC.call(leases.release, lease)

    async def _claim_and_run(self, lease: Lease) -> BaseException | None:
        thread = await self._journal.load_with(ASYNC, self._thread_id)
        progress = len(thread.checkpoints)
        claim = await ASYNC.call(self._relay.claim, self._run_id, self._thread_id, lease.owner, progress)
        if claim is None:
            if await ASYNC.call(self._relay.is_open, self._run_id):
                raise RunUnfinishedError("The lease was lost.")
            return None

        publisher = EventPublisher(self._relay, self._run_id, claim.attempt)
        running = await self._until_interrupted(self._run(lease, thread, claim, publisher))
        await publisher.flush()
        error = self._error_of(running)
        _raise_if_unfinished(lease, error)
        if error is None:
            await self._store_outcome(claim.attempt, running.result())
        else:
            await self._store_outcome(claim.attempt, encode_outcome({"error": error}))
        return error

    async def _until_interrupted(self, work: Work[T]) -> asyncio.Task[T]:
        """The work, as a task that has ended. An interruption cancels it."""
        task = asyncio.create_task(work)
        interrupted = asyncio.create_task(self._interruption.wait())
        await asyncio.wait([task, interrupted], return_when=asyncio.FIRST_COMPLETED)
        interrupted.cancel()
        if not task.done():
            task.cancel()
            await asyncio.wait([task])
        return task

    def _error_of(self, running: asyncio.Task[str]) -> BaseException | None:
        if not running.cancelled():
            return running.exception()
        if self._interruption.is_set() and not self._is_cancelled:
            return RunUnfinishedError("The worker stopped.")
        return RunCancelledError.of(self._thread_id)

    async def _store_outcome(self, attempt: int, outcome: str) -> None:
        if not await ASYNC.call(self._relay.finish, self._run_id, attempt, outcome):
            raise RunUnfinishedError("Another attempt has the run.")

    async def _run(self, lease: Lease, thread: Thread, claim: Claim, publisher: EventPublisher) -> str:
        """Returns the outcome encoded, so that a result which cannot be sent fails the run like any other error."""
        if claim.stalls >= MAX_STALLS:
            raise TemporalError(
                f"The run on the thread {self._thread_id!r} lost its worker {claim.stalls} times in one step, "
                "so it was given up. Look in the workers' logs for a node that crashes its process."
            )
        request = await self._read_request(claim)
        async with self._source_for(request).open(request["config"]) as graph:
            run = Run(graph, self._run_options(request, lease))
            return await self._go_on(graph, run, request, thread, claim, publisher)

    def _source_for(self, request: Request) -> GraphSource:
        name = request["config"]["configurable"].get("graph_id")
        source = self._graphs.get(name) or self._graphs.get(None)
        if source is None and name is None and len(self._graphs) == 1:
            [source] = self._graphs.values()
        if source is None:
            known = ", ".join(each.name for each in self._graphs.values())
            raise TemporalError(f"The run's graph_id is {name!r}, and the worker has these graphs: {known}.")
        return source

    async def _go_on(
        self,
        graph: CompiledStateGraph,
        run: Run,
        request: Request,
        thread: Thread,
        claim: Claim,
        publisher: EventPublisher,
    ) -> str:
        program = graph.program
        if request["input"] is CONTINUE and reached_breakpoint(program, run.breakpoints, thread, claim.began):
            # Going on would pass the breakpoint with nobody having asked
            values = program.channels.start(thread.values(thread.heads[""].versions))
            output = program.output.pick(values)
            if "updates" in request["modes"]:
                publisher.put(_BREAKPOINT_EVENT)
        else:
            await _execute(run, request["input"], publisher)
            output = run.output
        if request["modes"]:
            return encode_outcome(Outcome())
        return encode_outcome(Outcome(output=output, interrupts=run.interrupts))

    async def _read_request(self, claim: Claim) -> Request:
        """The request, less what earlier attempts have carried out."""
        request = decode_request(claim.request)
        if claim.attempt == 1:
            return request
        log.info("Taking over the thread %r (attempt %d)", self._thread_id, claim.attempt)
        records = await ASYNC.call(self._journal.backend.read, self._thread_id, claim.began)
        written = [record for record in records if record.get("run") == self._run_id]
        return remaining_request(request, written)

    def _run_options(self, request: Request, lease: Lease) -> RunOptions:
        sink = None
        if request["modes"]:
            sink = Sink(request["modes"], request["subgraphs"])
        given = request["options"]
        return RunOptions(
            request["config"],
            context=given.get("context"),
            interrupt_before=given.get("interrupt_before"),
            interrupt_after=given.get("interrupt_after"),
            sink=sink,
            lease=lease,
            run_id=self._run_id,
            should_stop=lambda: self._is_handing_over,
        )


async def _execute(run: Run, input: object, publisher: EventPublisher) -> None:
    with observing(Timeline()):
        async with aclosing(run.execute(ASYNC, input)) as events:
            async for event in events:
                publisher.put(event)
    if run.was_stopped:
        raise RunUnfinishedError("The worker handed the run over.")


def _raise_if_unfinished(lease: Lease, error: BaseException | None) -> None:
    """Trouble with the worker, the lease or the database is not the run's outcome."""
    if isinstance(error, RunUnfinishedError | DatabaseDownError):
        raise RunUnfinishedError(str(error))
    # A node may have caught the error of a failed append, so the lease is asked too
    if isinstance(lease.failure, ThreadBusyError | DatabaseDownError):
        if isinstance(error, StorageError):
            raise RunUnfinishedError(str(error))
        raise RunUnfinishedError("The lease was lost.")
