"""Reads a ReAct reply as one call or as an answer. The call is then checked like any other."""

from __future__ import annotations

import re

from toolbind.messages.types import AIMessage
from toolbind.replies.formats import body
from toolbind.replies.quotes import Quotes
from toolbind.replies.reading import read_reply, was_cut_short, with_calls
from toolbind.replies.repair import CUT_OFF, Cursor
from toolbind.replies.tool_names import offered_tools
from toolbind.replies.vocabulary import REASONING_ENDS
from toolbind.tool_modes.emulation import with_native_finish_reason
from toolbind.tool_modes.react.sections import Section, split_sections
from toolbind.tool_modes.turn import Turn
from toolbind.util.values import JsonObject

# At the end of a line, where no JSON string can hold it
_REASONING_END = re.compile(rf"(?m)(?:{'|'.join(map(re.escape, REASONING_ENDS))})[ \t\r]*$")
_PARTIAL_STOP_SEQUENCE = re.compile(r"\nObserv(?:ation)?\Z")
_NOTHING = re.compile(r"(?i)(none|n/a|no action|no tool)\b|$")
_OPENS_INLINE_CALL = re.compile(r"[\w.-]+ ?[({]")
_PLAIN_QUOTED_STRING = re.compile(r""""[^"\\]*"|'[^'\\]*'""")


def read_step(reply: AIMessage, turn: Turn) -> AIMessage:
    """`reply`, in place. The first action counts. Whatever follows it was written without its result, as a guess."""
    sections = split_sections(reply.text)
    if any(section.label == "action" for section in sections):  # It was a draft, if reasoning ends after it
        sections = split_sections(_REASONING_END.split(reply.text)[-1])
    if len(sections) == 1:  # The model has left the protocol, perhaps for the calls that it was trained on
        reply.content = sections[0].text
        return with_native_finish_reason(read_reply(reply, turn))

    thoughts = [section.text for section in sections if section.label in ("", "thought") and section.text]
    if thoughts:
        reply.response_metadata["thought"] = thoughts[0]
    for index, section in enumerate(sections):
        if _is_action(section, turn):
            call = _read_action(sections, index, turn, was_cut_short(reply))
            return with_native_finish_reason(with_calls(reply, turn, [call]))
    answer = sections[-1].text if sections[-1].label == "final answer" else ""
    return with_calls(reply, turn, [], answer)


def _is_action(section: Section, turn: Turn) -> bool:
    """Models write "Action: None" before an answer."""
    if section.label != "action":
        return False
    return section.text in turn.tools.by_name or not _NOTHING.match(section.text)


def _read_action(sections: list[Section], index: int, turn: Turn, was_cut: bool) -> tuple[str, object]:
    """The tool's name, with its arguments or with a `ValueError` that says why the call must not run."""
    action = sections[index].text
    name = action.strip("[]`*\"'. ")
    following = sections[index + 1 :]
    action_input = None
    if following and following[0].label == "action input":
        action_input = _PARTIAL_STOP_SEQUENCE.sub("", following.pop(0).text).rstrip()
    is_fenced = sum(section.text.count("```") for section in sections[:index]) % 2 == 1

    if was_cut and not following:
        return name, ValueError(CUT_OFF)
    if is_fenced and sections[-1].label == "final answer":
        return name, ValueError("it stands in a code block before your answer, so it may be an example")
    if _is_quote(action, action_input, turn):
        return name, ValueError("it only repeats a tool's result or a message; put a quote in your Final Answer")

    if action_input is None:
        inline_call = _read_inline_call(action, turn)
        if inline_call is not None:
            return inline_call
    elif is_fenced and action_input.count("```") % 2 == 1:  # The fence around the step closes after the input
        action_input = action_input.removesuffix("```").rstrip()
    schema = turn.tools.by_name.get(name, {}).get("parameters") or {}
    return name, _read_input(action_input, schema)


def _is_quote(action: str, action_input: str | None, turn: Turn) -> bool:
    quotes = Quotes(turn.messages, offered_tools(turn.tools), turn.tool_choice)
    if action_input is None:
        return quotes.has_text(f"Action:{action}")
    return quotes.has_text(f"Action:{action}Action Input:{action_input}") or quotes.has_call(action, action_input)


def _read_inline_call(action: str, turn: Turn) -> tuple[str, object] | None:
    """The call, if the Action is exactly one, as in `add(a=1, b=2)`."""
    if not _OPENS_INLINE_CALL.match(action):
        return None
    cursor = Cursor(action)
    try:
        calls = body.read_calls(cursor, offered_tools(turn.tools), is_marked=False)
    except ValueError:
        return None
    if len(calls) == 1 and cursor.at_end():
        return calls[0]
    return None


def _read_input(action_input: str | None, schema: JsonObject) -> JsonObject | str | ValueError:
    """The arguments, or the text to read as their JSON, or the reason why there are none."""
    properties = schema.get("properties") or {}
    if not properties and (action_input is None or _NOTHING.match(action_input)):
        return {}
    if action_input is None:
        return ValueError("an Action needs an 'Action Input:' line after it")
    needed = list(schema.get("required") or properties)
    if len(needed) == 1:
        value = _read_bare_value(action_input, list(properties) or needed)
        if value is not None:
            return {needed[0]: value}
    return action_input


def _read_bare_value(text: str, parameters: list[str]) -> str | None:
    """The classic input for a tool of one argument is the bare value. `None` for anything that might be more."""
    if not text or text[0] in "{[`" or "Observation:" in text:
        return None
    names = "|".join(map(re.escape, parameters))
    if re.search(rf"""(?:^|, ?)["']?(?:{names})["']? ?[:=]""", text):  # As in `limit=3, query=Oslo`
        return None
    if _PLAIN_QUOTED_STRING.fullmatch(text):
        return text[1:-1]
    if text[0] in "\"'" or "\n" in text or text in ("None", "N/A"):
        return None
    return text
