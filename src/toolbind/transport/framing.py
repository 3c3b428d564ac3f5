"""JSON to bytes, and a stream's bytes to JSON events."""

from __future__ import annotations

import json
from typing import Any

from toolbind.errors import ModelConnectionError, ModelError
from toolbind.util.values import to_plain

MAX_BYTES = 64 << 20

compact = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), default=to_plain).encode


def dump(value: Any) -> bytes:
    """A lone surrogate, which UTF-8 cannot hold, comes out as its JSON escape."""
    return compact(value).encode("utf-8", "backslashreplace")


def dump_items(values: list[Any]) -> bytes:
    """The inside of a JSON array, to be joined with others."""
    return dump(values)[1:-1]


class Events:
    """Reads server-sent events and JSON Lines, wherever the bytes are split. `done` tells that `[DONE]` came."""

    def __init__(self) -> None:
        from pydantic_core import from_json  # Three times as fast as `json` on small events

        self.done = False
        self._parse = from_json
        self._rest = bytearray()
        self._unfinished: list[bytes] = []
        self._is_error = False

    def feed(self, data: bytes) -> list[Any]:
        lines = data.split(b"\n")
        tail = lines.pop()
        if self._rest and lines:
            lines[0] = bytes(self._rest) + lines[0]
            self._rest.clear()
        if tail:
            self._rest += tail
            if len(self._rest) > MAX_BYTES:
                raise ModelError(f"The server sent an event of more than {MAX_BYTES >> 20} MB.")
        events: list[Any] = []
        for line in lines:
            if line[:7] == b"data: {" and not self._unfinished:
                try:
                    events.append(self._parse(line[6:]))
                    continue
                except ValueError:
                    pass
            if line or self._unfinished:
                self._read_unusual(line.removeprefix(b"\xef\xbb\xbf").strip(), events)
        return events

    def end(self) -> list[Any]:
        """The last event, if it lacks only its line end."""
        return self.feed(b"\n\n")

    def _read_unusual(self, line: bytes, events: list[Any]) -> None:
        field, _, payload = (b"data", b"", line) if line.startswith(b"{") else line.partition(b":")
        payload = payload.lstrip().removeprefix(b"data: ")  # Some proxies frame an event twice
        if not line and self._unfinished:
            events.append(self._gathered())
        elif field == b"error" or (field, payload) == (b"event", b"error"):  # The first is llama.cpp's
            self._is_error, self._unfinished = True, [payload if field == b"error" else b""]
        elif field != b"data":
            return
        elif payload == b"[DONE]":
            self.done = True
        elif self._unfinished:
            self._unfinished.append(payload)
        elif payload.startswith(b"{") and (event := _object_in(payload)) is not None:
            events.append(event)
        elif payload.startswith(b"{") or payload.endswith(b"}"):
            self._unfinished.append(payload)

    def _gathered(self) -> Any:
        data, self._unfinished = b"\n".join(self._unfinished), []
        event = _object_in(data)
        if self._is_error and not (isinstance(event, dict) and event.get("error")):
            return {"error": event or data.decode("utf-8", "replace").strip() or "no reason given"}
        if event is None:  # Skipping it could turn a call's arguments into other valid ones
            raise ModelConnectionError("The stream held an event that was cut off or damaged.")
        return event


def _object_in(data: bytes) -> Any:
    try:
        return json.loads(data)
    except (ValueError, RecursionError):
        return None
