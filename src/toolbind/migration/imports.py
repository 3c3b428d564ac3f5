"""Finds the imports in one piece of source, and the edits that move them.

It scans and does not parse, so a notebook's magics and syntax newer than this Python are no obstacle.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from typing import NamedTuple

from toolbind.migration.edits import Edit, line_at
from toolbind.migration.splitting import Name, split_import

_SPACE = r"(?:[^\S\r\n]|\\(?:\r\n?|\n))"  # Within a statement, which a backslash continues
_DOTTED_NAME = r"lang(?:chain|graph)(?:_\w+)?(?:\.\w+)++"
_TO_END = r"(?:\\(?:\r\n?|\n)|[^\r\n;#])*"
# Comments and strings are matched too, so that an import inside one is passed over
_SCANNER = re.compile(
    rf"""
      \#[^\r\n]*                                                       # A comment
    | (?P<quote>'''|\"\"\") (?:\\.|(?!(?P=quote)).)*+ (?P=quote)?      # A string in triple quotes
    | ['"] (?P<mention>{_DOTTED_NAME}) ['"]                            # A string that is a LangChain name
    | '(?:\\\r\n|\\.|[^'\r\n])*+'? | "(?:\\\r\n|\\.|[^"\r\n])*+"?      # Any other string
    | \bfrom {_SPACE}* (?P<module>[\w.]+) {_SPACE}+ import\b {_SPACE}*
        (?P<names>\((?:\#[^\r\n]*|[^)])*+\)|{_TO_END})
    | \bimport {_SPACE}+ (?P<modules>{_TO_END})
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_OR_NAME = re.compile(r"#[^\r\n]*|(?P<name>[\w.]+|\*)(?:[\s\\]+as[\s\\]+(?P<alias>\w+))?")


class Import(NamedTuple):
    """`from module import name as alias`. A plain `import module` has no name."""

    module: str
    name: str | None
    alias: str | None
    line: int
    cell: int | None

    @property
    def full_name(self) -> str:
        if self.name is None:
            return self.module
        return f"{self.module}.{self.name}"


def imports_in(source: str, cell: int | None) -> Iterator[Import]:
    for found in _SCANNER.finditer(source):
        if found["modules"]:
            for module in _names_in(found, "modules"):
                yield Import(module["name"], None, module["alias"], line_at(source, module.start()), cell)
        elif found["module"]:
            for name in _names_in(found, "names"):
                yield Import(found["module"], name["name"], name["alias"], line_at(source, name.start()), cell)


def mentions_in(source: str, cell: int | None) -> Iterator[Import]:
    """Strings such as the one in `patch("langchain_openai.ChatOpenAI")`, as the imports that they stand for."""
    for found in _SCANNER.finditer(source):
        if found["mention"]:
            module, _, name = found["mention"].rpartition(".")
            yield Import(module, name, None, line_at(source, found.start()), cell)


def import_edits(source: str, target: str, new_name: Callable[[str, str], str | None]) -> list[Edit]:
    """`new_name(module, name)` is what the module `target` calls a name that moves, and None for one that stays.

    `import langchain.x` is never edited, since every use of the module would have to change with it.
    """
    edits: list[Edit] = []
    for statement in _SCANNER.finditer(source):
        if statement["module"] and statement["module"] != target:
            edits += _statement_edits(statement, target, new_name)
    return edits


def _statement_edits(
    statement: re.Match[str], target: str, new_name: Callable[[str, str], str | None]
) -> Iterator[Edit]:
    names = _names_in(statement, "names")
    moved: dict[Name, str] = {}
    for name in names:
        counterpart = new_name(statement["module"], name["name"])
        if counterpart:
            moved[name] = counterpart
    if not moved:
        return
    if len(moved) < len(names):
        listed = ", ".join(_spelling(name, counterpart) for name, counterpart in moved.items())
        yield from split_import(statement, names, list(moved), f"from {target} import {listed}")
        return
    yield Edit(*statement.span("module"), target)
    for name, counterpart in moved.items():
        if counterpart != name["name"]:
            yield Edit(*name.span(), _spelling(name, counterpart))


def _spelling(name: Name, counterpart: str) -> str:
    """The program goes on using the name that it has always used."""
    if name["alias"] is None and counterpart == name["name"]:
        return counterpart
    return f"{counterpart} as {name['alias'] or name['name']}"


def _names_in(statement: re.Match[str], group: str) -> list[Name]:
    """Each `name` or `name as alias` in a part of the statement."""
    tokens = _COMMENT_OR_NAME.finditer(statement.string, *statement.span(group))
    return [token for token in tokens if token["name"]]
