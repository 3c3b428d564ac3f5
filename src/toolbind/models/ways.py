"""The ways to ask for structured output, and the fall from one to the next. Models and agents share them."""

from __future__ import annotations

import re
from collections.abc import Awaitable, Callable, Sequence
from contextvars import ContextVar
from typing import Generic, Literal, TypeAlias, TypeVar

from toolbind.errors import ModelError
from toolbind.messages.types import AIMessage

# The provider's output schema, a call that the model must make, and one that it is free to make
Way: TypeAlias = Literal["native", "forced_call", "free_call"]
Bound = TypeVar("Bound")

BY_CALL: tuple[Way, ...] = ("forced_call", "free_call")
ALL_WAYS: tuple[Way, ...] = ("native", *BY_CALL)

# Whether the request's `tool_choice` is ours. The program did not give that one, so it gets no warning about it
is_forcing_a_call: ContextVar[bool] = ContextVar("is_forcing_a_call", default=False)

_REFUSALS = re.compile(
    "response.?format|json.?schema|output.(config|format)|text.format|response.mime.type|too complex|compiled grammar"
    "|tool.choice",
    re.IGNORECASE,
)


class Ways(Generic[Bound]):
    """Tries the ways from the strongest down, and keeps to the first that the server takes.

    `bind` makes the model for a way. The first is made at once, so that a faulty tool or schema fails early.
    """

    def __init__(self, ways: Sequence[Way], bind: Callable[[Way], Bound]) -> None:
        self._ways = ways
        self._bind = bind
        self._current = (0, bind(ways[0]))  # One value, since threads share it

    async def ask(self, send: Callable[[Bound], Awaitable[AIMessage]]) -> tuple[Bound, AIMessage]:
        """The reply, and the binding that got it."""
        place, bound = self._current
        while True:
            try:
                if self._ways[place] == "forced_call":
                    reply = await _send_forced(send, bound)
                else:
                    reply = await send(bound)
            except ModelError as error:
                place += 1
                if place == len(self._ways) or not _refuses_way(error):
                    raise
                bound = self._bind(self._ways[place])
            else:
                self._current = (place, bound)
                return bound, reply


async def _send_forced(send: Callable[[Bound], Awaitable[AIMessage]], bound: Bound) -> AIMessage:
    token = is_forcing_a_call.set(True)
    try:
        return await send(bound)
    finally:
        is_forcing_a_call.reset(token)


def _refuses_way(error: ModelError) -> bool:
    """Whether the server rejected an output schema or a forced tool, so that a weaker way of asking may work."""
    return error.status in (400, 422) and _REFUSALS.search(str(error)) is not None
