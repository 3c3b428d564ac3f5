"""A history with calls and results, for models that know only system, user and assistant turns."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from toolbind.messages.convert import role_of
from toolbind.messages.types import AIMessage, BaseMessage, Content, SystemMessage, ToolMessage, all_calls
from toolbind.util.values import to_json


@dataclass
class Step:
    """A call and its result."""

    name: str
    arguments: str
    result: ToolMessage

    @property
    def failed(self) -> bool:
        return self.result.status == "error"

    @property
    def was_refused(self) -> bool:
        """Whether the call itself was faulty, so that it never ran."""
        return bool(self.result.response_metadata.get("refused"))


@dataclass
class Entry:
    """A message. The results of its calls are in `steps`, in the order of the calls."""

    message: BaseMessage
    steps: list[Step] = field(default_factory=list)


@dataclass
class History:
    """A conversation, cut at the user's last message."""

    system: str
    earlier: list[Entry]
    question: Content
    since: list[Entry]

    @property
    def steps(self) -> list[Step]:
        return [step for entry in self.since for step in entry.steps]


def entries(messages: Sequence[BaseMessage]) -> Iterator[Entry]:
    for index, message in enumerate(messages):
        if isinstance(message, AIMessage):
            calls = all_calls(message)
            results: list[Any] = list(messages[index + 1 : index + 1 + len(calls)])
            entry = Entry(message)
            for call in calls:
                place = next((i for i, result in enumerate(results) if result.tool_call_id == call["id"]), 0)
                arguments = to_json(call["args"]) if isinstance(call["args"], dict) else "{}"
                entry.steps.append(Step(call["name"] or "unknown_tool", arguments, results.pop(place)))
            yield entry
        elif not isinstance(message, ToolMessage):
            yield Entry(message)


def split(messages: Sequence[BaseMessage]) -> History:
    system = "\n\n".join(message.text for message in messages if role_of(message) == "system")
    rest = [entry for entry in entries(messages) if role_of(entry.message) != "system"]
    last = max((index for index, entry in enumerate(rest) if role_of(entry.message) == "user"), default=-1)
    return History(system, rest[: max(last, 0)], rest[last].message.content if last >= 0 else "", rest[last + 1 :])


def has_calls(messages: Iterable[BaseMessage]) -> bool:
    return any(isinstance(message, ToolMessage) for message in messages)


def alternating(system: str, turns: Iterable[BaseMessage]) -> list[BaseMessage]:
    """Many chat templates refuse two turns of one role in a row, so those are joined. Empty turns are dropped."""
    joined: list[BaseMessage] = []
    for turn in (SystemMessage(system), *turns):
        if turn.content and joined and role_of(joined[-1]) == role_of(turn):
            joined[-1] = joined[-1].model_copy(update={"content": _joined(joined[-1].content, turn.content)})
        elif turn.content:
            joined.append(turn)
    return joined


def attachments(content: Content) -> list[Any]:
    """The parts that are not text, such as images."""
    return [part for part in _parts(content) if part.get("type") != "text"]


def _joined(left: Content, right: Content) -> Content:
    return f"{left}\n\n{right}" if isinstance(left, str) and isinstance(right, str) else _parts(left) + _parts(right)


def _parts(content: Content) -> list[Any]:
    parts = [content] if isinstance(content, str) else content
    return [{"type": "text", "text": part} if isinstance(part, str) else part for part in parts]
