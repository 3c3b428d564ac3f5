"""Finds the calls that a model wrote into its text, and tells them from examples, drafts and quotations."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from toolbind.messages.types import BaseMessage, text_of
from toolbind.replies import formats
from toolbind.replies.formats import bare, xml
from toolbind.replies.offered import Offered
from toolbind.replies.prose import CONTEXT, REASONING, REASONING_ENDS, RESULTS, Walk
from toolbind.replies.repair import CUT_OFF, Cursor

MAX_CALLS = 256

_THOUGHT_END = re.compile("|".join(map(re.escape, REASONING_ENDS)))
_RESULT_OPENERS = [*RESULTS, "<start_function_response>", "<|tool_response>", "```tool_output", "<｜tool▁output"]
_INVENTED_RESULT = re.compile("|".join(map(re.escape, _RESULT_OPENERS)))
_BARE_NAME = re.compile(rf"""(?:^[\s\[]*(?=[\w.-]+[({{[])|\b(?:{"|".join(formats.NAME_KEYS)})\W+)([\w.-]+)""")
_QUOTED = re.compile(r"""(?:^|\n)[ \t]*(?:(?:>|[-+*|] )[^\n]*|\d+[.)] )\Z|(?<!\S)(?:["'“‘(]|\*+)\Z|\S\n\n {4,}\Z""")
_IN_A_SENTENCE = re.compile(r"[\w,][ \t]+\Z")
_SENTENCE_GOES_ON = re.compile(r"""[ \t]*(?:[`"'”’)]|,? *[a-z])""")
_WORDS_FOLLOW = re.compile(r"[^<\[{`#]*?[A-Za-z)],? [A-Za-z]")
_SENTENCE_END = re.compile(r"(?<!e\.g)[.!?。]\s+|\n")
# These three read the last sentence before the markup
_ANNOUNCES_EXAMPLE = re.compile(
    r"(?i)\b(?:examples?\b(?!\.\w|/|`? (?:folder|dir))|for instance|if you (?:confirm|approve|agree)|exemple|ejemplo"
    r"|beispiel)|пример|例如|示例|例えば|예를 들|예시|\b(?:would(?! like)|could(?!n| not)|might)\b(?!.*, so ).*:\W*\Z"
    r"|\b(?:e\.g\.|such as|like(?: this)?|(?:format|syntax)(?: is)?|would (?:be|write|send|emit|use|call)"
    r"|contain(?:s|ed)|sa(?:ys|id)|reads|wrote)[\s,:*]*\Z"
)
_DECLINES = re.compile(
    r"(?i)(?:(?<!did)n['’]t|(?<!did )\bnot|\bnever)(?: going to)? (?:run|send|call|execute|make) "
    r"(?:th(?:is|at|ese|e following|e \w+ below)|it)\b"
)
_ANNOUNCES_CALL = re.compile(
    r"(?i)^(?!if).*\b(?:let me|let['’]s|I['’]ll|I will|I need to)\b"
    r"(?! (?:show|illustrate|give|demo|provide|explain|walk)"
    r"| (?:look at|see|take|consider|use|start with) an? (?:\w+ )?example)"
)
# All the words between two stretches of markup that are of one kind
_CONTINUES = re.compile(r"(?i)(?:\W++|\b(?:and|or|the|a|second|third|another|other|one)\b)++")
_TAKES_AN_OBJECT = re.compile(r"(?i)\b(?:use|using|send|write|emit|output|with|the|an?)\s*\Z")


@dataclass
class Markup:
    """A stretch of the reply in one format. It has `calls` or an `error`."""

    format: str
    start: int
    text: str
    calls: list[tuple[str, Any]]
    error: str = ""
    is_repaired: bool = False

    @property
    def end(self) -> int:
        return self.start + len(self.text)


def find_calls(text: str, tools: Offered, history: Sequence[BaseMessage], was_cut: bool) -> tuple[list[Markup], str]:
    """The markup that is meant as calls, and the text without it."""
    found: list[Markup] = []
    example_end = None
    for run in _runs(text, _past_drafts(text, _scan(text, tools))):
        is_another = example_end is not None and _CONTINUES.fullmatch(text, example_end, run[0].start)
        found += (meant := [] if is_another else _meant(text, run, was_cut))
        example_end = None if meant else run[-1].end
    if found:
        results = ToolResults(history)
        found = [markup for markup in found if not results.hold(markup.text[: 200 if markup.error else None])]
    if not found:
        return [], text
    before, after = text[: found[0].start], []
    for index, markup in enumerate(found):
        gap = text[markup.end : found[index + 1].start if index + 1 < len(found) else None]
        invented = _INVENTED_RESULT.search(gap)  # What follows a result that the model made up rests on a guess
        after.append(gap[: invented.start() if invented else None].strip())
        if invented:
            del found[index + 1 :]
            break
    if was_cut and after[-1]:  # It may have been reasoning that never came to its closing tag
        error = "the reply went on after it and was cut off, so it may be a draft"
        found = [replace(markup, calls=[], error=error) for markup in found]
    elif was_cut and xml.may_go_on(found[-1].text):
        found[-1] = replace(found[-1], calls=[], error=CUT_OFF)
    return found, (before if before.strip() else "") + "\n".join(filter(None, after))


def past_lookalike(before: str, held: str, marker_end: int, tools: Offered) -> int:
    """For a stream: where the walk goes on, if `held` begins with what no further text can make a call. Else -1."""
    cursor = Cursor(held, marker_end)
    if marker_end:
        before = _lead_in(before)
        if not (_introduces_text(before) or _is_in_a_sentence(before)):
            return -1
        markup = _read_marked(cursor, 0, tools)
        return markup.end if not markup.error and _WORDS_FOLLOW.match(held, markup.end) else -1
    if _read_bare(cursor, tools) or not _WORDS_FOLLOW.match(held, cursor.position):
        return -1
    return 0 if held.lstrip().startswith("`") else cursor.position


def _scan(text: str, tools: Offered) -> list[Markup]:
    walk, position, attempts = Walk(tools), 0, 0
    found: list[Markup] = []
    while True:
        kind, start, position = walk.next(text, position, is_whole=True)
        if kind == "end":
            return found
        if kind == "thought":
            found.clear()  # All of it was a draft
            continue
        cursor = Cursor(text, position)
        markup = _read_bare(cursor, tools) if kind == "bare" else _read_marked(cursor, start, tools)
        if (attempts := attempts + max(1, len(markup.calls) if markup else 0)) > MAX_CALLS:
            return [*found, Markup("", start, text[start:], [], f"a reply may write at most {MAX_CALLS} calls")]
        if markup and not markup.error:
            found.append(markup)
            position = markup.end
        elif markup and (thought_end := _THOUGHT_END.search(text, cursor.position)):
            position = thought_end.start()
        elif markup:
            return [*found, markup]  # Nobody knows where it ends, so any later markup may be a part of its strings
        elif cursor.position > position and not text[position : cursor.position].lstrip().startswith("`"):
            position = cursor.position  # It was data, and markup in its strings is data too


def _past_drafts(text: str, found: list[Markup]) -> list[Markup]:
    """Reasoning is careless with backticks, so the walk may have taken its closing tag for a part of some code."""
    end = len(text)
    for index in reversed(range(len(found))):
        gap, end = text[found[index].end : end], found[index].start
        if any(gap.count(shut) > gap.count(opener) for opener, shut in REASONING.items() if shut in REASONING_ENDS):
            return found[index + 1 :]
    return found


def _read_marked(cursor: Cursor, start: int, tools: Offered) -> Markup:
    text = cursor.text
    name, read = formats.reader_for(marker := text[start : cursor.position])
    try:
        calls = list(read(cursor, marker, tools))
        return Markup(name, start, text[start : bare.pass_stop_tokens(cursor)], calls, is_repaired=cursor.has_repaired)
    except ValueError as error:
        return Markup(name, start, text[start:], [], str(error) or "it could not be read")


def _read_bare(cursor: Cursor, tools: Offered) -> Markup | None:
    """With no markup to vouch for them, calls count only if they are the whole answer and name an offered tool."""
    start = cursor.position
    answer = cursor.text[start:]
    try:
        calls = bare.read(cursor, tools)
        while cursor.sees("```json"):
            calls += bare.read(cursor, tools)
    except bare.NotACall:
        return None
    except ValueError as error:
        may_be_prose = answer.lstrip()[:1].isalpha() and str(error) != CUT_OFF
        is_named = any(tools.resolve(name) for name in _BARE_NAME.findall(answer[:200]))
        return Markup("bare", start, answer, [], str(error)) if is_named and not may_be_prose else None
    is_meant = cursor.at_end() and any(tools.resolve(name) for name, _ in calls)
    return Markup("bare", start, answer, calls, is_repaired=cursor.has_repaired) if is_meant else None


def _runs(text: str, found: list[Markup]) -> list[list[Markup]]:
    runs: list[list[Markup]] = []
    for markup in found:
        if not runs or text[runs[-1][-1].end : markup.start].strip(" \t\r\n,;"):
            runs.append([])
        runs[-1].append(markup)
    return runs


def _meant(text: str, run: list[Markup], was_cut: bool) -> list[Markup]:
    """Judges calls that follow one another by the words around them."""
    first, last = run[0], run[-1]
    before = _lead_in(text[max(0, first.start - CONTEXT) : first.start])
    if first.format == "bare":
        return run
    # Fences of one length cannot nest, but models nest them: the outer one then closes after the markup
    is_fenced = text.count("```", last.end) % 2 and "```" in text[: first.start]
    if is_fenced or _introduces_text(before) or _SENTENCE_GOES_ON.match(text, last.end):
        return []
    if not _is_in_a_sentence(before):
        return run
    if text[last.end :].strip() or (last.error and not was_cut):
        return []
    error = last.error or "it stands inside a sentence, so it may be an example; put a call on a line of its own"
    return [Markup(first.format, first.start, text[first.start : last.end], [], error)]


def _lead_in(before: str) -> str:
    return _THOUGHT_END.split(before[-CONTEXT:])[-1]


def _last_sentence(before: str) -> str:
    return _SENTENCE_END.split(before.rstrip())[-1]


def _introduces_text(before: str) -> bool:
    if _QUOTED.search(before) or before.rpartition("\n")[2].count('"') % 2:
        return True
    sentence = _last_sentence(before)
    return bool(_DECLINES.search(sentence) or (_ANNOUNCES_EXAMPLE.search(sentence) and not _announces_call(before)))


def _announces_call(before: str) -> bool:
    return _ANNOUNCES_CALL.search(_last_sentence(before)) is not None


def _is_in_a_sentence(before: str) -> bool:
    """In "Let me check <tool_call>…", only a full stop is missing."""
    return bool(_IN_A_SENTENCE.search(before) and (_TAKES_AN_OBJECT.search(before) or not _announces_call(before)))


class ToolResults:
    """A page or a file that a tool returned must not get its markup run by having the model repeat it."""

    def __init__(self, history: Sequence[BaseMessage]) -> None:
        self._text = _squashed("\0".join(text_of(message.content) for message in history if message.type == "tool"))

    def hold(self, markup: str) -> bool:
        return bool(self._text) and _squashed(markup) in self._text


def _squashed(text: str) -> str:
    """Without what changes when a text is put into JSON, or copied loosely."""
    text = bare.STOP_TOKEN.sub("", re.sub(r"\\u([0-9a-fA-F]{4})", lambda code: chr(int(code[1], 16)), text))
    return re.sub(r"""\\+[nrt]?|[\s"'`]+""", "", text.replace("```json", ""))
