"""A large value with objects in it as bytes, to see quickly whether it has changed. They are never stored or loaded."""

from __future__ import annotations

import io
import pickle
from typing import Any

from toolbind.journal.codec import Codec
from toolbind.journal.types import contents_of, has_fields
from toolbind.messages.types import BaseMessage


def pickled(value: object, codec: Codec) -> bytes | None:
    """`None` if it cannot be pickled."""
    file = io.BytesIO()
    try:
        _Pickler(file, codec).dump(value)
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError):
        return None
    return file.getvalue()


class _Pickler(pickle.Pickler):
    """It looks at just what the codec would store, and runs no hook of the program's."""

    def __init__(self, file: io.BytesIO, codec: Codec) -> None:
        super().__init__(file)
        self._codec = codec

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if value is tuple:
            return NotImplemented
        if isinstance(value, BaseMessage):
            return tuple, ((self._codec.position(value),),)
        if has_fields(kind):
            return tuple, ((id(kind), contents_of(value)),)
        return tuple, ((self._codec.encode(value), None, None),)
