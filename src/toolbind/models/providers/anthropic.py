"""Anthropic's Claude."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import InitVar
from typing import TYPE_CHECKING

from toolbind.models.backend import Options
from toolbind.models.profiles import Profile
from toolbind.models.protocols import anthropic
from toolbind.models.protocols.strict import strict_for_anthropic
from toolbind.models.providers.decoding import WireProtocol
from toolbind.models.providers.hosts import from_environment
from toolbind.models.providers.http import HttpBackend, HttpModel
from toolbind.models.providers.keys import KeySource
from toolbind.tools.schema import Schema
from toolbind.transport.target import TimeoutLike

API_VERSION = "2023-06-01"  # The newer one refuses `temperature` also for the models that take it

_MCP_BETA = "mcp-client-2025-11-20"


class ChatAnthropic(HttpModel):
    """`cache_control={"type": "ephemeral"}` caches the prompt as it grows. A part or a tool may also carry its own."""

    top_k: int | None = None
    thinking: Mapping[str, object] | None = None
    effort: str | None = None
    cache_control: Mapping[str, object] | None = None
    context_management: Mapping[str, object] | None = None
    output_config: Mapping[str, object] | None = None
    container: str | Mapping[str, object] | None = None
    mcp_servers: list[Mapping[str, object]] | None = None
    inference_geo: str | None = None
    betas: list[str] | None = None
    stream_usage: bool = True  # Accepted for LangChain's sake: usage always comes

    __provider__ = "anthropic"
    __aliases__ = HttpModel.__aliases__ | {
        "anthropic_api_key": "api_key",
        "anthropic_api_url": "base_url",
        "anthropic_proxy": "proxy",
        "max_tokens_to_sample": "max_tokens",
        "default_request_timeout": "timeout",
        "reasoning_effort": "effort",
    }
    if TYPE_CHECKING:
        anthropic_api_key: InitVar[KeySource] = None
        anthropic_api_url: InitVar[str | None] = None
        anthropic_proxy: InitVar[str | None] = None
        max_tokens_to_sample: InitVar[int | None] = None
        default_request_timeout: InitVar[TimeoutLike] = None
        reasoning_effort: InitVar[str | None] = None

    def __backend__(self) -> AnthropicBackend:
        return AnthropicBackend(self)


class AnthropicBackend(HttpBackend[ChatAnthropic]):
    api = "anthropic"
    apis = ("anthropic",)
    sent_fields = (
        *HttpBackend.sent_fields,
        "top_k",
        "thinking",
        "effort",
        "cache_control",
        "context_management",
        "output_config",
        "container",
        "mcp_servers",
        "inference_geo",
    )

    def route(self, model: str, profile: Profile, options: Options, stream: bool) -> tuple[WireProtocol, str]:
        if self.url.rstrip("/").endswith("/v1"):
            return anthropic, "/messages"
        return anthropic, "/v1/messages"

    def takes_schema(self, schema: Schema) -> bool:
        return strict_for_anthropic(schema) is not None

    def provider_headers(self, key: str | None) -> dict[str, str]:
        headers = {"anthropic-version": API_VERSION}
        betas = list(self.model.betas or ())
        if self.model.mcp_servers and not any(beta.startswith("mcp-client-") for beta in betas):
            betas.append(_MCP_BETA)
        if betas:
            headers["anthropic-beta"] = ",".join(betas)
        if key:
            headers["x-api-key"] = key
        elif self.key_owner == "anthropic":
            headers |= super().provider_headers(from_environment("ANTHROPIC_AUTH_TOKEN"))
        return headers
