"""OpenAI, Azure OpenAI, and every server that speaks their protocols."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from toolbind.concurrency.drivers import Driver
from toolbind.errors import ModelError, ToolsUnsupportedError
from toolbind.models.protocols.request import Request
from toolbind.models.providers.hosts import HOSTS, from_environment, owner_of
from toolbind.models.providers.http import HttpModel
from toolbind.tool_modes.turn import Server
from toolbind.transport.base import Response
from toolbind.transport.errors import TransportError
from toolbind.transport.retries import is_worth_retrying

_CHAT_ONLY = frozenset(("stop", "seed", "n", "frequency_penalty", "presence_penalty", "logit_bias", "modalities"))
_COMPILES_GRAMMARS = ("llamacpp", "vllm", "ollama")


class ChatOpenAI(HttpModel):
    """OpenAI's Responses API on OpenAI's own host, and Chat Completions at any other `base_url`."""

    use_responses_api: bool | None = None
    organization: str | None = None
    seed: int | None = None
    n: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    logit_bias: Mapping[int, int] | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = None
    reasoning_effort: str | None = None
    reasoning: Mapping[str, Any] | None = None
    verbosity: str | None = None
    service_tier: str | None = None
    store: bool | None = None
    include: list[str] | None = None
    truncation: str | None = None
    stream_usage: bool | None = None
    output_version: str | None = None  # Accepted for LangChain's sake: content is always a string

    _sent = (*HttpModel._sent, "seed", "n", "frequency_penalty", "presence_penalty", "logit_bias", "logprobs")
    _sent += ("top_logprobs", "reasoning_effort", "reasoning", "verbosity", "service_tier", "store", "include")
    _sent += ("truncation", "stream_usage")
    __aliases__ = HttpModel.__aliases__ | {
        "openai_api_key": "api_key",
        "openai_api_base": "base_url",
        "openai_organization": "organization",
        "openai_proxy": "proxy",
    }
    _preset: str | None = None  # Set by `init_chat_model` for a compatible provider
    _recognised: str | None = None  # What a server of unknown make turned out to be
    _props: dict[str, Any] | None = None
    _refuses_stream_options: bool = False

    @property
    def _provider(self) -> str:
        return self._preset or "openai"

    @property
    def _dialect(self) -> str:
        return (owner_of(self._url) or "openai_compatible") if self._provider == "openai" else self._provider

    @property
    def _native_output(self) -> bool:
        return self._dialect in ("openai", "azure_openai", "xai") and not re.match(r"gpt-3|gpt-4($|-)", self.model)

    @property
    def _constrains_output(self) -> bool:
        return self._native_output or (self._recognised or self._dialect) in (*_COMPILES_GRAMMARS, "mistralai")

    def _json_mode(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {"response_format": {"type": "json_object"}}

    def _headers(self, key: str | None) -> dict[str, str]:
        account = {"openai-organization": self.organization}
        if self._key_owner == "openai":
            account["openai-organization"] = self.organization or from_environment("OPENAI_ORG_ID OPENAI_ORGANIZATION")
            account["openai-project"] = from_environment("OPENAI_PROJECT_ID")
        return {**{name: value for name, value in account.items() if value}, **super()._headers(key)}

    def _route(self, options: dict[str, Any], stream: bool) -> tuple[str, str]:
        uses_responses = self.use_responses_api
        if uses_responses is None:
            uses_responses = self._dialect == "openai" and _CHAT_ONLY.isdisjoint(options)
        return ("responses", "/responses") if uses_responses else ("chat", "/chat/completions")

    def _options(self, given: dict[str, Any]) -> dict[str, Any]:
        options = super()._options(given)
        if options.get("n") == 1:
            del options["n"]
        if isinstance(options.get("response_format"), type):
            from toolbind.models.structured import OutputSchema

            options["response_schema"] = OutputSchema(options.pop("response_format")).json_schema
        if self._refuses_stream_options:
            options["stream_usage"] = False
        return options

    def _amended(self, request: Request, error: ModelError) -> Request | None:
        if isinstance(error, ToolsUnsupportedError):
            marks = {"does not support tools": "ollama", "--jinja": "llamacpp", "--enable-auto-tool-choice": "vllm"}
            self._recognised = next((make for mark, make in marks.items() if mark in str(error)), self._recognised)
        if error.status in (400, 422) and "stream_options" in str(error) and request.options.get("stream_usage", True):
            self._refuses_stream_options = True
            return replace(request, options={**request.options, "stream_usage": False})
        return super()._amended(request, error)

    async def _check(self, driver: Driver, request: Request, response: Response | None) -> None:
        """With a template that has no tools, llama.cpp answers 200 and the model never sees them."""
        if response and response.headers.get("server") == "llama.cpp":
            self._recognised = "llamacpp"
        if (self._recognised or self._preset) == "llamacpp" and request.tools:
            abilities = (await self._llamacpp_props(driver)).get("chat_template_caps")
            if isinstance(abilities, dict) and abilities.get("supports_tools") is False:
                raise ToolsUnsupportedError(f"The chat template of {self.model} on this llama.cpp server drops tools.")

    async def _llamacpp_props(self, driver: Driver) -> dict[str, Any]:
        if self._props is None:
            endpoint = await self._endpoint(driver)
            path = f"{'/..' if endpoint.url.endswith('/v1') else ''}/props?model={quote(self.model, safe='')}"
            try:
                response = await endpoint.request(driver, "GET", path, queue=False)
            except TransportError:
                return {}
            props = response.json()
            if is_worth_retrying(response):  # Still loading
                return {}
            self._props = props if isinstance(props, dict) else {}
        return self._props

    async def _server(self, driver: Driver) -> Server:
        if (self._recognised or self._dialect) == "llamacpp":
            file = os.path.basename(str((await self._llamacpp_props(driver)).get("model_path", "")))
            return Server(f"{self.model} {file}".strip(), json_schema=True, grammar=True, logprobs=True)
        return await super()._server(driver)


class AzureChatOpenAI(ChatOpenAI):
    """With an `api_version`, the deployment's classic URL. Without one, or for Responses, the v1 API."""

    model: str = ""
    azure_deployment: str | None = None
    api_version: str | None = None
    azure_ad_token: Any = None
    azure_ad_token_provider: Any = None

    _preset = "azure_openai"
    __aliases__ = ChatOpenAI.__aliases__ | {
        "azure_endpoint": "base_url",
        "deployment_name": "azure_deployment",
        "openai_api_version": "api_version",
    }

    def model_post_init(self, context: Any, /) -> None:
        self.model = self.model or self.azure_deployment or ""
        self.api_version = self.api_version or from_environment("OPENAI_API_VERSION AZURE_OPENAI_API_VERSION")
        if not (self.api_key or self.azure_ad_token or from_environment(HOSTS[self._provider].key_variables)):
            self.azure_ad_token = from_environment("AZURE_OPENAI_AD_TOKEN")

    def _key(self) -> Any:
        if not self._url:
            raise ValueError("AzureChatOpenAI needs azure_endpoint=, or the variable AZURE_OPENAI_ENDPOINT.")
        return self.azure_ad_token_provider or self.azure_ad_token or super()._key()

    def _headers(self, key: str | None) -> dict[str, str]:
        if key and not (self.azure_ad_token_provider or self.azure_ad_token):
            return {"api-key": key, **super()._headers(None)}
        return super()._headers(key)

    def _route(self, options: dict[str, Any], stream: bool) -> tuple[str, str]:
        protocol, path = super()._route(options, stream)
        deployment = options["model"] = self.azure_deployment or options.get("model", self.model)
        version = f"?api-version={quote(self.api_version, safe='')}" if self.api_version else ""
        url = self._url.rstrip("/")
        if url.endswith("/openai/v1"):
            return protocol, path
        if url.endswith("/models") or "/openai/deployments/" in url:
            return protocol, path + version
        if version and protocol == "chat":
            return protocol, f"/openai/deployments/{quote(deployment, safe='')}{path}{version}"
        return protocol, f"/openai/v1{path}"
