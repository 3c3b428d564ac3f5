"""A history with calls and results, for models that know only system, user and assistant turns."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple, cast

from toolbind.messages.calls import AnyCall
from toolbind.messages.convert import role_of
from toolbind.messages.types import (
    AIMessage,
    BaseMessage,
    Content,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    all_calls,
    parts_of,
)
from toolbind.replies.checking import NAMELESS
from toolbind.util.values import JsonObject, to_json


class Step(NamedTuple):
    """A call and its result."""

    name: str
    arguments: str  # As JSON
    result: ToolMessage

    @property
    def failed(self) -> bool:
        return self.result.status == "error"

    @property
    def was_refused(self) -> bool:
        """Whether the call itself was faulty, so that it never ran."""
        return bool(self.result.response_metadata.get("refused"))


class Entry(NamedTuple):
    """A message. If it has calls, they are in `steps` with their results."""

    message: BaseMessage
    steps: Sequence[Step] = ()


class Conversation(NamedTuple):
    """A history, cut at the user's last message, which is the `question`."""

    system: str
    before_question: list[Entry]
    question: Content
    after_question: list[Entry]

    def current_steps(self) -> list[Step]:
        """The calls that have been made for the question so far."""
        return [step for entry in self.after_question for step in entry.steps]

    def entries(self) -> list[Entry]:
        return [*self.before_question, Entry(HumanMessage(self.question)), *self.after_question]


def system_texts(messages: Iterable[BaseMessage]) -> list[str]:
    return [message.text for message in messages if role_of(message) == "system"]


def to_entries(messages: Sequence[BaseMessage]) -> list[Entry]:
    """The history without its system messages, and with each result joined to its call."""
    entries = []
    for index, message in enumerate(messages):
        if isinstance(message, AIMessage):
            calls = all_calls(message)
            # In a turn's history, a reply is directly followed by one result for each call
            results = cast(Sequence[ToolMessage], messages[index + 1 : index + 1 + len(calls)])
            entries.append(Entry(message, _to_steps(calls, results)))
        elif not isinstance(message, ToolMessage) and role_of(message) != "system":
            entries.append(Entry(message))
    return entries


def split_at_question(messages: Sequence[BaseMessage]) -> Conversation:
    system = "\n\n".join(system_texts(messages))
    entries = to_entries(messages)
    for index in reversed(range(len(entries))):
        message = entries[index].message
        if role_of(message) == "user":
            return Conversation(system, entries[:index], message.content, entries[index + 1 :])
    return Conversation(system, [], "", entries)


def has_calls(messages: Iterable[BaseMessage]) -> bool:
    return any(isinstance(message, ToolMessage) for message in messages)


def alternating(messages: Iterable[BaseMessage], system: str = "") -> list[BaseMessage]:
    """Many chat templates refuse two turns of one role in a row, so those are joined. Empty turns are dropped."""
    turns: list[BaseMessage] = []
    for message in (SystemMessage(system), *messages):
        if not message.content:
            continue
        if turns and role_of(turns[-1]) == role_of(message):
            content = _join(turns[-1].content, message.content)
            turns[-1] = turns[-1].model_copy(update={"content": content})
        else:
            turns.append(message)
    return turns


def attachments(content: Content) -> list[JsonObject]:
    """The parts that are not text, such as images."""
    return [part for part in _typed_parts(content) if part.get("type") != "text"]


def _to_steps(calls: Iterable[AnyCall], results: Iterable[ToolMessage]) -> list[Step]:
    """The steps in the order of the calls, whatever the order of the results."""
    unclaimed = list(results)
    steps = []
    for call in calls:
        arguments = to_json(call["args"]) if isinstance(call["args"], dict) else "{}"
        steps.append(Step(call["name"] or NAMELESS, arguments, _pop_result(unclaimed, call["id"])))
    return steps


def _pop_result(results: list[ToolMessage], call_id: str | None) -> ToolMessage:
    for index, result in enumerate(results):
        if result.tool_call_id == call_id:
            return results.pop(index)
    return results.pop(0)  # The call has no id


def _join(first: Content, second: Content) -> Content:
    if isinstance(first, str) and isinstance(second, str):
        return f"{first}\n\n{second}"
    return _typed_parts(first) + _typed_parts(second)


def _typed_parts(content: Content) -> list[JsonObject]:
    parts = []
    for part in parts_of(content):
        if isinstance(part, str):
            part = {"type": "text", "text": part}
        parts.append(part)
    return parts
