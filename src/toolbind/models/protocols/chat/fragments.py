"""Puts together the call fragments of a Chat Completions stream, from servers that number and repeat them oddly.

As OpenAI sends them, a call's first fragment has its index, id and name, and the rest have the index and a piece of the
arguments. Other servers give all calls one index, give each fragment a new index or id, repeat or split the name, or
send the arguments again from the start. So there are two passes. While the stream runs, each fragment goes to the call
that it most likely belongs to. When it is over, the arguments show which of those calls were really one, or several.

Arguments that are valid as they came are never touched. Where two readings are possible, the text stays as it is, so
that the call fails to parse and does not run.
"""

from __future__ import annotations

import json
from itertools import pairwise
from typing import TypeAlias

from toolbind.models.protocols.decoder import BaseDecoder, PartialCall
from toolbind.util.values import JsonObject

_Index: TypeAlias = int | str | None

_json_decoder = json.JSONDecoder()


class CallAssembler:
    def __init__(self, decoder: BaseDecoder) -> None:
        self._decoder = decoder
        # Both also hold their latest entries under the index `None`, for fragments that have no index
        self._by_index: dict[_Index, PartialCall] = {}
        self._by_id: dict[tuple[_Index, str], PartialCall] = {}
        self._named_again: set[PartialCall] = set()
        self._successors: dict[PartialCall, PartialCall] = {}  # The next call to the same tool at the same index

    # While the stream runs

    def add(self, fragment: JsonObject) -> PartialCall:
        """Add a fragment to its call, which may be a new one, and return that call."""
        function = fragment.get("function") or {}
        index = fragment.get("index")
        call_id = fragment.get("id")
        name = function.get("name")
        call = self._by_index.get(index)
        if call is None or call_id or name:
            call = self._find_or_open(index, call_id, name)
        self._by_index[index] = call
        self._by_index[None] = call
        arguments = function.get("arguments")
        if arguments or arguments == {}:
            if not isinstance(arguments, str):
                arguments = json.dumps(arguments)
            self._decoder.add_arguments(call, arguments)
        return call

    def _find_or_open(self, index: _Index, call_id: str | None, name: str | None) -> PartialCall:
        call = self._by_id.get((index, call_id or "")) or self._by_index.get(index)
        if call is None:
            call = self._decoder.open_call(name, call_id)
        elif name and self._starts_another_call(call, name, call_id):
            previous = call
            call = self._decoder.open_call(name, call_id)
            if previous.name == name and index is not None:
                self._successors[previous] = call
        elif name:
            self._add_name(call, name)
        call.id = call.id or call_id
        if call_id:
            self._by_id[index, call_id] = call
            self._by_id[None, call_id] = call
        return call

    def _starts_another_call(self, call: PartialCall, name: str, call_id: str | None) -> bool:
        """If not, the name is this call's own, and comes late, again or in pieces."""
        if not call.name:
            return False
        if call_id and call.id and str(call_id) != str(call.id):
            return True
        if name == call.name:
            return False
        if call.pieces:
            return True
        return self._is_offered(call.name) and not self._is_offered(call.name + name)

    def _add_name(self, call: PartialCall, name: str) -> None:
        if name == call.name:
            self._named_again.add(call)
        if name.startswith(call.name or ""):
            call.name = name
        else:
            call.name = f"{call.name}{name}"

    def _is_offered(self, name: str) -> bool:
        request = self._decoder.request
        return name in request.tools.by_name or name in request.names.renamed

    # When it is over

    def finished_calls(self) -> list[PartialCall]:
        calls = []
        for neighbours in self._grouped_by_tool():
            for call in _merged(neighbours):
                calls += self._without_repeats(call)
        return calls

    def _grouped_by_tool(self) -> list[list[PartialCall]]:
        """Runs of neighbouring calls to one tool. A call with no name counts to the run before it."""
        groups: list[list[PartialCall]] = []
        for call in self._decoder.calls:
            if self._only_announces_successor(call):
                continue
            if groups and call.name in (None, "", groups[-1][0].name):
                groups[-1].append(call)
            else:
                groups.append([call])
        return groups

    def _only_announces_successor(self, call: PartialCall) -> bool:
        successor = self._successors.get(call)
        return successor is not None and bool(successor.pieces) and not call.pieces

    def _without_repeats(self, call: PartialCall) -> list[PartialCall]:
        """A call's pieces may hold its arguments more than once, or those of several calls with one index and id."""
        if _ends_with_resent_arguments(call.pieces):
            call.pieces = call.pieces[-1:]
            return [call]
        if call not in self._named_again:
            return [call]
        objects = _objects_in(call.text)
        if len(objects) < 2 or _may_be_snapshots(objects):
            return [call]
        calls = []
        for text in objects:
            separate = PartialCall(call.index, call.name, call.id)
            separate.pieces.append(text)
            calls.append(separate)
        return calls


def _merged(neighbours: list[PartialCall]) -> list[PartialCall]:
    """Neighbours for one tool may be one call, if the server gave its fragments new indices or ids."""
    if len(neighbours) == 1:
        return neighbours
    texts = [call.text for call in neighbours]
    is_one_call = _make_one_object(texts)
    calls = neighbours[:1]
    for call, (previous_text, text) in zip(neighbours[1:], pairwise(texts), strict=True):
        # With no name, only an id of its own after a call that has arguments marks a new call
        continues = not call.name and not (call.id and previous_text)
        if is_one_call or continues:
            calls[-1].pieces += call.pieces
        elif call.id and call.id == calls[-1].id and previous_text in ("", text):  # Announced first, or sent again
            calls[-1].pieces = call.pieces
        else:
            calls.append(call)
    return calls


def _make_one_object(texts: list[str]) -> bool:
    """Whether one JSON object is spread over several of the texts."""
    if sum(map(bool, texts)) < 2:
        return False
    joined = "".join(texts)
    return _objects_in(joined) == [joined.strip()]


def _may_be_snapshots(objects: list[str]) -> bool:
    """Whether an object is the one before it with more keys, as if one call were sent again as it grew."""
    return any(json.loads(earlier).items() < json.loads(later).items() for earlier, later in pairwise(objects))


def _ends_with_resent_arguments(pieces: list[str]) -> bool:
    """Whether the last piece is whole and repeats all before it, and they cannot be the start of a longer value."""
    if len(pieces) < 2 or not pieces[-1].startswith("{"):
        return False
    *earlier_pieces, last = pieces
    earlier = "".join(earlier_pieces)
    each_repeats_previous = all(later.startswith(previous) for previous, later in pairwise(pieces))
    if not last.startswith(earlier) and not each_repeats_previous:
        return False
    return len(_objects_in(last)) == 1 and _is_broken_before_its_end(earlier + last)


def _is_broken_before_its_end(text: str) -> bool:
    """Whether the text is not JSON, and no continuation could make it so."""
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return error.pos < len(text.rstrip()) and not error.msg.startswith("Unterminated")
    except (ValueError, RecursionError):
        pass
    return False


def _objects_in(text: str) -> list[str]:
    """The different, non-empty JSON objects that make up the whole text. Empty if anything else is in it."""
    objects: dict[str, str] = {}
    start = _skip_whitespace(text, 0)
    while start < len(text):
        try:
            value, end = _json_decoder.raw_decode(text, start)
        except (ValueError, RecursionError):
            return []
        if not isinstance(value, dict):
            return []
        if value:
            objects[json.dumps(value, sort_keys=True)] = text[start:end]
        start = _skip_whitespace(text, end)
    return list(objects.values())


def _skip_whitespace(text: str, position: int) -> int:
    while text[position : position + 1].isspace():
        position += 1
    return position
