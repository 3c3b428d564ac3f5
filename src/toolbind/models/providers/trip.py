"""One request's trip to a model and back: its attempts, the decoding of the reply, and its record for `capture()`."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import TYPE_CHECKING, Any

from toolbind.concurrency.drivers import Driver
from toolbind.errors import ModelConnectionError, ModelError, ModelTimeoutError
from toolbind.messages.types import AIMessage
from toolbind.models.base import Parts
from toolbind.models.protocols.draft import Draft, Failed
from toolbind.models.protocols.request import Request
from toolbind.runtime.observe import Exchange, observed
from toolbind.transport.base import Response
from toolbind.transport.endpoint import Endpoint
from toolbind.transport.errors import DamagedEventError, EventTooLargeError, TransportError
from toolbind.transport.framing import compact
from toolbind.transport.retries import is_worth_retrying, retry_after, retry_delay
from toolbind.transport.sse import EventParser

if TYPE_CHECKING:
    from toolbind.models.providers.http import HttpModel

_WRONG_SHAPE = (AttributeError, KeyError, IndexError, TypeError)


class Trip:
    """Attempts that send the same bytes are one `Exchange`. A reply is never asked for again once part was shown."""

    request: Request
    reply: AIMessage
    exchange: Exchange | None = None
    has_shown = False
    may_retry = False
    failures = 0

    def __init__(self, model: HttpModel, endpoint: Endpoint, path: str, decoder: type[Draft]) -> None:
        self.model, self.endpoint, self.path, self.decoder = model, endpoint, path, decoder

    def begin(self, request: Request, body: bytes) -> None:
        self.request, self.body = request, body
        if observed():
            url = self.endpoint.url + self.path
            self.exchange = Exchange(provider=request.provider, model=request.model, body=body, url=url).start()

    def end(self, error: BaseException | None = None) -> Any:
        """Close the record, and return the reply if there is no error."""
        exchange, self.exchange = self.exchange, None
        if exchange:
            if error is None:
                exchange.message, exchange.usage = self.reply, self.reply.usage_metadata
            exchange.finish(error)
        return self.reply if error is None else None

    def pause_after(self, error: ModelError) -> float | None:
        """How long to wait before another attempt, or `None` if there should be none."""
        retries = 2 if self.model.max_retries is None else self.model.max_retries
        self.failures += 1
        if not self.may_retry or self.failures > retries:
            return None
        return retry_delay(self.failures, error.retry_after)

    async def attempt(self, driver: Driver) -> Parts:
        """Yields what can be shown while the reply streams, and sets `reply`."""
        self.may_retry, response = False, None
        try:
            response = await self.endpoint.open(driver, "POST", self.path, self.body)
            if self.exchange:
                self.exchange.status = response.status
            if response.status >= 300:
                await response.read()
                self._fail(_parsed(response.text), response)
                return
            await self.model._check(driver, self.request, response)
            kind = response.headers.get("content-type", "")
            if not ("event-stream" in kind or "ndjson" in kind or (self.request.stream and "json" not in kind)):
                self._read_whole(await response.read())
                return
            draft, events, record = self.decoder(self.request, self.request.stream), EventParser(), self._new_record()
            try:
                while data := await response.receive():
                    try:
                        self._feed(draft, events.feed(data), record)
                    finally:  # What came before an error is shown, however the bytes were split
                        self.has_shown = self.has_shown or bool(draft.out)
                        for part in draft.out:
                            yield part
                        draft.out.clear()
                self._feed(draft, events.end(), record)
            except (TransportError, DamagedEventError):
                if not (draft.ended or draft.calls):
                    self.may_retry = True
                    raise
            self._finish(draft, events)
        except DamagedEventError as error:
            raise ModelConnectionError(str(error)) from None
        except EventTooLargeError as error:
            raise ModelError(str(error)) from None
        except Failed as failed:
            self._fail(_parsed(self.endpoint.scrub(compact(failed.args[0]))), response)
        except TransportError as error:
            self.may_retry = not error.permanent
            failure = ModelTimeoutError if error.timed_out and error.sent else ModelConnectionError
            advice = self.model._advice(failure) if error.timed_out or not (error.sent or error.permanent) else ""
            raise failure(f"{error} {advice}".strip()) from None
        finally:
            if response:
                await response.close()

    def _new_record(self) -> list[Any] | None:
        if self.exchange:
            self.exchange.response = []
        return self.exchange.response if self.exchange else None

    def _feed(self, draft: Draft, events: list[Any], record: list[Any] | None) -> None:
        for event in events:
            if record is not None:
                record.append(event)
            try:
                draft.feed(event)
            except _WRONG_SHAPE as error:
                raise self._not_understood(compact(event)) from error

    def _read_whole(self, content: bytes) -> None:
        draft = self.decoder(self.request, False)
        try:
            body = json.loads(content)
        except (ValueError, RecursionError):
            events = EventParser()  # Perhaps a stream under the wrong content type
            with suppress(DamagedEventError):
                self._feed(draft, events.feed(content + b"\n\n"), self._new_record())
            if not (draft.ended or events.done):
                raise self._not_understood(content[:2000].decode("utf-8", "replace")) from None
            return self._finish(draft, events)
        if self.exchange:
            self.exchange.response = body
        try:
            draft.ended = True
            draft.read(body)
            self.reply = draft.message()
        except _WRONG_SHAPE as error:
            raise self._not_understood(compact(body)) from error

    def _finish(self, draft: Draft, events: EventParser) -> None:
        draft.ended = draft.ended or events.done
        if not (draft.ended or draft.calls):
            self.may_retry = True
            raise ModelConnectionError(f"The stream from {self.endpoint.url} ended before the reply was complete.")
        try:
            self.reply = draft.message()
        except _WRONG_SHAPE as error:
            raise self._not_understood("a stream with fields of the wrong type") from error

    def _not_understood(self, text: str) -> ModelError:
        shown = self.endpoint.scrub(text[:2000])[:300]
        return ModelError(f"{self.endpoint.url} did not send a model's reply. Check base_url. It sent: {shown!r}")

    def _fail(self, body: Any, response: Response | None) -> None:
        """Raise the typed error, unless the provider only reports a faulty call, of which the model should be told."""
        from toolbind.models.providers import failures

        assert response is not None
        if exchange := self.exchange:
            is_streamed = response.status < 300 and isinstance(exchange.response, list)
            exchange.response = [*exchange.response[:-1], body] if is_streamed else body
        status = response.status if response.status >= 300 else failures.status_within(body) or response.status
        kind, text = failures.classify(body, status, bool(self.request.tools))
        if (call := failures.refused_call(body)) and self.request.tools:
            draft = self.decoder(self.request, False)
            draft.ended, draft.reason = True, "tool_use_failed"
            draft.open_call(call[0], None, call[1]).fault = text
            self.reply = draft.message()
            return
        if 300 <= status < 400:
            text = "a redirect, which is followed only as a 307 or 308 within one host. Set base_url to the new address"
        where = f"answered {status}" if response.status >= 300 else "reported an error"
        advice = self.model._advice(kind) or ("Check base_url, and its path." if status in (404, 405) else "")
        message = f"{self.endpoint.url} {where}: {text.rstrip('.') or 'no reason given'}. {advice}"
        wait = retry_after(response)
        error = kind(message.strip(), status=status, retry_after=failures.wait_in(body) if wait is None else wait)
        is_passing = is_worth_retrying(response) or (response.status < 300 and (status == 429 or status >= 500))
        self.may_retry = is_passing and not failures.is_lasting(error, body)
        raise error from None


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return text
