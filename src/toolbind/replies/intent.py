"""Tells a call from an example or a quotation, by the words around its markup.

Markup on a line of its own is a call, unless something says otherwise. The cues are a heuristic, and mostly English.
"""

from __future__ import annotations

import re

from toolbind.replies.markup import UNMARKED_FORMAT, Markup
from toolbind.replies.scanner import LOOKBEHIND
from toolbind.replies.vocabulary import REASONING_ENDS

REASONING_END = re.compile("|".join(map(re.escape, REASONING_ENDS)))
_SENTENCE_END = re.compile(r"(?<!e\.g)[.!?。]\s+|\n")

# For the text before the markup
_QUOTES = re.compile(
    r"(?:^|\n)[ \t]*(?:(?:>|[-+*|] )[^\n]*|\d+[.)] )\Z"  # A block quote, a list or a table
    r"""|(?<!\S)(?:["'“‘(]|\*+)\Z"""  # An opening quote, a parenthesis or emphasis
    r"|\S\n\n {4,}\Z"  # An indented code block
)
_UNFINISHED_SENTENCE = re.compile(r"[\w,][ \t]+\Z")
_TAKES_AN_OBJECT = re.compile(r"(?i)\b(?:(?:use|send|write|emit|output)s?|using|with|is|as|the|an?)\s*\Z")
# A marker from a model's own vocabulary, which nobody writes as a part of a sentence
_SPECIAL_TOKEN = re.compile(r"<[|｜‖]|<start_function_call>|\[TOOL_CALLS\]|\]?<\]minimax")

# For the last sentence before the markup
_ANNOUNCES_EXAMPLE = re.compile(
    r"(?i)\b(?:examples?\b(?!\.\w|/|`? (?:folder|dir))"  # But not example.com, or the examples folder
    r"|for instance|if you (?:confirm|approve|agree)|exemple|ejemplo|beispiel)"
    r"|пример|例如|示例|例えば|예를 들|예시"
    r"|\b(?:would(?! like)|could(?!n| not)|might)\b(?!.*, so ).*:\W*\Z"  # "I could run:"
    r"|\b(?:e\.g\.|such as|like(?: this)?|(?:format|syntax)(?: is)?|would (?:be|write|send|emit|use|call)"
    r"|contain(?:s|ed)|sa(?:ys|id)|reads|wrote)[\s,:*]*\Z"  # These count only as the last words
)
_DECLINES_CALL = re.compile(
    r"(?i)(?:(?<!did)n['’]t|(?<!did )\bnot|\bnever)(?: going to)? (?:run|send|call|execute|make) "
    r"(?:th(?:is|at|ese|e following|e \w+ below)|it)\b"
)
_ANNOUNCES_CALL = re.compile(
    r"(?i)^(?!if).*\b(?:let me|let['’]s|I['’]ll|I will|I need to)\b"
    r"(?! (?:show|illustrate|give|demo|provide|explain|walk)"
    r"| (?:look at|see|take|consider|use|start with) an? (?:\w+ )?example)"
)

# For the text after the markup
_SENTENCE_GOES_ON = re.compile(r"""[ \t]*(?:[`"'”’)]|,? *[a-z])""")
# All the words between an example and markup that is one more example
_AND_ANOTHER = re.compile(r"(?i)(?:\W++|\b(?:and|or|the|a|second|third|another|other|one)\b)++")

_INSIDE_A_SENTENCE = "it stands inside a sentence, so it may be an example; put a call on a line of its own"


def without_examples(text: str, found: list[Markup], was_cut: bool) -> list[Markup]:
    """The markup that is meant as calls. Where that is in doubt, it comes back with an error."""
    meant: list[Markup] = []
    example_end = None  # Of the group before this one, if that was an example
    for group in _adjacent_groups(text, found):
        if example_end is not None and _AND_ANOTHER.fullmatch(text, example_end, group[0].start):
            calls = []
        else:
            calls = _judge_group(text, group, was_cut)
        meant += calls
        example_end = None if calls else group[-1].end
    return meant


def may_introduce_example(before: str) -> bool:
    """Whether markup after this text is an example, provided that words follow the markup."""
    lead_in = _lead_in(before)
    return _introduces_example(lead_in) or _is_mid_sentence(lead_in)


def _adjacent_groups(text: str, found: list[Markup]) -> list[list[Markup]]:
    """Stretches of markup with no words between them share the words around them, and are judged together."""
    groups: list[list[Markup]] = []
    previous_end = 0
    for markup in found:
        words_between = text[previous_end : markup.start].strip(" \t\r\n,;")
        if words_between or not groups:
            groups.append([])
        groups[-1].append(markup)
        previous_end = markup.end
    return groups


def _judge_group(text: str, group: list[Markup], was_cut: bool) -> list[Markup]:
    """The group if it is meant as calls, nothing if it is an example, and one refusal if nobody can tell."""
    first = group[0]
    last = group[-1]
    if first.format == UNMARKED_FORMAT:  # It is the whole answer
        return group
    lead_in = _lead_in(text[max(0, first.start - LOOKBEHIND) : first.start])
    if _is_in_outer_fence(text, first.start, last.end):
        return []
    if _introduces_example(lead_in) or _SENTENCE_GOES_ON.match(text, last.end):
        return []
    if not _is_mid_sentence(lead_in):
        return group
    if text[last.end :].strip():
        return []
    if _SPECIAL_TOKEN.match(first.text) and not last.error and not _TAKES_AN_OBJECT.search(lead_in):
        return group
    if last.error and not was_cut:  # A sentence that only speaks of the marker
        return []
    return [Markup(first.format, first.start, text[first.start : last.end], [], last.error or _INSIDE_A_SENTENCE)]


def _is_in_outer_fence(text: str, start: int, end: int) -> bool:
    """Fences of one length cannot nest, but models nest them. The outer one then closes after the markup."""
    return text.count("```", end) % 2 == 1 and "```" in text[:start]


def _lead_in(before: str) -> str:
    """The last words before the markup, without any reasoning."""
    return REASONING_END.split(before[-LOOKBEHIND:])[-1]


def _introduces_example(lead_in: str) -> bool:
    last_line = lead_in.rpartition("\n")[2]
    has_open_quote = last_line.count('"') % 2 == 1
    if has_open_quote or _QUOTES.search(lead_in):
        return True
    sentence = _last_sentence(lead_in)
    if _DECLINES_CALL.search(sentence):
        return True
    return bool(_ANNOUNCES_EXAMPLE.search(sentence)) and not _ANNOUNCES_CALL.search(sentence)


def _is_mid_sentence(lead_in: str) -> bool:
    if not _UNFINISHED_SENTENCE.search(lead_in):
        return False
    if _TAKES_AN_OBJECT.search(lead_in):
        return True
    # In "Let me check <tool_call>…", only a full stop is missing
    return not _ANNOUNCES_CALL.search(_last_sentence(lead_in))


def _last_sentence(lead_in: str) -> str:
    return _SENTENCE_END.split(lead_in.rstrip())[-1]
