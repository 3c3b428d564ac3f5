"""A run's stream on its way through the relay: the worker publishes batches, and the client polls for them."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Callable

from toolbind.concurrency.drivers import ASYNC, Driver
from toolbind.control import RetryPolicy
from toolbind.engine.stream import Event
from toolbind.integrations.temporal.relay import Batch, Relay
from toolbind.integrations.temporal.wire import Wire

BATCH_SECONDS = 0.02

_POLLING_AT_START = RetryPolicy(initial_interval=0.012, backoff_factor=1.2, max_interval=0.2, jitter=False)
_POLLING_AFTER_BATCH = _POLLING_AT_START._replace(initial_interval=BATCH_SECONDS)


class EventPublisher:
    """Sends one attempt's events in order and in batches, without holding up the run."""

    def __init__(self, relay: Relay, run_id: str, attempt: int) -> None:
        self._relay = relay
        self._run_id = run_id
        self._attempt = attempt
        self._wire = Wire()
        self._seq = 0
        self._unsent: list[str] = []
        self._sender: asyncio.Task[None] | None = None

    def put(self, event: Event) -> None:
        _ns, mode, _data = event
        self._unsent.append(self._wire.dumps(event, f"An event of the {mode!r} stream"))
        if self._sender:
            if not self._sender.done():
                return
            self._sender.result()  # Raises if a batch was lost, since nothing may follow it
        self._sender = asyncio.create_task(self._send())

    async def flush(self) -> None:
        if self._sender:
            await self._sender

    async def _send(self) -> None:
        while self._unsent:
            self._seq += 1
            batch = Batch(self._attempt, self._seq, self._unsent)
            self._unsent = []
            await ASYNC.call(self._relay.publish, self._run_id, batch)
            await asyncio.sleep(BATCH_SECONDS)


async def read_events(
    driver: Driver, relay: Relay, run_id: str, has_ended: Callable[[], bool]
) -> AsyncGenerator[Event, None]:
    """The events of all of a run's attempts, until the run has ended and none are left."""
    wire = Wire()
    latest = Batch(attempt=0, seq=0, events=[])
    polling = _POLLING_AT_START
    pauses = 0
    while True:
        had_ended = has_ended()  # Asked before the query, so that a last batch cannot slip in after it
        batches = await driver.call(relay.batches_after, run_id, latest.attempt, latest.seq)
        for batch in batches:
            if batch.attempt != latest.attempt:
                wire = Wire()  # Each attempt encodes against a table of its own
            latest = batch
            for line in batch.events:
                yield wire.loads(line)
        if batches:
            polling = _POLLING_AFTER_BATCH
            pauses = 0
        elif had_ended:
            return
        if not has_ended():
            pauses += 1
            await driver.sleep(polling.delay(pauses))
