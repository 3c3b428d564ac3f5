"""Token counts. Every decoder reports them in the Chat Completions shape, from which `usage_metadata` is made."""

from __future__ import annotations

from toolbind.messages.types import UsageMetadata
from toolbind.util.values import JsonObject

# From the names in Chat Completions to those in `usage_metadata`
_INPUT_DETAILS = {"cached_tokens": "cache_read", "cache_write_tokens": "cache_creation", "audio_tokens": "audio"}
_OUTPUT_DETAILS = {"reasoning_tokens": "reasoning", "audio_tokens": "audio"}


def token_usage(
    prompt: int | None,
    completion: int | None,
    *,
    cache_read: int | None = None,
    cache_write: int | None = None,
    reasoning: int | None = None,
) -> JsonObject:
    """`prompt` includes the tokens that were read from the cache or written to it, and `completion` the reasoning."""
    prompt = prompt or 0
    completion = completion or 0
    usage: JsonObject = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": prompt + completion}
    if cache_read is not None or cache_write is not None:
        usage["prompt_tokens_details"] = {"cached_tokens": cache_read or 0, "cache_write_tokens": cache_write or 0}
    if reasoning is not None:
        usage["completion_tokens_details"] = {"reasoning_tokens": reasoning}
    return usage


def usage_metadata(usage: JsonObject | None) -> UsageMetadata | None:
    if not usage:
        return None
    input_tokens = usage.get("prompt_tokens") or 0
    output_tokens = usage.get("completion_tokens") or 0
    metadata: UsageMetadata = {
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "total_tokens": usage.get("total_tokens") or input_tokens + output_tokens,
    }
    if usage.get("prompt_tokens_details"):
        metadata["input_token_details"] = _renamed(usage["prompt_tokens_details"], _INPUT_DETAILS)
    if usage.get("completion_tokens_details"):
        metadata["output_token_details"] = _renamed(usage["completion_tokens_details"], _OUTPUT_DETAILS)
    return metadata


def _renamed(details: JsonObject, names: dict[str, str]) -> dict[str, int]:
    return {ours: details[theirs] for theirs, ours in names.items() if details.get(theirs) is not None}
