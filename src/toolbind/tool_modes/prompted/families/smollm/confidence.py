"""How sure the model was of its reply, by the chances that the server reports for its tokens."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from itertools import accumulate
from typing import NotRequired, TypedDict

from toolbind.messages.calls import ToolCall
from toolbind.messages.types import AIMessage
from toolbind.util.values import to_json

UNLIKELY = 0.2  # Below this chance of opening a call, or of its tool's name, there is no call
_SURE_OF_OPENING = 0.9  # The chance of the first token
_SURE_OF_REPLY = 0.2  # The chance of all the tokens together


class _Token(TypedDict):
    token: str
    logprob: float
    top_logprobs: NotRequired[list[_Token]]  # The likeliest tokens for the same place


def chance_of_opening(opening: str, reply: AIMessage) -> float | None:
    """How likely the reply was to begin with `opening`. `None` if the server did not say."""
    tokens = _tokens(reply)
    if not tokens:
        return None
    candidates = tokens[0].get("top_logprobs") or [tokens[0]]
    return math.fsum(math.exp(each["logprob"]) for each in candidates if each["token"].startswith(opening))


def calls_with_likely_names(reply: AIMessage) -> list[ToolCall]:
    """The calls whose names were not forced on the model. The chances are those from before the grammar had its say."""
    tokens = _tokens(reply)
    text = "".join(token["token"] for token in tokens)
    token_ends = list(accumulate(len(token["token"]) for token in tokens))
    calls = []
    name_end = 0
    for call in reply.tool_calls:
        name = to_json(call["name"])
        name_start = text.find(f'{name}, "arguments"', name_end)
        if name_start < 0:  # The tokens say nothing against it
            calls.append(call)
            continue
        name_end = name_start + len(name)
        first = bisect_right(token_ends, name_start)
        last = bisect_left(token_ends, name_end)
        if _joint_chance(tokens[first : last + 1]) >= UNLIKELY:
            calls.append(call)
    return calls


def is_sure(reply: AIMessage) -> bool:
    tokens = _tokens(reply)
    if not tokens:
        return False
    return _joint_chance(tokens[:1]) >= _SURE_OF_OPENING and _joint_chance(tokens) >= _SURE_OF_REPLY


def _joint_chance(tokens: list[_Token]) -> float:
    return math.exp(sum(token["logprob"] for token in tokens))


def _tokens(reply: AIMessage) -> list[_Token]:
    logprobs = reply.response_metadata.get("logprobs") or {}
    return logprobs.get("content") or []
