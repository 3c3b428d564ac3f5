"""Tells from the first characters of an answer whether it may be calls that have no marker before them.

Such an answer is JSON (`{"name": …`), a Python list (`[get_time()]`) or a tool's name with its arguments
(`get_time{…}`). More text never changes a "no", because by then a stream has shown those characters.
"""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import Literal, TypeAlias

from toolbind.replies.tool_names import PYTHON_NAMESPACES, OfferedTools
from toolbind.replies.vocabulary import CALL_KEYS, LABEL_KEYS, NAME_KEYS

Verdict: TypeAlias = Literal["yes", "no", "undecided"]


def opens_unmarked_call(head: str, tools: OfferedTools) -> Verdict:
    """Whether an answer that begins with `head` may be nothing but calls."""
    head = head.lstrip()
    if not head:
        return "undecided"
    if head[0] not in "{[`":
        return _opens_named_call(head, tools)
    compact = re.sub(r"""[\s"'“”]""", "", head)
    body = re.sub(r"(?i)^(```(json)?)?\[?", "", compact)  # Past a code fence and a list's bracket
    if not body or "```json".startswith(compact.lower()):
        return "undecided"
    if body.startswith("{"):
        return _opens_json_call(body.lstrip("{"), tools)
    if head[0] == "[":
        return _opens_python_call(body, tools)
    return "no"


def _opens_json_call(members: str, tools: OfferedTools) -> Verdict:
    """Reads past a call's labels and name, since ordinary data starts with an "id", a "type" or a "name" too."""
    while True:
        key, colon, rest = members.partition(":")
        if not colon:
            return _may_grow_into(key, CALL_KEYS)
        if key not in CALL_KEYS:
            return "no"
        is_label_or_name = key in LABEL_KEYS or key in NAME_KEYS
        if not is_label_or_name or rest.startswith("{"):
            return "yes"
        value, comma, members = rest.partition(",")
        if "}" in value:
            return "no"
        if not comma:
            return "undecided"
        if key in NAME_KEYS and not tools.resolve(value):
            return "no"


def _opens_python_call(head: str, tools: OfferedTools) -> Verdict:
    verdict = _opens_named_call(head, tools)
    if verdict != "no":
        return verdict
    namespace, dot, rest = head.partition(".")
    if not dot:
        return _may_grow_into(namespace, PYTHON_NAMESPACES)
    if namespace in PYTHON_NAMESPACES:
        return _opens_named_call(rest, tools)
    return "no"


def _opens_named_call(head: str, tools: OfferedTools) -> Verdict:
    name, *after_bracket = re.split(r"[({[]", head, maxsplit=1)
    if after_bracket and name in tools.schemas:
        return "yes"
    if not after_bracket and tools.has_name_starting(name):
        return "undecided"
    return "no"


def _may_grow_into(prefix: str, words: Iterable[str]) -> Verdict:
    if any(word.startswith(prefix) for word in words):
        return "undecided"
    return "no"
