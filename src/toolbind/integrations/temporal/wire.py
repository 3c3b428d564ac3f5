"""Values and errors between a client and a worker, in the journal's encoding."""

from __future__ import annotations

import json
import sys
from contextlib import suppress
from typing import Any

from toolbind.errors import StorageError
from toolbind.journal.codec import Codec
from toolbind.messages.cache import Key, cache_of
from toolbind.messages.types import BaseMessage

_WIRE_POSITION: Key[tuple[object, int]] = Key("wire position")
_PLAIN = (str, int, float, bool, type(None))


class Wire(Codec):
    """One direction of one connection. A message that was sent before is sent again as a number."""

    def dumps(self, value: Any, what: str) -> str:
        try:
            data = self.encode(value)
        except (StorageError, RecursionError) as error:
            reason = str(error).partition(" cannot be stored")[0]
            raise StorageError(
                f"{what} cannot pass between a client and a worker: {reason}. "
                "Use JSON values, messages, dates, enums, dataclasses or pydantic models."
            ) from None
        return json.dumps([self.take_new(), data], separators=(",", ":"))

    def loads(self, text: str) -> Any:
        entries, data = json.loads(text)
        self.add_stored(entries)
        return self.decode(data)

    def encode(self, value: Any) -> Any:
        return {"$": "error", **_describe(value)} if isinstance(value, BaseException) else super().encode(value)

    def decode(self, data: Any, *how: Any, **named: Any) -> Any:
        is_error = type(data) is dict and data.get("$") == "error"
        return _rebuild(data) if is_error else super().decode(data, *how, **named)

    def position(self, message: BaseMessage) -> int:
        # A message remembers one place in one table. Were it ours, the journal would store the message again
        cache = cache_of(message)
        known = cache.get(_WIRE_POSITION)
        if known is None or known[0] is not self.identity:
            known = cache.set(_WIRE_POSITION, (self.identity, super().position(message.model_copy())))
        return known[1]


def _describe(error: BaseException) -> dict[str, Any]:
    return {
        "classes": [[cls.__module__, cls.__qualname__] for cls in type(error).__mro__],
        "text": str(error),
        "args": list(error.args) if all(type(each) in _PLAIN for each in error.args) else [str(error)],
        "fields": {name: value for name, value in vars(error).items() if type(value) in _PLAIN},
        "notes": [str(note) for note in getattr(error, "__notes__", ())],
    }


def _rebuild(data: dict[str, Any]) -> Exception:
    """An error of the same class, or else of one with its name under the nearest base that is loaded here."""
    module, name = data["classes"][0]
    for home, qualified in [*data["classes"], ["builtins", "Exception"]]:
        cls: Any = sys.modules.get(home)
        for step in qualified.split("."):
            cls = getattr(cls, "__dict__", {}).get(step)
        if isinstance(cls, type) and issubclass(cls, Exception):
            with suppress(Exception):  # Some classes cannot be built without their constructor, or subclassed
                if [home, qualified] == [module, name] and str(error := _blank(cls, data)) == data["text"]:
                    return error
            with suppress(Exception):
                members = {"__module__": module, "__str__": lambda _: data["text"], "__repr__": Exception.__repr__}
                return _blank(type(name.rpartition(".")[2], (cls,), members), data)
    raise AssertionError("Exception itself can always be subclassed")


def _blank(cls: type[Exception], data: dict[str, Any]) -> Exception:
    error = cls.__new__(cls, *data["args"])
    error.args = tuple(data["args"])
    vars(error).update(data["fields"])
    for note in data["notes"]:
        error.add_note(note)
    return error
