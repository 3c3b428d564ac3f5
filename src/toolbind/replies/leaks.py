"""Notices a format's closing tag that has ended up in a value, because a model or its server lost track of the call.

Such a tag is at the end of the value, or before more markup, and closes nothing that the value opened. Even then it
is data if the model was given it.
"""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import lru_cache

from toolbind.messages.types import BaseMessage
from toolbind.replies import formats

# Each closing tag, with the start of the tag that it closes
_OPENERS = {
    "<|/tool_call|>": "<|tool_call|>",
    "<|/tool_calls|>": "<|tool_calls|>",
    "<|tool_call_end|>": "<|tool_call_",
    "<|tool_calls_section_end|>": "<|tool_calls_section_begin|>",
    "<|END_ACTION|>": "<|START_ACTION|>",
    "[END_TOOL_REQUEST]": "[TOOL_REQUEST]",
    "[/TOOL_CALLS]": "[TOOL_CALLS]",
    "<|python_end|>": "<|python_start|>",
    "<｜tool▁call▁end｜>": "<｜tool▁call▁begin｜>",
    "<｜tool▁calls▁end｜>": "<｜tool▁calls▁begin｜>",
    "<end_function_call>": "<start_function_call>",
    "<tool_call|>": "<|tool_call>",
    "<escape>": "<escape>",
    '<|"|>': '<|"|>',
    "<|call|>": "<|channel|>",
    "<|end|>": "<|",
    "<|eom_id|>": "<|",
    "<|eot_id|>": "<|",
    "<|im_end|>": "<|im_start|>",
}
_XML_NAMES = "parameter|invoke|function|function_calls?|tool_calls?|tool_use|tool_code|TOOLCALL|arg_key|arg_value"
_CONTEXT_CHARS = 16


def has_leaked_tag(value: str, history: Sequence[BaseMessage]) -> bool:
    openers = _OPENERS | {format.end: format.start for format in formats.registered() if format.end[0] == "<"}
    seen = set()
    for found in _tag_at_an_end(tuple(openers)).finditer(value):
        tag = found["tag"]
        if tag in seen:  # What opened or explained the first does so for the rest
            continue
        seen.add(tag)
        opener = openers.get(tag) or tag.replace("</", "<").removesuffix(">")
        if value.find(opener, 0, found.start()) < 0 and not _was_given(found, history):
            return True
    return False


@lru_cache(maxsize=2)
def _tag_at_an_end(closers: tuple[str, ...]) -> re.Pattern[str]:
    dsml = "|".join(map(re.escape, formats.DSML_PREFIXES))
    minimax = re.escape(formats.MINIMAX_TOKEN)
    name = rf"(?:{dsml}) ?\w*|(?:\w{{1,20}}:)?(?:{_XML_NAMES})"
    tag = "|".join([*map(re.escape, closers), rf"</(?:{name})>?", rf"{minimax}(?:</[\w.-]*>?)?"])
    return re.compile(rf"(?P<tag>{tag})(?=\s*+(?:\Z|{tag}|<(?:{name})[ =>]))")


def _was_given(found: re.Match[str], history: Sequence[BaseMessage]) -> bool:
    """A system prompt may explain a format, so there the text before the tag must be the same too."""
    from toolbind.replies.inputs import Inputs

    inputs = Inputs(history)
    with_context = found.string[max(0, found.start() - _CONTEXT_CHARS) : found.end()]
    return inputs.contain(found["tag"], with_system=False) or inputs.contain(with_context)
