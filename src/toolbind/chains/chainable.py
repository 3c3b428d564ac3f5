"""Lets a function of messages be called at once, or stand as a step in a chain."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, wraps
from typing import Concatenate, ParamSpec, Protocol, cast, overload

from toolbind.messages.convert import ModelInput, convert_to_messages
from toolbind.messages.types import BaseMessage
from toolbind.runtime.runnable import Runnable, RunnableLambda

Options = ParamSpec("Options")


class Chainable(Protocol[Options]):
    """Given messages, it returns messages. Given only options, it returns a runnable that takes the messages later."""

    @overload
    def __call__(self, messages: ModelInput, *args: Options.args, **kwargs: Options.kwargs) -> list[BaseMessage]: ...
    @overload
    def __call__(
        self, messages: None = None, *args: Options.args, **kwargs: Options.kwargs
    ) -> Runnable[ModelInput, list[BaseMessage]]: ...


def chainable(function: Callable[Concatenate[list[BaseMessage], Options], list[BaseMessage]]) -> Chainable[Options]:
    @wraps(function)
    def call_or_defer(messages: object = None, *args: Options.args, **options: Options.kwargs) -> object:
        if messages is None:
            return RunnableLambda(partial(call_or_defer, **options), name=function.__name__)
        return function(convert_to_messages(messages), *args, **options)

    return cast(Chainable[Options], call_or_defer)
