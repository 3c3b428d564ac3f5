"""Values on their way `outward` to LangChain's code, and `inward` from it.

The state, the journal and the guard only ever hold toolbind's messages. Each has at most one twin of LangChain's class,
kept in its cache, so a long conversation is converted once. Programs change messages in place, and such a change to a
twin is copied back the next time that the pair is looked at.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar
from weakref import WeakValueDictionary

from langchain_core import messages as theirs

from toolbind.control import Command, Overwrite, Send
from toolbind.engine.task import SeparateUpdates
from toolbind.messages import types as ours
from toolbind.messages.cache import Key
from toolbind.messages.chunks import AIMessageChunk
from toolbind.messages.endings import without_cut_off_call
from toolbind.messages.sealing import cache_of
from toolbind.util.snapshot import snapshot
from toolbind.util.values import clone

T = TypeVar("T")

MAX_DEPTH = 8  # Of the dicts and lists in which messages are looked for

_CLASSES: dict[str, tuple[type[ours.BaseMessage], type[theirs.BaseMessage]]] = {
    "human": (ours.HumanMessage, theirs.HumanMessage),
    "ai": (ours.AIMessage, theirs.AIMessage),
    "system": (ours.SystemMessage, theirs.SystemMessage),
    "tool": (ours.ToolMessage, theirs.ToolMessage),
    "chat": (ours.ChatMessage, theirs.ChatMessage),
    "remove": (ours.RemoveMessage, theirs.RemoveMessage),
    "AIMessageChunk": (AIMessageChunk, theirs.AIMessageChunk),
}
_ATOMS = frozenset((str, int, float, bool, bytes, type(None)))


class _Twin(NamedTuple):
    message: theirs.BaseMessage
    fields: object  # A snapshot of the twin's, from when the two were alike


_TWIN: Key[_Twin] = Key("LangChain's twin")
_originals: WeakValueDictionary[int, ours.BaseMessage] = WeakValueDictionary()  # By the twin's `id`


def outward(value: T) -> T:
    """The value with LangChain's messages in place of ours. What holds none is returned itself, not a copy."""
    converted: T = _converted(value, _outward_leaf, MAX_DEPTH)
    return converted


def inward(value: T) -> T:
    """The value with our messages, commands and sends in place of LangChain's and LangGraph's."""
    converted: T = _converted(value, _inward_leaf, MAX_DEPTH)
    return converted


def _converted(value: Any, leaf: Callable[[Any], object], depth: int) -> Any:
    if type(value) in _ATOMS or depth == 0:
        return value
    value = leaf(value)

    def inner(item: object) -> Any:
        return _converted(item, leaf, depth - 1)

    if type(value) is dict:
        return _with_items(value, list(value.values()), inner, lambda items: dict(zip(value, items, strict=True)))
    if isinstance(value, tuple) and hasattr(value, "_fields"):  # Such as a `StateSnapshot`
        return _with_items(value, value, inner, lambda items: type(value)(*items))
    if type(value) in (list, tuple, SeparateUpdates):
        return _with_items(value, value, inner, type(value))
    if isinstance(value, Command):
        return replace(value, update=inner(value.update), goto=inner(value.goto))
    if isinstance(value, Send):
        return Send(value.node, inner(value.arg))
    if isinstance(value, Overwrite):
        return Overwrite(inner(value.value))
    return value


def _with_items(
    whole: object, items: Any, convert: Callable[[object], object], build: Callable[[Any], object]
) -> object:
    if _ATOMS.issuperset(map(type, items)):
        return whole
    converted = list(map(convert, items))
    if all(new is old for new, old in zip(converted, items, strict=True)):
        return whole
    return build(converted)


def _outward_leaf(value: object) -> object:
    if not isinstance(value, ours.BaseMessage) or value.type not in _CLASSES:
        return value
    twin = cache_of(value).get(_TWIN)
    if twin is None:
        _, their_class = _CLASSES[value.type]
        return _pair(value, their_class.model_construct(**clone(vars(value))))
    if _has_changed(twin):
        value.__dict__ = _new_message(twin.message).__dict__
        return _pair(value, twin.message)
    return twin.message


def _inward_leaf(value: Any) -> object:
    if isinstance(value, theirs.BaseMessage):
        return _own_message(value)
    kind = type(value)
    if not kind.__module__.startswith("langgraph."):
        return value
    if kind.__name__ == "Command":
        return Command(graph=value.graph, update=value.update, resume=value.resume, goto=value.goto)
    if kind.__name__ == "Send":
        return Send(value.node, value.arg)
    if kind.__name__ == "Overwrite":
        return Overwrite(value.value)
    return value


def _own_message(twin: theirs.BaseMessage) -> object:
    if twin.type not in _CLASSES:
        return twin
    original = _originals.get(id(twin))
    paired = original and cache_of(original).get(_TWIN)
    if paired and paired.message is twin and not _has_changed(paired):
        return original
    message = _new_message(twin)
    _pair(message, twin)
    return message


def _new_message(twin: theirs.BaseMessage) -> ours.BaseMessage:
    own_class, _ = _CLASSES[twin.type]
    return without_cut_off_call(own_class(**clone({**vars(twin), **(twin.model_extra or {})})))


def _pair(message: ours.BaseMessage, twin: theirs.BaseMessage) -> theirs.BaseMessage:
    cache_of(message).set(_TWIN, _Twin(twin, snapshot(vars(twin))))
    _originals[id(twin)] = message
    return twin


def _has_changed(twin: _Twin) -> bool:
    try:
        return bool(vars(twin.message) != twin.fields)
    except (TypeError, ValueError, RuntimeError):  # An artifact such as an array has no truth value
        return True
