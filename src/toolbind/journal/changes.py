"""How a state key changed, so that a checkpoint stores the difference and not the whole.

["=", value]           set
["+", tail]            append to a list or a string, or add to a set
["~", keep, tail]      keep the first `keep` items of a list, then append
["|", changes]         change some keys of a dict or fields of an object: pairs of the key and one of these
["-", gone, change]    drop a list's first `gone` items, or those keys or members, and then make the change
"""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from toolbind.journal.codec import LONG_STRING, Codec, shared_length
from toolbind.journal.fingerprints import Conversation, Fingerprint, as_bytes, parts_of, plain_members, size_of
from toolbind.journal.records import Change
from toolbind.journal.types import contents_of
from toolbind.journal.versions import Version

_WORTH_DROPPING = 1024  # Bytes. A smaller value is stored whole, which keeps its thread in format 1
_BYTES_A_CHANGE = 32
_FEW_CHANGES = 16


def change_between(old: Fingerprint, new: Fingerprint, value: Any, codec: Codec) -> Change:
    """The change that leads to `value`, given the fingerprints of the stored value and of this one."""
    return partial_change(old, new, value, codec) or ["=", codec.encode(value)]


def is_due_whole(version: Version | None, new: Fingerprint) -> bool:
    """Reading replays every change since the value was last whole. So once those outweigh it, it is stored whole."""
    if type(new) is str:  # It only ever gets additions
        return False
    size = size_of(new)
    for _ in range(_FEW_CHANGES + size // _BYTES_A_CHANGE):
        if not size or version is None or version[0][0] == "=":
            return False
        version = version[1]
    return True


def partial_change(old: Fingerprint, new: Fingerprint, value: Any, codec: Codec) -> Change | None:
    if type(new) is bytes or type(old) is bytes:
        return None
    if type(new) is Conversation and type(old) is Conversation and new.prefix is old.prefix:
        return ["+", codec.encode(value[old.length :])]
    before = parts_of(old)
    after = parts_of(new)
    kind = type(after)
    if kind is not type(before) or not before:
        return None
    if kind is str and len(before) >= LONG_STRING and after.startswith(before):
        return ["+", codec.encode(value[len(before) :])]
    if kind is tuple and before[0] is after[0]:  # Objects of one class, with the fingerprints of their fields
        change = partial_change(before[1], after[1], contents_of(value), codec)
        return change if change and change[0] == "|" else None
    if kind is list:
        return _change_of_list(before, after, value, codec) or _drop_from_list(before, new, value, codec)
    if kind is OrderedDict:
        return _change_of_dict(before, new, value, codec)
    if kind is set:
        return _change_of_set(before, new, value, codec)
    return None


def _change_of_list(before: list[object], after: list[object], value: list[object], codec: Codec) -> Change | None:
    if after[: len(before)] == before:
        return ["+", codec.encode(value[len(before) :])]
    keep = shared_length(before, after)
    return ["~", keep, codec.encode(value[keep:])] if keep else None


def _drop_from_list(before: list[object], new: Fingerprint, value: list[object], codec: Codec) -> Change | None:
    """For a queue, or a window that slides."""
    after = parts_of(new)
    if size_of(new) < _WORTH_DROPPING or after[0] not in before:
        return None
    gone = before.index(after[0])
    change = _change_of_list(before[gone:], after, value, codec)
    return change and _after_dropping(gone, change, codec)


def _change_of_dict(
    before: OrderedDict[object, Fingerprint], new: Fingerprint, value: dict[object, object], codec: Codec
) -> Change | None:
    after = parts_of(new)
    gone = _keys_out_of_place(list(before), list(after))
    if gone and (size_of(new) < _WORTH_DROPPING or len(gone) > len(before) / 2):
        return None
    pairs = []
    for key, now in after.items():
        if key in gone or key not in before:
            pairs.append([key, ["=", codec.encode(value[key])]])
        elif before[key] != now:
            pairs.append([key, change_between(before[key], now, value[key], codec)])
    return _after_dropping(list(gone), ["|", pairs], codec) if gone else ["|", pairs]


def _keys_out_of_place(before: list[object], after: list[object]) -> dict[object, None]:
    """Those that are gone, or have moved. A dict keeps its order, so one that has moved is dropped and added again."""
    if after[: len(before)] == before:
        return {}
    gone: dict[object, None] = {}
    in_place = 0
    for key in before:
        if after[in_place : in_place + 1] == [key]:
            in_place += 1
        else:
            gone[key] = None
    return gone


def _change_of_set(before: set[bytes], new: Fingerprint, value: set[object], codec: Codec) -> Change | None:
    gone = before - parts_of(new)
    if gone and (size_of(new) < _WORTH_DROPPING or len(gone) > len(before) / 2):
        return None
    change = ["+", codec.encode({item for item in value if as_bytes(item, codec) not in before})]
    if not gone:
        return change
    members = plain_members(gone)
    return None if members is None else _after_dropping(members, change, codec)


def _after_dropping(gone: object, change: Change, codec: Codec) -> Change:
    codec.needs_format_2 = True
    return ["-", gone, change]
