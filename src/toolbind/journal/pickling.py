"""A value as bytes, to see quickly whether it has changed. They are never stored or loaded."""

from __future__ import annotations

import io
import pickle
from typing import Any

from toolbind.journal.codec import Codec
from toolbind.journal.types import contents_of, has_fields
from toolbind.messages.types import BaseMessage

_PROTOCOL = 4  # The last in which a bytearray is no basic type. Marshal cannot tell one from bytes


def pickled(value: object, codec: Codec, *, with_objects: bool = False) -> bytes | None:
    """`None` if it cannot be pickled. Unless it is `with_objects`, that goes for all but Python's basic types."""
    file = io.BytesIO()
    pickler = _ObjectPickler(file, codec) if with_objects else _PlainPickler(file, _PROTOCOL)
    pickler.fast = True  # Equal values then have equal bytes, whichever objects they share
    try:
        pickler.dump(value)
    except pickle.PicklingError:
        return None
    except ValueError:
        codec.encode(value)  # It seems to hold itself. If it does, this raises
        return None
    return file.getvalue()


class _PlainPickler(pickle.Pickler):
    def reducer_override(self, value: Any) -> Any:
        raise pickle.PicklingError


class _ObjectPickler(pickle.Pickler):
    """It looks at just what the codec would store, and runs no hook of the program's."""

    def __init__(self, file: io.BytesIO, codec: Codec) -> None:
        super().__init__(file, _PROTOCOL)
        self._codec = codec

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if value is tuple or value is bytearray:  # Pickle asks about the classes that it names
            return NotImplemented
        if isinstance(value, BaseMessage):
            return tuple, ((self._codec.position(value),),)
        if has_fields(kind):
            return tuple, ((id(kind), contents_of(value)),)
        return tuple, ((self._codec.encode(value), None, None),)
