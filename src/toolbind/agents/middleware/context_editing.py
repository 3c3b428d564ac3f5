"""`ContextEditingMiddleware`: blanks old tool results in a long request. The stored conversation keeps them."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from toolbind.agents.middleware.base import AgentMiddleware, Hooks, ModelRequest, tool_names
from toolbind.agents.wrapping import Handler
from toolbind.chains.selection import callers_of
from toolbind.chains.tokens import CountTokens, TokenCounter, count_tokens_approximately, to_count_function
from toolbind.concurrency.drivers import Driver
from toolbind.messages.types import AIMessage, BaseMessage, ToolMessage
from toolbind.runtime.adapter import is_langchains
from toolbind.tools.toolset import ToolSet
from toolbind.util.ignored import warn_ignored
from toolbind.util.values import clone


class ContextEdit(Protocol):
    def apply(self, messages: list[BaseMessage], *, count_tokens: CountTokens) -> None:
        """Change the list in place."""


@dataclass
class ClearToolUsesEdit:
    """Above `trigger` tokens, puts `placeholder` in the place of each result but the latest `keep`.

    With `clear_at_least`, it stops once that many tokens are freed, starting with the oldest result.
    """

    trigger: int = 100_000
    clear_at_least: int = 0
    keep: int = 3
    clear_tool_inputs: bool = False
    exclude_tools: Sequence[str] = ()
    placeholder: str = "[cleared]"

    def __post_init__(self) -> None:
        if not all(type(number) is int and number >= 0 for number in (self.trigger, self.clear_at_least, self.keep)):
            raise ValueError("trigger, clear_at_least and keep must be whole numbers of at least 0.")
        self.exclude_tools = tool_names("exclude_tools", self.exclude_tools)

    def apply(self, messages: list[BaseMessage], *, count_tokens: CountTokens) -> None:
        before = count_tokens(messages)
        if before <= self.trigger:
            return
        callers = callers_of(messages)
        for place in sorted(callers)[: max(0, len(callers) - self.keep)]:
            self.__clear(messages, place, callers[place])
            if self.clear_at_least and before - count_tokens(messages) >= self.clear_at_least:
                return

    def __clear(self, messages: list[BaseMessage], place: int, callers_place: int) -> None:
        result = messages[place]
        reply = messages[callers_place]
        assert isinstance(result, ToolMessage)
        assert isinstance(reply, AIMessage)
        names = [call["name"] for call in reply.tool_calls if call["id"] == result.tool_call_id]
        if any(name in self.exclude_tools for name in (result.name, *names)):
            return
        metadata = {**result.response_metadata, "context_editing": {"cleared": True, "strategy": "clear_tool_uses"}}
        changes = {"content": self.placeholder, "artifact": None, "response_metadata": metadata}
        messages[place] = result.model_copy(update=changes)
        if self.clear_tool_inputs:
            calls = [{**call, "args": {}} if call["id"] == result.tool_call_id else call for call in reply.tool_calls]
            messages[callers_place] = reply.model_copy(update={"tool_calls": calls})


class ContextEditingMiddleware(AgentMiddleware):
    """Applies `edits` to the messages of each request. `token_count_method="model"` asks the model to count."""

    def __init__(
        self,
        *,
        edits: Iterable[ContextEdit] | None = None,
        token_count_method: Literal["approximate", "model"] = "approximate",
        token_counter: TokenCounter | None = None,
    ) -> None:
        if token_count_method not in ("approximate", "model"):
            raise ValueError(f"token_count_method must be 'approximate' or 'model', not {token_count_method!r}.")
        self.edits = list(edits or [ClearToolUsesEdit()])
        for edit in self.edits:
            if is_langchains(edit) or not hasattr(edit, "apply"):
                raise TypeError(f"An edit is toolbind's ClearToolUsesEdit or has apply(), unlike {edit!r:.80}.")
        self.token_count_method = token_count_method
        self.token_counter = None if token_counter is None else to_count_function(token_counter)

    def __hooks__(self, toolset: ToolSet) -> Hooks:
        return Hooks(wrap_model_call=self.__edit)

    async def __edit(self, inner: Handler, driver: Driver, request: ModelRequest) -> object:
        messages = list(request.messages)
        if any(type(edit) is not ClearToolUsesEdit for edit in self.edits):  # It may change the messages themselves
            messages = [message.model_copy(update=clone(vars(message))) for message in messages]
        for edit in self.edits:
            await driver.call(edit.apply, messages, count_tokens=self.__counter_for(request))
        return await inner(driver, request.override(messages=messages))

    def __counter_for(self, request: ModelRequest) -> CountTokens:
        if self.token_counter:
            return self.token_counter
        if self.token_count_method == "approximate":
            return count_tokens_approximately
        if not hasattr(request.model, "get_num_tokens_from_messages"):
            warn_ignored("token_count_method='model'", "this model cannot count tokens, so they are estimated")
        return to_count_function(request.model)
