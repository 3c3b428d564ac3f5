"""Models for your own tests: they answer from a script and need no server."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import field
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

from toolbind.errors import ModelError
from toolbind.messages.chunks import AIMessageChunk
from toolbind.messages.pairing import to_history
from toolbind.messages.types import AIMessage, BaseMessage
from toolbind.models.backend import Backend
from toolbind.models.base import BaseChatModel
from toolbind.models.custom import ChatGeneration, ChatResult, CustomBackend
from toolbind.models.estimates import IS_ESTIMATE, estimate_usage
from toolbind.replies.emptiness import has_reasoning
from toolbind.util.values import new_call_id

# Type checkers take a list that mixes the forms of a reply for a list of objects
Script: TypeAlias = Iterable[object] | Callable[[list[BaseMessage]], object]


class _WordByWord(BaseChatModel):
    """Streams what `_generate` gives, a word at a time."""

    def _generate(self, messages: list[BaseMessage], **options: object) -> ChatResult:
        raise NotImplementedError

    def _stream(self, messages: list[BaseMessage], **options: object) -> Iterator[AIMessageChunk]:
        reply = self._generate(messages, **options).generations[0].message
        fields = vars(reply).copy()
        if isinstance(reply.content, str):
            del fields["content"]
            for word in re.findall(r"\S+|\s", reply.content):
                yield AIMessageChunk(word)
        yield AIMessageChunk(**fields)


class _ScriptBackend(CustomBackend):
    @property
    def model_name(self) -> str:
        return str(getattr(self.model, "name", None) or super().model_name)

    def may_mean_empty(self, reply: AIMessage, in_agent: bool) -> bool:
        """A script's "" is an answer. With reasoning or a finish reason, a reply stands for a real model's."""
        return not (has_reasoning(reply) or reply.response_metadata.get("finish_reason"))


class ScriptedModel(_WordByWord):
    """Gives the replies in order. `requests` lists the messages that each request had.

    A reply is text, an `AIMessage`, a call such as `{"name": "add", "args": {"a": 1}}`, a list of calls, an exception
    to raise, or a function from the messages to any of these. One function in place of the list answers every request.
    A reply with no `usage_metadata` reports `usage`: an estimate, or `{"input_tokens": …, "output_tokens": …}`.
    """

    if TYPE_CHECKING:
        replies: Script = field(default=(), kw_only=False)
    else:
        replies: Script = ()
    requests: list[list[BaseMessage]] = []
    usage: Mapping[str, int] | Literal["estimate"] | None = "estimate"

    def __init__(self, replies: Script = (), **fields: Any) -> None:
        fields["replies"] = replies
        super().__init__(**fields)
        if self.usage not in ("estimate", None) and not _has_counts(self.usage):
            raise ValueError(f"usage must be 'estimate', None, or have input_tokens and output_tokens: {self.usage!r}.")
        self.__remaining: Iterator[object]
        if callable(replies):
            self.__remaining = iter(lambda: replies, None)  # Unlike `itertools.repeat`, it can be copied
        else:
            self.__remaining = iter(replies)

    def __backend__(self) -> Backend:
        return _ScriptBackend(self)

    def _generate(self, messages: list[BaseMessage], **options: object) -> ChatResult:
        self.requests.append(messages)
        reply = next(self.__remaining, None)
        if reply is None:
            raise ModelError(f"The script has no reply for request {len(self.requests)}.")
        if callable(reply):
            reply = reply(messages)
        if isinstance(reply, BaseException):
            raise reply
        return _result_of(self.__with_usage(_to_reply(reply), messages, options.get("tools")))

    def __with_usage(self, reply: BaseMessage, messages: list[BaseMessage], tools: Any) -> BaseMessage:
        if self.usage is None or not isinstance(reply, AIMessage) or reply.usage_metadata:
            return reply
        metadata = reply.response_metadata.copy()
        if self.usage == "estimate":
            usage = estimate_usage(to_history(messages), tools or (), reply)
            metadata[IS_ESTIMATE] = True
        else:
            usage = dict(self.usage)
        total = {"total_tokens": usage["input_tokens"] + usage["output_tokens"]}
        return reply.model_copy(update={"usage_metadata": {**total, **usage}, "response_metadata": metadata})


class GenericFakeChatModel(_WordByWord):
    """Gives the next of `messages`, an iterator of messages or strings, exactly as written."""

    messages: Iterable[BaseMessage | str]

    def __backend__(self) -> Backend:
        return CustomBackend(self, reads_replies=False)

    def _generate(self, messages: list[BaseMessage], **options: object) -> ChatResult:
        self.messages = iter(self.messages)
        reply = next(self.messages, None)
        if reply is None:
            raise ModelError("GenericFakeChatModel has run out of messages.")
        if isinstance(reply, str):
            reply = AIMessage(reply)
        return _result_of(reply)


class FakeMessagesListChatModel(BaseChatModel):
    """Gives `responses` in a cycle, exactly as written."""

    responses: list[BaseMessage]
    i: int = 0

    def __backend__(self) -> Backend:
        return CustomBackend(self, reads_replies=False)

    def _generate(self, messages: list[BaseMessage], **options: object) -> ChatResult:
        reply = self.responses[self.i]
        self.i = (self.i + 1) % len(self.responses)
        return _result_of(reply)


def _has_counts(usage: object) -> bool:
    return isinstance(usage, Mapping) and all(type(usage.get(key)) is int for key in ("input_tokens", "output_tokens"))


def _to_reply(reply: Any) -> BaseMessage:
    if isinstance(reply, BaseMessage):
        return reply
    if isinstance(reply, str):
        return AIMessage(reply)
    calls = [reply] if isinstance(reply, Mapping) else reply
    return AIMessage(tool_calls=[{"id": new_call_id(), "args": {}, **call} for call in calls])


def _result_of(reply: BaseMessage) -> ChatResult:
    return ChatResult(generations=[ChatGeneration(message=reply)])
