"""Finds the edits for one piece of source.

It scans and does not parse, so a notebook's magics and syntax newer than this Python are no obstacle.
"""

from __future__ import annotations

import re

from toolbind.migration.edits import LINE_END, Edit, Finding, Scan
from toolbind.migration.names import advice_for, has_counterpart
from toolbind.migration.splitting import split_import

_SPACE = r"(?:[^\S\r\n]|\\(?:\r\n?|\n))"  # Within a statement, which a backslash continues
_MODULE = r"lang(?:chain|graph)(?:_\w+)?(?:\.\w+)*+"
_TO_END = r"(?:\\(?:\r\n?|\n)|[^\r\n;#])*"
# Comments and strings are matched too, so that an import inside one is passed over
_SCANNER = re.compile(
    rf"""
      \#[^\r\n]*                                                       # A comment
    | (?P<quote>'''|\"\"\") (?:\\.|(?!(?P=quote)).)*+ (?P=quote)?      # A string in triple quotes
    | ['"] (?P<mention>{_MODULE}) ['"]                                 # A string that is a LangChain name
    | '(?:\\\r\n|\\.|[^'\r\n])*+'? | "(?:\\\r\n|\\.|[^"\r\n])*+"?      # Any other string
    | \bfrom {_SPACE}* (?P<module>[\w.]+) {_SPACE}+ import\b {_SPACE}*
        (?P<names>\((?:\#[^\r\n]*|[^)])*+\)|{_TO_END})
    | \bimport {_SPACE}+ (?P<modules>{_TO_END})
    | \. (?P<method>astream_events|astream_log)\b                      # A method that toolbind lacks
    """,
    re.VERBOSE | re.DOTALL,
)
_COMMENT_OR_NAME = re.compile(r"#[^\r\n]*|(?P<name>[\w.]+|\*)(?:[\s\\]+as[\s\\]+\w+)?")

_ADVICE_FOR_STRING = "This string names a LangChain object. If it is patched or imported, point it at toolbind."
_ADVICE_FOR_MODULE = "Import the names that you use with 'from', and run this again."


def scan_source(source: str) -> Scan:
    scan = Scan([], [])
    for found in _SCANNER.finditer(source):
        if found["method"]:
            scan.findings.append(_finding(found, found["method"], advice_for(found["method"])))
        elif found["mention"] and "." in found["mention"]:
            scan.findings.append(_finding(found, found["mention"], _ADVICE_FOR_STRING))
        elif found["modules"]:
            _scan_import(found, scan)
        elif found["module"] and re.fullmatch(_MODULE, found["module"]):
            _scan_from_import(found, scan)
    return scan


def _scan_import(statement: re.Match[str], scan: Scan) -> None:
    """`import langchain.x` is never edited, since every use of the module would have to change with it."""
    for module in _names_in(statement, "modules"):
        if re.fullmatch(_MODULE, module["name"]):
            scan.findings.append(_finding(module, module["name"], _ADVICE_FOR_MODULE))


def _scan_from_import(statement: re.Match[str], scan: Scan) -> None:
    module = statement["module"]
    names = _names_in(statement, "names")
    moved = []
    for name in names:
        if has_counterpart(module, name["name"]):
            moved.append(name)
        else:
            full_name = f"{module}.{name['name']}"
            scan.findings.append(_finding(name, full_name, advice_for(full_name)))
    if not moved:
        return
    if moved == names:
        scan.edits.append(Edit(*statement.span("module"), "toolbind"))
    else:
        scan.edits.extend(split_import(statement, names, moved))


def _names_in(statement: re.Match[str], group: str) -> list[re.Match[str]]:
    """Each `name` or `name as alias` in a part of the statement."""
    tokens = _COMMENT_OR_NAME.finditer(statement.string, *statement.span(group))
    return [token for token in tokens if token["name"]]


def _finding(place: re.Match[str], name: str, advice: str) -> Finding:
    line = len(LINE_END.findall(place.string, 0, place.start())) + 1
    return Finding(line, name, advice)
