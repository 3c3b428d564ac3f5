"""Trimming, filtering, merging and measuring a conversation, without parting a call from its result."""

from __future__ import annotations

import inspect
import json
import math
from bisect import bisect_right
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial, wraps
from typing import Any, Concatenate, Literal, ParamSpec, Protocol, TypeAlias

from toolbind.messages.convert import convert_to_messages, role_of, unchunked
from toolbind.messages.types import AIMessage, BaseMessage, Content, ToolMessage, all_calls
from toolbind.runtime.runnable import RunnableLambda
from toolbind.tools.convert import convert_to_openai_tool

Options = ParamSpec("Options")
Messages: TypeAlias = list[BaseMessage]
Kinds: TypeAlias = str | type[BaseMessage] | Sequence[str | type[BaseMessage]] | None


class _Utility(Protocol[Options]):
    def __call__(self, messages: Any = None, *args: Options.args, **kwargs: Options.kwargs) -> Any: ...


def _chainable(function: Callable[Concatenate[Messages, Options], Messages]) -> _Utility[Options]:
    """Called without messages, the function gives a runnable that takes them later."""

    @wraps(function)
    def utility(messages: Any = None, *args: Any, **options: Any) -> Any:
        if messages is None:
            return RunnableLambda(partial(utility, **options), name=function.__name__)
        return function(convert_to_messages(messages), *args, **options)

    return utility


def _listed(value: Any) -> Sequence[Any]:
    return () if value is None else [value] if isinstance(value, str | type) else value


def _is_one_of(message: BaseMessage, kinds: Kinds) -> bool:
    return any(message.type == kind if isinstance(kind, str) else isinstance(message, kind) for kind in _listed(kinds))


def callers_of(messages: Messages) -> dict[int, int]:
    """The place of each result, and that of the reply which asked for it: the latest with its id."""
    latest: dict[str | None, int] = {}
    callers = {}
    for index, message in enumerate(messages):
        if isinstance(message, AIMessage):
            latest.update((call["id"], index) for call in all_calls(message))
        elif isinstance(message, ToolMessage) and message.tool_call_id in latest:
            callers[index] = latest[message.tool_call_id]
    return callers


@_chainable
def trim_messages(
    messages: Messages,
    *,
    max_tokens: int,
    token_counter: Any = "approximate",
    strategy: Literal["first", "last"] = "last",
    allow_partial: bool = False,
    end_on: Kinds = None,
    start_on: Kinds = None,
    include_system: bool = False,
    text_splitter: Any = None,
) -> Messages:
    """The first or last messages that fit `max_tokens`. A call and its results stay or go together."""
    if strategy not in ("first", "last"):
        raise ValueError(f"strategy must be 'first' or 'last', not {strategy!r}.")
    if strategy == "first" and (start_on or include_system):
        raise ValueError("start_on and include_system work only with strategy='last'.")
    count = _counter(token_counter)
    split = getattr(text_splitter, "split_text", text_splitter) or partial(str.splitlines, keepends=True)
    # A cut before one of these places would part a call from its result
    bound = {place for result, call in callers_of(messages).items() for place in range(call + 1, result + 1)}

    def end_at(end: int) -> int:
        while end and (end in bound or (end_on and not _is_one_of(messages[end - 1], end_on))):
            end -= 1
        return end

    if strategy == "first":
        kept = _fit(messages, lambda some: count(some) <= max_tokens, allow_partial and split, from_end=False)
        return kept[: end_at(len(kept))]
    end = end_at(len(messages))
    system = messages[:1] if include_system and end and messages[0].type == "system" else []
    room = max(0, max_tokens - count(system)) if system else max_tokens
    kept = _fit(messages[len(system) : end], lambda some: count(some) <= room, allow_partial and split, from_end=True)
    for index, message in enumerate(kept):
        if end - len(kept) + index not in bound and (not start_on or _is_one_of(message, start_on)):
            return system + kept[index:]
    return system


def _counter(given: Any) -> Callable[[Messages], int]:
    if hasattr(given, "get_num_tokens_from_messages"):
        return given.get_num_tokens_from_messages  # type: ignore[no-any-return]
    if given == "approximate" or hasattr(given, "bind_tools"):
        return count_tokens_approximately
    if not callable(given):
        raise ValueError(f"token_counter must be a function, a model or 'approximate', not {given!r}.")
    with suppress(ValueError, StopIteration):
        if next(iter(inspect.signature(given).parameters.values())).annotation in (BaseMessage, "BaseMessage"):
            return lambda messages: sum(map(given, messages))
    return given  # type: ignore[no-any-return]


def _fit(messages: Messages, fits: Callable[[Messages], bool], split: Any, *, from_end: bool) -> Messages:
    """As many messages from one end as fit and, given a way to split text, as much of the next one."""

    def longest(items: list[Any], build: Callable[[list[Any]], Messages]) -> list[Any]:
        def take(size: int) -> list[Any]:
            return items[len(items) - size :] if from_end else items[:size]

        return take(bisect_right(range(1, len(items) + 1), False, key=lambda size: not fits(build(take(size)))))

    kept = longest(messages, list)
    if not split or len(kept) == len(messages):
        return kept
    following = messages[-len(kept) - 1 if from_end else len(kept)]
    is_text = isinstance(following.content, str)

    def with_part(pieces: list[Any]) -> Messages:
        part = following.model_copy(update={"content": "".join(pieces) if is_text else pieces})
        return [part, *kept] if from_end else [*kept, part]

    pieces = longest(split(following.content) if is_text else list(following.content), with_part)
    return with_part(pieces) if pieces else kept


@_chainable
def filter_messages(
    messages: Messages,
    *,
    include_names: Sequence[str] | None = None,
    exclude_names: Sequence[str] | None = None,
    include_types: Kinds = None,
    exclude_types: Kinds = None,
    include_ids: Sequence[str] | None = None,
    exclude_ids: Sequence[str] | None = None,
    exclude_tool_calls: Sequence[str] | bool | None = None,
) -> Messages:
    """The messages that meet any `include_` option and no `exclude_` option.

    Dropping a call drops its result, and the reverse. Only a selection of nothing but replies, or nothing but
    results, is left as it is: that is a look-up and not a conversation.
    """

    def meets(message: BaseMessage, names: Any, kinds: Kinds, ids: Any) -> bool:
        return message.name in _listed(names) or message.id in _listed(ids) or _is_one_of(message, kinds)

    def is_excluded(call_id: str | None) -> bool:
        return exclude_tool_calls is True or call_id in _listed(exclude_tool_calls or None)

    selects = include_names or include_types or include_ids
    kept: dict[int, Any] = {}
    for index, message in enumerate(messages):
        if selects and not meets(message, include_names, include_types, include_ids):
            continue
        if isinstance(message, AIMessage) and (calls := {call["id"] for call in all_calls(message)}):
            if not (wanted := {each for each in calls if not is_excluded(each)}):
                continue
            message = _without_calls(message, calls - wanted)
        elif isinstance(message, ToolMessage) and is_excluded(message.tool_call_id):
            continue
        if not meets(message, exclude_names, exclude_types, exclude_ids):
            kept[index] = message
    if not selects or len({message.type for message in kept.values()}) > 1:
        for result, call in callers_of(messages).items():
            if call not in kept:
                kept.pop(result, None)
            elif result not in kept:
                kept[call] = _without_calls(kept[call], {vars(messages[result])["tool_call_id"]})
                if not (kept[call].content or all_calls(kept[call])):
                    del kept[call]
    return list(kept.values())


def _without_calls(message: AIMessage, ids: set[Any]) -> AIMessage:
    fields = ("tool_calls", "invalid_tool_calls")
    left = {field: [call for call in getattr(message, field) if call["id"] not in ids] for field in fields}
    return message.model_copy(update=left) if ids else message


@_chainable
def merge_message_runs(messages: Messages, *, chunk_separator: str = "\n") -> Messages:
    """Join neighbours that have the same role. Tool results stay apart."""
    merged: Messages = []
    for message in map(unchunked, messages):
        last = merged[-1] if merged else None
        if last is None or message.type == "tool" or (last.type, role_of(last)) != (message.type, role_of(message)):
            merged.append(message)
            continue
        fields: dict[str, Any] = {
            "content": _join(last.content, message.content, chunk_separator),
            "name": last.name if last.name == message.name else None,
            "additional_kwargs": {**message.additional_kwargs, **last.additional_kwargs},
        }
        for calls in ("tool_calls", "invalid_tool_calls") if isinstance(message, AIMessage) else ():
            fields[calls] = getattr(last, calls) + getattr(message, calls)
        merged[-1] = last.model_copy(update=fields)
    return merged


def _join(left: Content, right: Content, separator: str) -> Content:
    if not left or not right:
        return left or right
    if isinstance(left, str) and isinstance(right, str):
        return left + separator + right
    return [part for side in (left, right) for part in ([side] if isinstance(side, str) else side)]


def get_buffer_string(
    messages: Any,
    human_prefix: str = "Human",
    ai_prefix: str = "AI",
    *,
    system_prefix: str = "System",
    function_prefix: str = "Function",
    tool_prefix: str = "Tool",
    message_separator: str = "\n",
    format: Literal["prefix", "xml"] = "prefix",
) -> str:
    """A transcript of the text and the calls. In the "xml" format no message can pass itself off as another."""
    if format not in ("prefix", "xml"):
        raise ValueError(f"format must be 'prefix' or 'xml', not {format!r}.")
    prefixes = {"human": human_prefix, "ai": ai_prefix, "system": system_prefix, "tool": tool_prefix}
    entries = []
    for message in map(unchunked, convert_to_messages(messages)):
        speaker, calls = prefixes.get(message.type, role_of(message)), getattr(message, "tool_calls", [])
        if format == "xml":
            entries.append(_as_xml(speaker if message.type == "chat" else speaker.lower(), message.text, calls))
        else:
            entries.append(f"{speaker}: {message.text}{calls or ''}")
    return message_separator.join(entries)


def _as_xml(speaker: str, text: str, calls: list[Any]) -> str:
    from xml.sax.saxutils import escape, quoteattr

    if not calls:
        return f"<message type={quoteattr(speaker)}>{escape(text)}</message>"
    lines = [f"<message type={quoteattr(speaker)}>", *([f"  <content>{escape(text)}</content>"] if text else [])]
    for call in calls:
        args = escape(json.dumps(call["args"], ensure_ascii=False, default=str))
        lines.append(f"  <tool_call id={quoteattr(call['id'] or '')} name={quoteattr(call['name'])}>{args}</tool_call>")
    return "\n".join([*lines, "</message>"])


def count_tokens_approximately(
    messages: Any,
    *,
    chars_per_token: float = 4.0,
    extra_tokens_per_message: float = 3.0,
    count_name: bool = True,
    tokens_per_image: int = 85,
    use_usage_metadata_scaling: bool = False,
    tools: Sequence[Any] | None = None,
) -> int:
    """An estimate from the number of characters.

    With `use_usage_metadata_scaling`, the latest usage that a provider reported may raise it by up to a quarter.
    """
    schemas = [each if isinstance(each, dict) else convert_to_openai_tool(each) for each in tools or ()]
    total: float = math.ceil(sum(len(json.dumps(schema)) for schema in schemas) / chars_per_token)
    scale = 1.0
    for message in convert_to_messages(messages):
        fields = vars(message)
        texts = [role_of(message), message.text, fields.get("tool_call_id"), count_name and message.name]
        texts.append(fields.get("tool_calls") and repr(fields["tool_calls"]))
        for part in () if isinstance(message.content, str) else message.content:
            kind = "text" if isinstance(part, str) else part.get("type")
            if kind in ("image", "image_url"):
                total += tokens_per_image
            elif kind != "text":
                texts.append(repr(part))
        total += math.ceil(sum(len(text) for text in texts if text) / chars_per_token) + extra_tokens_per_message
        if use_usage_metadata_scaling and fields.get("usage_metadata") and total:
            scale = min(1.25, max(1.0, fields["usage_metadata"]["total_tokens"] / total))
    return math.ceil(total * scale)
