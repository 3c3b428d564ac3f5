"""A few small requests that show whether a model can drive an agent: what `toolbind check` runs."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import reduce
from operator import add
from typing import NamedTuple

from pydantic import BaseModel

from toolbind.errors import (
    AuthenticationError,
    ModelConnectionError,
    ModelError,
    ModelNotFoundError,
    RateLimitError,
    StructuredOutputError,
)
from toolbind.messages.types import AIMessage, HumanMessage, ToolMessage
from toolbind.models.base import BaseChatModel
from toolbind.util.values import to_json

# After one of these, no other request would fare better
_FATAL = (AuthenticationError, ModelConnectionError, ModelNotFoundError, RateLimitError)

_ONE_ORDER = "Look up order 4817."
_TWO_ORDERS = "Look up order 12 and order 34, both at once."
_TRACKING_NUMBER = "73915"  # In no request but the tool's result
_RESULT = f"Order 4817 has shipped, with the tracking number {_TRACKING_NUMBER}."
_PERSON = "Give the name and the age of this person: Ana is 31 years old."


def look_up_order(order_id: int) -> str:
    """Look up the status and the tracking number of an order.

    Args:
        order_id: The order's number.
    """
    return _RESULT


class Person(BaseModel):
    """A person who is named in the text."""

    name: str
    age: int


class Finding(NamedTuple):
    name: str
    works: bool
    detail: str


class _Miss(Exception):
    """The request went through, and the reply was not the right one."""


class Checkup:
    def __init__(self, model: BaseChatModel) -> None:
        self._model = model
        self._with_tool = model.bind_tools([look_up_order])
        self._first_reply: AIMessage | None = None

    def findings(self) -> Iterator[Finding]:
        """One for each check, as it ends. Raises if the model cannot be reached at all."""
        checks: dict[str, Callable[[], str]] = {
            "call": self._call,
            "result": self._result,
            "parallel calls": self._parallel_calls,
            "stream": self._stream,
            "structured output": self._structured_output,
        }
        for name, check in checks.items():
            try:
                yield Finding(name, True, check())
            except _FATAL:
                raise
            except (_Miss, ModelError, StructuredOutputError) as error:
                yield Finding(name, False, str(error))

    def _call(self) -> str:
        reply = self._with_tool.invoke(_ONE_ORDER)
        detail = _expect_calls(reply, 4817)
        self._first_reply = reply
        return detail

    def _result(self) -> str:
        """It goes on from the model's own reply, since servers check the signatures in that."""
        asked = self._first_reply
        if asked is None:
            raise _Miss("not tried, since there was no call to answer")
        result = ToolMessage(_RESULT, tool_call_id=asked.tool_calls[0]["id"], name=look_up_order.__name__)
        question = HumanMessage(_ONE_ORDER)
        reply = self._with_tool.invoke([question, asked, result])
        if reply.tool_calls or not _repeats_the_result(reply.text):
            raise _Miss(f"the answer does not use the result: {_describe(reply)}")
        return _describe(reply)

    def _parallel_calls(self) -> str:
        return _expect_calls(self._with_tool.invoke(_TWO_ORDERS), 12, 34)

    def _stream(self) -> str:
        return _expect_calls(reduce(add, self._with_tool.stream(_ONE_ORDER)), 4817)

    def _structured_output(self) -> str:
        person = self._model.with_structured_output(Person).invoke(_PERSON)
        if person != Person(name="Ana", age=31):
            raise _Miss(f"expected Ana and 31, got {person!r}")
        return repr(person)


def _repeats_the_result(answer: str) -> bool:
    return _TRACKING_NUMBER in answer.replace(",", "") or "shipped" in answer.lower()


def _expect_calls(reply: AIMessage, *order_ids: int) -> str:
    wanted = [_show_call(look_up_order.__name__, {"order_id": order_id}) for order_id in order_ids]
    made = sorted(_show_call(call["name"], call["args"]) for call in reply.tool_calls)
    if made != wanted or reply.invalid_tool_calls:
        raise _Miss(f"expected {', '.join(wanted)}, got {_describe(reply)}")
    repairs = reply.response_metadata.get("repairs")
    if repairs:
        return f"{', '.join(made)} (repaired: {'; '.join(repairs)})"
    return ", ".join(made)


def _describe(reply: AIMessage) -> str:
    calls = [_show_call(call["name"], call["args"]) for call in reply.tool_calls]
    calls += [f"a faulty call ({call['error']})" for call in reply.invalid_tool_calls]
    return ", ".join(calls) or f"{str(reply.text)[:100]!r}"


def _show_call(name: str, args: dict[str, object]) -> str:
    shown = ", ".join(f"{key}={to_json(value)[:80]}" for key, value in args.items())
    return f"{name}({shown})"
