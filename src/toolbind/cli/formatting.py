"""Values, calls, results and interrupts as text for a person."""

from __future__ import annotations

import json
import re
from collections.abc import Sequence
from textwrap import indent

from toolbind.cli import elicitation
from toolbind.cli.terminal import Style
from toolbind.control import Interrupt
from toolbind.messages.calls import AnyCall
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage, all_calls
from toolbind.util.values import to_json, to_plain

MAX_LINE = 300
SHORT_ID_LENGTH = 8


def as_text(value: object) -> str:
    """Text as it is, and anything else as JSON that stays valid once it is made printable."""
    if isinstance(value, str):
        return value
    text = json.dumps(value, indent=2, ensure_ascii=False, default=to_plain)
    return re.sub("[\x7f-\x9f]", lambda match: f"\\u{ord(match[0]):04x}", text)


def one_line(text: str) -> str:
    line = " ".join(text[:MAX_LINE].split())
    if len(text) > MAX_LINE:
        line += f"… ({len(text):,} characters)"
    return line


def call_line(call: AnyCall) -> str:
    args = call["args"]
    if isinstance(args, dict):
        args = ", ".join(f"{key}={to_json(value)}" for key, value in args.items())
    return f"→ {call['name']}({args or ''})"


def result_line(result: ToolMessage) -> str:
    mark = "✗" if result.status == "error" else "←"
    return f"{mark} {result.name or 'result'}: {result.text or '(no text)'}"


def result_style(result: ToolMessage) -> Style:
    return "red" if result.status == "error" else "green"


def message_entries(message: BaseMessage) -> list[tuple[str, Style | None]]:
    """A stored message in a transcript: its text, and each of its calls."""
    if isinstance(message, ToolMessage):
        return [(result_line(message), result_style(message))]
    entries: list[tuple[str, Style | None]] = []
    if message.text:
        style: Style | None = "bold" if message.type == "human" else None
        entries.append((f"{message.type}: {message.text}", style))
    if isinstance(message, AIMessage) and message.type == "ai":  # Not a chunk
        entries += [(call_line(call), "cyan") for call in all_calls(message)]
    return entries


def split_reviews(interrupts: Sequence[Interrupt]) -> list[Interrupt]:
    """Each question and each call on its own. A review holds several calls."""
    separate: list[Interrupt] = []
    for interrupt in interrupts:
        separate += interrupt.parts or [interrupt]
    return separate


def short_id(interrupt: Interrupt) -> str:
    return interrupt.id[:SHORT_ID_LENGTH]


def interrupts_as_json(interrupts: Sequence[Interrupt]) -> list[dict[str, object]]:
    return [{"id": each.id, "kind": each.kind, "value": each.value} for each in split_reviews(interrupts)]


def describe_pause(interrupts: Sequence[Interrupt], next_nodes: Sequence[str]) -> str:
    if not interrupts:
        return f"Next: {', '.join(next_nodes)}"
    lines = []
    for interrupt in split_reviews(interrupts):
        lines.append(describe_interrupt(interrupt))
        if elicitation.is_elicitation(interrupt):
            lines += elicitation.advice(interrupt)
    return "\n".join(lines)


def describe_interrupt(interrupt: Interrupt) -> str:
    """Nothing is shortened, and the margin keeps a preview from passing itself off as our own words."""
    if interrupt.kind == "question":
        title = "Question"
        details = _question_details(interrupt)
    else:
        title = f"Approval needed for {interrupt.value['tool']}"
        details = _call_details(interrupt)
    body = "\n".join(_rows(detail) for detail in details if detail)
    quoted = indent(body, "  │ ", predicate=lambda line: True)  # Blank lines too
    return f"{title} [{short_id(interrupt)}]\n{quoted}".rstrip()


def is_budget_question(interrupt: Interrupt) -> bool:
    value = interrupt.value
    is_yes_or_no = interrupt.response_schema == {"type": "boolean"}
    return is_yes_or_no and isinstance(value, dict) and value.get("type") == "budget" and "message" in value


def _question_details(question: Interrupt) -> list[object]:
    if is_budget_question(question):
        return [question.value["message"]]
    if elicitation.is_elicitation(question):
        return elicitation.details(question)
    details: list[object] = [question.value]
    if question.response_schema:
        details.append({"answer as JSON": question.response_schema})
    return details


def _call_details(approval: Interrupt) -> list[object]:
    call = approval.value
    arguments = [f"{name}: {to_json(value)}" for name, value in call["args"].items()]
    # A review's default description ends by repeating the call
    description, _, _ = call.get("description", "").partition(f"\n\nTool: {call['tool']}\nArgs: ")
    return [*arguments, description, call["preview"]]


def _rows(value: object) -> str:
    """A dict as labelled rows whose text keeps its lines. Those are indented, so that none can pose as a label."""
    if not isinstance(value, dict):
        return as_text(value)
    rows = [f"{key}: {as_text(item)}" for key, item in value.items()]
    return "\n".join(map(hanging_indent, rows))


def hanging_indent(text: str) -> str:
    return text.replace("\n", "\n    ")
