"""A call that is open on the background loop, and the questions that it waits for.

In the protocol's older form a server asks by a request of its own, and the call stays open until it has the answer.
So each call is a task that outlives the run which began it. The run pauses, and a later one finds the call by its id.
`placement.py` decides which calls wait for a question.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Coroutine
from contextlib import ExitStack
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cached_property
from typing import Generic, NamedTuple, TypeAlias, TypeVar

from toolbind.integrations.mcp.clock import Clock
from toolbind.integrations.mcp.questions import Pause, Question, Responses, new_question
from toolbind.util.values import JsonObject

T_co = TypeVar("T_co", covariant=True)
_Work: TypeAlias = Callable[["OpenCall[object]"], Coroutine[object, object, T_co]]

HOLD_SECONDS = 24 * 3600  # How long a call stays open for an answer
GRACE_SECONDS = 1  # For a call that may not have asked to end first. If it pauses, a restart loses its result

current_call: ContextVar[OpenCall[object] | None] = ContextVar("toolbind_mcp_call", default=None)

paused_calls: dict[str, OpenCall[object]] = {}  # By id, for any client of this process to find
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=paused_calls.clear)


class Caller(NamedTuple):
    """A run that can pause for a call's questions."""

    thread: str  # Differs between two checkpointers, even where their threads have one id
    turn: int  # Changes with each new input to the thread


@dataclass(eq=False)
class Asked:
    """A question that the server waits on."""

    request: JsonObject
    candidates: list[OpenCall[object]]  # The calls that it could be from, when it came
    is_linked: bool  # The transport said which call it is from
    response: asyncio.Future[JsonObject] = field(default_factory=asyncio.Future)
    stopped_clocks: ExitStack = field(default_factory=ExitStack)

    @cached_property
    def question(self) -> Question:
        """Made when it is first shown, so that it does not name the calls that have their results by then."""
        calls = [call for call in self.candidates if not call.has_result] or self.candidates
        tool_name = " or ".join(dict.fromkeys(call.name for call in calls))
        return new_question(tool_name, [self.request])

    def respond(self, response: JsonObject) -> None:
        if not self.response.done():
            self.response.set_result(response)


class OpenCall(Generic[T_co]):
    """Without a `caller`, nobody can answer its questions."""

    def __init__(self, work: _Work[T_co], name: str, caller: Caller | None) -> None:
        self.id = os.urandom(16).hex()
        self.name = name
        self.caller = caller
        self.clock = Clock()
        self.remarks: list[str] = []  # For the model: what became of questions that the user did not answer
        self.was_asked = False
        self.is_in_doubt = False  # It may have asked a question that is not on record as its own
        self.why_answer_was_lost = ""
        self._questions: list[Asked] = []
        self._shown: Asked | None = None
        self._has_news = asyncio.Event()
        self._expiry: asyncio.TimerHandle | None = None
        self.task = asyncio.create_task(self._run(work))
        self.task.add_done_callback(self._on_end)

    @property
    def has_result(self) -> bool:
        return self.task.done() and not self.task.cancelled() and self.task.exception() is None

    @property
    def open_questions(self) -> list[Asked]:
        return [asked for asked in self._questions if not asked.response.done()]

    async def _run(self, work: _Work[T_co]) -> T_co:
        current_call.set(self)
        return await work(self)

    def _on_end(self, task: asyncio.Task[object]) -> None:
        self._has_news.set()
        if not task.cancelled():
            task.exception()  # Keeps asyncio from logging the error of a call that nobody resumes

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)

    def wait_for(self, asked: Asked) -> None:
        self._questions.append(asked)
        asked.stopped_clocks.enter_context(self.clock.stopped(HOLD_SECONDS))
        self._has_news.set()

    async def next_pause(self) -> Pause | None:
        """Wait until the call has a question to show, or has ended. To cancel this is to cancel the call."""
        try:
            while not self.task.done():
                self._has_news.clear()
                if not self.open_questions:
                    await self._has_news.wait()
                    continue
                asked = self.open_questions[0]
                if asked.candidates != [self]:
                    await asyncio.wait([self.task], timeout=GRACE_SECONDS)
                if not self.task.done() and not asked.response.done():
                    return self._pause_at(asked)
        except asyncio.CancelledError:
            self.task.cancel()
            raise
        return None

    def _pause_at(self, asked: Asked) -> Pause:
        self._shown = asked
        paused_calls[self.id] = self
        self._expiry = asyncio.get_running_loop().call_later(HOLD_SECONDS, self._give_up)
        is_own = asked.candidates == [self] and not self.is_in_doubt
        return {"question": asked.question, "is_own": is_own, "request_state": None, "open_call": self.id}

    def resume(self, question_id: str, responses: Responses) -> None:
        """The answer goes to the question with that id, or nowhere."""
        self._forget()
        if self._shown is not None and self._shown.question["id"] == question_id:
            self._shown.respond(responses[self._shown.request["key"]])

    def abandon(self) -> None:
        """Nobody will answer, so the server is told to stop waiting. The call may still run to its end."""
        self._forget()
        self.caller = None
        for asked in self.open_questions:
            asked.respond({"action": "cancel"})

    def _forget(self) -> None:
        paused_calls.pop(self.id, None)
        if self._expiry is not None:
            self._expiry.cancel()

    def _give_up(self) -> None:
        self._forget()
        self.task.cancel()
