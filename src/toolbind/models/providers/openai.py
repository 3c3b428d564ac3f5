"""OpenAI, and every server that speaks its protocols."""

from __future__ import annotations

import os
from collections.abc import Collection, Mapping
from dataclasses import InitVar
from typing import TYPE_CHECKING, NamedTuple, TypeVar
from urllib.parse import quote

from toolbind.concurrency.drivers import Driver
from toolbind.errors import ModelError, ToolsUnsupportedError
from toolbind.models.backend import Options, StartAgain
from toolbind.models.profiles import Profile, profile_of
from toolbind.models.protocols import chat
from toolbind.models.protocols.request import Request
from toolbind.models.providers import previous_response
from toolbind.models.providers.decoding import WireProtocol
from toolbind.models.providers.hosts import from_environment, owner_of, with_usual_path
from toolbind.models.providers.http import HttpBackend, HttpModel
from toolbind.models.providers.keys import KeySource
from toolbind.models.providers.openai_routing import CHAT_ONLY, goes_to_responses
from toolbind.models.thinking import asks_for_thinking, check_thinking, for_llama_cpp, has_thinking_options
from toolbind.tool_modes.turn import Server
from toolbind.transport.base import Response
from toolbind.transport.errors import TransportError
from toolbind.transport.framing import Json
from toolbind.transport.retries import is_worth_retrying
from toolbind.util.ignored import warn_ignored

# The words by which a refusal of tools gives away the server's software
_SOFTWARE_BY_REFUSAL = {"does not support tools": "ollama", "--jinja": "llamacpp", "--enable-auto-tool-choice": "vllm"}


class _Learned(NamedTuple):
    """What a model's requests have shown of its server so far."""

    software: str | None = None
    props: dict[str, Json] | None = None  # llama.cpp's description of its model


class ChatOpenAI(HttpModel):
    """Speaks OpenAI's Responses API and Chat Completions, whichever the server, the model and the request need."""

    use_responses_api: bool | None = None
    use_previous_response_id: bool | None = None
    organization: str | None = None
    seed: int | None = None
    n: int | None = None
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    logit_bias: Mapping[int, int] | None = None
    logprobs: bool | None = None
    top_logprobs: int | None = None
    reasoning_effort: str | None = None
    reasoning: Mapping[str, object] | None = None
    thinking: bool | Mapping[str, object] | None = None
    thinking_budget: int | None = None
    verbosity: str | None = None
    service_tier: str | None = None
    store: bool | None = None
    include: list[str] | None = None
    truncation: str | None = None
    context_management: list[Mapping[str, object]] | None = None
    stream_usage: bool | None = None
    output_version: str | None = None  # Accepted for LangChain's sake: content is always a string

    __provider__ = "openai"
    __learned__ = _Learned()
    __aliases__ = HttpModel.__aliases__ | {
        "openai_api_key": "api_key",
        "openai_api_base": "base_url",
        "openai_organization": "organization",
        "openai_proxy": "proxy",
    }
    if TYPE_CHECKING:
        openai_api_key: InitVar[KeySource] = None
        openai_api_base: InitVar[str | None] = None
        openai_organization: InitVar[str | None] = None
        openai_proxy: InitVar[str | None] = None

    def __warn_of_idle_fields__(self) -> None:
        super().__warn_of_idle_fields__()
        if not isinstance(self.thinking, Mapping):
            check_thinking(self.thinking, self.thinking_budget)
        if self.output_version not in (None, "v0"):
            warn_ignored(
                f"output_version={self.output_version!r}",
                "a reply's content is a string. For blocks, read its content_blocks",
            )

    def __backend__(self) -> OpenAIBackend[ChatOpenAI]:
        return OpenAIBackend(self)


Model = TypeVar("Model", bound=ChatOpenAI, covariant=True)


class OpenAIBackend(HttpBackend[Model]):
    api = "openai"
    apis = ("chat", "responses")
    sent_fields = (
        *HttpBackend.sent_fields,
        "seed",
        "n",
        "frequency_penalty",
        "presence_penalty",
        "logit_bias",
        "logprobs",
        "top_logprobs",
        "reasoning_effort",
        "reasoning",
        "thinking",
        "thinking_budget",
        "verbosity",
        "service_tier",
        "store",
        "include",
        "truncation",
        "context_management",
        "stream_usage",
        "use_previous_response_id",
    )
    _has_described_server = False  # So this turn's tool mode was chosen with the chat template in view

    @property
    def url(self) -> str:
        return with_usual_path(super().url)

    def listed_profile(self, model: str) -> Profile:
        provider = self.model.__provider__
        if provider == "openai":  # People use the class for any server, so only the address tells
            provider = owner_of(self.url) or "openai_compatible"
        return profile_of(self.api, provider, model, self.model.__learned__.software)

    def encode(self, request: Request, protocol: WireProtocol) -> bytes:
        if previous_response.OPTION in request.options:
            request = previous_response.since_previous_response(request)
        return protocol.encode(request)

    def route(self, model: str, profile: Profile, options: Options, stream: bool) -> tuple[WireProtocol, str]:
        if not self._uses_responses(profile, options, has_tools=bool(options.get("tools"))):
            return chat, "/chat/completions"
        from toolbind.models.protocols import responses

        return responses, "/responses"

    def api_for_tools(self, profile: Profile, options: Options) -> str:
        return "responses" if self._uses_responses(profile, options, has_tools=True) else "chat"

    def _uses_responses(self, profile: Profile, options: Options, has_tools: bool) -> bool:
        if self.model.use_responses_api is None:
            return goes_to_responses(profile, options, has_tools)
        return self.model.use_responses_api

    def may_change_api(self) -> bool:
        return self.model.use_responses_api is None

    def options_missing_in(self, protocol: WireProtocol) -> Collection[str]:
        return () if protocol is chat else CHAT_ONLY

    def options(self, given: Options) -> Options:
        options = super().options(given)
        if options.get("n") == 1:
            del options["n"]
        if isinstance(options.get("response_format"), type):
            from toolbind.models.output_schema import OutputSchema

            options["response_schema"] = OutputSchema(options.pop("response_format")).json_schema
        if options.get(previous_response.OPTION):
            previous_response.require_storing(options, self.model.use_responses_api)
        if has_thinking_options(options) and self.profile.has_props:
            return for_llama_cpp(options)
        return options

    def provider_headers(self, key: str | None) -> dict[str, str]:
        return {**self.account_headers(), **super().provider_headers(key)}

    def account_headers(self) -> dict[str, str]:
        """An account from the environment is named only where OpenAI's key goes too."""
        organization = self.model.organization
        project = None
        if self.key_owner == "openai":
            organization = organization or from_environment("OPENAI_ORG_ID", "OPENAI_ORGANIZATION")
            project = from_environment("OPENAI_PROJECT_ID")
        headers = {"openai-organization": organization, "openai-project": project}
        return {name: value for name, value in headers.items() if value}

    async def check(self, driver: Driver, request: Request, response: Response | None) -> None:
        profile = request.profile
        if response and response.headers.get("server") == "llama.cpp":
            self._note_software("llamacpp")
            profile = self.profile
        if not profile.has_props:
            if response and isinstance(self.model.thinking, bool):
                warn_ignored("thinking=", "only llama.cpp takes True or False. Try reasoning_effort or extra_body")
            return
        if has_thinking_options(request.options):
            raise StartAgain("llama.cpp has other names for the options of thinking.")
        if request.tools or any(message.type == "tool" for message in request.messages):
            await self._check_template(driver, request)

    async def _check_template(self, driver: Driver, request: Request) -> None:
        """With a template that has no tools, llama.cpp answers 200 and the model never sees them."""
        props = await self._props(driver)
        abilities = props.get("chat_template_caps")
        if not isinstance(abilities, dict):
            return
        name = self.model.model
        lacks_tools = abilities.get("supports_tools") is False
        if lacks_tools and request.tools:
            raise ToolsUnsupportedError(f"The chat template of {name} on this llama.cpp server drops tools.")
        if abilities.get("supports_tool_calls") is False and not lacks_tools and not self._has_described_server:
            self.model.__template_drops_calls__ = True
            raise StartAgain(f"The chat template of {name} on this llama.cpp server drops earlier calls.")

    async def describe_server(self, driver: Driver) -> Server:
        server = await super().describe_server(driver)
        self._has_described_server = True
        if not self.profile.has_props:
            return server
        template = (await self._props(driver)).get("chat_template", "")
        return server._replace(template=str(template), thinks=asks_for_thinking(super().options({})))

    def amend(self, request: Request, error: ModelError) -> Request | None:
        if isinstance(error, ToolsUnsupportedError):
            for words, software in _SOFTWARE_BY_REFUSAL.items():
                if words in str(error):
                    self._note_software(software)
                    break
        return previous_response.with_whole_history(request, error) or super().amend(request, error)

    def advice(self, kind: type[ModelError], reason: str) -> str:
        from toolbind.models.providers.refusals import names_responses

        if self.model.use_responses_api is False and names_responses(reason):
            return "use_responses_api=False keeps the request on Chat Completions. Leave that out."
        return super().advice(kind, reason)

    async def model_family(self, driver: Driver) -> str:
        if not self.profile.has_props:
            return ""
        props = await self._props(driver)
        return os.path.basename(str(props.get("model_path", "")))

    def _note_software(self, software: str) -> None:
        if self.model.__learned__.software != software:
            self.model.__learned__ = self.model.__learned__._replace(software=software)

    async def _props(self, driver: Driver) -> dict[str, Json]:
        """Asked for until the server has given them. Without them, the request itself will say what is wrong."""
        model = self.model
        if model.__learned__.props is not None:
            return model.__learned__.props
        endpoint = await self.endpoint(driver)
        path = f"/props?model={quote(model.model, safe='')}"
        if endpoint.url.endswith("/v1"):
            path = f"/..{path}"
        try:
            response = await endpoint.request(driver, "GET", path, queue=False)
        except TransportError:
            return {}
        if is_worth_retrying(response):  # Still loading
            return {}
        props = response.json_object()
        model.__learned__ = model.__learned__._replace(props=props)
        return props
