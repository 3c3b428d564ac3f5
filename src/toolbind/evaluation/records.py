"""What the readers of JSON and of YAML have in common."""

from __future__ import annotations

from typing import NamedTuple

from toolbind.errors import ToolbindError


class CasesError(ToolbindError, ValueError):
    """A file of cases cannot be used."""


class Record(NamedTuple):
    """A top-level value of a file, and the line where it starts."""

    line: int
    value: object
