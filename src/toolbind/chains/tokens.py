"""Counting the tokens of a conversation."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple, Protocol, TypeAlias, cast

from toolbind.messages.cache import Key
from toolbind.messages.convert import ModelInput, convert_to_messages, role_of
from toolbind.messages.prefix import derive_each
from toolbind.messages.types import BaseMessage
from toolbind.tools.convert import ToolOrSchema, convert_to_openai_tool
from toolbind.util.functions import parameters_of

_MAX_USAGE_SCALE = 1.25


class _Size(NamedTuple):
    """Of one message. Programs count a whole conversation at every turn, so a message keeps it."""

    characters: int  # Without its name
    images: int
    name_length: int
    reported_tokens: int  # By the provider, for the conversation up to here


_SIZE: Key[_Size] = Key("size")


class CountingModel(Protocol):
    """A model that has its own tokenizer."""

    @property
    def get_num_tokens_from_messages(self) -> Callable[..., int]: ...


class ChatModel(Protocol):
    """Any other model. Its tokens are counted approximately."""

    @property
    def bind_tools(self) -> Callable[..., object]: ...


CountTokens: TypeAlias = Callable[[list[BaseMessage]], int]
TokenCounter: TypeAlias = (
    Literal["approximate"] | CountTokens | Callable[[BaseMessage], int] | CountingModel | ChatModel
)


def to_count_function(counter: TokenCounter) -> CountTokens:
    """Whatever is given as `token_counter=`, as a function of a list of messages."""
    own_count: CountTokens | None = getattr(counter, "get_num_tokens_from_messages", None)
    if own_count is not None:
        return own_count
    if counter == "approximate" or hasattr(counter, "bind_tools"):
        return count_tokens_approximately
    if not callable(counter):
        raise ValueError(f"token_counter must be a function, a model or 'approximate', not {counter!r}.")
    if _takes_one_message(counter):
        count_one = cast(Callable[[BaseMessage], int], counter)
        return lambda messages: sum(map(count_one, messages))
    return cast(CountTokens, counter)


def _takes_one_message(function: Callable[..., int]) -> bool:
    """Only the annotation of its first parameter can tell."""
    first = next(iter(parameters_of(function).values()), None)
    if first is None:
        return False
    hint = getattr(first.annotation, "__forward_arg__", first.annotation)  # A name that only a type checker sees
    return hint in (BaseMessage, "BaseMessage")


def count_tokens_approximately(
    messages: ModelInput,
    *,
    chars_per_token: float = 4.0,
    extra_tokens_per_message: float = 3.0,
    count_name: bool = True,
    tokens_per_image: int = 85,
    use_usage_metadata_scaling: bool = False,
    tools: Sequence[ToolOrSchema] | None = None,
) -> int:
    """An estimate from the number of characters.

    With `use_usage_metadata_scaling`, the latest usage that a provider reported may raise it by up to a quarter.
    """
    total: float = math.ceil(_characters_of_tools(tools or ()) / chars_per_token)
    scale = 1.0
    for characters, images, name_length, reported in derive_each(convert_to_messages(messages), _SIZE, _size_of):
        if count_name:
            characters += name_length
        total += images * tokens_per_image
        total += math.ceil(characters / chars_per_token) + extra_tokens_per_message
        if use_usage_metadata_scaling and reported and total:
            scale = min(_MAX_USAGE_SCALE, max(1.0, reported / total))
    return math.ceil(total * scale)


def _characters_of_tools(tools: Sequence[ToolOrSchema]) -> int:
    characters = 0
    for tool in tools:
        if not isinstance(tool, dict):
            tool = convert_to_openai_tool(tool)
        characters += len(json.dumps(tool))
    return characters


def _size_of(message: BaseMessage) -> _Size:
    usage = vars(message).get("usage_metadata") or {}
    return _Size(*_measure(message), len(message.name or ""), usage.get("total_tokens", 0))


def _measure(message: BaseMessage) -> tuple[int, int]:
    """How many characters a message has, without its name, and how many images."""
    fields = vars(message)
    characters = len(role_of(message)) + len(message.text) + len(fields.get("tool_call_id") or "")
    if fields.get("tool_calls"):
        characters += len(repr(fields["tool_calls"]))
    if isinstance(message.content, str):
        return characters, 0
    images = 0
    for part in message.content:
        if isinstance(part, str) or part.get("type") == "text":
            continue  # Already counted, in `message.text`
        if part.get("type") in ("image", "image_url"):
            images += 1
        else:
            characters += len(repr(part))
    return characters, images
