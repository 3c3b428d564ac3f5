"""Whether a small model means a call, or makes one only because it was trained to.

SmolLM2 1.7B opens a call for nearly any message, a greeting too. But when no tool fits, that shows. Either it wants a
tool that does not exist, and the grammar forces another's name on it. Or it has to make the arguments up: they are not
in the conversation, and it is unsure of them. A value that it knows, such as a company's ticker, is not in the
conversation either, but it is sure of that. The thresholds belong to this model and its prompt together;
benchmarks/accuracy measures them.
"""

from __future__ import annotations

import math
import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping
from itertools import accumulate
from typing import Any

from toolbind.messages.calls import ToolCall
from toolbind.messages.types import AIMessage, text_of
from toolbind.tool_modes.prompted.history import History
from toolbind.tool_modes.turn import Turn
from toolbind.util.values import to_json

UNLIKELY = 0.2  # Below this chance of opening a call, or of its tool's name, there is none
_SURE_OPENING, _SURE_CALL = 0.9, 0.2  # The chances of the first token, and of all of them together

_NUMBER = re.compile(r"\d+(?:\.\d+)?")
_WORD = re.compile(r"[^\W_]+")
_STEM = 4
_SMALL_WORDS = {"the", "and", "for", "with", "from", "that", "this", "you", "your", "are", "get", "all", "what", "how"}
_SPELT = {
    word: number for number, word in enumerate(_WORD.findall("zero one two three four five six seven eight nine ten"))
}
_LARGE = re.compile(
    r"\b(?:eleven|twelve|dozen|(?:twen|thir|fou?r|fif|six|seven|eigh|nine)t(?:y|een)|hundred|thousand)\b"
)


def chance_of(opening: str, reply: AIMessage) -> float | None:
    """How likely the reply was to begin so. `None` if the server did not say."""
    if not (tokens := _tokens(reply)):
        return None
    likely = tokens[0].get("top_logprobs") or tokens[:1]
    return math.fsum(math.exp(each["logprob"]) for each in likely if each["token"].startswith(opening))


def meant_calls(reply: AIMessage, turn: Turn, history: History) -> list[ToolCall]:
    """The reply's calls, or none if they look made up. Calls that belong to an earlier question are left out."""
    said, asked = _Said("\n".join(message.text for message in turn.messages)), _Said(text_of(history.question))
    made = {(step.name, step.arguments) for entry in history.earlier for step in entry.steps}
    chosen = list(_freely_named(reply))
    fresh = [call for call in chosen if (call["name"], to_json(call["args"])) not in made]
    calls = [call for call in chosen if not fresh or call in fresh or asked.has_some_of(call["args"])]
    # A call with no arguments is short, and so always likely. That proves nothing.
    if reply.invalid_tool_calls or (any(call["args"] for call in fresh) and _is_sure(reply)):
        return calls
    supported = (_is_supported(turn.tools.by_name[call["name"]], call["args"], said, asked) for call in calls)
    return calls if any(supported) else []


def _freely_named(reply: AIMessage) -> Iterator[ToolCall]:
    """The calls whose names the model found likely. The chances are those from before the grammar had its say."""
    tokens = _tokens(reply)
    text, ends = "".join(each["token"] for each in tokens), list(accumulate(len(each["token"]) for each in tokens))
    end = 0
    for call in reply.tool_calls:
        name, logs = to_json(call["name"]), []
        if (found := text.find(f'{name}, "arguments"', end)) >= 0:
            end = found + len(name)
            logs = [each["logprob"] for each in tokens[bisect_right(ends, found) : bisect_left(ends, end) + 1]]
        if math.exp(sum(logs)) >= UNLIKELY:
            yield call


def _is_sure(reply: AIMessage) -> bool:
    logs = [token["logprob"] for token in _tokens(reply)]
    return bool(logs) and math.exp(logs[0]) >= _SURE_OPENING and math.exp(sum(logs)) >= _SURE_CALL


def _tokens(reply: AIMessage) -> list[dict[str, Any]]:
    return (reply.response_metadata.get("logprobs") or {}).get("content") or []


def _is_supported(function: Mapping[str, Any], args: Mapping[str, Any], said: _Said, asked: _Said) -> bool:
    """Whether each required argument comes from the conversation, and the last message has to do with the call."""
    schema = function.get("parameters") or {}
    for name in args.keys() & schema.get("required", ()):
        if not _is_choice((schema.get("properties") or {}).get(name), args[name]) and not said.has_some_of(args[name]):
            return False
    return asked.has_some_of(args) or asked.has_some_of(f"{function['name']} {function.get('description', '')}")


class _Said:
    """The words and numbers of a text."""

    def __init__(self, text: str) -> None:
        self._text = text = text.casefold()
        self._stems = _stems(text)
        self._numbers = {float(number) for number in _NUMBER.findall(f"{text} {text.replace(',', '')}")}
        self._numbers |= {_SPELT[word] for word in _WORD.findall(text) if word in _SPELT}
        self._spells_large_numbers = bool(_LARGE.search(text))

    def has_some_of(self, value: Any) -> bool:
        return any(map(self._has, _leaves(value)))

    def _has(self, value: Any) -> bool:
        if isinstance(value, str):
            text = value.casefold().strip()
            numbers = {float(number) for number in _NUMBER.findall(text)}
            return bool(text and text in self._text) or bool(_stems(text) & self._stems or numbers & self._numbers)
        # A percentage or a count of thousands may have been worked out
        forms = (abs(value) * scale for scale in (1, 100, 1e-3, 1e-6))
        return self._spells_large_numbers or any(math.isclose(form, each) for form in forms for each in self._numbers)


def _stems(text: str) -> set[str]:
    return {word[:_STEM] for word in _WORD.findall(text) if len(word) > 2 and word not in _SMALL_WORDS}


def _is_choice(schema: Any, value: Any) -> bool:
    """A value that is picked and not copied, so that its words prove nothing."""
    return not list(_leaves(value)) or (isinstance(schema, Mapping) and bool(schema.keys() & {"enum", "const"}))


def _leaves(value: Any) -> Iterator[str | float]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    elif isinstance(value, str) or (type(value) in (int, float) and abs(value) < 1e300):
        yield value
