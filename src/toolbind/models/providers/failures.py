"""A provider's error, in any of its shapes, as the typed error that says what to do."""

from __future__ import annotations

import re
from typing import NamedTuple

from toolbind.errors import (
    AuthenticationError,
    ContextOverflowError,
    ModelConnectionError,
    ModelError,
    ModelNotFoundError,
    ModelTimeoutError,
    RateLimitError,
    ToolsUnsupportedError,
)
from toolbind.transport.base import Response
from toolbind.transport.framing import Json
from toolbind.transport.retries import is_worth_retrying, retry_after
from toolbind.util.printable import printable
from toolbind.util.values import to_json

_STATUS_OF_TYPE = {
    "authentication_error": 401,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "api_error": 500,
    "server_error": 500,
    "server_is_overloaded": 503,
    "service_unavailable_error": 503,
    "overloaded_error": 529,
}
_NO_KEY = r"api.key.invalid|(invalid|incorrect).api.key"
_NO_MODEL = r"model.not.found|invalid.model|not a valid model|DeploymentNotFound|model not exist"
_NO_TOOLS = (
    r"(does not|doesn't) support (tools|tool (use|call)|function.call)|--jinja|--enable-auto-tool-choice"
    r"|(tools?|tool.(use|calling)|function.calling)\W* (is|are) (not |un)(supported|enabled)|that support tool use"
    r"|(unsupported|unrecognized|unknown) (request )?(parameter|argument|field)( supplied)?\W+tools\b(?![.\[])"
)
_OVERFLOW = (
    r"context.length.exceeded|maximum context length|exceed\w*.{0,30}context.(size|window|length|limit)"
    r"|(prompt|input) (is )?too long|too.many.prompt.tokens|input token count.{0,30}exceeds|maximum prompt length"
    r"|longer than the (model's )?context|input tokens exceed|reduce the length of the (messages|prompt)"
)
_REDIRECT = "a redirect, which is followed only as a 307 or 308 within one host. Set base_url to the new address"


class RefusedCall(NamedTuple):
    name: str
    text: str


class Failure:
    """An error that a provider reported, by a response's status or inside a 200."""

    def __init__(self, body: Json, response: Response, had_tools: bool) -> None:
        self._body = body
        self._response = response
        self._had_tools = had_tools
        self._details = _find_details(body)
        self._is_inside_success = response.status < 300
        self.status = response.status
        if self._is_inside_success:
            self.status = _status_in(self._details) or response.status
        self.reason = _reason_in(self._details)  # In the provider's own words
        self.code = str(self._details.get("code") or "")
        self.param = str(self._details.get("param") or "")[:200]  # The field of the request that is at fault
        self.kind = self._classify()

    def to_error(self, url: str, advice: str) -> ModelError:
        what = "reported an error" if self._is_inside_success else f"answered {self.status}"
        reason = self.reason.rstrip(".") or "no reason given"
        if 300 <= self.status < 400:
            reason = _REDIRECT
        if not advice and self.status in (404, 405):
            advice = "Check base_url, and its path."
        message = f"{url} {what}: {reason}. {advice}".strip()
        return self.kind(message, status=self.status, retry_after=self._retry_after())

    def is_transient(self) -> bool:
        """Whether a retry could help. Some errors never pass, although their status suggests that they might."""
        if self.kind not in (ModelError, RateLimitError) or "insufficient_quota" in to_json(self._body):
            return False
        if self._is_inside_success:
            return self.status == 429 or self.status >= 500
        return is_worth_retrying(self._response)

    def refused_call(self) -> RefusedCall | None:
        """Groq checks calls itself, and answers a faulty one with an error that holds it."""
        if not self._had_tools or self._details.get("code") != "tool_use_failed":
            return None
        text = str(self._details.get("failed_generation") or "")
        found = re.search(r'"name":\s*"([^"]{1,128})"|<function=([\w.-]{1,128})', text)
        if found is None:
            return None
        return RefusedCall(found[1] or found[2], text)

    def _classify(self) -> type[ModelError]:
        codes = {key: self._details.get(key) for key in ("code", "type", "details")}
        evidence = self.reason + to_json(codes)[:2000]

        def mentions(pattern: str) -> bool:
            return re.search(pattern, evidence, re.IGNORECASE) is not None

        if self.status in (401, 403) or mentions(_NO_KEY):
            return AuthenticationError
        if self.status == 429 or (self.status == 413 and mentions("per minute")):  # Groq says 413 for that
            return RateLimitError
        if self._had_tools and mentions(_NO_TOOLS):
            return ToolsUnsupportedError
        if self.status == 413 or mentions(_OVERFLOW):
            return ContextOverflowError
        if mentions(_NO_MODEL) or (self.status == 404 and mentions("model")):
            return ModelNotFoundError
        return ModelError

    def _retry_after(self) -> float | None:
        asked = retry_after(self._response)
        if asked is not None:
            return asked
        found = re.search(r'"retryDelay": "(\d{1,9}(\.\d+)?)s"', to_json(self._body))  # Gemini puts it in the body
        if found is None:
            return None
        return float(found[1])


def usual_advice(kind: type[ModelError], model: str, key_variable: str) -> str:
    advice = {
        AuthenticationError: f"Check api_key or {key_variable}.",
        ModelNotFoundError: f"Check the name {model!r}, and that your account may use it.",
        ContextOverflowError: "Shorten the history, as with trim_messages or SummarizationMiddleware.",
        RateLimitError: "Wait, raise max_retries, or check the account's quota.",
        ModelConnectionError: "Check that the server is running and that base_url is right.",
        ModelTimeoutError: "If the model needs longer, raise timeout.",
        ToolsUnsupportedError: "The model has no native tool calling here.",
    }
    return advice.get(kind, "")


def _find_details(body: Json) -> dict[str, Json]:
    """The object that describes the error."""
    if isinstance(body, list) and body:
        body = body[0]
    if not isinstance(body, dict):
        return {"message": body}
    inner = body.get("error") or body.get("detail")
    if isinstance(inner, dict):
        return inner
    return {**body, "message": inner or body.get("message") or body}


def _status_in(details: dict[str, Json]) -> int | None:
    """The status that an error inside a 200 would have had."""
    for key in ("status_code", "code", "type"):
        code = details.get(key)
        status = code if isinstance(code, int) else _STATUS_OF_TYPE.get(str(code))
        if status:
            return status
    return None


def _reason_in(details: dict[str, Json]) -> str:
    text = details.get("message") or ""
    if not isinstance(text, str):
        text = to_json(text)
    metadata = details.get("metadata")
    if isinstance(metadata, dict) and metadata.get("raw"):  # OpenRouter passes on the error of the provider behind it
        text += f": {metadata['raw']}"
    return printable(" ".join(text[:2000].split()))[:800]
