"""Who is shown a question that a server asks while a call is open. All on the background loop.

A question that comes on a call's own HTTP stream is linked to that call. Over stdio, SSE and HTTP's standalone stream
it is not, and could be from any call that the server had not replied to (`askers.py`). There is one rule:

    A question is shown if all the calls that it could be from are one thread's. Otherwise it is cancelled at once.

A run pauses only when all of its calls have paused or ended. So all of the thread's open calls wait for a question that
is not linked, under one interrupt id. The answer goes to the question with that id, whichever call brings it.
"""

from __future__ import annotations

import asyncio
from functools import partial
from typing import TYPE_CHECKING

from toolbind.integrations.mcp.askers import Askers
from toolbind.integrations.mcp.delivery import on_refused_answer
from toolbind.integrations.mcp.open_calls import Asked, Caller, OpenCall, current_call, paused_calls
from toolbind.integrations.mcp.questions import NEEDS_A_CHECKPOINTER, quote, read_request

if TYPE_CHECKING:
    from mcp.client import ClientRequestContext
    from mcp.types import ElicitRequestParams, ElicitResult, ErrorData

_GOODBYE_SECONDS = 2

_KEY = "input"  # Only the newer form names its requests
_NOBODY_TO_ASK = (
    "The server asked the user {}. That was cancelled without asking them. {} "
    'With "elicitation": false in its settings, the server is told from the start that it cannot ask.'
)
_AMBIGUOUS = (
    "The server's question to the user was cancelled without asking them, since it may have belonged to another call "
    "that the server had not finished."
)
_TOO_LATE = "The server had stopped waiting for the user's answer to {}, and did not get it."


class OpenCalls:
    """Those of one session."""

    def __init__(self) -> None:
        self._calls: list[OpenCall[object]] = []
        self._questions: list[Asked] = []  # Those that calls wait for

    def __len__(self) -> int:
        return len(self._calls)

    def add(self, call: OpenCall[object]) -> None:
        self._calls.append(call)
        call.task.add_done_callback(partial(self._on_end, call))
        for asked in self._questions:  # A server that takes one call at a time would keep this one from ending
            if _must_wait(call, asked):
                call.wait_for(asked)

    def _on_end(self, call: OpenCall[object], task: asyncio.Task[object]) -> None:
        self._calls.remove(call)
        for asked in call.open_questions:
            if all(each.task.done() for each in asked.candidates):
                asked.respond({"action": "cancel"})
                _note_too_late(asked)

    async def cancel_questions(self) -> None:
        """Before the session closes, so that the server stops waiting, and can end its calls."""
        await _abandon([call for call in self._calls if call.id in paused_calls])

    async def cancel_superseded(self, caller: Caller) -> None:
        """New input has dropped the questions of the thread's earlier turns. They could block the server."""
        own = [call for call in self._calls if _thread_of(call) == caller.thread]
        await _abandon([call for call in own if call.id in paused_calls and call.caller != caller])

    async def on_question(
        self, askers: Askers, context: ClientRequestContext, params: ElicitRequestParams
    ) -> ElicitResult | ErrorData:
        """The SDK's callback. It is cancelled if the server withdraws the question, or the session ends."""
        from mcp.types import INVALID_REQUEST, ElicitResult, ErrorData

        at_work = askers.take(context.request_id)
        linked_call = current_call.get()
        candidates = [linked_call] if linked_call else at_work or []
        asked = Asked(read_request(_KEY, params), candidates, is_linked=linked_call is not None)
        for call in candidates:
            call.was_asked = True
            call.is_in_doubt |= len(candidates) > 1
        on_refused_answer.set(partial(_fail_calls, asked))

        threads = set(map(_thread_of, candidates))
        if threads == {None}:
            _remark(asked, _NOBODY_TO_ASK.format(quote(asked.request), NEEDS_A_CHECKPOINTER))
            if at_work is not None:  # Told that it may ask, it would take "cancel" for the user's wish to stop
                return ErrorData(code=INVALID_REQUEST, message="Elicitation not supported")
        elif len(threads) == 1 and not all(call.task.done() for call in candidates):
            return ElicitResult.model_validate(await self._show(asked))
        else:
            _remark(asked, _AMBIGUOUS)
        return ElicitResult(action="cancel")  # "decline" would say that the user chose so

    async def _show(self, asked: Asked) -> object:
        self._questions.append(asked)
        try:
            with asked.stopped_clocks:
                for call in self._calls:
                    if _must_wait(call, asked):
                        call.wait_for(asked)
                return await asked.response
        finally:
            self._questions.remove(asked)
            if asked.response.cancelled():
                _note_too_late(asked)


def _thread_of(call: OpenCall[object]) -> str | None:
    if call.caller is None:
        return None
    return call.caller.thread


def _must_wait(call: OpenCall[object], asked: Asked) -> bool:
    if asked.is_linked:
        return call in asked.candidates
    return call.caller is not None and _thread_of(call) == _thread_of(asked.candidates[0])


async def _abandon(calls: list[OpenCall[object]]) -> None:
    for call in calls:
        call.abandon()
    if calls:
        await asyncio.wait([call.task for call in calls], timeout=_GOODBYE_SECONDS)


def _remark(asked: Asked, text: str) -> None:
    for call in asked.candidates:
        call.remark(text)


def _note_too_late(asked: Asked) -> None:
    _remark(asked, _TOO_LATE.format(quote(asked.request)))
    for call in asked.candidates:
        call.is_in_doubt = True
        call.why_answer_was_lost = "It had ended before the answer came."


def _fail_calls(asked: Asked, http_failure: str) -> None:
    """The SDK does not send an answer again, so the server would wait for it until the call timed out."""
    reason = f"Sending the answer to its question failed: {http_failure}."
    for call in asked.candidates:
        call.why_answer_was_lost = reason
        call.remark(reason)
        call.clock.expire()
