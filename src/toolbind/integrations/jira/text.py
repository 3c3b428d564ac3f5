"""Plain text in Jira's three languages, such that it stays text: ADF, wiki markup and JQL."""

from __future__ import annotations

import re
from typing import Any

_WIKI_MARKUP = re.compile(
    r"""
      [\\{}\[\]|!*_+^~&\#]                # macros, links, tables, images, effects, lists and entities
    | (?<![^\W_])- | -(?![^\W_])          # a hyphen is harmless only inside a word
    | \?(?=\?) | (?<=\?)\?                # ??citation??
    | (?<=\bh[1-6])\. | (?<=\bbq)\.       # headings and quotes
    | [:;](?=[()PD]) | \((?=\S{1,7}\))    # emoticons, such as :) and (y)
    """,
    re.VERBOSE | re.IGNORECASE,
)


def to_adf(text: str) -> dict[str, Any]:
    """A blank line starts a paragraph. No text node is empty or holds a line break."""
    paragraphs = []
    for paragraph in re.split(r"\n\s*\n", _with_unix_lines(text).strip("\n")):
        pieces = filter(None, re.split("(\n)", paragraph))
        if nodes := [{"type": "hardBreak"} if each == "\n" else {"type": "text", "text": each} for each in pieces]:
            paragraphs.append({"type": "paragraph", "content": nodes})
    return {"type": "doc", "version": 1, "content": paragraphs}


def to_wiki(text: str) -> str:
    """Markup characters become entities. Backslash escapes would not do: a backslash itself has none."""
    return _WIKI_MARKUP.sub(lambda found: f"&#{ord(found[0])};", _with_unix_lines(text))


def to_jql(text: str) -> str:
    """A quoted string."""
    return '"' + re.sub(r'["\\]', r"\\\g<0>", " ".join(text.split())) + '"'


def _with_unix_lines(text: str) -> str:
    return "\n".join(text.splitlines())
