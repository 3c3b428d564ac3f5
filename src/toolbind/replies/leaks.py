"""Notices a format's closing tag that has ended up in a value, because a model or its server lost track of the call.

Such a tag is at the end of the value, or before more markup, and closes nothing that the value opened. Even then it
is data if the model was given it.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Sequence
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


def has_leaked_tag(value: str, parameters: Iterable[str], history: Sequence[BaseMessage]) -> bool:
    own_tags = tuple(name for name in parameters if f"{name}>" in value)  # Models also name a tag for its parameter
    openers = _OPENERS | {format.end: format.start for format in formats.registered() if format.end[0] == "<"}
    last_of_each = {found["tag"]: found for found in _tag_at_an_end(tuple(openers), own_tags).finditer(value)}
    return any(not _was_opened(found, openers) and not _was_given(found, history) for found in last_of_each.values())


def _was_opened(found: re.Match[str], openers: dict[str, str]) -> bool:
    tag = found["tag"]
    before = found.string[: found.start()]
    if not tag.startswith("</") or tag in openers:
        return (openers.get(tag) or tag.replace("</", "<").removesuffix(">")) in before
    name = re.escape(tag.removeprefix("</").removesuffix(">"))
    return len(re.findall(rf"<{name}[\s=>]", before)) > len(re.findall(rf"</{name}>", before))


@lru_cache(maxsize=32)
def _tag_at_an_end(closers: tuple[str, ...], own_tags: tuple[str, ...]) -> re.Pattern[str]:
    dsml = "|".join(map(re.escape, formats.DSML_PREFIXES))
    minimax = re.escape(formats.MINIMAX_TOKEN)
    name = "|".join([rf"(?:{dsml}) ?\w*", rf"(?:\w{{1,20}}:)?(?:{_XML_NAMES})", *map(re.escape, own_tags)])
    tag = "|".join([*map(re.escape, closers), rf"</(?:{name})>?", rf"{minimax}(?:</[\w.-]*>?)?"])
    return re.compile(rf"(?P<tag>{tag})(?=\s*+(?:\Z|{tag}|<(?:{name})[ =>]))")


def _was_given(found: re.Match[str], history: Sequence[BaseMessage]) -> bool:
    """A prompt may explain a format, and an earlier answer have leaked too. There the text before it must match."""
    from toolbind.replies.inputs import Inputs

    with_context = found.string[max(0, found.start() - _CONTEXT_CHARS) : found.end()]
    return Inputs(history, only_outside=True).contain(found["tag"]) or Inputs(history).contain(with_context)
