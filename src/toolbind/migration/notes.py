"""What a move means outside the code. Whether it has been dealt with cannot be seen from here."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from toolbind.migration.names import Move
from toolbind.migration.plan import Plan
from toolbind.migration.storage import DATABASE

_DEPENDENCY_FILES = ("pyproject.toml", "requirements*.txt", "setup.py", "setup.cfg", "Pipfile", "environment.y*ml")
_STORED = "toolbind has its own format for threads and stores. Bring LangGraph's with 'toolbind threads import'."
_SERVED = "LangGraph's server runs only its own graphs. Serve these with 'toolbind serve langgraph.json'."


def notes_for(plan: Plan) -> Iterator[tuple[Path, str]]:
    project = plan.project
    if not any(plan.usage(file).names for file in project.files):
        return
    for file in project.files:
        if any(map(DATABASE.fullmatch, plan.usage(file).names)):
            yield file.path, _STORED
    for path, text in project.settings(*_DEPENDENCY_FILES):
        if re.search("lang(chain|graph)", text) and "toolbind" not in text:
            keep = ", and keep LangChain's packages" if plan.move is Move.ENGINE else ""
            yield path, f"Add toolbind to the dependencies{keep}."
    for path, _ in project.settings("langgraph.json"):
        yield path, _SERVED
