"""Turns a raw reply into the one that the program gets.

The structured calls come first, then any that are written in the text. Each passes the `CallChecker`. Last, each gets
an id of its own, and they are sorted into `tool_calls` and `invalid_tool_calls`.
"""

from __future__ import annotations

from collections.abc import Iterable
from itertools import count
from typing import Protocol, cast

from toolbind.messages.cache import Key
from toolbind.messages.calls import AnyCall, InvalidToolCall, ToolCall, is_whole
from toolbind.messages.prefix import History, derive_each
from toolbind.messages.types import AIMessage, BaseMessage, Content, ToolMessage, all_calls, set_calls, text_of
from toolbind.replies.checking import MAX_CHARS, TOO_LONG, CallChecker, invalid_call, strict_object
from toolbind.replies.scanner import may_hold_calls
from toolbind.replies.stream_filter import CallGate
from toolbind.replies.tool_names import offered_tools
from toolbind.tools.convert import ToolSchemas
from toolbind.util.values import canonical_json, new_call_id

TEXT_CALL_NOTE = "read a call written as text"

# Finish reasons
_FAILED = ("error", "content_filter", "incomplete", "paused", "unknown")  # After these, no call of the reply runs
_CUT_SHORT = (*_FAILED, "length")

_ANSWERED_CALL: Key[str | None] = Key("answered call")


class Request(Protocol):
    """What the reader must know about the request that a reply answers. A tool mode's `Turn` has all of it."""

    messages: list[BaseMessage]
    tools: ToolSchemas
    tool_choice: str | None
    recover: bool
    text_may_call: bool


def read_reply(reply: AIMessage, request: Request) -> AIMessage:
    """The reply that the program gets. It is `reply` itself, changed in place."""
    text = text_of(reply.content)
    has_markup = False
    if text and reads_text(request):
        has_markup = may_hold_calls(text, offered_tools(request.tools))
    if not (has_markup or reply.tool_calls or reply.invalid_tool_calls):
        return reply
    checker = CallChecker(offered_tools(request.tools), request.recover, request.messages)
    _add_structured_calls(checker, reply, request)
    if has_markup:
        _add_text_calls(checker, reply, request)
    return _store_calls(checker, reply, request)


def with_calls(reply: AIMessage, request: Request, calls: Iterable[tuple[str, object]], content: str = "") -> AIMessage:
    """`reply`, in place, with this content and these `(name, arguments)`, checked like any other calls.

    Arguments are a dict or the text of one. An exception in their place makes an invalid call with its message.
    """
    checker = CallChecker(offered_tools(request.tools), request.recover, request.messages)
    for name, arguments in calls:
        if isinstance(arguments, Exception):
            checker.refuse(name, None, str(arguments))
        else:
            checker.calls.append(checker.check(name, arguments))
    reply.content = content
    return _store_calls(checker, reply, request)


def reads_text(request: Request) -> bool:
    """Whether the text of the reply to this request is searched for calls."""
    return request.recover and request.text_may_call and bool(request.tools) and request.tool_choice != "none"


def was_cut_short(reply: AIMessage) -> bool:
    return reply.response_metadata.get("finish_reason") in _CUT_SHORT


def _add_structured_calls(checker: CallChecker, reply: AIMessage, request: Request) -> None:
    finish_reason = reply.response_metadata.get("finish_reason", "")
    calls = all_calls(reply)
    for call in calls:
        is_last = call is calls[-1]
        if not request.tools or ("error" in call and _is_beyond_repair(call)):
            checker.calls.append(call.copy())
        elif is_last and finish_reason == "length":
            # Even if it looks whole: some servers close the JSON themselves
            checker.refuse(call["name"], call["args"], "it was cut off by the limit on output tokens", call["id"])
        elif is_last and finish_reason in _CUT_SHORT and _has_no_arguments(call):
            checker.refuse(call["name"], call["args"], "it was cut off before its arguments", call["id"])
        else:
            checker.calls.append(checker.check(call["name"], call["args"], call["id"]))


def _is_beyond_repair(call: AnyCall) -> bool:
    """Whether a decoder or an earlier reading refused the call for a reason that no repair of its JSON would answer."""
    if call.get("final"):
        return True
    if not call["args"] and "index" not in call:
        return True
    return bool(call["name"]) and strict_object(call["args"]) is not None


def _has_no_arguments(call: AnyCall) -> bool:
    return not call["args"] or str(call["args"]).strip() in ("", "{}")


def _add_text_calls(checker: CallChecker, reply: AIMessage, request: Request) -> None:
    """Also takes their markup out of the reply's content."""
    from toolbind.replies.quotes import Quotes
    from toolbind.replies.text_calls import find_calls

    text = text_of(reply.content)
    tools = checker.tools
    if len(text) > MAX_CHARS:
        if CallGate(tools).holds_back(text[:MAX_CHARS]):
            checker.refuse(tools.first_named_in(text), None, TOO_LONG)
        return
    quotes = Quotes(request.messages, tools, request.tool_choice)
    found, remaining_text = find_calls(text, tools, quotes.has_markup, was_cut_short(reply))
    if not found:
        return
    structured = {_name_and_arguments(call) for call in checker.calls}
    for markup in found:
        if markup.error:
            checker.refuse(tools.first_named_in(markup.text), markup.text, markup.error)
        elif markup.calls:
            checker.repairs.append(f"{TEXT_CALL_NOTE} ({markup.format})")
            if markup.is_repaired:
                checker.repairs.append("repaired the JSON of a call written as text")
        call_ids = iter(markup.call_ids)
        for name, arguments in markup.calls:
            _add_text_call(checker, checker.check(name, arguments, next(call_ids, None)), structured)
    reply.content = _with_text(reply.content, remaining_text)


def _add_text_call(checker: CallChecker, call: AnyCall, structured: set[str]) -> None:
    """Beside structured calls, one in the text never runs. It is a copy of one of them, or else may be a draft."""
    if not structured:
        checker.calls.append(call)
    elif _name_and_arguments(call) not in structured:
        error = call.get("error") or "it was written in the text beside other calls, so it may not be meant"
        checker.refuse(call["name"], call["args"], str(error))


def _name_and_arguments(call: AnyCall) -> str:
    return canonical_json([call["name"], call["args"]])


def _with_text(content: Content, text: str) -> Content:
    """The content with `text` in place of all its text. Other parts, such as reasoning, stay."""
    if isinstance(content, str):
        return text
    parts = [part for part in content if not isinstance(part, str) and part.get("type") != "text"]
    if text:
        parts.append({"type": "text", "text": text})
    return parts


def _store_calls(checker: CallChecker, reply: AIMessage, request: Request) -> AIMessage:
    if checker.calls:
        _make_ids_distinct(checker, request.messages)
    whole: list[ToolCall] = []
    invalid: list[InvalidToolCall] = []
    for index, call in enumerate(checker.calls):
        objection = is_whole(call) and _why_not(call, reply, request)
        if objection:
            call = invalid_call(call["name"], call["args"], objection, call["id"])
        if is_whole(call):
            whole.append(call)
        else:
            fields = {**call, "index": index}
            fields.pop("final", None)  # A decoder's note for `_is_beyond_repair` alone
            invalid.append(cast(InvalidToolCall, fields))
    set_calls(reply, whole, invalid)
    if checker.repairs:
        earlier_repairs = reply.response_metadata.get("repairs", ())
        reply.response_metadata["repairs"] = [*earlier_repairs, *checker.repairs]
    return reply


def _why_not(call: AnyCall, reply: AIMessage, request: Request) -> str | None:
    """Why a whole call must not run. Some servers ignore a `tool_choice` that names a tool, and some refuse it."""
    metadata = reply.response_metadata
    if metadata.get("finish_reason") in _FAILED:
        return f"the provider stopped the reply ({metadata.get('provider_finish_reason') or metadata['finish_reason']})"
    choice = request.tool_choice
    if choice in request.tools.by_name and call["name"] != choice:
        return f"only {choice} may be called now"
    return None


def _make_ids_distinct(checker: CallChecker, history: list[BaseMessage]) -> None:
    # Each of the history's calls has a result by now, so the results have all the earlier ids
    if isinstance(history, History):
        earlier_ids = derive_each(history, _ANSWERED_CALL, _answered_call_id)
    else:
        earlier_ids = list(map(_answered_call_id, history))
    own_ids: set[str | None] = set()
    for call in checker.calls:
        given = call["id"]
        if not given:
            call["id"] = new_call_id()
        elif not isinstance(given, str) or given in own_ids or given in earlier_ids:
            call["id"] = _id_in_place_of(given, {*own_ids, *earlier_ids})
            checker.repairs.append(f"replaced the id {given!r:.80}, which could not be told from another")
        own_ids.add(call["id"])


def _id_in_place_of(given: object, taken: set[str | None]) -> str:
    """Kimi's template shows a past call only by its id, `functions.name:0`, so such an id gets another number."""
    stem, _, number = str(given).rpartition(":")
    if not (stem.startswith("functions.") and number.isdigit()):
        return new_call_id()
    candidates = (f"{stem}:{number}" for number in count(len(taken - {None})))
    return next(candidate for candidate in candidates if candidate not in taken)


def _answered_call_id(message: BaseMessage) -> str | None:
    return message.tool_call_id if isinstance(message, ToolMessage) else None
