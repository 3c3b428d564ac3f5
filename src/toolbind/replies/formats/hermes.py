"""`<tool_call>…</tool_call>`, from Hermes and Qwen, and the tags that other families use in the same way."""

from __future__ import annotations

import re

from toolbind.replies.formats import Calls, body, endings, xml
from toolbind.replies.repair import Cursor
from toolbind.replies.tool_names import OfferedTools

# Any other marker closes as an XML tag does
_IRREGULAR_CLOSERS = {
    "<|tool_call|>": "<|/tool_call|>",
    "<|tool_calls|>": "<|/tool_calls|>",
    "<|tool_call_start|>": "<|tool_call_end|>",
    "<|START_ACTION|>": "<|END_ACTION|>",
    "[TOOL_REQUEST]": "[END_TOOL_REQUEST]",
}
_GRANITE_MARKERS = ("<|tool_call|>", "<tool_call>")  # It writes a list after either, and no closing tag
_GLM_NAME = re.compile(r"[\w.-]+(?=\s*(?:<arg_key>|</tool_call>))")
_SPARE_CLOSERS = re.compile(r"(?:\s*</function>)*")


def read(cursor: Cursor, marker: str, tools: OfferedTools) -> Calls:
    while cursor.take(marker):  # Models repeat it
        pass
    is_list = cursor.sees("[")
    calls = read_content(cursor, tools)
    closer = _IRREGULAR_CLOSERS.get(marker, "</" + marker[1:])
    unfinished_closer = closer[:-1]
    closers = (closer, "</tool_call>", "</tool_calls>", unfinished_closer)
    if is_list and marker in _GRANITE_MARKERS and not cursor.sees("</", "<|/"):
        endings.expect_no_more_json(cursor, reopener=marker)
    else:
        endings.expect_closer(cursor, *closers, reopener=marker)
    return calls


def read_content(cursor: Cursor, tools: OfferedTools) -> Calls:
    """The families agree on the tags, but not on what stands between them."""
    calls: Calls = []
    if cursor.sees("<tool_call>"):  # The marker opened a section, in which each call has tags of its own
        while cursor.take("<tool_call>"):
            calls += read(cursor, "<tool_call>", tools)
        return calls
    if cursor.sees(*xml.OPENERS):
        while cursor.sees(*xml.OPENERS):
            opener = cursor.take(*xml.OPENERS)
            calls += xml.read(cursor, opener, tools)
        cursor.skip(_SPARE_CLOSERS)
        return calls
    glm_name = cursor.match(_GLM_NAME)
    if glm_name:
        return [(glm_name[0], xml.read_glm_arguments(cursor, glm_name[0], tools))]
    return body.read_calls(cursor, tools, is_marked=True)
