"""Ollama, through its native API."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from toolbind.concurrency.drivers import Driver
from toolbind.errors import ContextOverflowError, ModelConnectionError, ModelError, ModelNotFoundError
from toolbind.models.protocols.request import Request
from toolbind.models.providers.http import HttpModel
from toolbind.tool_modes.turn import Server
from toolbind.transport.errors import TransportError

SMALLEST_CONTEXT = 4096
LARGEST_CONTEXT = 1 << 20

_OPTIONS = "num_ctx num_gpu num_thread seed top_k min_p tfs_z repeat_last_n repeat_penalty mirostat mirostat_eta"
_OPTIONS += " mirostat_tau format keep_alive reasoning logprobs top_logprobs"
_BASE64 = re.compile(rb"[A-Za-z0-9+/]{1000,}")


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
    format: str | Mapping[str, Any] | None = None
    keep_alive: int | str | None = None
    reasoning: bool | str | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = None
    client_kwargs: Mapping[str, Any] | None = None
    validate_model_on_init: bool = False  # Accepted for LangChain's sake: the first request tells

    _provider = "ollama"
    _sent = (*HttpModel._sent, *_OPTIONS.split())
    __aliases__ = HttpModel.__aliases__ | {"num_predict": "max_tokens", "think": "reasoning"}
    _constrains_output = True
    _grown_context: int = 0  # It never shrinks, since each change makes Ollama load the model again
    _family: str | None = None

    def model_post_init(self, context: Any, /) -> None:
        given = dict(self.client_kwargs or {})
        self.timeout = given.pop("timeout", self.timeout)
        self.default_headers = given.pop("headers", self.default_headers)
        if given:
            raise TypeError(
                f"client_kwargs takes 'timeout' and 'headers'. For {next(iter(given))!r}, pass http_client=."
            )

    @property
    def _url(self) -> str:
        """`OLLAMA_HOST` is also what the server binds to, so it may be as short as `0.0.0.0` or `:11500`."""
        url = super()._url.strip().rstrip("/")
        if "://" not in url:
            address, slash, path = url.partition("/")
            address = f"[{address}]" if address.count(":") > 1 and "[" not in address else address
            address = f"127.0.0.1{address}" if address.startswith(":") else address
            port = "" if re.search(r":\d+$", address) else ":11434"
            url = f"http://{address}{port}{slash}{path}"
        return re.sub(r"/(v1|api)$", "", url.replace("//0.0.0.0", "//127.0.0.1").replace("//[::]", "//[::1]"))

    def _route(self, options: dict[str, Any], stream: bool) -> tuple[str, str]:
        return "ollama", "/api/chat"

    def _json_mode(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {"format": "json"}

    def _encode(self, request: Request, encode: Callable[[Request], bytes]) -> bytes:
        """Old servers ignore the plea not to truncate, so a long prompt asks for room before it is refused."""
        body = encode(request)
        if _sets_context(request):
            return body
        room = max(request.options.get("max_tokens", 0), 1024)
        needed = len(_BASE64.sub(b"", body)) // 3 + room
        if needed > max(self._grown_context, SMALLEST_CONTEXT):
            self._grown_context = min(1 << (needed - 1).bit_length(), LARGEST_CONTEXT)
        grown = self._grown_context
        return encode(replace(request, options={**request.options, "num_ctx": grown})) if grown else body

    def _amended(self, request: Request, error: ModelError) -> Request | None:
        if not isinstance(error, ContextOverflowError) or _sets_context(request):
            return None
        # Digits and some scripts take up to a token a byte, and the estimate was a third of that
        self._grown_context = min(4 * max(self._grown_context, SMALLEST_CONTEXT), LARGEST_CONTEXT)
        return replace(request, options={**request.options, "num_ctx": self._grown_context})

    def _advice(self, kind: type[ModelError]) -> str:
        return {
            ModelNotFoundError: f"Get it with: ollama pull {self.model}",
            ModelConnectionError: "Start Ollama with `ollama serve`, or set OLLAMA_HOST or base_url.",
            ContextOverflowError: "Raise num_ctx, if the model allows it, or shorten the history.",
        }.get(kind) or super()._advice(kind)

    async def _server(self, driver: Driver) -> Server:
        if self._family is None:
            with suppress(TransportError, KeyError, TypeError):  # The request itself will say what is wrong
                shown = await (await self._endpoint(driver)).request(driver, "POST", "/api/show", {"model": self.model})
                facts = shown.json()
                self._family = (
                    f"{facts['details']['family']} {(facts.get('model_info') or {}).get('general.basename', '')}"
                )
        return Server(f"{self.model} {self._family or ''}".strip(), json_schema=True, logprobs=True)


def _sets_context(request: Request) -> bool:
    options = request.options
    return any(
        "num_ctx" in place
        for place in (options, options.get("options", ()), options.get("extra_body", {}).get("options", ()))
    )
