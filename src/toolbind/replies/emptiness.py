"""Tells whether a reply that has been read holds neither an answer nor a call, and why."""

from __future__ import annotations

from typing import Literal, TypeAlias

from toolbind.messages.types import AIMessage, parts_of, text_of
from toolbind.replies import formats
from toolbind.replies.reasoning import without_reasoning
from toolbind.util.values import JsonObject

Cause: TypeAlias = Literal[
    "unsupported_call", "refusal", "paused", "provider", "token_limit", "call_in_reasoning", "only_reasoning", "blank"
]

_REASONING_BLOCKS = ("thinking", "redacted_thinking", "reasoning")
_STEP_ENDINGS = ("_tool_use", "_tool_result", "_call")  # Of the types of Anthropic's and OpenAI's blocks
_MEDIA_KEYS = ("inlineData", "fileData")
# The steps of a provider's own tools that can have effects
_ACTS_OUTSIDE = (
    *("mcp_call", "mcp_tool_use", "mcp_tool_result", "shell_call"),
    *("bash_code_execution_tool_result", "text_editor_code_execution_tool_result"),
)


def why_empty(reply: AIMessage, *, reasons_in_text: bool) -> Cause | None:
    """`None` if the program has something to go on: a call, text that did not break off in a failure, or media."""
    metadata = reply.response_metadata
    if "unsupported_call" in metadata:
        return "unsupported_call"
    finish_reason = metadata.get("finish_reason")
    if reply.invalid_tool_calls and finish_reason == "content_filter":
        return "refusal"
    if reply.tool_calls or reply.invalid_tool_calls:
        return None
    if finish_reason == "error":
        return "provider"
    text = final_text(reply) if "continuations" in metadata else text_of(reply.content)
    answer = without_reasoning(text) if reasons_in_text else text
    if answer.strip() or metadata.get("provider_finish_reason") == "stop_sequence":
        return None
    if reply.additional_kwargs.get("refusal") or finish_reason == "content_filter":
        return "refusal"
    if finish_reason == "length":
        return "token_limit"
    if _has_media(reply):
        return None
    if finish_reason == "paused":
        return "paused"
    if finish_reason in ("incomplete", "unknown"):
        return "provider"
    reasoning = f"{reply.additional_kwargs.get('reasoning_content') or ''}{text}"
    if any(marker in reasoning for marker in formats.markers()):
        return "call_in_reasoning"
    if has_reasoning(reply):
        return "only_reasoning"
    return "blank"


def final_text(reply: AIMessage) -> str:
    """The text after the last step of a provider's own tool. What comes before it is such as "Let me search."."""
    start = 0
    length = 0
    for slot in reply.additional_kwargs.get("replay", {}).get("layout", ()):
        length += slot.get("text", 0)
        if slot.get("raw", {}).get("type", "").endswith(_STEP_ENDINGS):
            start = length
    return text_of(reply.content)[start:]


def may_ask_again(reply: AIMessage, cause: Cause) -> bool:
    """Not to get around a refusal or a limit of the program's, and not if that could repeat an effect."""
    if cause in ("unsupported_call", "refusal", "paused"):
        return False
    return not any(block.get("type") in _ACTS_OUTSIDE for block in _kept_blocks(reply))


def has_reasoning(empty_reply: AIMessage) -> bool:
    """Any text that an empty reply has is reasoning. A provider may also hide it, and only count its tokens."""
    if empty_reply.text.strip() or empty_reply.additional_kwargs.get("reasoning_content"):
        return True
    if empty_reply.response_metadata.get("thought"):  # In the ReAct mode
        return True
    if empty_reply.usage_metadata and empty_reply.usage_metadata.get("output_token_details", {}).get("reasoning"):
        return True
    blocks = [*_kept_blocks(empty_reply), *_content_blocks(empty_reply)]
    return any(block.get("type") in _REASONING_BLOCKS for block in blocks)


def _has_media(reply: AIMessage) -> bool:
    """The steps of a provider's own tool, such as a search, are no answer. An image that it made is one."""
    if reply.response_metadata.get("media"):
        return True
    for block in _kept_blocks(reply):
        if block.get("type") == "image_generation_call" or not block.keys().isdisjoint(_MEDIA_KEYS):
            return True
    return any(block.get("type") not in ("text", *_REASONING_BLOCKS) for block in _content_blocks(reply))


def _kept_blocks(reply: AIMessage) -> list[JsonObject]:
    """Those that a decoder has kept for the provider."""
    layout = reply.additional_kwargs.get("replay", {}).get("layout", ())
    return [slot["raw"] for slot in layout if "raw" in slot]


def _content_blocks(reply: AIMessage) -> list[JsonObject]:
    return [part for part in parts_of(reply.content) if isinstance(part, dict)]
