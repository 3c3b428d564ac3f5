"""A reply with neither an answer nor a call would end a run silently. So the model is asked again, and then we say why.

This holds wherever a reply decides whether a loop goes on: with tools bound, and in an agent. A plain `invoke` may
well want no text, as when it asks for one token's odds, so there it holds only for a reply that failed.
"""

from __future__ import annotations

from contextvars import ContextVar

from toolbind.errors import EmptyReplyError
from toolbind.messages.chunks import EMPTY_REPLIES
from toolbind.messages.types import AIMessage, BaseMessage, HumanMessage, ToolMessage
from toolbind.models.backend import Backend, ChatModel
from toolbind.models.loops import stopped_reply, why_stuck
from toolbind.replies.emptiness import Cause, has_reasoning, may_ask_again, why_empty
from toolbind.runtime.scope import NoTask, current_scope
from toolbind.tool_modes.emulation import has_answer_schema
from toolbind.tool_modes.turn import Turn

# Some servers refuse a user's turn right after a tool's result, and others an assistant's turn with no text
NO_REPLY = "(no reply)"
REMINDER = (
    "Your last reply had no answer and no tool call outside its reasoning. "
    "Give your answer now, or make a call if one is still needed."
)

_in_agent: ContextVar[bool] = ContextVar("toolbind_answer_expected", default=False)


class ExpectingAnAnswer:
    """Around an agent's request, which may have no tools. It is no option, since a foreign model would be sent that."""

    __slots__ = ("_token",)

    def __enter__(self) -> None:
        self._token = _in_agent.set(True)

    def __exit__(self, *error: object) -> None:
        _in_agent.reset(self._token)


class EmptyReplies:
    """Counts the empty replies of one turn."""

    __slots__ = ("_backend", "_cause", "_model", "_turn", "count")

    def __init__(self, model: ChatModel, backend: Backend, turn: Turn) -> None:
        self._model = model
        self._backend = backend
        self._turn = turn
        self._cause: Cause | None = None  # Of the latest reply
        self.count = 0

    def should_ask_again(self, reply: AIMessage, was_shown: bool) -> bool:
        """Takes note of a reply that the tool mode has read. `was_shown` is whether its text has been streamed."""
        has_more_room = reply.response_metadata.get("finish_reason") == "length" and self._backend.make_room(reply)
        max_retries = self._model.max_empty_retries
        if max_retries is None:
            return False
        if has_more_room and not was_shown and self.count < max_retries:
            self.count += 1
            return True
        self._cause = self._why_empty(reply)
        if self._cause is None:
            return False
        self.count += 1
        if self._cause == "provider" and was_shown:  # Another answer would follow the half that the user has read
            return False
        return self.count <= max_retries and may_ask_again(reply, self._cause)

    def with_reminder(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        """Most empty replies are chance, so text is added only once the same request has failed twice."""
        if self.count < 2:
            return messages
        return [*messages, AIMessage(NO_REPLY), HumanMessage(REMINDER)]

    def conclude(self, reply: AIMessage) -> AIMessage:
        """What the program gets for the last reply. Raises `EmptyReplyError`."""
        if self.count:
            reply.response_metadata[EMPTY_REPLIES] = self.count
        if self._cause is None:
            return reply
        if self._cause == "blank" and self._may_be_done():
            return stopped_reply(reply, self._turn.messages, "the model had nothing to add")
        error = EmptyReplyError(f"The model gave no answer and no call {_attempts(self.count)}. {self._explain(reply)}")
        error.reply = reply
        raise error

    def _may_be_done(self) -> bool:
        """A tool's work may have been all that was wanted, and an error would hide that it is done."""
        turn = self._turn
        if turn.tool_choice not in (None, "auto", "none") or has_answer_schema(turn):
            return False
        return bool(turn.messages) and isinstance(turn.messages[-1], ToolMessage)

    def _why_empty(self, reply: AIMessage) -> Cause | None:
        turn = self._turn
        in_agent = _in_agent.get()
        has_failed = reply.response_metadata.get("finish_reason") == "error" and not reply.content
        if not (turn.tools or in_agent or has_failed):
            return None
        cause = why_empty(reply, reasons_in_text=turn.text_may_call)
        if cause is None or self._backend.may_mean_empty(reply, in_agent):
            return None
        if cause == "refusal" and not (in_agent or _is_in_a_graph()):  # It ends no run, and the caller can read it
            return None
        if not reply.text.strip() and why_stuck(turn.messages, self._model.max_repeats):
            return None  # The turn writes an answer of its own, which names that cause
        follows_prefill = bool(turn.messages) and isinstance(turn.messages[-1], AIMessage)
        if cause == "blank" and follows_prefill:  # The text that it was to continue is whole already
            return None
        return cause

    def _explain(self, reply: AIMessage) -> str:
        metadata = reply.response_metadata
        word = metadata.get("provider_finish_reason") or metadata.get("finish_reason")
        limit = self._backend.output_limit
        if self._cause == "token_limit" and has_reasoning(reply):
            return f"It spent its limit on output tokens on reasoning. Raise {limit}, or ask for less reasoning."
        if self._cause == "token_limit":
            return f"It reached its limit on output tokens first. Raise {limit}."
        if self._cause == "provider":
            return f"The provider gave up on the reply ({word})."
        if self._cause == "refusal" and reply.additional_kwargs.get("refusal"):
            return f"It refused to answer: {reply.additional_kwargs['refusal']!r:.500}"
        if self._cause == "refusal":
            return f"The provider blocked the request or its reply ({word})."
        if self._cause == "paused":
            return "The provider has paused the reply. Raise max_continuations."
        if self._cause == "unsupported_call":
            return f"It asks for a {metadata['unsupported_call']!r:.80}, which toolbind has no way to answer."
        if self._cause == "call_in_reasoning":
            return (
                "It wrote a call inside its reasoning, where it may be a draft, so that did not run. "
                "Check the server's parsers for reasoning and for calls, or turn reasoning off."
            )
        if self._cause == "only_reasoning" and "thought" in reply.response_metadata:
            return "It wrote only a Thought, with no Action and no Final Answer."
        if self._cause == "only_reasoning":
            return "It stopped after its reasoning. Check the server's parser for reasoning, or turn reasoning off."
        return "Its reply was empty. If that is a fine answer here, set max_empty_retries=None."


def _is_in_a_graph() -> bool:
    scope = current_scope.get()
    return scope is not None and not isinstance(scope.task, NoTask)


def _attempts(count: int) -> str:
    if count == 1:
        return "in 1 attempt"
    return f"in {count} attempts"
