"""Finds the places in a reply's text where a call may begin. It passes over code samples and reasoning.

The filter of a stream and the reader of the whole reply both use this scanner, so they cannot disagree.
"""

from __future__ import annotations

import re
from functools import cached_property, lru_cache
from string import ascii_letters
from typing import Literal, TypeAlias

from toolbind.replies import formats
from toolbind.replies.tool_names import OfferedTools
from toolbind.replies.unmarked import opens_unmarked_call
from toolbind.replies.vocabulary import REASONING_ENDS, REASONING_TAGS, RESULT_TAGS

LOOKBEHIND = 200  # How far back the words reach that tell an example from a call
_LOOKAHEAD = 200

# No call begins inside these blocks, nor inside backticks or a fence
_BLOCK_TAGS = {**REASONING_TAGS, **RESULT_TAGS, "<code>": "</code>", "<pre>": "</pre>", "<!--": "-->"}
_BACKTICKS = "``{0,15}"

# What follows a marker that is only spoken of
_AFTER_MENTION = (
    r"[,;?!)…]|\.[\s.]"  # Punctuation
    r"| [A-Za-z]+(?: [A-Za-z<`]|[,.;:]\s)| and "  # Words: "the <tool_call> tag is"
    r"""|"[\w.:-]+"(?: [\w:]+=|\s*/>)"""  # More attributes, or no content: other XML, such as BPEL's <invoke>
    r"|</"  # The closing tag, with nothing between the two
    r"""|"?\w+"?>(?:["'`]| [a-z]+ )"""  # The rest of the tag, and then words: "<function=name> is"
)
_NO_JSON = r"\s*[^\s\[{]"
_EVERYDAY_MARKERS = ("<tools>", "functools[")  # They open a call only if JSON follows

# What the scanner stopped at, with its start and end. A plain tuple, since a stream may need one for each chunk.
#   "marker"          the opening of a format
#   "unmarked"        the start of an answer that may be calls with no marker
#   "reasoning_end"   the closing tag of reasoning that the chat template opened
#   "end"             nothing more can be said until more text comes
Stop: TypeAlias = tuple[Literal["marker", "unmarked", "reasoning_end", "end"], int, int]


class TokenSet:
    """Strings to find in a text, whole or cut off by the end of a chunk."""

    def __init__(self, literals: tuple[str, ...], *patterns: str) -> None:
        self.initials = {literal[0] for literal in literals}
        self._literals = sorted(literals, key=len, reverse=True)  # So the longest of those that match wins
        self._patterns = patterns
        # A chunk with any part of a token has one of the `signs`, or ends in one of the `word_starts`.
        # A letter would be a poor sign, so a token that begins with a word has the character after that word
        self.signs: set[str] = set()
        self.word_starts: tuple[str, ...] = ()
        for literal in literals:
            word_length = len(literal) - len(literal.lstrip(ascii_letters) or literal)
            self.signs.add(literal[word_length])
            self.word_starts += tuple(literal[: size + 1] for size in range(word_length))

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile("|".join([*map(re.escape, self._literals), *self._patterns]))

    def occurs_in(self, text: str) -> bool:
        """For the literals only. It spares plain text the pattern, which is slow to compile."""
        initials = {initial for initial in self.initials if initial in text}
        return bool(initials) and any(literal in text for literal in self._literals if literal[0] in initials)

    def start_of_partial(self, text: str, start: int, before: str) -> int:
        """Where a token may begin that the end of the text interrupts. If none may, the end of the text."""
        longest = len(self._literals[0])
        for place in range(max(start, len(text) - longest), len(text)):
            is_prefix = text[place] in self.initials and text[place:] in self._prefixes
            if is_prefix and not _continues_plain_text(text, place, before):
                return place
        return len(text)

    @cached_property
    def _prefixes(self) -> set[str]:
        return {literal[:size] for literal in self._literals for size in range(1, len(literal))}


class Scanner:
    """Goes through one reply from left to right. It may be given the text in pieces, and keeps none of it."""

    def __init__(self, tools: OfferedTools) -> None:
        self.tools = tools
        self.at_answer_start = True  # The only place for a call with no marker
        self.open_block = ""  # The token that opened the code or the reasoning that the scanner is in
        self._tokens_outside = _tokens_outside_blocks(formats.markers())
        self.tokens = self._tokens_outside  # What it looks for now

    def next(self, text: str, position: int, is_whole: bool, before: str = "") -> Stop:
        """The first stop from `position` on. Unless the text `is_whole`, it follows `before`, and more may come."""
        while True:
            if self.at_answer_start:
                head = text[position : position + _LOOKAHEAD]
                verdict = opens_unmarked_call(head, self.tools)
                if verdict == "undecided" and not is_whole and len(head) < _LOOKAHEAD:
                    return "end", position, position
                self.at_answer_start = False
                if verdict != "no":
                    return "unmarked", position, position
            if not position and self.tokens.initials.isdisjoint(text):  # Saves a plain stream compiling the pattern
                return "end", len(text), len(text)

            found = self.tokens.pattern.search(text, position)
            undecided = len(text) if is_whole else self.tokens.start_of_partial(text, position, before)
            if found is None or undecided <= found.start():
                return "end", undecided, undecided
            token = found[0]
            start, position = found.span()

            if self.open_block:
                self._leave_block()
            elif _continues_plain_text(text, start, before):
                position = start + 1
            elif token[0] == "`" and position == len(text) and not is_whole:  # The run of backticks may go on
                return "end", start, start
            elif token in REASONING_ENDS:
                self.at_answer_start = True
                return "reasoning_end", start, position
            elif token in _BLOCK_TAGS or not token.strip("`~"):
                self.open_block = token
                self.tokens = _tokens_that_close(token)
            elif not _is_mention(token, text[position : position + _LOOKAHEAD]):
                return "marker", start, position

    def _leave_block(self) -> None:
        self.at_answer_start = self.open_block in REASONING_TAGS
        self.open_block = ""
        self.tokens = self._tokens_outside


def may_hold_calls(text: str, tools: OfferedTools) -> bool:
    """A quick test that spares plain text the scan."""
    if _signs_of_calls(formats.markers()).occurs_in(text):
        return True
    if "{" in text or "(" in text or "[" in text:
        return opens_unmarked_call(text[:_LOOKAHEAD], tools) != "no"
    return False


@lru_cache(maxsize=2)
def _signs_of_calls(markers: tuple[str, ...]) -> TokenSet:
    """The end of reasoning is a sign too, because a call with no marker may follow it."""
    return TokenSet((*markers, *REASONING_ENDS))


@lru_cache(maxsize=2)
def _tokens_outside_blocks(markers: tuple[str, ...]) -> TokenSet:
    return TokenSet((*markers, *_BLOCK_TAGS, *REASONING_ENDS, "~~~"), _BACKTICKS)


@lru_cache(maxsize=64)
def _tokens_that_close(opener: str) -> TokenSet:
    if opener in _BLOCK_TAGS:
        return TokenSet((_BLOCK_TAGS[opener],))
    if len(opener) < 3:  # A stray backtick hides no more than the rest of its line
        return TokenSet((opener, "\n"))
    return TokenSet((opener + "\n", opener + "\r", opener + " "))


def _continues_plain_text(text: str, place: int, before: str) -> bool:
    """No marker begins inside a word, or at the end of a JSON list. Otherwise a stream would wait after each "of"."""
    previous = text[place - 1] if place else before[-1:]
    pair = previous + text[place]
    return pair == "}]" or (len(pair) == 2 and pair.isascii() and pair.isalpha())


def _is_mention(marker: str, after: str) -> bool:
    if not formats.is_built_in(marker):
        return False
    if marker in _EVERYDAY_MARKERS:
        return re.match(_NO_JSON, after) is not None
    return re.match(_AFTER_MENTION, after) is not None
