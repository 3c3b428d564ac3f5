"""From a good response's body to the reply, through the protocol's decoder.

Only what the decoder accepts is recorded on the exchange here. Anything else may quote a key.
"""

from __future__ import annotations

import time
from contextlib import suppress
from typing import Protocol

from toolbind.errors import ModelConnectionError
from toolbind.messages.types import AIMessage
from toolbind.models.protocols.decoder import BaseDecoder
from toolbind.models.protocols.request import Request
from toolbind.runtime.observe import Exchange
from toolbind.transport.base import Response
from toolbind.transport.endpoint import Endpoint
from toolbind.transport.errors import DamagedEventError
from toolbind.transport.framing import Json, compact, load
from toolbind.transport.sse import EventParser

_WRONG_SHAPE = (AttributeError, KeyError, IndexError, TypeError)  # What a decoder raises for JSON that is no reply


class NotAReply(Exception):
    """The argument is what came instead. It may quote a key."""


class WireProtocol(Protocol):
    """A module of protocols/."""

    @property
    def LABEL(self) -> str: ...

    @property
    def Decoder(self) -> type[BaseDecoder]: ...

    def encode(self, request: Request) -> bytes: ...


def is_stream(content_type: str, was_asked_for: bool) -> bool:
    """Servers stream unasked, ignore the wish for a stream, and send streams with no content type."""
    if "event-stream" in content_type or "ndjson" in content_type:
        return True
    return was_asked_for and "json" not in content_type


def read_whole(decoder: BaseDecoder, content: bytes, endpoint: Endpoint, exchange: Exchange | None) -> AIMessage:
    """The reply in a body that was not announced as a stream."""
    body = load(content)
    if body is None:
        stream = StreamReader(decoder, endpoint, exchange)  # Perhaps it is one, under the wrong content type
        with suppress(DamagedEventError):
            stream.feed(content + b"\n\n")
        if not stream.has_ended:
            if exchange:
                exchange.response = None
            raise NotAReply(content.decode("utf-8", "replace"))
        return stream.reply()
    try:
        decoder.ended = True
        decoder.read(body)
        reply = decoder.message()
    except _WRONG_SHAPE:
        raise NotAReply(compact(body)) from None
    if exchange:
        exchange.response = body
    return reply


class StreamReader:
    """Feeds a stream's events to a decoder, and lists them on the exchange."""

    def __init__(self, decoder: BaseDecoder, endpoint: Endpoint, exchange: Exchange | None) -> None:
        self._decoder = decoder
        self._endpoint = endpoint
        self._events = EventParser()
        self._deadline: float | None = None  # For further events, once the reply has ended
        self._record: list[Json] | None = None
        if exchange:
            self._record = []
            exchange.response = self._record

    @property
    def has_ended(self) -> bool:
        return self._decoder.ended or self._events.done

    @property
    def is_usable(self) -> bool:
        """Whether there is a reply even if no more comes. Calls that were cut off become invalid ones."""
        return self._decoder.ended or bool(self._decoder.calls)

    @property
    def _is_over(self) -> bool:
        return self._decoder.has_last_event or self._events.done

    async def receive(self, response: Response) -> bytes:
        """More bytes to feed. Empty at the stream's last event, since some servers then leave the body open."""
        if self._is_over:
            await response.drain()
            return b""
        wait = self._decoder.wait_after_end
        if wait is None or not self._decoder.ended:
            return await response.receive()
        if self._deadline is None:  # From now, since the program may have been slow to take the last chunk
            self._deadline = time.monotonic() + wait
        return await response.receive_until(self._deadline)

    def feed(self, data: bytes) -> None:
        self._decode(self._events.feed(data))

    def feed_end(self) -> None:
        if not self._is_over:
            self._decode(self._events.end())

    def reply(self) -> AIMessage:
        if self._record and not self._decoder.ended:  # The last event may be an error in a form that we do not know
            scrubbed = self._endpoint.scrub(compact(self._record[-1]))
            self._record[-1] = load(scrubbed, default=scrubbed)
        self._decoder.ended = self.has_ended
        if not self.is_usable:
            raise ModelConnectionError(f"The stream from {self._endpoint.url} ended before the reply was complete.")
        try:
            return self._decoder.message()
        except _WRONG_SHAPE:
            raise NotAReply("a stream with fields of the wrong type") from None

    def _decode(self, events: list[Json]) -> None:
        record = self._record
        decoder = self._decoder
        for event in events:
            try:
                decoder.feed(event)
            except _WRONG_SHAPE:
                raise NotAReply(compact(event)) from None
            if record is not None:
                record.append(event)
            if decoder.has_last_event:
                return
        if events:
            self._deadline = None
