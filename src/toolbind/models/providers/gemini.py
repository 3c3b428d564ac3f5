"""Google's Gemini, through the Gemini API."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import InitVar
from typing import TYPE_CHECKING
from urllib.parse import quote

from toolbind.models.backend import Options
from toolbind.models.profiles import Profile
from toolbind.models.protocols import gemini
from toolbind.models.providers.decoding import WireProtocol
from toolbind.models.providers.http import HttpBackend, HttpModel
from toolbind.models.providers.keys import KeySource
from toolbind.util.ignored import warn_ignored


class ChatGoogleGenerativeAI(HttpModel):
    top_k: int | None = None
    seed: int | None = None
    thinking_budget: int | None = None
    thinking_level: str | None = None
    include_thoughts: bool | None = None
    safety_settings: object = None
    cached_content: str | None = None
    response_mime_type: str | None = None
    convert_system_message_to_human: bool = False  # Accepted for LangChain's sake: every model now takes one

    __provider__ = "google_genai"
    __aliases__ = HttpModel.__aliases__ | {
        "google_api_key": "api_key",
        "additional_headers": "default_headers",
        "reasoning_effort": "thinking_level",
        "retries": "max_retries",
    }
    if TYPE_CHECKING:
        google_api_key: InitVar[KeySource] = None
        additional_headers: InitVar[Mapping[str, str] | None] = None
        reasoning_effort: InitVar[str | None] = None
        retries: InitVar[int | None] = None

    def __warn_of_idle_fields__(self) -> None:
        super().__warn_of_idle_fields__()
        if self.convert_system_message_to_human:
            warn_ignored("convert_system_message_to_human=True", "system messages are sent as the system instruction")

    def __backend__(self) -> GeminiBackend:
        return GeminiBackend(self)


class GeminiBackend(HttpBackend[ChatGoogleGenerativeAI]):
    api = "gemini"
    apis = ("gemini",)
    sent_fields = (
        *HttpBackend.sent_fields,
        "top_k",
        "seed",
        "thinking_budget",
        "thinking_level",
        "include_thoughts",
        "safety_settings",
        "cached_content",
        "response_mime_type",
    )

    def route(self, model: str, profile: Profile, options: Options, stream: bool) -> tuple[WireProtocol, str]:
        name = model
        collection = "models"
        if name.startswith(("models/", "tunedModels/")):
            collection, _, name = name.partition("/")
        action = "streamGenerateContent?alt=sse" if stream else "generateContent"
        path = f"/{collection}/{quote(name, safe='')}:{action}"
        if re.search(r"/v1(alpha|beta)?\d*(/|$)", self.url):
            return gemini, path
        return gemini, f"/v1beta{path}"

    def listed_profile(self, model: str) -> Profile:
        profile = super().listed_profile(model)
        if "aiplatform.googleapis.com" in self.url:  # Vertex mixes tools with no flag, and refuses one
            return profile._replace(must_announce_mixed_tools=False)
        return profile

    def provider_headers(self, key: str | None) -> dict[str, str]:
        if key:
            return {"x-goog-api-key": key}
        return {}
