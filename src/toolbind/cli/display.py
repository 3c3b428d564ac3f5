"""A turn as it happens: the reply's text, each call, each result and the tokens used."""

from __future__ import annotations

import json
import re
import time
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, TextIO

from toolbind.cli import terminal
from toolbind.messages.chunks import AIMessageChunk
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls
from toolbind.runtime.observe import Activity, Exchange, Observer
from toolbind.util.values import to_json, to_plain

MAX_LINE = 300


def as_text(value: Any) -> str:
    """Text as it is, and anything else as JSON that stays valid once it is made printable."""
    if isinstance(value, str):
        return value
    text = json.dumps(value, indent=2, ensure_ascii=False, default=to_plain)
    return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)


def one_line(text: str) -> str:
    return " ".join(text[:MAX_LINE].split()) + (f"… ({len(text):,} characters)" if len(text) > MAX_LINE else "")


def call_line(call: Mapping[str, Any]) -> str:
    args = call["args"]
    shown = ", ".join(f"{key}={to_json(value)}" for key, value in args.items()) if isinstance(args, dict) else args
    return f"→ {call['name']}({shown or ''})"


def result_line(result: ToolMessage) -> str:
    return f"{'✗' if result.status == 'error' else '←'} {result.name or 'result'}: {result.text or '(no text)'}"


@dataclass
class _Draft:
    """A reply that is arriving."""

    namespace: tuple[str, ...]
    pieces: list[str] = field(default_factory=list)
    written: int = 0
    last: AIMessage | None = None


class Display(Observer):
    """With `live`, text goes there as it arrives. Without, it is held until it proves not to be the answer.

    Replies that stream side by side are shown one after the other.
    """

    def __init__(self, live: TextIO | None, show_requests: bool) -> None:
        self.live, self.show_requests, self.started_at = live, show_requests, time.monotonic()
        self.calls: list[dict[str, Any]] = []
        self.last_text = ""
        self._drafts: dict[str | None, _Draft] = {}
        self._requested, self._streamed = Counter[str](), Counter[str]()
        self._line_is_open = False

    def started(self, activity: Activity) -> None:
        if self.show_requests and isinstance(activity, Exchange):
            self.note(f"Request to {activity.provider}:{activity.model}\n{as_text(activity.request)}", "dim")

    def finished(self, activity: Activity) -> None:
        if isinstance(activity, Exchange):
            _count(self._requested, activity.usage)

    @property
    def usage(self) -> dict[str, int]:
        """Requests include those that nobody streams, such as a summary's. A worker's cannot be seen from here."""
        return dict(self._requested or self._streamed)

    def summary(self, thread_id: str) -> str:
        tokens = "{input_tokens:,} tokens in, {output_tokens:,} out · ".format(**self.usage) if self.usage else ""
        return f"{tokens}{time.monotonic() - self.started_at:.1f} s · thread {thread_id}"

    def show(self, namespace: tuple[str, ...], mode: str, data: Any) -> None:
        if mode == "messages":
            self._message(namespace, data[0])
        elif mode == "custom":
            self.note(f"· {one_line(as_text(data))}", "dim")
        else:
            self.end_step(namespace)

    def end_step(self, namespace: tuple[str, ...] = ()) -> None:
        """A reply that is still open when its step ends was broken off."""
        for draft in self._drafts.values():
            if draft.namespace[: len(namespace)] == namespace:
                draft.last = draft.last or AIMessage()
        self._advance()

    def note(self, text: str, style: str = "") -> None:
        self.release()
        terminal.note(text, style)

    def release(self) -> None:
        """Something follows the last text, so that was not the answer."""
        self._close_line()
        if self.last_text and not self.live:
            terminal.note(self.last_text.strip(), "dim")
        self.last_text = ""

    def _message(self, namespace: tuple[str, ...], message: BaseMessage) -> None:
        if isinstance(message, ToolMessage):
            self.note(one_line(result_line(message)), "red" if message.status == "error" else "green")
            call = next((c for c in self.calls if c["id"] == message.tool_call_id and "result" not in c), None)
            if call is None:  # It was made before a pause
                self.calls.append(call := {"id": message.tool_call_id, "name": message.name})
            call.update(result=message.content, status=message.status)
        elif isinstance(message, AIMessage):
            is_whole = not isinstance(message, AIMessageChunk) or message.chunk_position == "last"
            if message.id not in self._drafts and not is_whole and message.additional_kwargs.get("reasoning_content"):
                self.note("thinking…", "dim")
            draft = self._drafts.setdefault(message.id, _Draft(namespace))
            draft.pieces.append(message.text)
            draft.last = message if is_whole else None
            self._advance()

    def _advance(self) -> None:
        for key, draft in list(self._drafts.items()):
            if self.live and (text := "".join(draft.pieces[draft.written :])):
                terminal.write(text.replace("\r", ""), to=self.live, end="")  # A CR and its LF may arrive apart
                self._line_is_open = not text.endswith("\n")
            draft.written = len(draft.pieces)
            if draft.last is None:
                return
            del self._drafts[key]
            if text := "".join(draft.pieces):
                self.release()
                self.last_text = text
            _count(self._streamed, draft.last.usage_metadata)
            for call in all_calls(draft.last):
                self.calls.append({"id": call["id"], "name": call["name"], "args": call["args"]})
                self.note(one_line(call_line(call)), "cyan")

    def _close_line(self) -> None:
        if self._line_is_open:
            self._line_is_open = False
            terminal.write("", to=self.live)


def _count(total: Counter[str], usage: Any) -> None:
    if usage:
        total.update({key: usage.get(key, 0) for key in ("input_tokens", "output_tokens", "total_tokens")})
