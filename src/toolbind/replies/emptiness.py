"""Tells whether a reply that has been read holds neither an answer nor a call, and why."""

from __future__ import annotations

from typing import Literal, TypeAlias

from toolbind.messages.types import AIMessage, parts_of, text_of
from toolbind.replies import formats
from toolbind.replies.reasoning import without_reasoning
from toolbind.util.values import JsonObject

Cause: TypeAlias = Literal["token_limit", "provider", "call_in_reasoning", "only_reasoning", "blank"]

_REASONING_BLOCKS = ("thinking", "redacted_thinking", "reasoning")


def why_empty(reply: AIMessage, *, reasons_in_text: bool) -> Cause | None:
    """`None` if the program has something to go on: text, a call, other output, or a refusal."""
    if reply.tool_calls or reply.invalid_tool_calls:
        return None
    text = text_of(reply.content)
    answer = without_reasoning(text) if reasons_in_text else text
    if answer.strip() or _was_ended_on_purpose(reply):
        return None
    finish_reason = reply.response_metadata.get("finish_reason")
    if finish_reason == "length":
        return "token_limit"
    if _has_other_output(reply):
        return None
    if finish_reason in ("error", "incomplete"):
        return "provider"
    reasoning = f"{reply.additional_kwargs.get('reasoning_content') or ''}{text}"
    if any(marker in reasoning for marker in formats.markers()):
        return "call_in_reasoning"
    if has_reasoning(reply):
        return "only_reasoning"
    return "blank"


def has_reasoning(empty_reply: AIMessage) -> bool:
    """Any text that an empty reply has is reasoning. A provider may also hide it, and only count its tokens."""
    if empty_reply.text.strip() or empty_reply.additional_kwargs.get("reasoning_content"):
        return True
    if empty_reply.response_metadata.get("thought"):  # In the ReAct mode
        return True
    if empty_reply.usage_metadata and empty_reply.usage_metadata.get("output_token_details", {}).get("reasoning"):
        return True
    return any(block.get("type") in _REASONING_BLOCKS for block in _blocks(empty_reply))


def _was_ended_on_purpose(reply: AIMessage) -> bool:
    """By a refusal, a filter or the program's own stop sequence. To ask again would be to try to get around it."""
    metadata = reply.response_metadata
    if reply.additional_kwargs.get("refusal") or metadata.get("finish_reason") == "content_filter":
        return True
    return metadata.get("provider_finish_reason") == "stop_sequence"


def _has_other_output(reply: AIMessage) -> bool:
    """Such as an image, or the work of a provider's own tool."""
    if reply.response_metadata.get("media"):
        return True
    for block in _blocks(reply):
        is_only_a_signature = block.keys() <= {"thought", "thoughtSignature"}
        if block.get("type") not in ("text", *_REASONING_BLOCKS) and not is_only_a_signature:
            return True
    return False


def _blocks(reply: AIMessage) -> list[JsonObject]:
    """The parts of the content, and the blocks that a decoder has kept for the provider."""
    layout = reply.additional_kwargs.get("replay", {}).get("layout", ())
    kept = [slot["raw"] for slot in layout if "raw" in slot]
    return [*kept, *(part for part in parts_of(reply.content) if isinstance(part, dict))]
