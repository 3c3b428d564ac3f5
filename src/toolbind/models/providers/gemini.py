"""Google's Gemini, through the Gemini API."""

from __future__ import annotations

import re
from typing import Any
from urllib.parse import quote

from toolbind.models.protocols.gemini import is_modern
from toolbind.models.providers.http import HttpModel

_OPTIONS = (
    "top_k seed thinking_budget thinking_level include_thoughts safety_settings cached_content response_mime_type"
)


class ChatGoogleGenerativeAI(HttpModel):
    top_k: int | None = None
    seed: int | None = None
    thinking_budget: int | None = None
    thinking_level: str | None = None
    include_thoughts: bool | None = None
    safety_settings: Any = None
    cached_content: str | None = None
    response_mime_type: str | None = None
    convert_system_message_to_human: bool = False  # Accepted for LangChain's sake: every model now takes one

    _provider = "google_genai"
    _sent = (*HttpModel._sent, *_OPTIONS.split())
    __aliases__ = HttpModel.__aliases__ | {
        "google_api_key": "api_key",
        "additional_headers": "default_headers",
        "reasoning_effort": "thinking_level",
        "retries": "max_retries",
    }
    _constrains_output = True

    @property
    def _native_output(self) -> bool:
        return is_modern(self.model)

    def _json_mode(self, schema: dict[str, Any]) -> dict[str, Any]:
        return {"response_mime_type": "application/json"}

    def _headers(self, key: str | None) -> dict[str, str]:
        return {**({"x-goog-api-key": key} if key else {}), **super()._headers(None)}

    def _route(self, options: dict[str, Any], stream: bool) -> tuple[str, str]:
        model = options.get("model", self.model)
        collection, _, name = (
            model.partition("/") if re.match("(models|tunedModels)/", model) else ("models", "", model)
        )
        version = "" if re.search(r"/v1(alpha|beta)?\d*(/|$)", self._url) else "/v1beta"
        action = "streamGenerateContent?alt=sse" if stream else "generateContent"
        return "gemini", f"{version}/{collection}/{quote(name, safe='')}:{action}"
