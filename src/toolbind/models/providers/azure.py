"""Azure OpenAI: OpenAI's protocols, with Azure's paths and sign-in."""

from __future__ import annotations

import re
from dataclasses import InitVar
from typing import TYPE_CHECKING
from urllib.parse import quote

from toolbind.models.backend import Options
from toolbind.models.profiles import Profile
from toolbind.models.protocols import chat
from toolbind.models.providers.decoding import WireProtocol
from toolbind.models.providers.hosts import PROVIDERS, from_environment
from toolbind.models.providers.keys import KeySource
from toolbind.models.providers.lessons import Memory, memory_of
from toolbind.models.providers.openai import ChatOpenAI, OpenAIBackend


class AzureChatOpenAI(ChatOpenAI):
    """With an `api_version`, the deployment's classic URL. Without one, or for Responses, the v1 API."""

    azure_deployment: str | None = None
    api_version: str | None = None
    azure_ad_token: KeySource = None
    azure_ad_token_provider: KeySource = None

    __provider__ = "azure_openai"
    __aliases__ = ChatOpenAI.__aliases__ | {
        "azure_endpoint": "base_url",
        "deployment_name": "azure_deployment",
        "openai_api_version": "api_version",
    }
    if TYPE_CHECKING:
        azure_endpoint: InitVar[str | None] = None
        deployment_name: InitVar[str | None] = None
        openai_api_version: InitVar[str | None] = None
    else:
        model: str = ""  # The deployment's name will do

    def model_post_init(self, context: object, /) -> None:
        self.model = self.model or self.azure_deployment or ""
        self.api_version = self.api_version or from_environment("OPENAI_API_VERSION", "AZURE_OPENAI_API_VERSION")
        has_key = self.api_key or from_environment(*PROVIDERS[self.__provider__].key_variables)
        if not (has_key or self.azure_ad_token):
            self.azure_ad_token = from_environment("AZURE_OPENAI_AD_TOKEN")

    def __backend__(self) -> AzureBackend:
        return AzureBackend(self)


class AzureBackend(OpenAIBackend[AzureChatOpenAI]):
    def route(self, model: str, profile: Profile, options: Options, stream: bool) -> tuple[WireProtocol, str]:
        """The address may be a resource's root, or go on to the v1 API, to Foundry's models or to a deployment."""
        protocol, path = super().route(model, profile, options, stream)
        url = self.url.rstrip("/")
        if url.endswith("/openai/v1"):
            return protocol, path
        past_root = re.search("/models$|/openai/deployments/.*", url)
        if protocol is not chat:  # Only the v1 API has Responses
            way_back = "/.." * past_root[0].count("/") if past_root else ""
            return protocol, f"{way_back}/openai/v1{path}"
        version = ""
        if self.model.api_version:
            version = f"?api-version={quote(self.model.api_version, safe='')}"
        if past_root:
            return protocol, path + version
        if version:
            return protocol, f"/openai/deployments/{quote(self.wire_name(model), safe='')}{path}{version}"
        return protocol, f"/openai/v1{path}"

    def wire_name(self, model: str) -> str:
        return self.model.azure_deployment or model

    def memory(self, model: str) -> Memory:
        return memory_of(f"{self.url} {self.model.api_version}", self.wire_name(model))

    def key_source(self) -> KeySource:
        if not self.url:
            raise ValueError("AzureChatOpenAI needs azure_endpoint=, or the variable AZURE_OPENAI_ENDPOINT.")
        return self._entra_token() or super().key_source()

    def provider_headers(self, key: str | None) -> dict[str, str]:
        if key and not self._entra_token():
            return {"api-key": key, **self.account_headers()}
        return super().provider_headers(key)

    def _entra_token(self) -> KeySource:
        return self.model.azure_ad_token_provider or self.model.azure_ad_token
