"""A graph's state as it was last stored, which the next record is measured against."""

from __future__ import annotations

from typing import NamedTuple

from toolbind.journal.changes import partial_change
from toolbind.journal.codec import Codec
from toolbind.journal.fingerprints import Fingerprint, fingerprint, may_be_of, size_of
from toolbind.journal.records import Encoded

_WORTH_SHARING = 1024  # Bytes. A smaller value is stored again, which keeps its thread in format 1


class Saved(NamedTuple):
    seq: int  # The record that made this state
    fingerprints: dict[str, Fingerprint]


class LargeValues:
    """Those of some stored states. One that is handed to a subgraph or a `Send` is referred to, not stored again."""

    def __init__(self, states: list[Saved], codec: Codec) -> None:
        self._codec = codec
        self._known = [
            (state.seq, key, known)
            for state in states
            for key, known in state.fingerprints.items()
            if type(known) is not str and size_of(known) >= _WORTH_SHARING  # The table holds a text only once
        ]

    def encode(self, value: object, key: object = None) -> Encoded:
        """`key` is the value's own name, if it has one. The value under that name may serve with a change."""
        return self._reference(value, key) or self._codec.encode(value)

    def encode_argument(self, argument: object) -> Encoded:
        """A task's argument is usually a dict, with some of the state's values in it."""
        is_record = type(argument) is dict and "$" not in argument and all(type(key) is str for key in argument)
        if not self._known or not is_record:
            return self.encode(argument)
        assert isinstance(argument, dict)
        return self._reference(argument, None) or {key: self.encode(item, key) for key, item in argument.items()}

    def _reference(self, value: object, name: object) -> Encoded:
        if not self._known or isinstance(value, str | int | float | None):
            return None
        for seq, key, known in self._known:
            if may_be_of(known, value) and fingerprint(value, self._codec, known) == known:
                return self._tagged(seq, key)
        for seq, key, known in self._known:
            change = key == name and partial_change(known, fingerprint(value, self._codec, known), value, self._codec)
            if change:
                return self._tagged(seq, key, change)
        return None

    def _tagged(self, *reference: object) -> Encoded:
        self._codec.needs_format_2 = True
        return {"$": "state", "v": list(reference)}
