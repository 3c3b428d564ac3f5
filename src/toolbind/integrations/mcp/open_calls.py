"""The calls that a session has open, and which of them a server's question belongs to. All on the background loop.

In the protocol's older form a server asks by a request of its own, and the call stays open until it has the answer.
So each call is a task that outlives the run which began it. The run pauses, and a later one finds the call by its id.

Over streamable HTTP a question comes on its call's own stream. Over stdio and SSE nothing links the two, and it could
be from any call that was running when it came. It then waits until the other calls have ended or have asked too.
Calls that still cannot be told apart pause together, and go on once all of their questions are answered. An answer
goes to its question and not to a call, so it cannot go astray. A question is never shown to a thread that it may not
belong to.
"""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import Callable, Coroutine, Mapping
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Generic, TypeAlias, TypeVar

from toolbind.integrations.mcp.clock import Clock
from toolbind.integrations.mcp.questions import Pause, Question, Responses, new_question, quote, read_request
from toolbind.util.values import JsonObject

if TYPE_CHECKING:
    from mcp.types import ElicitRequestParams, ElicitResult

T_co = TypeVar("T_co", covariant=True)
_Work: TypeAlias = Callable[["OpenCall[object]"], Coroutine[object, object, T_co]]

HOLD_SECONDS = 24 * 3600  # How long a call stays open for an answer
PATIENCE_SECONDS = 5  # For other calls to end. A server that takes one call at a time would never end them

_GOODBYE_SECONDS = 2

_KEY = "input"  # Only the newer form names its requests
_NOBODY_TO_ASK = (
    "The server asked the user {}. That was cancelled without asking them, since only a whole tool call in a graph "
    "with a checkpointer can wait for an answer."
)
_AMBIGUOUS = (
    "The server's question to the user was cancelled without asking them, since it may have belonged to another call "
    "that ran at the same time."
)
_TOO_LATE = "The server had stopped waiting for the user's answer to {}, and did not get it."

_current_call: ContextVar[OpenCall[object] | None] = ContextVar("toolbind_mcp_call", default=None)

paused_calls: dict[str, OpenCall[object]] = {}  # By id, for any client of this process to find
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=paused_calls.clear)


@dataclass(eq=False)
class _Asked:
    """A question that the server waits on."""

    request: JsonObject
    candidates: list[OpenCall[object]]  # Before it is placed, the calls that it may be from. Then, those that paused
    response: asyncio.Future[JsonObject]
    is_overdue: bool = False
    stopped_clocks: ExitStack = field(default_factory=ExitStack)


class OpenCall(Generic[T_co]):
    """`thread` is the id of the thread that can pause for the call's questions. Without one they are cancelled."""

    def __init__(self, work: _Work[T_co], name: str, thread: str | None) -> None:
        self.id = os.urandom(16).hex()
        self.name = name
        self.thread = thread
        self.clock = Clock()
        self.remarks: list[str] = []  # For the model: what became of questions that the user did not answer
        self.was_asked = False
        self.missed_answer = False  # A question ended while the user had it
        self.waits_for: dict[str, _Asked] = {}  # By question id
        self._pauses: deque[list[Question]] = deque()
        self._has_news = asyncio.Event()
        self._expiry: asyncio.TimerHandle | None = None
        self.task = asyncio.create_task(self._run(work))
        self.task.add_done_callback(self._on_end)

    async def _run(self, work: _Work[T_co]) -> T_co:
        _current_call.set(self)
        return await work(self)

    def _on_end(self, task: asyncio.Task[object]) -> None:
        self._has_news.set()
        if _has_failed(task):  # Also keeps asyncio from logging the error of a call that nobody resumes
            self._pauses.clear()

    async def next_pause(self) -> Pause | None:
        """Wait until the call asks something, or has ended. To cancel this is to cancel the call."""
        while not self.task.done():
            while self._pauses:
                questions = self._pauses.popleft()
                if any(question["id"] in self.waits_for for question in questions):
                    self._keep()
                    return {"questions": questions, "request_state": None, "open_call": self.id}
            self._has_news.clear()
            try:
                await self._has_news.wait()
            except asyncio.CancelledError:
                self.task.cancel()
                raise
        return None

    def pause(self, questions: list[Question]) -> None:
        self._pauses.append(questions)
        self._has_news.set()

    def resume(self, answers: Mapping[str, Responses]) -> None:
        """`answers` is by question id."""
        self._forget()
        for question_id, responses in answers.items():
            asked = self.waits_for.get(question_id)
            if asked is not None and not asked.response.done():
                asked.response.set_result(responses[_KEY])

    def _keep(self) -> None:
        paused_calls[self.id] = self
        self._expiry = asyncio.get_running_loop().call_later(HOLD_SECONDS, self._give_up)

    def _forget(self) -> None:
        paused_calls.pop(self.id, None)
        if self._expiry is not None:
            self._expiry.cancel()

    def _give_up(self) -> None:
        self._forget()
        self.task.cancel()


class OpenCalls:
    """Those of one session."""

    def __init__(self) -> None:
        self._calls: list[OpenCall[object]] = []
        self._unplaced: list[_Asked] = []

    def __len__(self) -> int:
        return len(self._calls)

    def add(self, call: OpenCall[object]) -> None:
        self._calls.append(call)
        call.task.add_done_callback(partial(self._on_end, call))

    async def cancel_questions(self) -> None:
        """Before the session closes, so that the server stops waiting, and can end its calls."""
        paused = [call for call in self._calls if call.id in paused_calls]
        for call in paused:
            call.resume({question_id: {_KEY: {"action": "cancel"}} for question_id in call.waits_for})
        if paused:
            await asyncio.wait([call.task for call in paused], timeout=_GOODBYE_SECONDS)

    async def on_question(self, context: object, params: ElicitRequestParams) -> ElicitResult:
        """The SDK's callback. It is cancelled if the server withdraws the question, or the session ends."""
        from mcp.types import ElicitResult

        loop = asyncio.get_running_loop()
        own_call = _current_call.get()
        candidates = [own_call] if own_call in self._calls else _likeliest(self._calls)
        asked = _Asked(read_request(_KEY, params), candidates, loop.create_future())
        for call in candidates:
            call.was_asked = True
        self._unplaced.append(asked)
        patience = loop.call_later(PATIENCE_SECONDS, self._lose_patience, asked)
        try:
            self._place_all()
            return ElicitResult.model_validate(await asked.response)
        finally:
            patience.cancel()
            self._close(asked)

    def _lose_patience(self, asked: _Asked) -> None:
        asked.is_overdue = True
        self._place_all()

    def _close(self, asked: _Asked) -> None:
        asked.stopped_clocks.close()
        if asked in self._unplaced:
            self._unplaced.remove(asked)
        for call in asked.candidates:
            others = {key: each for key, each in call.waits_for.items() if each is not asked}
            if len(others) < len(call.waits_for) and asked.response.cancelled():
                _miss(call, asked)
            call.waits_for = others
        self._place_all()

    def _on_end(self, call: OpenCall[object], task: asyncio.Task[object]) -> None:
        self._calls.remove(call)
        if _has_failed(task):  # The server may still be at work on it, so its question must not fall to another call
            self._refuse([each for each in self._unplaced if call in each.candidates], _AMBIGUOUS)
        for asked in call.waits_for.values():
            if not asked.response.done() and not _likeliest(asked.candidates):
                asked.response.set_result({"action": "cancel"})
                _miss(call, asked)
        self._place_all()

    def _place_all(self) -> None:
        while any(map(self._place, self._unplaced.copy())):  # To place one question may rule a call out for another
            pass

    def _place(self, asked: _Asked) -> bool:
        calls = _likeliest(asked.candidates)
        threads = {call.thread for call in calls}
        rivals = [each for each in self._unplaced if set(_likeliest(each.candidates)) <= set(calls)]
        have_all_asked = len(rivals) >= len(calls)
        if threads <= {None}:
            self._refuse([asked], _NOBODY_TO_ASK.format(quote(asked.request)))
        elif len(threads) == 1 and (have_all_asked or asked.is_overdue):
            self._pause(calls, rivals)
        elif have_all_asked:
            self._refuse(rivals, _AMBIGUOUS)
        else:
            return False
        return True

    def _pause(self, calls: list[OpenCall[object]], group: list[_Asked]) -> None:
        tool_name = " or ".join(dict.fromkeys(call.name for call in calls))
        questions = [new_question(tool_name, [asked.request]) for asked in group]
        for question, asked in zip(questions, group, strict=True):
            self._unplaced.remove(asked)
            asked.candidates = calls
            for call in calls:
                call.waits_for[question["id"]] = asked
                asked.stopped_clocks.enter_context(call.clock.stopped(HOLD_SECONDS))
        for position, call in enumerate(calls):
            call.pause(questions[position:] + questions[:position])

    def _refuse(self, group: list[_Asked], remark: str) -> None:
        """As "cancel", since "decline" would say that the user chose so."""
        for asked in group:
            self._unplaced.remove(asked)
            if not asked.response.done():
                asked.response.set_result({"action": "cancel"})
            for call in _likeliest(asked.candidates):
                if remark not in call.remarks:
                    call.remarks.append(remark)


def _likeliest(calls: list[OpenCall[object]]) -> list[OpenCall[object]]:
    """Of the calls that a question may be from. One that waits for an answer seldom asks again meanwhile."""
    unfinished = [call for call in calls if not call.task.done()]
    running = [call for call in unfinished if not call.waits_for]
    return running or unfinished


def _miss(call: OpenCall[object], asked: _Asked) -> None:
    call.missed_answer = True
    call.remarks.append(_TOO_LATE.format(quote(asked.request)))


def _has_failed(task: asyncio.Task[object]) -> bool:
    return task.cancelled() or task.exception() is not None
