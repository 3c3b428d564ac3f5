"""Models for your own tests: they answer from a script and need no server."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, ClassVar

from toolbind.errors import ModelError
from toolbind.messages.chunks import AIMessageChunk
from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.models.base import BaseChatModel
from toolbind.models.custom import ChatGeneration, ChatResult
from toolbind.util.values import new_call_id


class _ScriptBase(BaseChatModel):
    def _next(self, messages: list[BaseMessage]) -> BaseMessage:
        raise NotImplementedError

    def _generate(self, messages: list[BaseMessage], **options: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=self._next(messages))])


class _WordByWord(_ScriptBase):
    def _stream(self, messages: list[BaseMessage], **options: Any) -> Iterator[AIMessageChunk]:
        fields = vars(self._generate(messages, **options).generations[0].message).copy()
        if isinstance(fields["content"], str):
            for word in filter(None, re.split(r"(\s)", fields.pop("content"))):
                yield AIMessageChunk(word)
        yield AIMessageChunk(**fields)


class ScriptedModel(_WordByWord):
    """Gives the replies in order. `requests` lists the messages that each request had.

    A reply is text, an `AIMessage`, a call such as `{"name": "add", "args": {"a": 1}}`, a list of calls, an exception
    to raise, or a function from the messages to any of these. One function in place of the list answers every request.
    """

    replies: Iterable[Any] | Callable[[list[BaseMessage]], Any] = ()
    requests: list[list[BaseMessage]] = []

    def __init__(self, replies: Iterable[Any] | Callable[[list[BaseMessage]], Any] = (), **fields: Any) -> None:
        super().__init__(replies=replies, **fields)  # type: ignore[call-arg]
        self._script = iter(lambda: replies, None) if callable(replies) else iter(replies)

    def _next(self, messages: list[BaseMessage]) -> BaseMessage:
        self.requests.append(messages)
        reply = next(self._script, None)
        if reply is None:
            raise ModelError(f"The script has no reply for request {len(self.requests)}.")
        if callable(reply):
            reply = reply(messages)
        if isinstance(reply, BaseException):
            raise reply
        if isinstance(reply, str):
            return AIMessage(reply)
        if isinstance(reply, BaseMessage):
            return reply
        calls = [reply] if isinstance(reply, Mapping) else reply
        return AIMessage(tool_calls=[{"id": new_call_id(), "args": {}, **call} for call in calls])


class GenericFakeChatModel(_WordByWord):
    """Gives the next of `messages`, an iterator of messages or strings, exactly as written."""

    messages: Iterable[BaseMessage | str]
    _reads_replies: ClassVar[bool] = False

    def _next(self, messages: list[BaseMessage]) -> BaseMessage:
        self.messages = iter(self.messages)
        reply = next(self.messages, None)
        if reply is None:
            raise ModelError("GenericFakeChatModel has run out of messages.")
        return AIMessage(reply) if isinstance(reply, str) else reply


class FakeMessagesListChatModel(_ScriptBase):
    """Gives `responses` in a cycle, exactly as written."""

    responses: list[BaseMessage]
    i: int = 0
    _reads_replies: ClassVar[bool] = False

    def _next(self, messages: list[BaseMessage]) -> BaseMessage:
        reply = self.responses[self.i]
        self.i = (self.i + 1) % len(self.responses)
        return reply
