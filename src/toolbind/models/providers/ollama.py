"""Ollama, through its native API."""

from __future__ import annotations

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import InitVar, replace
from typing import TYPE_CHECKING, Any, NamedTuple

from toolbind.concurrency.drivers import Driver
from toolbind.errors import ContextOverflowError, ModelConnectionError, ModelError, ModelNotFoundError
from toolbind.messages.types import AIMessage
from toolbind.models.backend import Options
from toolbind.models.profiles import Profile
from toolbind.models.protocols import ollama
from toolbind.models.protocols.request import Request
from toolbind.models.providers.decoding import WireProtocol
from toolbind.models.providers.http import HttpBackend, HttpModel
from toolbind.models.ways import is_forcing_a_call
from toolbind.transport.base import Response
from toolbind.transport.errors import TransportError
from toolbind.util.ignored import warn_ignored

SMALLEST_CONTEXT = 4096
LARGEST_CONTEXT = 1 << 20

_BYTES_PER_TOKEN = 3
_SMALLEST_ROOM_FOR_REPLY = 1024
_ROOM_FOR_THINKING = 8192
_FREE_TO_ANSWER = "Ollama leaves the model free to answer without one. To force it, use tool_mode='prompted'"
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{1000,}")


class _Learned(NamedTuple):
    """What a model's requests have shown so far."""

    context: int = 0  # The size to ask for. Once it has worked it stays, since a change reloads the model
    accepted_context: int = 0  # The latest size that has worked
    room: int = _SMALLEST_ROOM_FOR_REPLY  # What to keep free for a reply
    has_tried_more_room: bool = False
    family: str | None = None


class ChatOllama(HttpModel):
    """Nothing is dropped from a long prompt: the context grows to fit it, unless you set `num_ctx`."""

    num_ctx: int | None = None
    num_gpu: int | None = None
    num_thread: int | None = None
    seed: int | None = None
    top_k: int | None = None
    min_p: float | None = None
    tfs_z: float | None = None
    repeat_last_n: int | None = None
    repeat_penalty: float | None = None
    mirostat: int | None = None
    mirostat_eta: float | None = None
    mirostat_tau: float | None = None
    format: str | Mapping[str, object] | None = None
    keep_alive: int | str | None = None
    reasoning: bool | str | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = None
    client_kwargs: Mapping[str, Any] | None = None
    validate_model_on_init: bool = False  # Accepted for LangChain's sake: the first request tells

    __provider__ = "ollama"
    __learned__ = _Learned()
    __aliases__ = HttpModel.__aliases__ | {"num_predict": "max_tokens", "think": "reasoning"}
    if TYPE_CHECKING:
        num_predict: InitVar[int | None] = None
        think: InitVar[bool | str | None] = None

    def model_post_init(self, context: object, /) -> None:
        given = dict(self.client_kwargs or {})
        self.timeout = given.pop("timeout", self.timeout)
        self.default_headers = given.pop("headers", self.default_headers)
        if given:
            unknown = next(iter(given))
            raise TypeError(f"client_kwargs takes 'timeout' and 'headers'. For {unknown!r}, pass http_client=.")

    def __warn_of_idle_fields__(self) -> None:
        super().__warn_of_idle_fields__()
        if self.validate_model_on_init:
            warn_ignored("validate_model_on_init=True", "a missing model or server is reported by the first request")

    def __backend__(self) -> OllamaBackend:
        return OllamaBackend(self)


class OllamaBackend(HttpBackend[ChatOllama]):
    api = "ollama"
    apis = ("ollama",)
    sent_fields = (
        *HttpBackend.sent_fields,
        "num_ctx",
        "num_gpu",
        "num_thread",
        "seed",
        "top_k",
        "min_p",
        "tfs_z",
        "repeat_last_n",
        "repeat_penalty",
        "mirostat",
        "mirostat_eta",
        "mirostat_tau",
        "format",
        "keep_alive",
        "reasoning",
        "logprobs",
        "top_logprobs",
    )

    output_limit = "max_tokens or num_ctx"

    # Of the latest request
    _own_context: int | None = None  # The size that we asked for, unless the user has set one
    _has_users_limit = False

    @property
    def url(self) -> str:
        """`OLLAMA_HOST` is also what the server binds to, so it may be as short as `0.0.0.0` or `:11500`."""
        url = super().url.strip().rstrip("/")
        if "://" not in url:
            url = _complete_address(url)
        url = url.replace("//0.0.0.0", "//127.0.0.1").replace("//[::]", "//[::1]")
        return re.sub(r"/(v1|api)$", "", url)

    def route(self, model: str, profile: Profile, options: Options, stream: bool) -> tuple[WireProtocol, str]:
        return ollama, "/api/chat"

    def encode(self, request: Request, protocol: WireProtocol) -> bytes:
        """Old servers ignore the plea not to truncate, so a long prompt asks for room before it is refused."""
        body = protocol.encode(request)
        if request.options.get("tool_choice") not in (None, "auto", "none") and not is_forcing_a_call.get():
            warn_ignored("Forcing a call with tool_choice=", _FREE_TO_ANSWER)
        if _sets_context(request):
            return body
        prompt_tokens = len(_BASE64.sub(b"", body)) // _BYTES_PER_TOKEN
        needed = prompt_tokens + max(request.options.get("max_tokens", 0), self.model.__learned__.room)
        if needed > self._context_size():
            self._grow_context(_next_power_of_two(needed))
        self._own_context = self.model.__learned__.context
        if not self._own_context:
            return body
        return protocol.encode(self._with_grown_context(request))

    async def check(self, driver: Driver, request: Request, response: Response | None) -> None:
        self._has_users_limit = _sets_context(request) or _sets_output_limit(request)
        if response is not None and self._own_context is not None:
            self.model.__learned__ = self.model.__learned__._replace(accepted_context=self._own_context)

    def make_room(self, cut_reply: AIMessage) -> bool:
        """Thinking easily fills the smallest context. The room grows once, so a model that never ends is bounded."""
        usage = cut_reply.usage_metadata
        if self._has_users_limit or usage is None or self.model.__learned__.has_tried_more_room:
            return False
        if usage["total_tokens"] < _SMALLEST_ROOM_FOR_REPLY:  # No context is so small, so another limit has cut it
            return False
        size = _next_power_of_two(usage["input_tokens"] + _ROOM_FOR_THINKING)
        if size <= max(usage["total_tokens"], self._context_size()):  # The server's own context is as large
            return False
        self._grow_context(size)
        self.model.__learned__ = self.model.__learned__._replace(room=_ROOM_FOR_THINKING, has_tried_more_room=True)
        return True

    def amend(self, request: Request, error: ModelError) -> Request | None:
        """One more try with a larger context. It sets `num_ctx`, so a second overflow is final."""
        can_grow = not _sets_context(request) and self._context_size() < LARGEST_CONTEXT
        if isinstance(error, ContextOverflowError) and can_grow:
            # Digits and some scripts take up to a token a byte, and the estimate was a third of that
            self._grow_context(4 * self._context_size())
            self._own_context = self.model.__learned__.context
            return self._with_grown_context(request)
        # A size that did not help is not kept, or each refused prompt would multiply the memory that later ones ask for
        learned = self.model.__learned__
        self.model.__learned__ = learned._replace(context=learned.accepted_context)
        lacks_memory = error.status == 500 and learned.context > learned.accepted_context
        if lacks_memory and learned.room > _SMALLEST_ROOM_FOR_REPLY:  # Better a reply that may be cut off than none
            self.model.__learned__ = self.model.__learned__._replace(room=_SMALLEST_ROOM_FOR_REPLY)
            return request
        return None

    def advice(self, kind: type[ModelError], reason: str) -> str:
        own = {
            ModelNotFoundError: f"Get it with: ollama pull {self.model.model}",
            ModelConnectionError: "Start Ollama with `ollama serve`, or set OLLAMA_HOST or base_url.",
            ContextOverflowError: "Raise num_ctx, if the model allows it, or shorten the history.",
        }
        return own.get(kind) or super().advice(kind, reason)

    async def model_family(self, driver: Driver) -> str:
        model = self.model
        if model.__learned__.family is None:
            with suppress(TransportError, KeyError, TypeError):  # The request itself will say what is wrong
                endpoint = await self.endpoint(driver)
                response = await endpoint.request(driver, "POST", "/api/show", {"model": model.model})
                facts = response.json()
                family = facts["details"]["family"]
                basename = (facts.get("model_info") or {}).get("general.basename", "")
                model.__learned__ = model.__learned__._replace(family=f"{family} {basename}")
        return model.__learned__.family or ""

    def _context_size(self) -> int:
        return max(self.model.__learned__.context, SMALLEST_CONTEXT)

    def _grow_context(self, size: int) -> None:
        self.model.__learned__ = self.model.__learned__._replace(context=min(size, LARGEST_CONTEXT))

    def _with_grown_context(self, request: Request) -> Request:
        return replace(request, options={**request.options, "num_ctx": self.model.__learned__.context})


def _next_power_of_two(number: int) -> int:
    return 1 << (number - 1).bit_length()


def _complete_address(short: str) -> str:
    address, slash, path = short.partition("/")
    if address.count(":") > 1 and "[" not in address:  # IPv6
        address = f"[{address}]"
    if address.startswith(":"):
        address = f"127.0.0.1{address}"
    if not re.search(r":\d+$", address):
        address += ":11434"
    return f"http://{address}{slash}{path}"


def _sets_context(request: Request) -> bool:
    return "num_ctx" in _model_options(request)


def _sets_output_limit(request: Request) -> bool:
    options = _model_options(request)
    limit: int = options.get("num_predict") or options.get("max_tokens") or -1
    return limit > 0


def _model_options(request: Request) -> Options:
    """Programs give Ollama's options in three places."""
    options = request.options
    return {**options.get("options", {}), **options, **options.get("extra_body", {}).get("options", {})}
