"""The ReAct text protocol: Thought, Action, Action Input, Observation, Final Answer."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from toolbind.messages.types import AIMessage, BaseMessage, HumanMessage, all_calls, text_of
from toolbind.replies.formats import bare
from toolbind.replies.offered import offered
from toolbind.replies.prose import REASONING, REASONING_ENDS
from toolbind.replies.reading import read_reply, with_calls
from toolbind.replies.repair import CUT_OFF, Cursor
from toolbind.replies.written import ToolResults
from toolbind.tool_modes.grammar import Grammar, literal, not_starting_with
from toolbind.tool_modes.prompted.history import Entry, History, alternating, attachments, has_calls, split
from toolbind.tool_modes.prompted.mode import finished, must_call, narrowed
from toolbind.tool_modes.turn import Ask, Dialogue, OpenGate, Turn
from toolbind.util.values import to_json

TEMPLATE = """\
You have these tools:
{tools}

Work in steps, with one label on each line. To use a tool, write:

Thought: one sentence on what you need
Action: one of {tool_names}
Action Input: {"parameter": "value"}
Observation: the result, which is filled in for you

An Action is just the name of one tool. When you can answer, or if no tool fits, write:

Thought: one sentence on what you know
Final Answer: your answer

Question: {input}
{agent_scratchpad}"""

_STOP = "\nObservation:"
_MUST_ACT = "You must use a tool now: write an Action and its Action Input."
_NO_STEP = 'Go on with either "Action:" and "Action Input:", or "Final Answer:".'
_PLACEHOLDER = re.compile(r"\{(tools|tool_names|input|agent_scratchpad)\}|\{\{|\}\}")
_LABEL = re.compile(
    r"(?im)^[ \t*#]{0,8}(thought|action[ _]input|action|observation|final[ _]answer)(?: ?\d{1,3})?\*{0,2} ?:(?:\*\*)?"
    r"|(?-i:(?<=[.!?] )(Final Answer|Action(?=: [\w.-]{1,200}\s{1,9}Action Input:)):)"
)
# At the end of a line, where no JSON string can hold it
_THOUGHT_END = re.compile(rf"(?m)(?:{'|'.join(map(re.escape, REASONING_ENDS))})[ \t\r]*$")
_STOP_LEFTOVER = re.compile(r"\nObserv(?:ation)?\Z")
_NO_ACTION = re.compile(r"(?i)(none|n/a|no action|no tool)\b|$")


def dialogue(turn: Turn) -> Dialogue:
    turn = narrowed(turn)
    if not turn.tools and not has_calls(turn.messages):
        return (yield Ask(turn.messages, turn.options, OpenGate()))
    history = split(turn.messages)
    if turn.tools:
        options = {name: value for name, value in turn.options.items() if name != "response_schema"}
        stop = options.get("stop") or []
        options["stop"] = [*([stop] if isinstance(stop, str) else stop), _STOP]
        if turn.server.grammar and not turn.react_template:
            options.setdefault("grammar", _grammar(turn))
        may_answer = "response_schema" not in turn.options
        messages = _prompt(turn, history)
        raw = yield Ask(messages, options, _AnswerGate() if may_answer and not must_call(turn) else None)
        written = raw.text
        reply = _read(raw, turn)
        if not all_calls(reply) and (must_call(turn) or (not reply.content and not _was_cut(reply))):
            reminder = HumanMessage(_MUST_ACT if must_call(turn) else _NO_STEP)
            raw = yield Ask(alternating("", [*messages, AIMessage(written), reminder]), options)
            reply = _read(raw, turn)
        if all_calls(reply) or may_answer:
            if not all_calls(reply):  # A model that only ever thinks has its thought for an answer
                reply.content = reply.content or reply.response_metadata.get("thought", "")
            return reply
    turns = _turns([*history.earlier, Entry(HumanMessage(history.question)), *history.since])
    return (yield Ask(alternating(history.system, turns), turn.options, OpenGate()))


def _prompt(turn: Turn, history: History) -> list[BaseMessage]:
    template = turn.react_template or TEMPLATE
    for name in ("tools", "input", "agent_scratchpad"):
        if f"{{{name}}}" not in template:
            raise ValueError(f"react_template must contain {{{name}}}.")
    values = {
        "tools": "\n".join(
            f"{name}: {tool.get('description') or ''} Arguments: {to_json(tool.get('parameters') or {})}"
            for name, tool in turn.tools.by_name.items()
        ),
        "tool_names": ", ".join(turn.tools.by_name),
        "input": text_of(history.question),
        "agent_scratchpad": "".join(f"{each.text}\n" for each in _turns(history.since)),
    }
    if re.search(r"Thought: ?\{agent_scratchpad\}", template):  # The classic ending, which begins the first line itself
        values["agent_scratchpad"] = re.sub(r"(?s)\A(?:Thought:)?(.+)", r"\1Thought:", values["agent_scratchpad"])
    escapes = "{{" in template  # As in a format string. Without them, "}}" is just the end of some JSON
    text = _PLACEHOLDER.sub(lambda found: values[found[1]] if found[1] else found[0][escapes:], template)
    last = [HumanMessage(text), HumanMessage(attachments(history.question)), HumanMessage(_MUST_ACT * must_call(turn))]
    return alternating(history.system, [*_turns(history.earlier), *last])


def _grammar(turn: Turn) -> str:
    """Holds a reply that begins in the protocol to it. Left alone, a small model writes a sentence as its Action."""
    grammar = Grammar()
    action = grammar.rule(
        [
            literal(f"Action: {name}\nAction Input: ") + " " + grammar.value(tool.get("parameters") or {}, closed=True)
            for name, tool in turn.tools.by_name.items()
        ]
    )
    thought, free = r'"Thought:" [^\n]* "\n" "\n"?', not_starting_with(["Thought:", "Action"])
    if must_call(turn):
        return grammar.text(f"({thought})? {action}")
    return grammar.text(f'({thought})? ({action} | "Final Answer:" .*) | {free}')


def _turns(history: Iterable[Entry]) -> Iterable[BaseMessage]:
    for entry in history:
        if not entry.steps:
            yield entry.message
        thought = entry.message.response_metadata.get("thought") or entry.message.text or "I will use a tool."
        for step in entry.steps:
            yield AIMessage(f"Thought: {thought}\nAction: {step.name}\nAction Input: {step.arguments}")
            # Quoted, a result's lines cannot pass for steps of the protocol.
            result = to_json(step.result.text) if _LABEL.search(step.result.text) else step.result.text
            yield HumanMessage(f"Observation: {result}")


def _sections(text: str) -> list[tuple[str, str]]:
    """Each label with its text, up to an Observation, which only we may write. A Final Answer takes all the rest."""
    if opener := next(filter(text.lstrip().startswith, REASONING), None):
        text = text.partition(REASONING[opener])[2]
    sections, label, start = [], "", 0
    for found in _LABEL.finditer(text):
        if found[2] and label == "action input":  # The words are inside an argument
            continue
        sections.append((label, text[start : found.start()].strip()))
        label, start = (found[1] or found[2]).lower().replace("_", " "), found.end()
        if label == "observation":
            return [*sections, (label, "")]
        if label == "final answer":
            break
    return [*sections, (label, text[start:].strip())]


def _read(reply: AIMessage, turn: Turn) -> AIMessage:
    """The first action counts. Whatever follows it was written without its result, and is a guess."""
    sections = _sections(reply.text)
    if any(label == "action" for label, _ in sections):  # It was a draft, if reasoning ends after it
        sections = _sections(_THOUGHT_END.split(reply.text)[-1])
    if len(sections) == 1:  # The model has left the protocol, perhaps for the calls that it was trained on
        reply.content = sections[0][1]
        return finished(read_reply(reply, turn))
    if thought := next((text for label, text in sections if label in ("", "thought") and text), None):
        reply.response_metadata["thought"] = thought
    for index, (label, text) in enumerate(sections):
        if label == "action" and (text in turn.tools.by_name or not _NO_ACTION.match(text)):
            return finished(with_calls(reply, turn, [_action(turn, sections, index, _was_cut(reply))]))
    return with_calls(reply, turn, [], sections[-1][1] if sections[-1][0] == "final answer" else "")


def _action(turn: Turn, sections: list[tuple[str, str]], index: int, was_cut: bool) -> tuple[str, Any]:
    """The name, and the arguments or the reason why it must not run."""
    written, name = sections[index][1], sections[index][1].strip("[]`*\"'. ")
    inputs = (text for label, text in sections[index + 1 : index + 2] if label == "action input")
    given = [_STOP_LEFTOVER.sub("", text).rstrip() for text in inputs]
    is_fenced = sum(text.count("```") for _, text in sections[:index]) % 2
    if was_cut and index + len(given) == len(sections) - 1:
        return name, ValueError(CUT_OFF)
    if is_fenced and sections[-1][0] == "final answer":
        return name, ValueError("it stands in a code block before your answer, so it may be an example")
    if ToolResults(turn.messages).hold("Action Input:".join([f"Action:{written}", *given])):
        return name, ValueError("it only repeats a tool's result")
    if is_fenced and given and given[0].count("```") % 2:
        given = [given[0].removesuffix("```").rstrip()]
    if not given and re.match(r"[\w.-]+ ?[({]", written):  # As in `add(a=1, b=2)`
        with suppress(ValueError):
            calls = bare.read(cursor := Cursor(written), offered(turn.tools))
            if len(calls) == 1 and cursor.at_end():
                return calls[0]
    return name, _arguments(turn, name, given)


def _arguments(turn: Turn, name: str, given: list[str]) -> Any:
    properties = (schema := turn.tools.by_name.get(name, {}).get("parameters") or {}).get("properties") or {}
    if not properties and (not given or _NO_ACTION.match(given[0])):
        return {}
    if not given:
        return ValueError("an Action needs an 'Action Input:' line after it")
    takes = list(schema.get("required") or properties)
    text = given[0]
    # The classic form for a tool of one argument is the bare value. Anything that might be more is read as JSON.
    keys = "|".join(map(re.escape, properties or takes))
    if len(takes) == 1 and not re.search(rf"""^(?:$|[{{\[`])|(?:^|, ?)["']?(?:{keys})["']? ?[:=]|Observation:""", text):
        if re.fullmatch(r""""[^"\\]*"|'[^'\\]*'""", text):
            return {takes[0]: text[1:-1]}
        if text[0] not in "\"'" and "\n" not in text and text not in ("None", "N/A"):
            return {takes[0]: text}
    return text


def _was_cut(reply: AIMessage) -> bool:
    return reply.response_metadata.get("finish_reason") in ("length", "content_filter", "error", "incomplete")


class _AnswerGate:
    """Shows the Final Answer as it comes, and nothing before it."""

    def __init__(self) -> None:
        self._seen: list[str] = []
        self._recent = ""
        self._state = "waiting"
        self._size = self._judged = 0  # Of the text so far, and when it was last read
        self._is_due = False
        self._space: str | None = None  # White space is held until text follows it; `None` before the first word

    def feed(self, text: str) -> str:
        if self._state == "waiting":
            self._seen.append(text)
            window, self._recent = self._recent + text, (self._recent + text)[-24:]
            # Three characters past the colon, bold marks after it can no longer be taken for the answer.
            self._is_due = self._is_due or bool(re.search(r"(?is)final[ _]answer[^:]{0,7}:...", window))
            self._size += len(text)
            if not self._is_due or self._size < self._judged * 1.1:  # Ever less often, which keeps the work linear
                return ""
            self._judged, self._is_due = self._size, False
            whole = "".join(self._seen)
            sections = _sections(whole)
            if any(label in ("action", "observation") for label, _ in sections):
                self._state = "shut"
            elif sections[-1][0] == "final answer":
                self._state, text = "open", sections[-1][1] + whole[len(whole.rstrip()) :]
        if self._state != "open":
            return ""
        text = text.lstrip() if self._space is None else self._space + text
        shown = text.rstrip()
        if text:
            self._space = text[len(shown) :]
        return shown
