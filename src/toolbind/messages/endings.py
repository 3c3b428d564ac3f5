"""Why a reply ended, from a server's word for it. Compatible servers and gateways use each other's words, and more."""

from __future__ import annotations

import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Literal, TypeAlias

from toolbind.messages.calls import to_invalid_call
from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.util.values import to_json

FinishReason: TypeAlias = Literal[
    "stop", "tool_calls", "length", "content_filter", "error", "incomplete", "paused", "unknown"
]

_GOOD = {
    *("stop", "stop_sequence", "stop_token", "end_turn", "end_of_turn", "eos", "eos_token", "eot"),
    *("complete", "completed", "done", "end", "finished", "normal", "success"),
    *("tool", "tool_calls", "tool_call", "tool_use", "function_call", "function_calls"),
}
# The first that matches counts: "function_call_filter: MALFORMED_FUNCTION_CALL" is no content filter
_BAD: dict[FinishReason, str] = {
    "error": "error|fail|malformed|abort|cancel|interrupt|time.?out|insufficient|repetition|expired",
    "content_filter": "filter|sensitive|safety|refusal|recitation|block|prohibited|guardrail|spii|armor|escalation",
    "length": "length|max.*tokens|limit|context.window|truncat",
}
_LANGCHAINS_KEYS = ("finish_reason", "stop_reason", "stopReason", "done_reason", "status")  # Each package has its own


@lru_cache(64)
def finish_reason_of(word: str) -> FinishReason:
    word = word.lower().replace("-", "_")
    if word in _GOOD:
        return "stop"
    for finish_reason, pattern in _BAD.items():
        if re.search(pattern, word):
            return finish_reason
    return "unknown"


def is_bad_ending(word: object) -> bool:
    return isinstance(word, str) and finish_reason_of(word) in _BAD


def ending_in(metadata: Mapping[str, object]) -> tuple[FinishReason, str]:
    """The reason and the provider's word for it, from the `response_metadata` of one of LangChain's messages."""
    words = (metadata.get(key) for key in _LANGCHAINS_KEYS)
    word = next((each for each in words if each and isinstance(each, str)), "stop")
    if word == "incomplete":
        return "length", word
    return finish_reason_of(word.rpartition(".")[2]), word


def without_cut_off_call(message: BaseMessage) -> BaseMessage:
    """Changes a message just made from one of LangChain, which completes a streamed call by guesswork."""
    if type(message) is not AIMessage or not message.tool_calls or message.invalid_tool_calls:
        return message
    if ending_in(message.response_metadata)[0] == "length":
        call = message.tool_calls.pop()
        refusal = {"error": "it was cut off by the limit on output tokens", "index": len(message.tool_calls)}
        message.invalid_tool_calls.append(to_invalid_call({**call, "args": to_json(call["args"]), **refusal}))
    return message
