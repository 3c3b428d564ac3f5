"""The contract between a model and a tool mode.

A tool mode is a generator with no I/O. It gets a `Turn`, yields an `Ask` for each request that it wants made,
is sent the raw reply to each, and returns the reply that the program gets.
"""

from __future__ import annotations

from collections.abc import Callable, Generator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeAlias

from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.tools.convert import ToolSchemas


class Server(NamedTuple):
    """What a tool mode may know about the other end."""

    model: str = ""  # Its name and, where the server tells, its family or architecture
    json_schema: bool = False  # Takes the option `response_schema`
    grammar: bool = False  # Takes the option `grammar`, in GBNF
    logprobs: bool = False  # Takes the option `top_logprobs`
    template: str = ""  # The chat template, where the server tells
    thinks: bool = False  # The model's fields ask for thinking


_UNKNOWN_SERVER = Server()


@dataclass(slots=True, eq=False, repr=False)
class Turn:
    """One `invoke` of a model. Every call in `messages` has its result."""

    messages: list[BaseMessage]
    tools: ToolSchemas
    tool_choice: str | None  # "auto", "none", "required" or a tool's name
    parallel_tool_calls: bool | None
    options: dict[str, Any]  # The rest: stop, temperature, response_schema…
    recover: bool = True  # Whether to repair replies and read calls written as text
    react_template: str | None = None
    server: Server = _UNKNOWN_SERVER  # Not filled in for plain native calling
    text_may_call: bool = True  # False for a model that makes all its calls natively, whose text is only ever text


class Gate(Protocol):
    """Decides how much of a streamed reply the program sees before the reply has been read."""

    def feed(self, text: str) -> str:
        """Take the next streamed text, and return what may be shown now.

        All that a gate lets through, joined, must be a prefix of the final reply's content. The model sends the rest.
        """


class OpenGate:
    """Shows all text at once."""

    def feed(self, text: str) -> str:
        return text


@dataclass(slots=True, eq=False, repr=False)
class Ask:
    """One request. With no `gate`, nothing of its reply is streamed to the program."""

    messages: list[BaseMessage]
    options: dict[str, Any]
    gate: Gate | None = None


# Yields requests, is sent their raw replies, and returns the program's reply
Dialogue: TypeAlias = Generator[Ask, AIMessage, AIMessage]
ToolMode: TypeAlias = Callable[[Turn], Dialogue]
