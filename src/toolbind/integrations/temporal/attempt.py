"""One worker's attempt at a run: it goes on from wherever earlier attempts stopped.

The attempt holds the thread's lease from before it looks at the journal until after it has stored the outcome.
A run's first records carry its id, so the journal itself says how much of the input has arrived.
"""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Coroutine
from contextlib import aclosing, suppress
from functools import partial
from itertools import count
from typing import Any

from toolbind.concurrency.drivers import ASYNC
from toolbind.control import END, INTERRUPT, Command
from toolbind.databases.postgres import DatabaseDownError
from toolbind.engine.options import RunOptions
from toolbind.engine.run import Run
from toolbind.engine.stream import Sink
from toolbind.errors import StorageError, ThreadBusyError
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.graph.subgraphs import program_at
from toolbind.integrations.temporal.relay import Claim, Relay
from toolbind.integrations.temporal.wire import Wire
from toolbind.integrations.temporal.workflow import RunCancelledError, TemporalError
from toolbind.journal.leases import Lease
from toolbind.journal.records import Record, completes_input, is_root_checkpoint
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.journal.timeline import Timeline
from toolbind.runtime.observe import observing

MAX_STALLS = 5
BATCH_SECONDS = 0.02

_PAUSED = ((), "updates", {INTERRUPT: ()})
log = logging.getLogger("toolbind.worker")


class Unfinished(Exception):
    """The run needs another attempt."""


class Attempt:
    def __init__(self, graph: CompiledStateGraph, relay: Relay, thread_id: str, run_id: str) -> None:
        self.graph, self.relay, self.journal = graph, relay, relay.saver.journal
        self.thread_id, self.run_id = thread_id, run_id
        self.leaving = False  # Set from outside: stop before the next step
        self._cancelled = False
        self._interruption = asyncio.Event()

    def interrupt(self, cancel: bool) -> None:
        """Stop in mid-step: for good, or for another worker to go on. Call it on the attempt's loop."""
        self._cancelled |= cancel
        self._interruption.set()

    async def perform(self) -> BaseException | None:
        """Store the run's outcome, and return the error that it ended with, if any."""
        taking = await self._unless_interrupted(
            self.journal.leases.take(ASYNC, self.thread_id, self.relay.saver.lock_timeout)
        )
        try:
            lease = taking.result()
        except asyncio.CancelledError:
            raise Unfinished("The worker stopped waiting for the thread.") from None
        except ThreadBusyError as error:
            return await self._finish(0, error)  # Only a run that has never begun gives up
        try:
            thread = await self.journal.load_with(ASYNC, self.thread_id)
            claim = await ASYNC.call(
                self.relay.claim, self.run_id, self.thread_id, lease.owner, len(thread.checkpoints)
            )
            if claim:
                return await self._advance(lease, thread, claim)
            if await ASYNC.call(self.relay.is_open, self.run_id):
                raise Unfinished("The lease was lost.")
            return None
        finally:
            await ASYNC.call(self.journal.leases.release, lease)

    async def _unless_interrupted(self, work: Coroutine[Any, Any, Any]) -> asyncio.Task[Any]:
        """The work, as a task that has ended."""
        task, waiter = asyncio.create_task(work), asyncio.create_task(self._interruption.wait())
        await asyncio.wait([task, waiter], return_when=asyncio.FIRST_COMPLETED)
        waiter.cancel()
        if task.cancel():
            await asyncio.wait([task])
        return task

    async def _advance(self, lease: Lease, thread: Thread, claim: Claim) -> BaseException | None:
        stream = _Stream(self.relay, self.run_id, claim.attempt)
        running = await self._unless_interrupted(self._run(lease, thread, claim, stream))
        await stream.flush()
        if running.cancelled() and self._interruption.is_set() and not self._cancelled:
            raise Unfinished("The worker stopped.")
        outcome = RunCancelledError.of(self.thread_id) if running.cancelled() else running.exception()
        is_lease_lost = isinstance(lease.failure, ThreadBusyError | DatabaseDownError)
        if is_lease_lost or isinstance(outcome, Unfinished | DatabaseDownError):
            raise Unfinished(str(outcome) if isinstance(outcome, Unfinished | StorageError) else "The lease was lost.")
        return await self._finish(claim.attempt, running.result() if outcome is None else outcome)

    async def _finish(self, attempt: int, outcome: str | BaseException) -> BaseException | None:
        error = outcome if isinstance(outcome, BaseException) else None
        text = outcome if isinstance(outcome, str) else Wire().dumps({"error": outcome}, "The error")
        if not await ASYNC.call(self.relay.finish, self.run_id, attempt, text):
            raise Unfinished("Another attempt has the run.")
        return error

    async def _run(self, lease: Lease, thread: Thread, claim: Claim, stream: _Stream) -> str:
        if claim.stalls >= MAX_STALLS:
            raise TemporalError(
                f"The run on the thread {self.thread_id!r} lost its worker {claim.stalls} times in one step, so it was "
                "given up. Look in the workers' logs for a node that crashes its process."
            )
        request = Wire().loads(claim.request)
        input, config, modes = request["input"], request["config"], request["modes"]
        if claim.attempt > 1:
            log.info("Taking over the thread %r (attempt %d)", self.thread_id, claim.attempt)
            records = await ASYNC.call(self.journal.backend.read, self.thread_id, claim.began)
            input = _still_to_deliver(input, config, [each for each in records if each.get("run") == self.run_id])
        given = request["options"]
        options = RunOptions(
            config,
            sink=Sink(modes, request["subgraphs"]) if modes else None,
            lease=lease,
            run_id=self.run_id,
            should_stop=lambda: self.leaving,
            context=given.get("context"),
            interrupt_before=given.get("interrupt_before"),
            interrupt_after=given.get("interrupt_after"),
        )
        run = Run(self.graph, options)
        if input is _GO_ON and self._is_at_breakpoint(run, thread, claim.began):
            program = self.graph.program
            output = program.output.pick(program.channels.start(thread.values(thread.heads[""].versions)))
            if "updates" in modes:
                stream.put(_PAUSED)
        else:
            with observing(Timeline()):
                async with aclosing(run.execute(ASYNC, input)) as events:
                    async for event in events:
                        stream.put(event)
            if run.was_stopped:
                raise Unfinished("The worker handed the run over.")
            output = run.output
        result = {} if modes else {"output": output, "interrupts": run.interrupts}
        return Wire().dumps(result, "The result")

    def _is_at_breakpoint(self, run: Run, thread: Thread, began: int) -> bool:
        """Whether an earlier attempt reached a breakpoint. Going on would pass it with nobody having asked."""
        for ns, head in thread.heads.items():
            if head.seq > began and head.source == "loop":
                with suppress(LookupError):
                    stops = program_at(self.graph.program, ns).breakpoints if ns else run.breakpoints
                    if _names(head) & {*stops.before} or _names(head.parent) & {*stops.after}:
                        return True
        return False


_GO_ON: Command[Any] = Command(goto=END)  # Changes nothing. `None` would do, but with a checkpoint_id it forks


def _still_to_deliver(input: Any, config: dict[str, Any], written: list[Record]) -> Any:
    """What is left of the input, given the first records that the run wrote."""
    if any(map(is_root_checkpoint, written)):
        config["configurable"] |= {"checkpoint_id": None, "checkpoint_ns": ""}
    kinds = {record.get("t") for record in written if record.get("by") != "fork"}  # A fork only prepares the way
    if not kinds:
        return input
    is_answered = kinds & {"answers", "stop"} or any(map(completes_input, written))
    if isinstance(input, Command) and input.resume is not None and not is_answered:
        return Command(resume=input.resume)  # Its update and goto are stored first
    return _GO_ON


def _names(checkpoint: Checkpoint | None) -> set[str]:
    return set(checkpoint.task_names) if checkpoint else set()


class _Stream:
    """Sends events in order and in batches, without holding up the run."""

    def __init__(self, relay: Relay, run_id: str, attempt: int) -> None:
        self._publish, self._wire = partial(relay.publish, run_id, attempt), Wire()
        self._numbers, self._unsent = count(1), list[str]()
        self._sending: asyncio.Task[None] | None = None

    def put(self, event: Any) -> None:
        self._unsent.append(self._wire.dumps(event, f"An event of the {event[1]!r} stream"))
        if self._sending is None or self._sending.done():
            if self._sending:
                self._sending.result()  # Nothing may follow a batch that was lost
            self._sending = asyncio.create_task(self._send())

    async def flush(self) -> None:
        if self._sending:
            await self._sending

    async def _send(self) -> None:
        while self._unsent:
            events, self._unsent = self._unsent, []
            await ASYNC.call(self._publish, next(self._numbers), events)
            await asyncio.sleep(BATCH_SECONDS)
