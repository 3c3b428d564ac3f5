"""Shows a turn as it happens: the reply's text, each call, each result and the tokens used."""

from __future__ import annotations

import time
from collections import Counter
from typing import TextIO, TypedDict

from toolbind.cli import terminal
from toolbind.cli.formatting import as_text, call_line, one_line, result_line, result_style
from toolbind.engine.stream import Event, Namespace
from toolbind.messages.chunks import AIMessageChunk
from toolbind.messages.types import AIMessage, ToolMessage, UsageMetadata, all_calls
from toolbind.runtime.observe import Activity, Exchange, Observer


class CallRecord(TypedDict, total=False):
    """A call as `--json` lists it. It has no `args` if it was made before a pause, and no `result` until it ends."""

    id: str | None
    name: str | None
    args: object
    result: object
    status: str
    script: str  # The id of the script that made it


class _Reply:
    """A reply that is arriving."""

    def __init__(self, namespace: Namespace) -> None:
        self.namespace = namespace
        self.pieces: list[str] = []
        self.pieces_written = 0
        self.ending: AIMessage | None = None  # The last chunk, which has the calls and the usage


class Display(Observer):
    """With `live`, a reply's text is written there as it arrives.

    Without it, only the answer may reach standard output, and no text is known to be the answer until the run ends.
    So the latest text waits in `last_text`, and goes to standard error once something follows it.

    Replies that stream side by side are shown one after the other.
    """

    def __init__(self, live: TextIO | None, show_requests: bool) -> None:
        self.live = live
        self.calls: list[CallRecord] = []
        self.last_text = ""
        self._show_requests = show_requests
        self._started_at = time.monotonic()
        self._replies: dict[str | None, _Reply] = {}  # By message id, in the order they began
        self._usage_of_requests: Counter[str] = Counter()
        self._usage_of_replies: Counter[str] = Counter()
        self._line_is_open = False

    def started(self, activity: Activity) -> None:
        if self._show_requests and isinstance(activity, Exchange):
            self._note(f"Request to {activity.provider}:{activity.model}\n{as_text(activity.request)}", "dim")

    def finished(self, activity: Activity) -> None:
        if isinstance(activity, Exchange):
            _add_usage(self._usage_of_requests, activity.usage)

    @property
    def usage(self) -> dict[str, int]:
        """Requests include those that nobody streams, such as a summary's. Of a worker, only the replies are seen."""
        return dict(self._usage_of_requests or self._usage_of_replies)

    def summary(self, thread_id: str, cost: str | None) -> str:
        parts = []
        usage = self.usage
        if usage:
            parts.append(f"{usage['input_tokens']:,} tokens in, {usage['output_tokens']:,} out")
        if cost:
            parts.append(cost)
        parts.append(f"{time.monotonic() - self._started_at:.1f} s")
        parts.append(f"thread {thread_id}")
        return " · ".join(parts)

    def show(self, event: Event) -> None:
        namespace, mode, data = event
        if mode == "messages":
            message = data[0]
            if isinstance(message, ToolMessage):
                self._show_result(message)
            elif isinstance(message, AIMessage):
                self._add_to_reply(namespace, message)
        elif mode == "custom":
            self._show_custom(data)
        else:
            self.end_step(namespace)

    def end_step(self, namespace: Namespace = ()) -> None:
        """A reply that is still open when its step ends was broken off."""
        for reply in self._replies.values():
            is_inside = reply.namespace[: len(namespace)] == namespace
            if is_inside and reply.ending is None:
                reply.ending = AIMessage()
        self._write_replies()

    def flush_text(self) -> None:
        """Something follows the last text, so that was not the answer."""
        if self._line_is_open:
            self._line_is_open = False
            terminal.write("", to=self.live)
        if self.last_text and not self.live:
            terminal.note(self.last_text.strip(), "dim")
        self.last_text = ""

    def _note(self, text: str, style: terminal.Style) -> None:
        self.flush_text()
        terminal.note(text, style)

    def _show_result(self, result: ToolMessage, margin: str = "") -> None:
        self._note(margin + one_line(result_line(result)), result_style(result))
        call = self._call_answered_by(result)
        call["result"] = result.content
        call["status"] = result.status

    def _show_custom(self, data: object) -> None:
        """A script's calls stand indented under it."""
        match data:
            case {"type": "script_call", "id": str(id), "name": str(name), "args": dict(args), "script": script}:
                self._note("  " + one_line(call_line({"name": name, "args": args, "id": id})), "cyan")
                self.calls.append(CallRecord(id=id, name=name, args=args, script=script))
            case {"type": "script_result", "id": id, "name": name, "status": status, "content": content, "script": _}:
                self._show_result(ToolMessage(content, tool_call_id=id, name=name, status=status), margin="  ")
            case _:
                self._note(f"· {one_line(as_text(data))}", "dim")

    def _call_answered_by(self, result: ToolMessage) -> CallRecord:
        for call in self.calls:
            if call["id"] == result.tool_call_id and "result" not in call:
                return call
        made_before_pause = CallRecord(id=result.tool_call_id, name=result.name)
        self.calls.append(made_before_pause)
        return made_before_pause

    def _add_to_reply(self, namespace: Namespace, message: AIMessage) -> None:
        is_last = not isinstance(message, AIMessageChunk) or message.chunk_position == "last"
        reply = self._replies.get(message.id)
        if reply is None:
            if not is_last and message.additional_kwargs.get("reasoning_content"):
                self._note("thinking…", "dim")
            reply = _Reply(namespace)
            self._replies[message.id] = reply
        reply.pieces.append(message.text)
        reply.ending = message if is_last else None
        self._write_replies()

    def _write_replies(self) -> None:
        """Write the replies in order, up to the first that is still arriving."""
        for message_id, reply in list(self._replies.items()):
            if self.live:
                text = "".join(reply.pieces[reply.pieces_written :])
                reply.pieces_written = len(reply.pieces)
                if text:
                    terminal.write(text.replace("\r", ""), to=self.live, end="")  # A CR and its LF may arrive apart
                    self._line_is_open = not text.endswith("\n")
            if reply.ending is None:
                return
            del self._replies[message_id]
            self._finish_reply("".join(reply.pieces), reply.ending)

    def _finish_reply(self, text: str, ending: AIMessage) -> None:
        if text:
            self.flush_text()
            self.last_text = text
        _add_usage(self._usage_of_replies, ending.usage_metadata)
        for call in all_calls(ending):
            self.calls.append(CallRecord(id=call["id"], name=call["name"], args=call["args"]))
            self._note(one_line(call_line(call)), "cyan")


def _add_usage(total: Counter[str], usage: UsageMetadata | None) -> None:
    if usage:
        total["input_tokens"] += usage.get("input_tokens", 0)
        total["output_tokens"] += usage.get("output_tokens", 0)
        total["total_tokens"] += usage.get("total_tokens", 0)
