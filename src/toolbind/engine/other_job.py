"""Evidence that a changed input is another job, and not the same job in other words."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping

from toolbind.engine.subgraph_calls import stored_input_of
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.util.values import as_list, to_plain

_WORD = re.compile(r"\w+(?:[-:.@]\w+)*")
_ZERO_DECIMALS = re.compile(r"(?<=\d)\.0+$")
# A date, a time of day, a Unix time, and the start of a UUID or of a long hexadecimal id
_FROM_CLOCK_OR_CHANCE = re.compile(r"\d{4}-\d\d-\d\d|\d:\d\d|\b1[6-9]\d{8}|[0-9a-f]{8}-[0-9a-f]{4}|[0-9a-f]{16}")


def is_other_job(thread: Thread, head: Checkpoint, input: object) -> bool:
    """True if all that this input lacks of the run's own is whole values that the run has acted on.

    "Pay Bo" is another job than a run of "Pay Ana" that has called `pay("Ana")`. A message that a model has worded anew
    keeps some of its words, and so is no evidence. Nor is a time or a random id.
    """
    lost = _words_in(stored_input_of(thread, head)) - _words_in(input)
    state = thread.values(head.versions, lenient=True)
    replies = [item for value in state.values() for item in as_list(value) if isinstance(item, AIMessage)]
    arguments = [call["args"] for reply in replies for call in reply.tool_calls]
    asked = [question for index in head.stops for question in thread.interrupts(head, index, lenient=True)]
    questions = [question.value for question in asked if question.kind == "question"]
    values = [_words_in(text) for text in _texts_in(arguments)]
    acted_on = _words_in(questions).union(*(words for words in values if words <= lost))
    return bool(lost) and lost <= acted_on


def _words_in(value: object) -> set[str]:
    words = {word for text in _texts_in(value) for word in _WORD.findall(text.lower())}
    return {_ZERO_DECIMALS.sub("", word) for word in words if not _FROM_CLOCK_OR_CHANCE.search(word)}


def _texts_in(value: object) -> Iterator[str]:
    if isinstance(value, BaseMessage):
        yield from _texts_in(value.content)
    elif isinstance(value, Mapping):
        yield from _texts_in(list(value.values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts_in(item)
    elif isinstance(value, str | int | float):
        yield str(value)
    elif value is not None:
        yield from _texts_in(to_plain(value))
