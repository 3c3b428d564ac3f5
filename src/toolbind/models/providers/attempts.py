"""The attempts at one request to a model: sending each, deciding on another, and recording them for `capture()`.

After a failure, the planner may amend the request so as to avoid it. If not, a failure that may pass is retried after
a pause. Neither happens once part of a reply has been shown. Attempts that send the same bytes are one `Exchange`.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Protocol

from toolbind.concurrency.drivers import Driver
from toolbind.errors import ModelConnectionError, ModelError, ModelTimeoutError
from toolbind.messages.types import AIMessage
from toolbind.models.backend import Parts
from toolbind.models.protocols.decoder import ErrorInReply
from toolbind.models.protocols.request import Request
from toolbind.models.providers.decoding import NotAReply, StreamReader, WireProtocol, is_stream, read_whole
from toolbind.models.providers.planning import Plan, Planner
from toolbind.runtime.observe import Exchange, finish_exchange, note_retry, observed
from toolbind.transport.base import Response
from toolbind.transport.endpoint import Endpoint
from toolbind.transport.errors import DamagedEventError, EventTooLargeError, TransportError, raise_unchained
from toolbind.transport.framing import Json, compact, load
from toolbind.transport.retries import retry_delay

if TYPE_CHECKING:
    from toolbind.models.providers.failures import Failure

DEFAULT_RETRIES = 2


class ProviderHooks(Protocol):
    """Where a provider has a say. `HttpBackend` explains each."""

    def encode(self, request: Request, protocol: WireProtocol) -> bytes: ...

    async def check(self, driver: Driver, request: Request, response: Response | None) -> None: ...

    def advice(self, kind: type[ModelError], reason: str) -> str: ...


class Attempts:
    """Call `start`, then `send` for as long as it fails and `prepare_another` agrees, then `finish`."""

    def __init__(self, provider: ProviderHooks, planner: Planner, endpoint: Endpoint, max_retries: int | None) -> None:
        self.reply: AIMessage | None = None
        self._provider = provider
        self._planner = planner
        self._endpoint = endpoint
        self._max_retries = DEFAULT_RETRIES if max_retries is None else max_retries
        self._exchange: Exchange | None = None
        self._failures = 0
        self._has_shown = False
        # Of the latest failure
        self._is_transient = False
        self._failure: Failure | None = None

    def start(self, plan: Plan) -> None:
        request = plan.request
        self._request = request
        self._protocol = plan.protocol
        self._path = plan.path
        self._body = self._provider.encode(request, self._protocol)
        if observed():
            url = self._endpoint.url + self._path
            self._exchange = Exchange(
                provider=request.profile.provider, model=request.model, body=self._body, url=url
            ).start()

    def finish(self, error: BaseException | None = None) -> None:
        exchange = self._exchange
        self._exchange = None
        finish_exchange(exchange, self.reply, error)

    async def prepare_another(self, driver: Driver, error: ModelError) -> bool:
        """Amend the request or wait. False if there should be no further attempt."""
        if self._has_shown:
            return False
        amended = self._planner.plan_after(error, self._failure)
        if amended is not None:
            self.finish(error)
            self.start(amended)
            return True
        self._failures += 1
        if not self._is_transient or self._failures > self._max_retries:
            return False
        delay = retry_delay(self._failures, error.retry_after)
        if delay is None:
            return False
        if self._exchange:
            note_retry(self._exchange, error, delay)
        await driver.sleep(delay)
        return True

    async def send(self, driver: Driver) -> Parts:
        """One attempt. It yields what can be shown while the reply streams, and sets `reply` or raises."""
        self._is_transient = False
        self._failure = None
        response = None
        try:
            response = await self._endpoint.open(driver, "POST", self._path, self._body)
            self.reply = await self._read_unless_streamed(driver, response)
            if self.reply is not None:
                return
            decoder = self._protocol.Decoder(self._request, self._request.stream)
            stream = StreamReader(decoder, self._endpoint, self._exchange)
            try:
                while data := await stream.receive(response):
                    try:
                        stream.feed(data)
                    finally:  # What came before an error is shown, however the bytes were split
                        if decoder.new_chunks:
                            self._has_shown = True
                        for part in decoder.new_chunks:
                            yield part
                        decoder.new_chunks.clear()
                stream.feed_end()
            except (TransportError, DamagedEventError):
                if not stream.is_usable:
                    raise
            self.reply = stream.reply()
        except ErrorInReply as failed:
            assert response is not None
            self.reply = self._read_error(self._endpoint.scrub(compact(failed.args[0])), response)
        except NotAReply as other:
            raise_unchained(self._not_understood(self._endpoint.scrub(other.args[0])))
        except (TransportError, DamagedEventError, EventTooLargeError) as error:
            raise_unchained(self._to_model_error(error))
        except ModelConnectionError:  # The stream ended early
            self._is_transient = True
            raise
        finally:
            if response:
                await response.close()

    async def _read_unless_streamed(self, driver: Driver, response: Response) -> AIMessage | None:
        if self._exchange:
            self._exchange.status = response.status
            self._exchange.response = None  # That of an earlier attempt
        if response.status >= 300:
            await response.read()
            return self._read_error(response.text, response)
        await self._provider.check(driver, self._request, response)
        if is_stream(response.headers.get("content-type", ""), self._request.stream):
            return None
        content = await response.read()
        return read_whole(self._protocol.Decoder(self._request, False), content, self._endpoint, self._exchange)

    def _read_error(self, text: str, response: Response) -> AIMessage:
        """Raise the typed error, unless the provider only reports a faulty call, of which the model should be told."""
        from toolbind.models.providers.failures import Failure

        body = load(text, default=text)
        self._record(body)
        failure = Failure(body, response, had_tools=bool(self._request.tools))
        call = failure.refused_call()
        if call is None:
            self._is_transient = failure.is_transient()
            self._failure = failure
            advice = self._provider.advice(failure.kind, failure.reason)
            raise_unchained(failure.to_error(self._endpoint.url, advice))
        decoder = self._protocol.Decoder(self._request, False)
        decoder.ended = True
        decoder.provider_finish_reason = "tool_use_failed"
        decoder.open_call(call.name, None, call.text).error = failure.reason
        return decoder.message()

    def _not_understood(self, text: str) -> ModelError:
        self._record(load(text, default=text))
        url = self._endpoint.url
        return ModelError(f"{url} did not send a model's reply. Check base_url. It sent: {text[:300]!r}")

    def _record(self, scrubbed: Json) -> None:
        """Note the body that ended the attempt, or the event, after those that came before it."""
        exchange = self._exchange
        if exchange is None:
            return
        if isinstance(exchange.response, list):
            exchange.response.append(scrubbed)
        else:
            exchange.response = scrubbed

    def _to_model_error(self, error: TransportError | DamagedEventError | EventTooLargeError) -> ModelError:
        if isinstance(error, EventTooLargeError):
            return ModelError(str(error))
        if isinstance(error, DamagedEventError):
            self._is_transient = True
            return ModelConnectionError(str(error))
        self._is_transient = not error.permanent
        kind = ModelTimeoutError if error.timed_out and error.sent else ModelConnectionError
        may_be_down = not error.sent and not error.permanent
        if error.timed_out or may_be_down:
            return kind(f"{error} {self._provider.advice(kind, str(error))}")
        return kind(str(error))
