"""Azure OpenAI: OpenAI's protocols, with Azure's paths and sign-in."""

from __future__ import annotations

from dataclasses import InitVar
from typing import TYPE_CHECKING
from urllib.parse import quote

from toolbind.models.backend import Options
from toolbind.models.protocols import chat
from toolbind.models.providers.decoding import WireProtocol
from toolbind.models.providers.hosts import PROVIDERS, from_environment
from toolbind.models.providers.keys import KeySource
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
    def route(self, options: Options, stream: bool) -> tuple[WireProtocol, str]:
        """The address may be a resource's root, or go on to the v1 API, to Foundry's models or to a deployment."""
        model = self.model
        protocol, path = super().route(options, stream)
        deployment = model.azure_deployment or options.get("model", model.model)
        options["model"] = deployment
        version = ""
        if model.api_version:
            version = f"?api-version={quote(model.api_version, safe='')}"
        url = self.url.rstrip("/")
        if url.endswith("/openai/v1"):
            return protocol, path
        if url.endswith("/models") or "/openai/deployments/" in url:
            return protocol, path + version
        if version and protocol is chat:
            return protocol, f"/openai/deployments/{quote(deployment, safe='')}{path}{version}"
        return protocol, f"/openai/v1{path}"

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
