"""A docstring as a description and parameter descriptions, with no guidance lost.

People indent and punctuate the three styles loosely, so an entry is known by its parameter's name, not by its place.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Collection

# `Args:` in Google's style, or `Parameters` above a line of dashes in NumPy's
_HEADING = r"(?im)^(?:(?:keyword |other )?(?:args|arguments|parameters|params)|kwargs)(?::[ \t]*\n| *:?\n(-{3,}) *\n)"
_NAMES = r"[`*]*(?P<names>\w+(?:, *\w+)*)[`*]*"
# The lines that continue an entry
_MORE = r"(?:\n+(?P=indent) +\S.*)*"
# name (type): text
_GOOGLE = rf"\n*(?P<indent> *)(?:[-*•] +)?{_NAMES} *(?:\((?P<type>.*?)\) *)?(?::|--? |[–—])(?P<text>.*{_MORE})\n"
# name : type, and the text below it
_NUMPY = rf"\n*(?P<indent> *){_NAMES} *(?::(?P<type>.*))?(?P<text>(?!\n-{{3}}){_MORE})\n"
# :param type name: text
_SPHINX = (
    r"(?m)^(?P<indent> *)[:@](?P<kind>param|parameter|arg|argument|key|keyword|type) +(?:(?P<type>[^:\n]+) )?"
    r"(?P<names>\w+) *:(?P<text>.*(?:\n+(?P=indent) +\S.*|\n *[a-z].*)*)\n"
)
_TYPE_WORD = r"[\w.]+(?:\[[^\]]*\]++)?"
_ONLY_A_TYPE = rf"(?:{_TYPE_WORD}(?:(?: *[,|] *| o[rf] ){_TYPE_WORD})*)?"
_GAP = "\0"  # Where text was taken out


def split_docstring(docstring: str | None, names: Collection[str]) -> tuple[str, dict[str, str]]:
    """The description, and what it says about each of the named parameters.

    A parameter section leaves the description only if all of it has moved into the schema.
    """
    text = inspect.cleandoc(docstring or "")
    if "\n" not in text and not text.startswith((":", "@")):
        return text, {}
    parameters = _Parameters(names)
    text = re.sub(_SPHINX, lambda entry: _GAP if parameters.take(entry) else entry[0], text + "\n")
    for heading in reversed(list(re.finditer(_HEADING, text))):
        text = _take_section(text, heading, parameters)
    pieces = [piece.strip("\n") for piece in text.split(_GAP)]
    described = {name: words for name, words in parameters.described.items() if words}
    return "\n\n".join(filter(None, pieces)), described


class _Parameters:
    def __init__(self, names: Collection[str]) -> None:
        self.names = names
        self.described: dict[str, str] = {}

    def take(self, entry: re.Match[str]) -> bool:
        """Keep what an entry says, if it is about parameters that the tool has."""
        listed = re.findall(r"\w+", entry["names"])
        if not all(name in self.names for name in listed):
            return False
        words = " ".join(entry["text"].split())
        type_text = (entry["type"] or "").strip()
        if entry.groupdict().get("kind") == "type":  # Sphinx's `:type name: text`
            type_text = words
            words = ""
        remark = ""
        if not re.fullmatch(_ONLY_A_TYPE, type_text[:200]):  # As in "str, ISO dates only"
            remark = f"({type_text})"
        for name in listed:
            self.described[name] = " ".join(filter(None, (self.described.get(name), words, remark)))
        return True


def _take_section(text: str, heading: re.Match[str], parameters: _Parameters) -> str:
    """Read the entries under a heading, and return the text without that section if every entry was taken."""
    is_underlined = bool(heading[1])
    pattern = re.compile(_NUMPY if is_underlined else _GOOGLE)
    end = heading.end()
    took_all = True
    while entry := pattern.match(text, end):
        if not parameters.take(entry):
            if not entry["indent"]:  # The next section has begun
                break
            took_all = False
        end = entry.end()
    # An indented or a lower-case line after the entries may be a part of the last one
    may_go_on = re.match(r"\n* |[a-z]", text[end:])
    if took_all and end > heading.end() and not may_go_on:
        return text[: heading.start()] + _GAP + text[end:]
    return text
