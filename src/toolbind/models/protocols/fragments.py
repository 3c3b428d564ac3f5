"""Puts together the call fragments of a Chat Completions stream, from servers that number and repeat them oddly."""

from __future__ import annotations

import json
from itertools import pairwise
from typing import Any

from toolbind.models.protocols.draft import Call, Draft

_decoder = json.JSONDecoder()


class Fragments:
    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.by_index: dict[Any, Call] = {}  # Under `None`, the call that the last fragment went to
        self.by_id: dict[tuple[Any, str], Call] = {}
        self.named_again: set[Call] = set()
        self.successors: dict[Call, Call] = {}  # The next call to the same tool at the same index

    def add(self, fragment: dict[str, Any]) -> Call:
        function = fragment.get("function") or {}
        index, call_id, name = fragment.get("index"), fragment.get("id"), function.get("name")
        call = self.by_index.get(index)
        if call is None or call_id or name:
            call = self.by_id.get((index, call_id or ""), call)
            if call is None or (name and not self._takes_name(call, name, call_id)):
                before, call = call, self.draft.open_call(name, call_id)
                if before and before.name == name and index is not None:
                    self.successors[before] = call
            call.id = call.id or call_id
            if call_id:
                self.by_id[index, call_id] = self.by_id[None, call_id] = call
        self.by_index[index] = self.by_index[None] = call
        arguments = function.get("arguments")
        if arguments or arguments == {}:
            self.draft.extend(call, arguments if isinstance(arguments, str) else json.dumps(arguments))
        return call

    def _takes_name(self, call: Call, name: str, call_id: str | None) -> bool:
        """Whether a name belongs to this call: late, repeated or in pieces. If not, it starts another."""
        if call.name and call_id and call.id and str(call_id) != str(call.id):
            return False
        if name == call.name:
            self.named_again.add(call)
        elif call.name and (call.pieces or (self._is_offered(call.name) and not self._is_offered(call.name + name))):
            return False
        call.name = name if name.startswith(call.name or "") else f"{call.name}{name}"
        return True

    def _is_offered(self, name: str) -> bool:
        return name in self.draft.request.tools.by_name or name in self.draft.request.names.own

    def settle(self) -> list[Call]:
        """The calls once the stream is over. Arguments that are valid as they came are never touched."""
        runs: list[list[Call]] = []
        for call in self.draft.calls:
            if not call.pieces and call in self.successors and self.successors[call].pieces:  # It only announced that
                continue
            if not runs or call.name not in (None, "", runs[-1][0].name):
                runs.append([])
            runs[-1].append(call)
        return [each for run in runs for call in _rejoined(run) for each in self._untangled(call)]

    def _untangled(self, call: Call) -> list[Call]:
        if len(call.pieces) > 1 and call.pieces[-1].startswith("{") and _is_resent(call.pieces):
            call.pieces = call.pieces[-1:]
        elif call in self.named_again and len(objects := _objects_in("".join(call.pieces))) > 1:
            # Calls that share an index and an id, unless they may be snapshots of one call as it grew
            grows = any(json.loads(one).items() < json.loads(later).items() for one, later in pairwise(objects))
            return [call] if grows else [Call(call.index, call.name, call.id, [text]) for text in objects]
        return [call]


def _rejoined(run: list[Call]) -> list[Call]:
    """Neighbours for one tool may be one call, if the server gave its fragments new indices or ids."""
    texts = ["".join(call.pieces) for call in run] if len(run) > 1 else []
    is_scattered = sum(map(bool, texts)) > 1 and _objects_in("".join(texts)) == ["".join(texts).strip()]
    calls = run[:1]
    for call, before, text in zip(run[1:], texts, texts[1:], strict=False):
        if is_scattered or (not call.name and not (call.id and before)):
            calls[-1].pieces += call.pieces
        elif call.id and call.id == calls[-1].id and before in ("", text):  # Announced first, or sent again
            calls[-1].pieces = call.pieces
        else:
            calls.append(call)
    return calls


def _objects_in(text: str) -> list[str]:
    """The different, non-empty JSON objects that make up the whole text. None if anything else is in it."""
    objects: dict[str, str] = {}
    at = len(text) - len(text.lstrip())
    while at < len(text):
        try:
            value, end = _decoder.raw_decode(text, at)
        except (ValueError, RecursionError):
            return []
        if not isinstance(value, dict):
            return []
        if value:
            objects[json.dumps(value, sort_keys=True)] = text[at:end]
        at = end
        while text[at : at + 1].isspace():
            at += 1
    return list(objects.values())


def _is_resent(pieces: list[str]) -> bool:
    """Whether the last piece is whole and repeats all before it, and they cannot be the start of a longer value."""
    text, last = "".join(pieces), pieces[-1]
    if not (last.startswith(text[: -len(last)]) or all(later.startswith(one) for one, later in pairwise(pieces))):
        return False
    if len(_objects_in(last)) != 1:
        return False
    try:
        json.loads(text)
    except json.JSONDecodeError as error:
        return error.pos < len(text.rstrip()) and not error.msg.startswith("Unterminated")
    except (ValueError, RecursionError):
        pass
    return False
