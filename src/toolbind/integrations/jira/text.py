"""Plain text in Jira's three languages, such that it stays text: ADF, wiki markup and JQL."""

from __future__ import annotations

import re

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


def to_adf(text: str) -> dict[str, object]:
    """Atlassian Document Format, which Cloud takes. A blank line starts a paragraph."""
    paragraphs = re.split(r"\n\s*\n", _with_unix_lines(text).strip("\n"))
    content = [{"type": "paragraph", "content": _inline_nodes(paragraph)} for paragraph in paragraphs if paragraph]
    return {"type": "doc", "version": 1, "content": content}


def _inline_nodes(paragraph: str) -> list[dict[str, str]]:
    """No text node may be empty or hold a line break."""
    nodes = []
    for piece in re.split("(\n)", paragraph):
        if piece == "\n":
            nodes.append({"type": "hardBreak"})
        elif piece:
            nodes.append({"type": "text", "text": piece})
    return nodes


def to_wiki(text: str) -> str:
    """Markup characters become entities. Backslash escapes would not do: a backslash itself has none."""
    return _WIKI_MARKUP.sub(lambda found: f"&#{ord(found[0])};", _with_unix_lines(text))


def to_jql(text: str) -> str:
    """A quoted string."""
    one_line = " ".join(text.split())
    escaped = one_line.replace("\\", "\\\\").replace('"', '\\"')
    return f'"{escaped}"'


def _with_unix_lines(text: str) -> str:
    return "\n".join(text.splitlines())
