"""`get_buffer_string`: a conversation as one text."""

from __future__ import annotations

import json
from typing import Literal

from toolbind.messages.calls import ToolCall
from toolbind.messages.convert import ModelInput, convert_to_messages, role_of, unchunked


def get_buffer_string(
    messages: ModelInput,
    human_prefix: str = "Human",
    ai_prefix: str = "AI",
    *,
    system_prefix: str = "System",
    function_prefix: str = "Function",
    tool_prefix: str = "Tool",
    message_separator: str = "\n",
    format: Literal["prefix", "xml"] = "prefix",
) -> str:
    """A transcript of the text and the calls. In the "xml" format no message can pass itself off as another."""
    if format not in ("prefix", "xml"):
        raise ValueError(f"format must be 'prefix' or 'xml', not {format!r}.")
    prefixes = {"human": human_prefix, "ai": ai_prefix, "system": system_prefix, "tool": tool_prefix}
    entries = []
    for message in map(unchunked, convert_to_messages(messages)):
        speaker = prefixes.get(message.type, role_of(message))
        calls = vars(message).get("tool_calls") or []
        if format == "prefix":
            entries.append(f"{speaker}: {message.text}{calls or ''}")
        elif message.type == "chat":  # The program chose this role, so its case stays
            entries.append(_to_xml(speaker, message.text, calls))
        else:
            entries.append(_to_xml(speaker.lower(), message.text, calls))
    return message_separator.join(entries)


def _to_xml(speaker: str, text: str, calls: list[ToolCall]) -> str:
    from xml.sax.saxutils import escape, quoteattr

    opening = f"<message type={quoteattr(speaker)}>"
    if not calls:
        return f"{opening}{escape(text)}</message>"
    lines = [opening]
    if text:
        lines.append(f"  <content>{escape(text)}</content>")
    for call in calls:
        args = escape(json.dumps(call["args"], ensure_ascii=False, default=str))
        lines.append(f"  <tool_call id={quoteattr(call['id'] or '')} name={quoteattr(call['name'])}>{args}</tool_call>")
    lines.append("</message>")
    return "\n".join(lines)
