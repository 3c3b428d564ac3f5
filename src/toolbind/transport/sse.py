"""A stream's bytes as JSON events. It reads server-sent events (SSE) and JSON Lines, wherever the bytes are split."""

from __future__ import annotations

from toolbind.transport.errors import DamagedEventError, EventTooLargeError
from toolbind.transport.framing import MAX_BYTES, Json, load

_BYTE_ORDER_MARK = b"\xef\xbb\xbf"


class EventParser:
    """Nearly every event is one line, `data: {…}`, which `feed` parses at once.

    Any other line takes the slow path. There the lines of an event are collected until the blank line that ends it.
    """

    def __init__(self) -> None:
        from pydantic_core import from_json  # Three times as fast as `json` on small events

        self.done = False  # Whether `[DONE]` came. Feed it no more then
        self._parse = from_json
        self._partial_line = bytearray()
        self._event_lines: list[bytes] = []
        self._is_error = False

    def feed(self, data: bytes) -> list[Json]:
        """The events that these bytes complete."""
        lines = data.split(b"\n")
        tail = lines.pop()
        if self._partial_line and lines:
            lines[0] = bytes(self._partial_line) + lines[0]
            self._partial_line.clear()
        if tail:
            self._partial_line += tail
            if len(self._partial_line) > MAX_BYTES:
                raise EventTooLargeError(f"The server sent an event of more than {MAX_BYTES >> 20} MB.")
        events: list[Json] = []
        for line in lines:
            if line[:7] == b"data: {" and not self._event_lines:
                try:
                    events.append(self._parse(line[6:]))
                    continue
                except ValueError:
                    pass
            if line or self._event_lines:
                self._read_line(line.removeprefix(_BYTE_ORDER_MARK).strip(), events)
                if self.done:
                    break
        return events

    def end(self) -> list[Json]:
        """The last event, if it lacks only its line end."""
        return self.feed(b"\n\n")

    def _read_line(self, line: bytes, events: list[Json]) -> None:
        if not line and self._event_lines:
            events.append(self._finish_event())
            return
        field, value = _split_field(line)
        if field == b"data":
            self._read_data(value, events)
        elif field == b"event" and value == b"error":
            self._is_error = True
            self._event_lines = [b""]
        elif field == b"error":  # llama.cpp's way
            self._is_error = True
            self._event_lines = [value]

    def _read_data(self, value: bytes, events: list[Json]) -> None:
        if value == b"[DONE]":
            if self._event_lines:
                events.append(self._finish_event())
            self.done = True
        elif self._event_lines:
            self._event_lines.append(value)
        elif value.startswith(b"{"):
            event = load(value)
            if event is None:
                self._event_lines.append(value)
            else:
                events.append(event)
        elif value.endswith(b"}"):  # It has lost its start, which `_finish_event` will report
            self._event_lines.append(value)

    def _finish_event(self) -> Json:
        data = b"\n".join(self._event_lines)
        self._event_lines = []
        event = load(data)
        if self._is_error and not (isinstance(event, dict) and event.get("error")):
            return {"error": event or data.decode("utf-8", "replace").strip() or "no reason given"}
        if event is None:  # Skipping it could turn a call's arguments into other valid ones
            raise DamagedEventError("The stream held an event that was cut off or damaged.")
        return event


def _split_field(line: bytes) -> tuple[bytes, bytes]:
    if line.startswith(b"{"):  # JSON Lines
        return b"data", line
    field, _, value = line.partition(b":")
    return field, value.lstrip().removeprefix(b"data: ")  # Some proxies frame an event twice
