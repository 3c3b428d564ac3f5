"""Walks a reply's text to the places where a call may begin, past code samples and reasoning.

The gate of a stream and the reader of the whole reply take the same walk, so they cannot disagree.
"""

from __future__ import annotations

import re
from functools import cached_property, lru_cache
from typing import Literal, TypeAlias

from toolbind.replies import formats
from toolbind.replies.offered import Offered

_REASONING_TAGS = "think Think THINK thinking thought reasoning analysis seed:think scratch_pad"
REASONING = {
    **{f"<{tag}>": f"</{tag}>" for tag in _REASONING_TAGS.split()},
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|end|>",
}
REASONING_ENDS = tuple(end for end in REASONING.values() if end != "<|end|>")  # That one also ends Phi's turns
RESULTS = {"<tool_response>": "</tool_response>", "[TOOL_RESULTS]": "[/TOOL_RESULTS]"}
CONTEXT = 200  # How far back the words reach that tell an example from a call

_ASIDES = {**REASONING, **RESULTS, "<code>": "</code>", "<pre>": "</pre>", "<!--": "-->"}
_NAMESPACES = ("functions", "default_api")
_LOOKAHEAD = 200
_LONGEST_EXAMPLE = 4000
# What follows a marker that is only spoken of, as in "the <tool_call> tag is" or "<function=name> is"
_MENTION = r"""[,;?!)…]|\.[\s.]| [A-Za-z]+(?: [A-Za-z<`]|[,.;:]\s)| and |</|"?\w+"?>(?:["'`]| [a-z]+ )"""
_NO_JSON = r"\s*[^\s\[{]"  # <tools> is an everyday tag, unless JSON follows

# "marker": a format's opening. "bare": what may be a call with no markup. "thought": the end of reasoning
# that the chat template opened. "end": nothing more can be said until more text comes.
Stop: TypeAlias = tuple[Literal["marker", "bare", "thought", "end"], int, int]


class _Tokens:
    """A set of strings to find in a text, whole or cut off by the end of a chunk."""

    def __init__(self, literals: tuple[str, ...], *runs: str) -> None:
        self.literals, self.runs = sorted(literals, key=len, reverse=True), runs
        self.initials = {literal[0] for literal in literals}

    @cached_property
    def pattern(self) -> re.Pattern[str]:
        return re.compile("|".join([*map(re.escape, self.literals), *self.runs]))

    @cached_property
    def prefixes(self) -> set[str]:
        return {literal[:size] for literal in self.literals for size in range(1, len(literal))}

    def unfinished(self, text: str, start: int) -> int:
        """Where a token may begin that the end of the text interrupts."""
        for place in range(max(start, len(text) - len(self.literals[0])), len(text)):
            if text[place] in self.initials and text[place:] in self.prefixes:
                return place
        return len(text)


@lru_cache(maxsize=2)
def _signs(markers: tuple[str, ...]) -> _Tokens:
    return _Tokens((*markers, *REASONING_ENDS))


@lru_cache(maxsize=2)
def _openings(markers: tuple[str, ...]) -> _Tokens:
    return _Tokens((*markers, *_ASIDES, *REASONING_ENDS, "~~~"), "``{0,15}")


@lru_cache(maxsize=64)
def _closing(opener: str) -> _Tokens:
    if opener in _ASIDES:
        return _Tokens((_ASIDES[opener],))
    if len(opener) < 3:  # A stray backtick hides no more than the rest of its line
        return _Tokens((opener, "\n"))
    return _Tokens((opener + "\n", opener + "\r", opener + " "))


class Walk:
    def __init__(self, tools: Offered) -> None:
        self.tools = tools
        self.tokens = self.openings = _openings(formats.markers())
        self.inside = ""  # What opened the code or the reasoning that the walk is in
        self.at_start = True  # Of the answer, which is the only place for a call with no markup

    def next(self, text: str, position: int, is_whole: bool) -> Stop:
        while True:
            if self.at_start:
                verdict = opens_bare_call(text[position : position + _LOOKAHEAD], self.tools)
                if verdict is None and not is_whole and len(text) - position < _LOOKAHEAD:
                    return "end", position, position
                self.at_start = False
                if verdict is not False:
                    return "bare", position, position
            if not position and self.tokens.initials.isdisjoint(text):  # Saves a plain stream compiling the pattern
                return "end", len(text), len(text)
            found = self.tokens.pattern.search(text, position)
            undecided = len(text) if is_whole else self.tokens.unfinished(text, position)
            if not found or undecided <= found.start():
                return "end", undecided, undecided
            token, (start, position) = found[0], found.span()
            if token[0] == "`" and position == len(text) and not is_whole and not self.inside:
                return "end", start, start
            if self.inside or token in REASONING_ENDS:
                opener, self.inside, self.tokens = self.inside, "", self.openings
                self.at_start = not opener or opener in REASONING
                if not opener:
                    return "thought", start, position
            elif token in _ASIDES or not token.strip("`~"):
                self.inside, self.tokens = token, _closing(token)
            elif not _is_mention(token, text[position : position + _LOOKAHEAD]):
                return "marker", start, position


def _is_mention(marker: str, after: str) -> bool:
    return formats.is_built_in(marker) and bool(re.match(_NO_JSON if marker == "<tools>" else _MENTION, after))


def may_hold_calls(text: str, tools: Offered) -> bool:
    """A quick test that spares plain text the walk."""
    signs = _signs(formats.markers())
    for initial in signs.initials:
        if initial in text:
            if signs.pattern.search(text):
                return True
            break
    return ("{" in text or "(" in text or "[" in text) and opens_bare_call(text[:_LOOKAHEAD], tools) is not False


def opens_bare_call(head: str, tools: Offered) -> bool | None:
    """Whether an answer that begins so may be nothing but calls. `None` if it is too soon to say.

    More text never turns a `False` into anything else: by then the gate has let the head through.
    """
    head = head.lstrip()
    if head[:1] not in "{[`":
        return _opens_named_call(head, tools)
    compact = re.sub(r"""[\s"'“”]""", "", head)
    body = re.sub(r"(?i)^(```(json)?)?\[?", "", compact)
    if not body or "```json".startswith(compact.lower()):
        return None
    if not body.startswith("{"):
        return head[0] == "[" and _opens_listed_call(body, tools)
    return _opens_json_call(body.lstrip("{"), tools)


def _opens_json_call(members: str, tools: Offered) -> bool | None:
    """Reads past a call's labels and name, since ordinary data starts with an "id", a "type" or a "name" too."""
    while True:
        key, colon, rest = members.partition(":")
        if not colon:
            return None if any(known.startswith(key) for known in formats.CALL_KEYS) else False
        if key not in (*formats.LABEL_KEYS, *formats.NAME_KEYS) or rest.startswith("{"):
            return key in formats.CALL_KEYS
        value, comma, members = rest.partition(",")
        if "}" in value or (comma and key in formats.NAME_KEYS and not tools.resolve(value)):
            return False
        if not comma:
            return None


def _opens_listed_call(head: str, tools: Offered) -> bool | None:
    if (verdict := _opens_named_call(head, tools)) is not False:
        return verdict
    namespace, dot, rest = head.partition(".")
    if not dot:
        return None if any(known.startswith(namespace) for known in _NAMESPACES) else False
    return namespace in _NAMESPACES and _opens_named_call(rest, tools)


def _opens_named_call(head: str, tools: Offered) -> bool | None:
    name, *rest = re.split(r"[({[]", head, maxsplit=1)
    return name in tools.schemas if rest else None if tools.has_name_starting(name) else False


class CallGate:
    """Lets text through, except from a place where a call may begin. What proves to be an example is let go."""

    def __init__(self, tools: Offered) -> None:
        self.walk = Walk(tools)
        self.passed = self.unread = ""  # Of the first, only the end is kept
        self.shown = 0  # How much of `unread` is out already: inside code or reasoning nothing needs to wait
        self.judged = 0  # How long `unread` was when it was last read as a call
        self.is_shut = self.has_begun = False

    def feed(self, text: str) -> str:
        walk = self.walk
        if not self.unread and not walk.at_start and walk.tokens.initials.isdisjoint(text) and not self.is_shut:
            self.passed = (self.passed + text)[-CONTEXT:]
            return text
        if self.is_shut and len(self.unread) > _LONGEST_EXAMPLE:
            return ""
        text, shown = self.unread + text, self.shown
        kind, start, end = walk.next(text, 0, is_whole=False)
        while kind != "end" and (kind == "thought" or (end := self._past_lookalike(text, start, end)) >= 0):
            kind, start, end = walk.next(text, end, is_whole=False)
        self.is_shut, walk.at_start = kind != "end", walk.at_start or kind == "bare"
        self.has_begun = self.has_begun or bool(walk.inside or text[:start].strip())
        start = start if self.has_begun else 0  # White space alone before a call is dropped from the content
        visible = len(text) if walk.inside else start
        self.passed = (self.passed + text[:start])[-CONTEXT:]
        self.unread, self.shown = text[start:], visible - start
        return text[shown:visible]

    def _past_lookalike(self, text: str, start: int, end: int) -> int:
        from toolbind.replies.written import past_lookalike

        if len(text) - start < self.judged * 1.1:  # Ever less often, which keeps the work linear
            return -1
        before, held = self.passed + text[max(0, start - CONTEXT) : start], text[start : start + _LONGEST_EXAMPLE]
        position = past_lookalike(before, held, end - start, self.walk.tools)
        self.judged = len(text) - start if position < 0 else 0
        return position if position < 0 else start + position

    def holds_back(self, text: str) -> bool:
        self.feed(text)
        return self.is_shut
