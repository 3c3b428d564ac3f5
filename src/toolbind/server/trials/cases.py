"""A turn as a case for `toolbind eval`."""

from __future__ import annotations

import json
import threading
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from toolbind.journal.timeline.turns import Turn
from toolbind.messages.convert import to_role_dict
from toolbind.server.errors import ApiError
from toolbind.util.values import JsonObject, to_plain

_lock = threading.Lock()


@dataclass(frozen=True)
class CasesFile:
    """JSON Lines. `command` runs its cases, and loads the tools in `tool_names` from the program's own file."""

    path: Path
    command: str
    tool_names: Collection[str] = ()

    def add(self, case: JsonObject) -> None:
        """It blocks."""
        line = json.dumps(case, ensure_ascii=False, default=to_plain).encode("utf-8", "backslashreplace") + b"\n"
        try:
            with _lock, self.path.open("a+b") as file:
                file.seek(0)
                earlier = file.read()
                if line not in earlier:
                    file.write(line if earlier.endswith(b"\n") or not earlier else b"\n" + line)
        except OSError as error:
            raise ApiError(
                503, "storage_failed", f"The case cannot be saved in {self.path}: {error.strerror}."
            ) from None


def as_case(turn: Turn, expected: list[JsonObject], tool_names: Collection[str]) -> JsonObject:
    """A tool that the program's file has is only named, so that the case tests its docstring as it changes."""
    functions = [tool["function"] for tool in turn.tools]
    if not functions:
        raise ApiError(422, "bad_body", "The model had no tools in this turn, and a case tests the choice of a tool.")
    for call in expected:
        if all(function["name"] != call["name"] for function in functions):
            raise ApiError(
                422, "bad_body", f"A case cannot expect {call['name']!r:.80}, which is not one of its tools."
            )
    return {
        "messages": [to_role_dict(message) for message in turn.messages],
        "expect": expected,
        "tools": [function["name"] if function["name"] in tool_names else function for function in functions],
    }
