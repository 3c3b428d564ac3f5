"""Reads a raw reply: repairs what has exactly one reading, and marks the rest as invalid, with the reason.

This module checks each call's name (with `offered`), arguments and id. `prose` finds where a call may begin in the
text, and gates a stream. The parsers load only when a reply needs them: `arguments` and `lenient` for sloppy JSON,
`written` and `formats` for calls written as text.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from toolbind.errors import ToolArgumentsError
from toolbind.messages.cache import Key, derive_each
from toolbind.messages.types import AIMessage, Content, all_calls, text_of
from toolbind.replies.offered import offered
from toolbind.replies.prose import CallGate, may_hold_calls
from toolbind.tool_modes.turn import Gate, OpenGate, Turn
from toolbind.tools.coerce import MAX_DEPTH, fit_arguments
from toolbind.util.values import canonical_json, new_call_id, strict_json, to_json

MAX_CHARS = 2_000_000  # Of anything that needs a repair, or a search for calls
MAX_ARGUMENT_CHARS = 16_000_000
NAMELESS = "unknown_tool"  # Servers refuse a history in which a call has no name

_STOPPED_BY = {"length": "the limit on output tokens", "content_filter": "a content filter"}
_CUT_SHORT = (*_STOPPED_BY, "error", "incomplete")
_TOO_LONG = f"it is not a well-formed call, and at over {MAX_CHARS:,} characters too long to repair"
_Call = dict[str, Any]


def call_gate(turn: Turn) -> Gate:
    """Holds call markup back from a stream's text."""
    return CallGate(offered(turn.tools)) if _reads_text(turn) else OpenGate()


def read_reply(reply: AIMessage, turn: Turn) -> AIMessage:
    """The reply that the program gets. It is `reply` itself, changed in place."""
    text = text_of(reply.content)
    has_markup = text and _reads_text(turn) and may_hold_calls(text, offered(turn.tools))
    if not (has_markup or reply.tool_calls or reply.invalid_tool_calls):
        return reply
    reading = _Reading(reply, turn)
    calls: list[Any] = all_calls(reply)
    for call in calls:
        reading.add_structured(call, is_last=call is calls[-1])
    if has_markup:
        reading.add_written(text)
    return reading.finish()


def with_calls(reply: AIMessage, turn: Turn, calls: Iterable[tuple[str, Any]], content: str = "") -> AIMessage:
    """`reply`, in place, with this content and these `(name, arguments)`, checked like any other calls.

    Arguments are a dict or the text of one. An exception in their place makes an invalid call with its message.
    """
    reading = _Reading(reply, turn)
    for name, arguments in calls:
        if isinstance(arguments, Exception):
            reading.refuse(name, None, None, str(arguments))
        else:
            reading.add(name, arguments, None)
    reply.content = content
    return reading.finish()


def _reads_text(turn: Turn) -> bool:
    return turn.recover and bool(turn.tools) and turn.tool_choice != "none"


class _Reading:
    __slots__ = ("calls", "ending", "notes", "reply", "tools", "turn")

    def __init__(self, reply: AIMessage, turn: Turn) -> None:
        self.reply, self.turn, self.tools = reply, turn, offered(turn.tools)
        self.ending: Any = reply.response_metadata.get("finish_reason")
        self.calls: list[_Call] = []
        self.notes: list[str] = []

    def add_structured(self, call: _Call, is_last: bool) -> None:
        name, args = call["name"], call["args"]
        if not self.turn.tools or ("error" in call and _was_refused(call)):
            self.calls.append(dict(call))
        elif is_last and self.ending in _STOPPED_BY:  # Even if it looks whole: some servers close the JSON themselves
            self.refuse(name, args, call["id"], f"it was cut off by {_STOPPED_BY[self.ending]}")
        elif is_last and self.ending in _CUT_SHORT and (not args or str(args).strip() in ("", "{}")):
            self.refuse(name, args, call["id"], "it was cut off before its arguments")
        else:
            self.add(name, args, call["id"])

    def add_written(self, text: str) -> None:
        from toolbind.replies.written import find_calls

        if len(text) > MAX_CHARS:
            if CallGate(self.tools).holds_back(text[:MAX_CHARS]):
                self.refuse(self.tools.named_in(text), None, None, _TOO_LONG)
            return
        found, rest = find_calls(text, self.tools, self.turn.messages, self.ending in _CUT_SHORT)
        if not found:
            return
        structured = {_essence(call) for call in self.calls}
        for markup in found:
            if markup.error:
                self.refuse(self.tools.named_in(markup.text), markup.text, None, markup.error)
            elif markup.calls:
                self.notes.append(f"read a call written as text ({markup.format})")
                self.notes += ["repaired the JSON of a call written as text"] * markup.is_repaired
            for name, arguments in markup.calls:
                self.add(name, arguments, None)
                if structured:
                    self.reconcile(self.calls.pop(), structured)
        self.reply.content = _with_text(self.reply.content, rest)

    def reconcile(self, written: _Call, structured: set[str]) -> None:
        """Beside structured calls, one in the text is a copy, or else may be a draft of one of them."""
        if _essence(written) not in structured:
            error = written.get("error") or "it was written in the text beside other calls, so it may not be meant"
            self.refuse(written["name"], written["args"], None, error)

    def add(self, written_name: Any, arguments: Any, call_id: str | None) -> None:
        name = written_name = written_name if isinstance(written_name, str) else ""
        if name not in self.tools.schemas:
            if not (name := (self.turn.recover and self.tools.resolve(name)) or ""):
                error = self.tools.no_such_tool(written_name, with_hint=len(self.calls) < 8)
                return self.refuse(written_name, arguments, call_id, error)
            self.notes.append(f"read the name {written_name!r} as {name!r}")
        try:
            args = arguments if isinstance(arguments, dict) else self.parse(name, arguments)
            _check_limits(args)
        except ValueError as error:
            return self.refuse(name, arguments, call_id, str(error))
        args = self.fit(name, args) if self.turn.recover else args
        return self.calls.append({"name": name, "args": args, "id": call_id, "type": "tool_call"})

    def parse(self, name: str, arguments: Any) -> dict[str, Any]:
        from toolbind.replies.arguments import read_arguments

        if isinstance(arguments, str) and len(arguments) > MAX_CHARS:
            raise ValueError(_TOO_LONG)
        if (args := _strict_object(arguments or "{}")) is not None:
            return args
        if not self.turn.recover:
            raise ValueError("its arguments are not one whole, valid JSON object")
        args = read_arguments(arguments)
        self.notes.append(f"{name}: repaired the JSON of its arguments")
        return args

    def fit(self, name: str, args: dict[str, Any]) -> dict[str, Any]:
        schema = self.tools.schemas[name]
        try:
            args, notes = fit_arguments(args, schema, _read_json)
        except ToolArgumentsError:  # Unless they are only wrapped, the tool says what is wrong with them
            from toolbind.replies.arguments import unwrapped

            if (inner := unwrapped(name, args, schema)) is None:
                return args
            args, notes = self.fit(name, inner), ["took the arguments out of a wrapper"]
        for note in notes:
            self.notes.append(f"{name}: {note}")
        return args

    def refuse(self, name: str | None, arguments: Any, call_id: str | None, error: str) -> None:
        try:
            text = arguments if arguments is None or isinstance(arguments, str) else to_json(arguments)
        except RecursionError:
            text = None
        call = {"name": name or NAMELESS, "args": text, "id": call_id, "error": error, "type": "invalid_tool_call"}
        self.calls.append(call)

    def finish(self) -> AIMessage:
        reply, valid, invalid = self.reply, list[Any](), list[Any]()
        earlier, own = _earlier_ids(self.turn) if self.calls else (), set()
        for index, call in enumerate(self.calls):
            given = call["id"]
            if not given or not isinstance(given, str) or given in own or given in earlier:
                call["id"] = new_call_id()
                if given:
                    self.notes.append(f"replaced the id {given!r:.80}, which could not be told from another")
            own.add(call["id"])
            if "error" in call:
                call.pop("final", None)
                invalid.append({**call, "index": index})
            else:
                valid.append(call)
        reply.tool_calls, reply.invalid_tool_calls = valid, invalid
        if self.notes:
            reply.response_metadata["repairs"] = [*reply.response_metadata.get("repairs", ()), *self.notes]
        return reply


def _was_refused(call: _Call) -> bool:
    """Whether a decoder or an earlier reading had a reason of its own, which no repair of the JSON would answer."""
    if call.get("final") or (not call["args"] and "index" not in call):
        return True
    return bool(call["name"]) and _strict_object(call["args"]) is not None


def _strict_object(text: Any) -> dict[str, Any] | None:
    try:
        value = strict_json(text) if isinstance(text, str) else text
    except ValueError:
        return None
    return value if isinstance(value, dict) else None


def _read_json(text: str) -> Any:
    from toolbind.replies.repair import read_json

    return read_json(text)


def _check_limits(args: dict[str, Any]) -> None:
    level: Iterable[Any] = args.values()
    size = 0
    for _ in range(MAX_DEPTH):
        below: list[Any] = []
        for value in level:
            size += len(value) if isinstance(value, str) else 1
            if isinstance(value, (dict, list)):
                below += value.values() if isinstance(value, dict) else value
        if size > MAX_ARGUMENT_CHARS:
            raise ValueError(f"its arguments are longer than {MAX_ARGUMENT_CHARS:,} characters")
        if not (level := below):
            return
    raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")


def _essence(call: _Call) -> str:
    return canonical_json([call["name"], call["args"]])


def _with_text(content: Content, text: str) -> Content:
    if isinstance(content, str):
        return text
    others = [part for part in content if not isinstance(part, str) and part.get("type") != "text"]
    return [*others, {"type": "text", "text": text}] if text else others


_ANSWERED_CALL: Key[str | None] = Key("answered call")


def _earlier_ids(turn: Turn) -> list[str | None]:
    """The ids of the history's calls, each of which has a result by now."""
    return derive_each(turn.messages, _ANSWERED_CALL, lambda message: getattr(message, "tool_call_id", None))
