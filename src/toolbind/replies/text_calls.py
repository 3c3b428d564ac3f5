"""Finds the calls that a model wrote into its text.

It reads all the markup first, and then drops what is not a call: drafts in the reasoning, examples, quotes from the
input, and whatever follows a result that the model made up.
"""

from __future__ import annotations

import re
from collections.abc import Callable

from toolbind.replies.formats import xml
from toolbind.replies.intent import REASONING_END, may_introduce_example, without_examples
from toolbind.replies.markup import Markup, read_marked, read_unmarked
from toolbind.replies.repair import CUT_OFF, Cursor
from toolbind.replies.scanner import Scanner
from toolbind.replies.tool_names import OfferedTools
from toolbind.replies.vocabulary import REASONING_ENDS, REASONING_TAGS, RESULT_TAGS

MAX_CALLS = 256

_RESULT_OPENERS = [*RESULT_TAGS, "<start_function_response>", "<|tool_response>", "```tool_output", "<｜tool▁output"]
_RESULT_OPENER = re.compile("|".join(map(re.escape, _RESULT_OPENERS)))
_WORDS_FOLLOW = re.compile(r"[^<\[{`#]*?[A-Za-z)],? [A-Za-z]")  # Two words, before anything that could be more markup
_MAY_BE_DRAFT = "the reply went on after it and was cut off, so it may be a draft"


def find_calls(
    text: str, tools: OfferedTools, is_quote: Callable[[Markup], bool], was_cut: bool
) -> tuple[list[Markup], str]:
    """The markup that is meant as calls, and the text without it."""
    found = _read_all_markup(text, tools)
    found = _without_drafts(text, found)
    found = _without_quotes(without_examples(text, found, was_cut), found, is_quote)
    if not found:
        return [], text

    words_after = _words_after_each(text, found)
    found = found[: len(words_after)]
    if was_cut and words_after[-1]:  # It may have been reasoning that never came to its closing tag
        found = [markup.refused(_MAY_BE_DRAFT) for markup in found]
    elif was_cut and xml.may_go_on(found[-1].text):
        found[-1] = found[-1].refused(CUT_OFF)

    words_before = text[: found[0].start]
    if words_before.isspace():
        words_before = ""
    return found, words_before + "\n".join(filter(None, words_after))


def end_of_lookalike(before: str, held: str, marker_length: int, tools: OfferedTools) -> int | None:
    """For a stream: where the scan goes on, if `held` begins with something that no further text can make a call."""
    cursor = Cursor(held, marker_length)
    if marker_length:
        if not may_introduce_example(before):
            return None
        markup = read_marked(cursor, 0, tools)
        if markup.error or not _WORDS_FOLLOW.match(held, markup.end):
            return None
        return markup.end
    if read_unmarked(cursor, tools) is not None or not _WORDS_FOLLOW.match(held, cursor.position):
        return None
    return _end_of_data(cursor, 0)


def _read_all_markup(text: str, tools: OfferedTools) -> list[Markup]:
    scanner = Scanner(tools)
    found: list[Markup] = []
    position = 0
    attempts = 0  # Failed ones count too, which bounds the work
    while True:
        kind, start, position = scanner.next(text, position, is_whole=True)
        if kind == "end":
            return found
        if kind == "reasoning_end":
            found.clear()  # All of it was a draft
            continue

        cursor = Cursor(text, position)
        if kind == "unmarked":
            markup = read_unmarked(cursor, tools)
        else:
            markup = read_marked(cursor, start, tools)
        attempts += len(markup.calls) if markup and markup.calls else 1
        if attempts > MAX_CALLS:
            return [*found, Markup("", start, text[start:], [], f"a reply may write at most {MAX_CALLS} calls")]

        if markup is None:
            position = _end_of_data(cursor, start)
        elif not markup.error:
            found.append(markup)
            position = markup.end
        else:
            reasoning_end = REASONING_END.search(text, cursor.position)
            if reasoning_end is None:
                # Nobody knows where faulty markup ends, so any later markup may be a part of its strings
                return [*found, markup]
            position = reasoning_end.start()


def _end_of_data(cursor: Cursor, start: int) -> int:
    """Where the scan goes on, after the cursor has read from `start` and met data in place of a call."""
    if cursor.text[start : cursor.position].lstrip().startswith("`"):
        return start  # The scanner must see the fence open, or it would take the closing fence for an opening one
    return cursor.position  # Markup in the data's strings is data too


def _without_drafts(text: str, found: list[Markup]) -> list[Markup]:
    """Reasoning is careless with backticks, so the scanner may have taken its closing tag for a part of some code."""
    gap_end = len(text)
    for index in reversed(range(len(found))):
        if _closes_reasoning(text[found[index].end : gap_end]):
            return found[index + 1 :]
        gap_end = found[index].start
    return found


def _closes_reasoning(text: str) -> bool:
    """Whether the text closes reasoning that it did not open."""
    for opener, closer in REASONING_TAGS.items():
        if closer in REASONING_ENDS and text.count(closer) > text.count(opener):
            return True
    return False


def _without_quotes(meant: list[Markup], as_read: list[Markup], is_quote: Callable[[Markup], bool]) -> list[Markup]:
    """Markup whose intent was in doubt has lost its calls by now, so each is judged as it was read."""
    by_start = {markup.start: markup for markup in as_read}
    return [markup for markup in meant if not is_quote(by_start[markup.start])]


def _words_after_each(text: str, found: list[Markup]) -> list[str]:
    """The text after each markup. The list stops at a result that the model made up: what follows rests on a guess."""
    gap_ends = [markup.start for markup in found[1:]] + [len(text)]
    words = []
    for markup, gap_end in zip(found, gap_ends, strict=True):
        gap = text[markup.end : gap_end]
        invented_result = _RESULT_OPENER.search(gap)
        if invented_result:
            words.append(gap[: invented_result.start()].strip())
            break
        words.append(gap.strip())
    return words
