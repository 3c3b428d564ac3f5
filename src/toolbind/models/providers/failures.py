"""A provider's error, in any of its shapes, as the typed error that says what to do."""

from __future__ import annotations

import re
from typing import Any

from toolbind.errors import (
    AuthenticationError,
    ContextOverflowError,
    ModelError,
    ModelNotFoundError,
    RateLimitError,
    ToolsUnsupportedError,
)
from toolbind.util.printable import printable
from toolbind.util.values import to_json

_STATUS_OF_TYPE = {"overloaded_error": 529, "api_error": 500, "server_error": 500, "rate_limit_error": 429}
_STATUS_OF_TYPE |= {"rate_limit_exceeded": 429, "authentication_error": 401}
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


def details_of(body: Any) -> dict[str, Any]:
    """The object that describes the error."""
    body = body[0] if isinstance(body, list) and body else body
    if not isinstance(body, dict):
        return {"message": body}
    inner = body.get("error") or body.get("detail")
    return inner if isinstance(inner, dict) else {**body, "message": inner or body.get("message") or body}


def status_within(body: Any) -> int | None:
    """The status that an error inside a 200 would have had."""
    details = details_of(body)
    for code in (details.get("status_code"), details.get("code"), details.get("type")):
        if status := code if isinstance(code, int) else _STATUS_OF_TYPE.get(str(code)):
            return status
    return None


def wait_in(body: Any) -> float | None:
    """Gemini puts `Retry-After` in the body."""
    found = re.search(r'"retryDelay": "(\d{1,9}(\.\d+)?)s"', to_json(body))
    return float(found[1]) if found else None


def is_lasting(error: ModelError, body: Any) -> bool:
    """Whether a retry cannot help, although the status suggests that it could."""
    return type(error) not in (ModelError, RateLimitError) or "insufficient_quota" in to_json(body)


def classify(body: Any, status: int, had_tools: bool) -> tuple[type[ModelError], str]:
    """The kind of error, and the provider's own words for it."""
    details = details_of(body)
    message, metadata = details.get("message") or "", details.get("metadata")
    text = message if isinstance(message, str) else to_json(message)
    if isinstance(metadata, dict) and metadata.get("raw"):
        text += f": {metadata['raw']}"
    text = printable(" ".join(text[:2000].split()))[:800]
    evidence = text + to_json({key: details.get(key) for key in ("code", "type", "details")})[:2000]

    def mentions(pattern: str) -> bool:
        return re.search(pattern, evidence, re.IGNORECASE) is not None

    kinds: list[tuple[type[ModelError], bool]] = [
        (AuthenticationError, status in (401, 403) or mentions(_NO_KEY)),
        (RateLimitError, status == 429),
        (ToolsUnsupportedError, had_tools and mentions(_NO_TOOLS)),
        (ContextOverflowError, status == 413 or mentions(_OVERFLOW)),
        (ModelNotFoundError, mentions(_NO_MODEL) or (status == 404 and mentions("model"))),
    ]
    return next((kind for kind, applies in kinds if applies), ModelError), text


def refused_call(body: Any) -> tuple[str, str] | None:
    """Groq checks calls itself, and answers a faulty one with an error. This is that call's name and text."""
    details = details_of(body)
    text = str(details.get("failed_generation") or "")
    found = re.search(r'"name":\s*"([^"]{1,128})"|<function=([\w.-]{1,128})', text)
    return (found[1] or found[2], text) if found and details.get("code") == "tool_use_failed" else None
