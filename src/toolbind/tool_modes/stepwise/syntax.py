"""The form of a reply: a line of thought, and then either calls of one tool or the answer.

Thought: I need the order's id first, from list_orders.
Call: list_orders({"customer_id": "C-17"})
"""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from toolbind.replies.checking import strict_object
from toolbind.tool_modes.grammar import Grammar, literal
from toolbind.tool_modes.turn import Gate
from toolbind.util.values import JsonObject

THOUGHT = "Thought: "
ANSWER = "Answer: "
MAX_CALLS = 16  # In one reply
# After its answer, a model may go on in the manner of the examples
STOPS = ("\nThought:", "\nResult of ", "\n\nCall:", "\n\nUser:")

_CALL = "Call: "
_CALL_AFTER_ANSWER = "\n" + _CALL  # It is no call, and no part of the answer
_WHOLE_CALL = re.compile(_CALL + r"(.+?)\((\{.*\})\)")
_SENTENCE = r'([^\n.] | "." [^ \n]){1,200}'  # A full stop inside a number or an address does not end it


class Written(NamedTuple):
    """A reply's text, in its parts."""

    thought: str
    calls: list[tuple[str, str | Exception]]  # A name with its arguments as JSON, or with why they cannot be read
    answer: str | None


def write_call(name: str, arguments: str) -> str:
    return f"{_CALL}{name}({arguments})"


def step_grammar(
    opening: str, functions: Sequence[JsonObject], *, may_answer: bool, stop_at_answer: bool, is_parallel: bool
) -> str:
    """`opening` begins the thought."""
    grammar = Grammar()
    alternatives = []
    if functions:
        calls = grammar.rule([_calls_of(function, grammar, is_parallel) for function in functions])
        alternatives.append(f"{calls} {_after_calls(functions)}")
    label = literal(ANSWER.rstrip())  # The space after it belongs to the token of the next word
    if may_answer:
        alternatives.append(label if stop_at_answer else f"{label} .*")
    thought = f'{literal(THOUGHT + opening)} {_SENTENCE} (". " {_SENTENCE})? "."?'
    return grammar.text(f'{thought} "\\n" ({" | ".join(alternatives)})')


def _calls_of(function: JsonObject, grammar: Grammar, is_parallel: bool) -> str:
    call = grammar.rule([f'{literal(_CALL + function["name"] + "(")} {grammar.arguments(function)} ")"'])
    if not is_parallel:
        return call
    return f'{call} ("\\n" {call}){{0,{MAX_CALLS - 1}}}'


def _after_calls(functions: Sequence[JsonObject]) -> str:
    """A model often goes on to the next line, and if only one more call could stand there, it would make one up.

    So the first words of any line may follow, and the reply ends with them. A call of another tool ends there too: it
    may need these results, and the model makes it in its next reply.
    """
    starts = ["\n", "Result", "Thought", "Answer", *(_CALL + function["name"] for function in functions)]
    return f'("\\n" ({" | ".join(map(literal, starts))}))?'


def read_step(text: str, was_cut: bool) -> Written:
    text = text.lstrip()  # llama.cpp may put the end of the template's own opening first
    first_line, _, rest = text.partition("\n")
    if not first_line.startswith(THOUGHT.rstrip()):
        if was_cut and THOUGHT.startswith(text):
            return Written("", [], "")
        return Written("", [], text.strip())  # The program has brought a grammar of its own
    thought = first_line.removeprefix(THOUGHT)
    if not rest.startswith(_CALL):
        answer = rest.partition(ANSWER.rstrip())[2]
        return Written(thought, [], answer.strip().partition(_CALL_AFTER_ANSWER)[0].rstrip())

    calls: list[tuple[str, str | Exception]] = []
    for line in rest.split("\n"):
        whole = _WHOLE_CALL.fullmatch(line)
        if whole and (not was_cut or _is_json(whole[2])):
            calls.append((whole[1], whole[2]))
        elif line.startswith(_CALL) and (was_cut or "(" in line):
            name = line.removeprefix(_CALL).partition("(")[0]
            calls.append((name, ValueError("it was cut off before its end")))
    return Written(thought, calls, None)


def _is_json(text: str) -> bool:
    """A cut line may end in `})` inside a string."""
    return strict_object(text) is not None


class AnswerGate:
    """Streams the answer through `inner`, unless `must_wait` says of the thought that the answer may be replaced."""

    def __init__(self, inner: Gate, must_wait: Callable[[str], bool]) -> None:
        self.has_shown = False
        self._inner = inner
        self._must_wait = must_wait
        self._head = ""  # The text up to the answer
        self._is_open: bool | None = None
        self._held = ""  # An end that the reader may yet take off: white space, or the start of a call

    def feed(self, text: str) -> str:
        if self._is_open is None:
            text = self._read_head(text)
        if not self._is_open:
            return ""
        text, call, _ = (self._held + text).partition(_CALL_AFTER_ANSWER)
        self._is_open = not call
        words = text
        last_line_start = text.rfind("\n")
        if not call and last_line_start >= 0 and _CALL_AFTER_ANSWER.startswith(text[last_line_start:]):
            words = text[:last_line_start]
        words = words.rstrip()
        self._held = text[len(words) :]
        shown = self._inner.feed(words) if words else ""
        if shown:
            self.has_shown = True
        return shown

    def _read_head(self, text: str) -> str:
        """Open or close once the second line tells which. Returns the answer so far."""
        self._head += text
        thought, _, rest = self._head.lstrip().partition("\n")
        answer = rest.removeprefix(ANSWER.rstrip()).lstrip()
        if ANSWER.startswith(rest) or not answer:
            return ""
        self._is_open = rest.startswith(ANSWER.rstrip()) and not self._must_wait(thought.removeprefix(THOUGHT))
        return answer
