"""Anthropic's Claude."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any

from toolbind.models.providers.hosts import from_environment
from toolbind.models.providers.http import HttpModel

API_VERSION = "2023-06-01"  # The newer one refuses `temperature`, which most programs set

_BEFORE_OUTPUT_SCHEMAS = re.compile(r"claude-[23]|claude-(opus|sonnet)-4(-[01]|-\d{8}|$)")


class ChatAnthropic(HttpModel):
    """`cache_control={"type": "ephemeral"}` caches the prompt as it grows. A part or a tool may also carry its own."""

    top_k: int | None = None
    thinking: Mapping[str, Any] | None = None
    effort: str | None = None
    cache_control: Mapping[str, Any] | None = None
    context_management: Mapping[str, Any] | None = None
    betas: list[str] | None = None
    stream_usage: bool = True  # Accepted for LangChain's sake: usage always comes

    _provider = "anthropic"
    _sent = (*HttpModel._sent, "top_k", "thinking", "effort", "cache_control", "context_management")
    __aliases__ = HttpModel.__aliases__ | {
        "anthropic_api_key": "api_key",
        "anthropic_api_url": "base_url",
        "anthropic_proxy": "proxy",
        "max_tokens_to_sample": "max_tokens",
        "default_request_timeout": "timeout",
        "reasoning_effort": "effort",
    }

    @property
    def _native_output(self) -> bool:
        return self.model.startswith("claude") and not _BEFORE_OUTPUT_SCHEMAS.match(self.model)

    def _headers(self, key: str | None) -> dict[str, str]:
        headers = {"anthropic-version": API_VERSION}
        if self.betas:
            headers["anthropic-beta"] = ",".join(self.betas)
        if key:
            headers["x-api-key"] = key
        elif self._key_owner == self._provider:
            key = from_environment("ANTHROPIC_AUTH_TOKEN")
            headers |= {"authorization": f"Bearer {key}"} if key else {}
        return {**headers, **super()._headers(None)}

    def _route(self, options: dict[str, Any], stream: bool) -> tuple[str, str]:
        return "anthropic", "/messages" if self._url.rstrip("/").endswith("/v1") else "/v1/messages"
