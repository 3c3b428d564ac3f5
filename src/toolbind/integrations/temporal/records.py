"""What a client asks of a worker, and what the worker answers.

These are stored in the relay's tables, and the other side may be an older or a newer toolbind. So the keys must stay.
"""

from __future__ import annotations

from typing import TypedDict

from toolbind.control import Interrupt
from toolbind.engine.program import NodeNames
from toolbind.engine.stream import Mode
from toolbind.integrations.temporal.wire import Wire
from toolbind.runtime.config import RunnableConfig


class RequestOptions(TypedDict, total=False):
    """Those keywords of `invoke` or `stream` that the caller gave."""

    context: object
    interrupt_before: NodeNames
    interrupt_after: NodeNames
    durability: str | None  # Has no effect: every step is recorded before the next


class Request(TypedDict):
    input: object
    config: RunnableConfig
    modes: list[Mode]  # Empty if the caller wants a result and no events
    subgraphs: bool
    options: RequestOptions


class Outcome(TypedDict, total=False):
    """A run that failed has only `error`. A streamed run that succeeded has nothing, since its events said it all."""

    output: object
    interrupts: list[Interrupt]
    error: BaseException


def encode_request(request: Request) -> str:
    return Wire().dumps(request, "The input, config or context")


def decode_request(text: str) -> Request:
    request: Request = Wire().loads(text)
    return request


def encode_outcome(outcome: Outcome) -> str:
    if "error" in outcome:
        return Wire().dumps(outcome, "The error")
    return Wire().dumps(outcome, "The result")


def decode_outcome(text: str) -> Outcome:
    outcome: Outcome = Wire().loads(text)
    return outcome
