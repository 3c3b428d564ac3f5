"""The input of every encoder, with the caches that keep a long conversation from being encoded anew at each turn."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar, cast

from toolbind.messages.cache import Key
from toolbind.messages.prefix import derive_each
from toolbind.messages.types import BaseMessage
from toolbind.models.profiles import Profile
from toolbind.models.protocols.names import ToolNames
from toolbind.models.protocols.replay import Replay
from toolbind.tools.convert import ToolSchemas
from toolbind.transport.framing import dump
from toolbind.util.values import JsonObject

T = TypeVar("T")

_NO_TOOLS = ToolSchemas()
_NAMES: Key[ToolNames] = Key("wire names")


@dataclass(slots=True, eq=False, repr=False)
class Request:
    """One request to a model, in no protocol yet."""

    model: str
    messages: list[BaseMessage]
    options: JsonObject  # The model's settings and the call's, with `tools` and `extra_body` among them
    stream: bool
    profile: Profile
    source: str  # Names the protocol and the server. Replay data goes back only to the source that it came from
    replay: bool = True  # Whether to send replay data back at all

    @property
    def tools(self) -> ToolSchemas:
        tools: ToolSchemas = self.options.get("tools", _NO_TOOLS)
        return tools

    @property
    def names(self) -> ToolNames:
        cache = self.tools.cache
        return cache.get(_NAMES) or cache.set(_NAMES, ToolNames(self.tools))

    def settings(self) -> JsonObject:
        """A copy of the options, from which an encoder takes those that it translates. The rest go as they are."""
        return {key: value for key, value in self.options.items() if key not in ("tools", "extra_body")}

    def replay_of(self, message: BaseMessage) -> Replay:
        """The message's replay data, if it came from the server that this request goes to."""
        replay = message.additional_kwargs.get("replay")
        if self.replay and isinstance(replay, dict) and replay.get("source") == self.source:
            return cast(Replay, replay)
        return {}

    def encoded_messages(self, encode: Callable[[BaseMessage, Request], T], variant: object = None) -> list[T]:
        """Each message is encoded once, however many turns resend it. `variant` is whatever else `encode` reads."""
        key: Key[T] = Key(f"{self.source} {self.replay} {self.names.clashing} {variant}")
        return derive_each(self.messages, key, lambda message: encode(message, self))

    def encoded_tools(self, encode: Callable[[Request], list[JsonObject]]) -> bytes | None:
        """The tools as a JSON array, encoded once for each source. `None` if there are no tools."""
        if not self.tools:
            return None
        cache = self.tools.cache
        key: Key[bytes] = Key(self.source)
        return cache.get(key) or cache.set(key, dump(encode(self)))

    def body(self, settings: JsonObject, **encoded: bytes | None) -> bytes:
        """One JSON object of the settings and the fields that are encoded already. `extra_body` overrides both."""
        for key, value in self.options.get("extra_body", {}).items():
            if isinstance(value, dict) and isinstance(settings.get(key), dict):
                settings[key] = {**settings[key], **value}
            else:
                settings[key] = value
        # The messages can be megabytes, so the pieces are joined only once
        pieces = [dump(settings).removesuffix(b"}")]
        for key, value in encoded.items():
            if value is None or key in settings:
                continue
            if settings or len(pieces) > 1:
                pieces.append(b",")
            pieces.append(b'"%s":' % key.encode())
            pieces.append(value)
        pieces.append(b"}")
        return b"".join(pieces)
