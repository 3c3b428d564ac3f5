"""`trim_messages`: as much of a conversation as fits a number of tokens, without parting a call from its result."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias, TypeVar

from toolbind.chains.chainable import chainable
from toolbind.chains.selection import MessageTypes, callers_of, has_type
from toolbind.chains.tokens import CountTokens, TokenCounter, to_count_function
from toolbind.messages.types import BaseMessage

T = TypeVar("T")
SplitText: TypeAlias = Callable[[str], list[str]]


class TextSplitter(Protocol):
    def split_text(self, text: str, /) -> list[str]: ...


@chainable
def trim_messages(
    messages: list[BaseMessage],
    *,
    max_tokens: int,
    token_counter: TokenCounter = "approximate",
    strategy: Literal["first", "last"] = "last",
    allow_partial: bool = False,
    end_on: MessageTypes = None,
    start_on: MessageTypes = None,
    include_system: bool = False,
    text_splitter: SplitText | TextSplitter | None = None,
) -> list[BaseMessage]:
    """The first or last messages that fit `max_tokens`. A call and its results stay or go together."""
    if strategy not in ("first", "last"):
        raise ValueError(f"strategy must be 'first' or 'last', not {strategy!r}.")
    if strategy == "first" and (start_on or include_system):
        raise ValueError("start_on and include_system work only with strategy='last'.")
    split = None
    if allow_partial:
        split = _to_split_function(text_splitter)
    budget = _Budget(max_tokens, to_count_function(token_counter), split, from_end=strategy == "last")
    if strategy == "first":
        return _keep_first(messages, budget, end_on)
    return _keep_last(messages, budget, start_on, end_on, include_system)


class _Budget(NamedTuple):
    """How many tokens may be kept, and from which end. With `split`, the last message taken may be cut short."""

    max_tokens: int
    count_tokens: CountTokens
    split: SplitText | None
    from_end: bool

    def take(self, messages: list[BaseMessage]) -> list[BaseMessage]:
        """As many messages as fit, and then as much of the next one."""
        kept = self._most_that_fit(messages, list)
        if self.split is None or len(kept) == len(messages):
            return kept
        if self.from_end:
            following = messages[-len(kept) - 1]
        else:
            following = messages[len(kept)]
        if isinstance(following.content, str):
            pieces = self.split(following.content)
        else:
            pieces = following.content
        pieces = self._most_that_fit(pieces, lambda some: self._with_partial(kept, following, some))
        if not pieces:
            return kept
        return self._with_partial(kept, following, pieces)

    def _most_that_fit(self, items: list[T], to_messages: Callable[[list[T]], list[BaseMessage]]) -> list[T]:
        """A binary search, since each count may run a tokenizer over the whole conversation."""

        def is_too_many(size: int) -> bool:
            return self.count_tokens(to_messages(self._slice(items, size))) > self.max_tokens

        sizes = range(1, len(items) + 1)
        return self._slice(items, bisect_right(sizes, False, key=is_too_many))

    def _slice(self, items: list[T], size: int) -> list[T]:
        if self.from_end:
            return items[len(items) - size :]
        return items[:size]

    def _with_partial(self, kept: list[BaseMessage], message: BaseMessage, pieces: list[str]) -> list[BaseMessage]:
        """The kept messages, and beside them `message` with only these pieces of its content."""
        if isinstance(message.content, str):
            partial = message.model_copy(update={"content": "".join(pieces)})
        else:
            partial = message.model_copy(update={"content": pieces})
        if self.from_end:
            return [partial, *kept]
        return [*kept, partial]


def _keep_first(messages: list[BaseMessage], budget: _Budget, end_on: MessageTypes) -> list[BaseMessage]:
    kept = budget.take(messages)
    end = _last_allowed_end(messages, len(kept), _forbidden_cuts(messages), end_on)
    return kept[:end]


def _keep_last(
    messages: list[BaseMessage], budget: _Budget, start_on: MessageTypes, end_on: MessageTypes, include_system: bool
) -> list[BaseMessage]:
    forbidden = _forbidden_cuts(messages)
    end = _last_allowed_end(messages, len(messages), forbidden, end_on)
    system = []
    if include_system and end and messages[0].type == "system":
        system = messages[:1]
        budget = budget._replace(max_tokens=max(0, budget.max_tokens - budget.count_tokens(system)))
    kept = budget.take(messages[len(system) : end])
    start = end - len(kept)
    for offset, message in enumerate(kept):
        if start + offset not in forbidden and (not start_on or has_type(message, start_on)):
            return system + kept[offset:]
    return system


def _forbidden_cuts(messages: Sequence[BaseMessage]) -> set[int]:
    """The indexes before which a cut would part a call from its result."""
    forbidden: set[int] = set()
    for result, call in callers_of(messages).items():
        forbidden.update(range(call + 1, result + 1))
    return forbidden


def _last_allowed_end(messages: Sequence[BaseMessage], limit: int, forbidden: set[int], end_on: MessageTypes) -> int:
    for end in range(limit, 0, -1):
        if end not in forbidden and (not end_on or has_type(messages[end - 1], end_on)):
            return end
    return 0


def _to_split_function(splitter: SplitText | TextSplitter | None) -> SplitText:
    if not splitter:
        return _split_lines
    if hasattr(splitter, "split_text"):
        return splitter.split_text
    return splitter


def _split_lines(text: str) -> list[str]:
    return text.splitlines(keepends=True)
