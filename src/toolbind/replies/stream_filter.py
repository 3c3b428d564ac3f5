"""Keeps call markup out of a stream's text, and delays the other text as little as it can.

Text that has been shown cannot be taken back, and only the whole reply tells what is a call. So the filter decides
nothing about calls. It keeps one promise: all that it has shown is a prefix of the content that `read_reply` will
leave. Whatever it holds back and the reader keeps, the model sends with the last chunk. Holding too much costs only
time, while showing too much would put markup before the user.

The filter runs the reader's own scanner over the chunks, and shows the text up to the first place where a call may
begin. A trailing `<to` waits, since the next characters may make it a marker. Inside code or reasoning no call can
begin, so nothing waits there. At a marker the filter closes. It opens again only if the held text proves to be an
example or data, which no further text can turn into a call. To learn that, it must parse the held text from its start,
so it tries ever less often as that text grows, and stops trying after 4,000 characters.
"""

from __future__ import annotations

from toolbind.replies.scanner import LOOKBEHIND, Scanner
from toolbind.replies.tool_names import OfferedTools

_LONGEST_EXAMPLE = 4000


def is_worth_rereading(size: int, size_when_last_read: int) -> bool:
    """Whether a text has grown by a tenth. To read it again with every chunk would make a stream quadratic."""
    return size >= size_when_last_read * 1.1


class CallGate:
    """The filter for one streamed reply."""

    def __init__(self, tools: OfferedTools) -> None:
        self._tools = tools
        self._scanner: Scanner | None = None  # A reply that is not streamed needs none
        self._passed = ""  # The end of the text that the scanner is done with
        self._pending = ""  # The text after that
        self._pending_shown = 0  # How much of the pending text is out already, because it is inside a block
        self._size_when_last_read = 0  # Of the pending text
        self._is_closed = False
        self._has_content = False  # Whether anything but white space has passed

    def feed(self, text: str) -> str:
        """Take the next chunk, and return what may be shown now."""
        if self._scanner is None:
            self._scanner = Scanner(self._tools)
        scanner = self._scanner
        is_plain = scanner.tokens.signs.isdisjoint(text) and not text.endswith(scanner.tokens.word_starts)
        if is_plain and not (self._pending or scanner.at_answer_start or self._is_closed):
            self._passed = (self._passed + text)[-LOOKBEHIND:]
            return text
        if self._is_closed and len(self._pending) > _LONGEST_EXAMPLE:
            return ""

        text = self._pending + text
        kind, start, end = scanner.next(text, 0, is_whole=False, before=self._passed)
        while kind != "end":
            resume_at = end if kind == "reasoning_end" else self._skip_lookalike(text, start, end)
            if resume_at is None:
                break
            kind, start, end = scanner.next(text, resume_at, is_whole=False, before=self._passed)
        self._is_closed = kind != "end"
        if kind == "unmarked":  # The next scan begins at this place again
            scanner.at_answer_start = True

        if not self._has_content:
            if scanner.open_block or text[:start].strip():
                self._has_content = True
            else:
                start = 0  # White space waits, because the reader drops it if nothing else stands before a call
        visible_end = len(text) if scanner.open_block else start
        visible = text[self._pending_shown : visible_end]
        self._passed = (self._passed + text[:start])[-LOOKBEHIND:]
        self._pending = text[start:]
        self._pending_shown = visible_end - start
        return visible

    def holds_back(self, text: str) -> bool:
        """Feed the text, and tell whether a call may have begun in it."""
        self.feed(text)
        return self._is_closed

    def _skip_lookalike(self, text: str, start: int, marker_end: int) -> int | None:
        """Where the scan goes on if the text at `start` is no call. `None` while it may be one."""
        size = len(text) - start
        if not is_worth_rereading(size, self._size_when_last_read):
            return None
        from toolbind.replies.text_calls import end_of_lookalike

        before = self._passed + text[max(0, start - LOOKBEHIND) : start]
        held = text[start : start + _LONGEST_EXAMPLE]
        end = end_of_lookalike(before, held, marker_end - start, self._tools)
        if end is None:
            self._size_when_last_read = size
            return None
        self._size_when_last_read = 0
        return start + end
