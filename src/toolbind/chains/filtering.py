"""`filter_messages`: choosing messages by name, type or id, without parting a call from its result."""

from __future__ import annotations

from collections.abc import Collection, Sequence

from toolbind.chains.chainable import chainable
from toolbind.chains.selection import MessageTypes, callers_of, has_type
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls


@chainable
def filter_messages(
    messages: list[BaseMessage],
    *,
    include_names: Sequence[str] | None = None,
    exclude_names: Sequence[str] | None = None,
    include_types: MessageTypes = None,
    exclude_types: MessageTypes = None,
    include_ids: Sequence[str] | None = None,
    exclude_ids: Sequence[str] | None = None,
    exclude_tool_calls: Sequence[str] | bool | None = None,
) -> list[BaseMessage]:
    """The messages that meet any `include_` option and no `exclude_` option.

    Dropping a call drops its result, and the reverse. Only a selection of nothing but replies, or nothing but
    results, is left as it is: that is a look-up and not a conversation.
    """
    has_includes = bool(include_names or include_types or include_ids)
    kept: dict[int, BaseMessage] = {}  # By their index in `messages`
    for index, message in enumerate(messages):
        if has_includes and not _meets_any(message, include_names, include_types, include_ids):
            continue
        if _meets_any(message, exclude_names, exclude_types, exclude_ids):
            continue
        remainder = _without_excluded_calls(message, exclude_tool_calls)
        if remainder is not None:
            kept[index] = remainder
    kept_types = {message.type for message in kept.values()}
    is_look_up = has_includes and len(kept_types) <= 1
    if not is_look_up:
        _drop_unpaired(kept, messages)
    return list(kept.values())


def _meets_any(
    message: BaseMessage, names: Sequence[str] | None, types: MessageTypes, ids: Sequence[str] | None
) -> bool:
    return _is_among(message.name, names) or _is_among(message.id, ids) or has_type(message, types)


def _is_among(value: str | None, choices: Sequence[str] | None) -> bool:
    if choices is None:
        return False
    if isinstance(choices, str):  # One choice, where `in` would look for a substring
        return value == choices
    return value in choices


def _without_excluded_calls(message: BaseMessage, excluded: Sequence[str] | bool | None) -> BaseMessage | None:
    """`None` for the result of an excluded call, and for a reply whose calls are all excluded."""
    if not excluded:
        return message

    def is_excluded(call_id: str | None) -> bool:
        return excluded is True or _is_among(call_id, excluded)

    if isinstance(message, ToolMessage) and is_excluded(message.tool_call_id):
        return None
    if not isinstance(message, AIMessage):
        return message
    call_ids = {call["id"] for call in all_calls(message)}
    dropped = set(filter(is_excluded, call_ids))
    if not dropped:
        return message
    if dropped == call_ids:
        return None
    return _without_calls(message, dropped)


def _drop_unpaired(kept: dict[int, BaseMessage], messages: list[BaseMessage]) -> None:
    """Take out of `kept` each result whose call is gone, and each call whose result is gone."""
    for result_index, reply_index in callers_of(messages).items():
        reply = kept.get(reply_index)
        if reply is None:
            kept.pop(result_index, None)
        elif result_index not in kept:
            result = messages[result_index]
            assert isinstance(reply, AIMessage) and isinstance(result, ToolMessage)
            reply = _without_calls(reply, {result.tool_call_id})
            if reply.content or all_calls(reply):
                kept[reply_index] = reply
            else:
                del kept[reply_index]


def _without_calls(reply: AIMessage, ids: Collection[str | None]) -> AIMessage:
    whole = [call for call in reply.tool_calls if call["id"] not in ids]
    invalid = [call for call in reply.invalid_tool_calls if call["id"] not in ids]
    return reply.model_copy(update={"tool_calls": whole, "invalid_tool_calls": invalid})
