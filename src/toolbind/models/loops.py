"""Notices a model that is going round in circles, so that the run can end with an answer."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls, text_of

MAX_REFUSED_TURNS = 3
_LONGEST_CYCLE = 3  # In rounds


class _Round(NamedTuple):
    reply: AIMessage
    results: list[ToolMessage]  # Never empty


def why_stuck(messages: Sequence[BaseMessage], max_repeats: int | None) -> str | None:
    """Why the model should get no further call in this turn, if it should not."""
    if not max_repeats:
        return None
    rounds = _last_rounds(messages, _LONGEST_CYCLE + 1)
    if len(rounds) >= MAX_REFUSED_TURNS and all(map(_was_refused, rounds[:MAX_REFUSED_TURNS])):
        return f"{MAX_REFUSED_TURNS} tool calls in a row were invalid"
    for cycle in range(1, len(rounds)):
        if _is_same(rounds[0], rounds[cycle]) and _ends_in_cycles(messages, cycle, max_repeats):
            return f"the same tool calls gave the same results {max_repeats} times"
    return None


def without_calls(reply: AIMessage, messages: Sequence[BaseMessage], reason: str) -> AIMessage:
    """The reply as a final answer. If the model still only calls, the answer says what happened."""
    if not all_calls(reply) and reply.text.strip():
        return reply.model_copy(update={"response_metadata": {**reply.response_metadata, "stopped": reason}})
    return stopped_reply(reply, messages, reason)


def stopped_reply(reply: AIMessage, messages: Sequence[BaseMessage], reason: str) -> AIMessage:
    """An answer of ours in place of the reply, which says why the run ends and quotes the last result."""
    metadata = {**reply.response_metadata, "stopped": reason}
    text = f"Stopped because {reason}. The last result was: {text_of(messages[-1].content)[:2000]}"
    if reply.text:
        text = f"{reply.text}\n\n{text}"
    return AIMessage(text, id=reply.id, response_metadata=metadata, usage_metadata=reply.usage_metadata)


def _last_rounds(messages: Sequence[BaseMessage], count: int) -> list[_Round]:
    """The latest rounds of calls and results since anybody else spoke, newest first."""
    rounds: list[_Round] = []
    results: list[ToolMessage] = []
    for message in reversed(messages):
        if isinstance(message, ToolMessage):
            results.append(message)
        elif results and isinstance(message, AIMessage) and len(rounds) < count:
            rounds.append(_Round(message, results))
            results = []
        else:
            break
    return rounds


def _ends_in_cycles(messages: Sequence[BaseMessage], cycle: int, repeats: int) -> bool:
    """Whether the last `cycle` rounds have come `repeats` times in a row."""
    rounds = _last_rounds(messages, cycle * repeats)
    return len(rounds) == cycle * repeats and all(map(_is_same, rounds, rounds[cycle:]))


def _was_refused(round: _Round) -> bool:
    return all(result.status == "error" and result.response_metadata.get("refused") for result in round.results)


def _is_same(one: _Round, other: _Round) -> bool:
    if one.results[0].content != other.results[0].content:  # The usual case, at the least cost
        return False
    return _without_ids(one) == _without_ids(other)


def _without_ids(round: _Round) -> list[object]:
    calls = [(call["name"], call["args"]) for call in all_calls(round.reply)]
    contents = [result.content for result in round.results]
    return [*calls, *contents]
