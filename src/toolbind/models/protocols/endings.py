"""Why a reply ended, from a server's word for it. Compatible servers and gateways use each other's words, and more."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import Literal, TypeAlias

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
