"""A conversation's size by the provider's own count, which has the system prompt and the tools in it too."""

from __future__ import annotations

from typing import NamedTuple

from toolbind.chains.tokens import count_tokens_approximately
from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.models.estimates import IS_ESTIMATE
from toolbind.models.protocols.usage import usage_metadata


class ReportedSize(NamedTuple):
    """In tokens."""

    first: int  # Of the first request that has a count
    now: int  # Of the latest such request and its reply, with an estimate for the messages since


class _Count(NamedTuple):
    request: int
    reply: int


def reported_size(messages: list[BaseMessage]) -> ReportedSize | None:
    """`None` if no reply among the messages has a count."""
    for index in reversed(range(len(messages))):
        latest = _count_of(messages[index])
        if latest:
            first = next(filter(None, map(_count_of, messages)))
            since = count_tokens_approximately(messages[index + 1 :])
            return ReportedSize(first.request, latest.request + latest.reply + since)
    return None


def _count_of(message: BaseMessage) -> _Count | None:
    if not isinstance(message, AIMessage) or IS_ESTIMATE in message.response_metadata:
        return None
    # `usage_metadata` is the sum of all the requests that a turn took, and `token_usage` is of the last one
    usage = message.usage_metadata
    last_request = message.response_metadata.get("token_usage")
    if isinstance(last_request, dict) and last_request.get("prompt_tokens"):
        usage = usage_metadata(last_request)
    if not usage or not usage.get("input_tokens"):
        return None
    reasoning = usage.get("output_token_details", {}).get("reasoning") or 0  # Most of it is never sent again
    return _Count(usage["input_tokens"], max(0, usage.get("output_tokens", 0) - reasoning))
