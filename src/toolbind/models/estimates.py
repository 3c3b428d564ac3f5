"""A request's tokens where no server has counted them."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence

from toolbind.messages.cache import Key
from toolbind.messages.prefix import derive_each
from toolbind.messages.types import AIMessage, BaseMessage, all_calls
from toolbind.util.values import to_json

IS_ESTIMATE = "usage_is_estimate"  # In a reply's `response_metadata`

_CHARS_PER_TOKEN = 4
_TOKENS: Key[int] = Key("estimated tokens")


def estimate_usage(
    messages: Sequence[BaseMessage], tools: Sequence[Mapping[str, object]], reply: AIMessage
) -> dict[str, int]:
    input_tokens = sum(derive_each(messages, _TOKENS, _tokens_of))
    if tools:
        input_tokens += math.ceil(len(to_json(tools)) / _CHARS_PER_TOKEN)
    return {"input_tokens": input_tokens, "output_tokens": _tokens_of(reply)}


def _tokens_of(message: BaseMessage) -> int:
    calls = all_calls(message) if isinstance(message, AIMessage) else []
    characters = len(message.text) + sum(len(f"{call['name']}{call['args']}") for call in calls)
    return 1 + characters // _CHARS_PER_TOKEN
