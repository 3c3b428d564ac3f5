"""What the encoders share: the request, tool names, cached encodings, and the replay of a provider's own turn."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from toolbind.messages.cache import Key, derive_each
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls, text_of
from toolbind.tools.convert import ToolSchemas
from toolbind.transport.framing import dump
from toolbind.util.values import digest

T = TypeVar("T")

_NO_TOOLS = ToolSchemas()
_HOLE = BaseMessage()
_PORTABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_-]{0,63}")


class Names:
    """Tool names as providers accept them, and back. Only a clash or a cut gets a suffix."""

    def __init__(self, tools: ToolSchemas) -> None:
        self.own: dict[str, str] = {}
        self.clashing: dict[str, str] = {}
        for name in tools.by_name:
            if (wire := self.wire(name)) != name:
                if wire in tools.by_name or wire in self.own:
                    wire = self.clashing[name] = _with_suffix(wire, name)
                self.own[wire] = name

    def wire(self, name: str | None) -> str:
        if not name or _PORTABLE_NAME.fullmatch(name):
            return name or "unknown"
        plain = re.sub(r"[^A-Za-z0-9_-]|^(?=[0-9-])", "_", name)
        return self.clashing.get(name) or (plain if len(plain) <= 64 else _with_suffix(plain, name))


_NAMES: Key[Names] = Key("wire names")


def _with_suffix(plain: str, name: str) -> str:
    return f"{plain[:57]}_{digest(name)[:6]}"


@dataclass(slots=True)
class Request:
    """`source` names the protocol and the server. What a reply keeps for replay goes back only to the same source."""

    model: str
    messages: list[BaseMessage]
    options: dict[str, Any]
    stream: bool
    provider: str
    source: str
    replay: bool = True

    @property
    def tools(self) -> ToolSchemas:
        tools: ToolSchemas = self.options.get("tools", _NO_TOOLS)
        return tools

    @property
    def names(self) -> Names:
        cache = self.tools.cache
        return cache.get(_NAMES) or cache.set(_NAMES, Names(self.tools))

    def settings(self) -> dict[str, Any]:
        """A copy of the options, from which an encoder takes those that it translates. The rest go as they are."""
        return {key: value for key, value in self.options.items() if key not in ("tools", "extra_body")}

    def encoded_messages(self, encode: Callable[[BaseMessage, Request], T], variant: object = None) -> list[T]:
        """Each message is encoded once, however many turns resend it. `variant` is whatever else `encode` reads."""
        key: Key[T] = Key(f"{self.source} {self.replay} {self.names.clashing} {variant}")
        return derive_each(self.messages, key, lambda message: encode(message, self))

    def encoded_tools(self, encode: Callable[[Request], list[Any]]) -> bytes | None:
        if not self.tools:
            return None
        cache = self.tools.cache
        key: Key[bytes] = Key(self.source)
        return cache.get(key) or cache.set(key, dump(encode(self)))

    def body(self, settings: dict[str, Any], **arrays: bytes | None) -> bytes:
        """The settings, then `extra_body` over them, then the arrays that are encoded already."""
        for key, value in self.options.get("extra_body", {}).items():
            both_nest = isinstance(value, dict) and isinstance(settings.get(key), dict)
            settings[key] = {**settings[key], **value} if both_nest else value
        pieces = [dump(settings)[:-1]]
        for key, array in arrays.items():
            if array is not None and key not in settings:
                pieces += (b',"%s":' % key.encode() if len(pieces) > 1 or settings else b'"%s":' % key.encode(), array)
        pieces.append(b"}")
        return b"".join(pieces)

    def kept(self, message: BaseMessage) -> Mapping[str, Any]:
        """What this server sent with the message and wants back."""
        kept = message.additional_kwargs.get("replay")
        return kept if self.replay and isinstance(kept, dict) and kept.get("source") == self.source else {}

    def layout(self, message: AIMessage) -> Iterator[tuple[str, Any, dict[str, Any]]]:
        """A turn in the provider's order, as `(kind, value, the provider's extra fields)`.

        The kinds are "text", "thought", "call" and "raw". The kept layout holds only lengths and places,
        so the message's present text and calls win over what first came.
        """
        slots = list(self.kept(message).get("layout", ()))
        texts = {"text": text_of(message.content), "thought": message.additional_kwargs.get("reasoning_content", "")}
        intact = {kind: sum(slot.get(kind, 0) for slot in slots) == len(text) for kind, text in texts.items()}
        if not any("text" in slot for slot in slots):
            slots.insert(next((i for i, slot in enumerate(slots) if "call" in slot), len(slots)), {"text": 0})
        calls = iter(all_calls(message))
        for slot in slots:
            kind = next(kind for kind in ("text", "thought", "call", "raw") if kind in slot)
            value = slot[kind]
            if kind == "call":
                value = next(calls, None)
            elif kind in texts:
                length = value if intact[kind] else len(texts[kind])
                value, texts[kind] = texts[kind][:length], texts[kind][length:]
            if value is not None and (kind != "thought" or intact[kind]):  # A signature fits only its own thought
                yield kind, value, slot.get("with", {})
        for call in calls:
            yield "call", call, {}


def with_result_names(request: Request) -> Request:
    """For servers that match a result to its call by name and order: each round's results, named and in call order."""
    messages: list[BaseMessage] = []
    places: dict[Any, list[tuple[int, Any]]] = {}
    for message in request.messages:
        if isinstance(message, ToolMessage) and places.get(message.tool_call_id):
            place, name = places[message.tool_call_id].pop(0)
            messages[place] = message if message.name == name else message.model_copy(update={"name": name})
            continue
        messages.append(message)
        for call in all_calls(message) if isinstance(message, AIMessage) else ():
            places.setdefault(call["id"], []).append((len(messages), call["name"]))
            messages.append(_HOLE)
    return replace(request, messages=[message for message in messages if message is not _HOLE])


def array(items: list[bytes]) -> bytes:
    return b"[%s]" % b",".join(filter(None, items))


def grouped(turns: list[tuple[str, bytes]], field: bytes) -> bytes:
    """Turns for servers that want roles to alternate: neighbours with one role share a message.

    A role may have a suffix, as in "user results", which keeps its turns apart from that role's others.
    """
    groups: list[tuple[str, list[bytes]]] = []
    for role, parts in turns:
        if parts and role != "system":
            if not groups or groups[-1][0] != role:
                groups.append((role, []))
            groups[-1][1].append(parts)
    return array([b'{"role":"%s","%s":%s}' % (role.split()[0].encode(), field, array(parts)) for role, parts in groups])


def arguments_of(call: Mapping[str, Any]) -> dict[str, Any]:
    """An invalid call goes back with no arguments, since strict servers parse the history too."""
    return call["args"] if isinstance(call["args"], dict) else {}


def fitted_id(call_id: Any, rule: re.Pattern[str]) -> str:
    """An id from another provider, in a shape that this one takes."""
    return str(call_id) if rule.fullmatch(str(call_id)) else digest(str(call_id))[:9]
