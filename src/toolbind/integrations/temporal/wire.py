"""Values and errors as text between a client and a worker, in the journal's encoding."""

from __future__ import annotations

import json
from contextlib import suppress
from typing import Any, TypedDict, cast

from toolbind.errors import StorageError
from toolbind.journal.codec import Codec
from toolbind.journal.records import Encoded
from toolbind.journal.types import find_loaded
from toolbind.messages.cache import Key
from toolbind.messages.sealing import cache_of
from toolbind.messages.types import BaseMessage

_POSITION: Key[tuple[object, int]] = Key("wire position")  # With the identity of the wire whose table it is in
_SCALAR_TYPES = (str, int, float, bool, type(None))


class Wire(Codec):
    """One direction of one connection. A message that was sent before is sent again as a number.

    So the reader must load every text that the writer has dumped, and in the same order.
    """

    def dumps(self, value: object, subject: str) -> str:
        """One line: the table's new entries, then the value. `subject` names the value if it cannot be sent."""
        try:
            data = self.encode(value)
        except (StorageError, RecursionError) as error:
            reason = str(error).partition(" cannot be stored")[0]
            raise StorageError(
                f"{subject} cannot pass between a client and a worker: {reason}. "
                "Use JSON values, messages, dates, enums, dataclasses or pydantic models."
            ) from None
        return json.dumps([self.take_new(), data], separators=(",", ":"))

    def loads(self, text: str) -> Any:
        entries, data = json.loads(text)
        self.add_stored(entries)
        return self.decode(data)

    def encode(self, value: object) -> Encoded:
        if isinstance(value, BaseException):
            return {"$": "error", **_describe_error(value)}
        return super().encode(value)

    def decode(self, data: Encoded, lenient: bool = False) -> Any:
        if type(data) is dict and data.get("$") == "error":
            return _rebuild_error(cast(_ErrorDescription, data))
        return super().decode(data, lenient)

    def position(self, message: BaseMessage) -> int:
        cache = cache_of(message)
        known = cache.get(_POSITION)
        if known is not None and known[0] is self.identity:
            return known[1]
        # `Codec` makes a message remember one place in one table. Were it this table, the journal would store the
        # message again. So `Codec` gets a copy
        position = super().position(message.model_copy())
        cache.set(_POSITION, (self.identity, position))
        return position


class _ErrorDescription(TypedDict):
    classes: list[list[str]]  # The module and qualified name of the error's class, and then of each base
    text: str
    args: list[object]
    fields: dict[str, object]
    notes: list[str]


def _describe_error(error: BaseException) -> _ErrorDescription:
    args = list(error.args)
    if not all(type(argument) in _SCALAR_TYPES for argument in args):
        args = [str(error)]
    return {
        "classes": [[cls.__module__, cls.__qualname__] for cls in type(error).__mro__],
        "text": str(error),
        "args": args,
        "fields": {name: value for name, value in vars(error).items() if type(value) in _SCALAR_TYPES},
        "notes": [str(note) for note in getattr(error, "__notes__", ())],
    }


def _rebuild_error(description: _ErrorDescription) -> Exception:
    """An error of the same class, or else of one with its name under the nearest base that is loaded here."""
    own_class = description["classes"][0]
    for candidate in description["classes"]:
        cls = find_loaded(*candidate)
        if not isinstance(cls, type) or not issubclass(cls, Exception):
            continue
        if candidate == own_class:
            with suppress(Exception):  # Some classes cannot be built without their constructor
                error = _instantiate(cls, description)
                if str(error) == description["text"]:
                    return error
        with suppress(Exception):  # And some cannot be subclassed
            return _instantiate(_stand_in_class(cls, description), description)
    return _instantiate(_stand_in_class(Exception, description), description)


def _stand_in_class(base: type[Exception], description: _ErrorDescription) -> type[Exception]:
    """A subclass of `base` with the name of the original class, whose errors have the original text."""
    module, qualified_name = description["classes"][0]
    name = qualified_name.rpartition(".")[2]
    members = {"__module__": module, "__str__": lambda _error: description["text"], "__repr__": Exception.__repr__}
    return type(name, (base,), members)


def _instantiate(cls: type[Exception], description: _ErrorDescription) -> Exception:
    """It skips `__init__`, whose parameters need not be the error's `args`."""
    error = cls.__new__(cls, *description["args"])
    error.args = tuple(description["args"])
    vars(error).update(description["fields"])
    for note in description["notes"]:
        error.add_note(note)
    return error
