"""The body of an MCP tool: one call, across the pauses for its server's questions.

A paused tool starts again from its first line, which here would send the call again. So before it pauses, the body
writes a note of how the call goes on, and on resume it goes on from there.

    newer protocol    The server has answered with its questions and a state. Both go in the note, and the state goes
                      back with the answers, from any process.
    older protocol    The call is still open, and the note has its id. Only this process can find it (`open_calls.py`).

A call that cannot go on has an unknown outcome, since the tool may have done something before it asked. If the tool is
idempotent it starts over. For as long as it repeats its questions in order, they get the answers that they had. That is
only for a question that no other call could have asked, then or now.
"""

from __future__ import annotations

from typing import NamedTuple, TypedDict, Unpack, cast

from toolbind.concurrency.drivers import Driver
from toolbind.control import GraphInterrupt
from toolbind.integrations.mcp.background import in_background
from toolbind.integrations.mcp.calls import Call, CallLostError, CallResult, continue_call, start_call
from toolbind.integrations.mcp.open_calls import Caller
from toolbind.integrations.mcp.questions import Pause, Question, Responses, to_interrupt, to_wire
from toolbind.journal.writer import Writer
from toolbind.runtime.scope import Scope, current_scope
from toolbind.util.values import JsonObject


class _Answered(TypedDict):
    requests: list[JsonObject]
    responses: Responses


class _Note(TypedDict, total=False):
    """Stored format. A call that asks nothing has no note."""

    pause: Pause
    answered: list[_Answered]  # The call's first questions, in order and with no gap
    is_continued: bool  # The answers to this pause may have reached the server


async def call_tool(driver: Driver, call: Call, *, idempotent: bool) -> CallResult:
    """Raises `GraphInterrupt` if the server asks something that the run can pause for."""
    scope = current_scope.get()
    ledger = scope.task.ledger if scope else None
    if scope is None or not isinstance(ledger, Writer) or not _can_pause(scope, ledger):
        return cast(CallResult, await in_background(driver, start_call(call)))
    call = call._replace(caller=_caller_of(ledger))
    key = scope.key_of(scope.claim("mcp"))
    return await _RecordedCall(driver, call, ledger, key, idempotent).run()


def _can_pause(scope: Scope, ledger: Writer) -> bool:
    """Not with plain arguments, as for approval: the guard does not record such calls, so a resume repeats them."""
    is_guarded = ledger.read(scope.key_of(scope.path)) is not None
    return is_guarded and not scope.is_in_background


def _caller_of(ledger: Writer) -> Caller:
    thread = ledger.thread
    with thread.lock:
        head = thread.heads.get("")
        turn = head.first.seq if head else 0
    return Caller(f"{thread.epoch} {thread.id}", turn)


class _RecordedCall(NamedTuple):
    driver: Driver
    call: Call
    ledger: Writer
    key: str
    idempotent: bool

    async def run(self) -> CallResult:
        note = cast(_Note, self.ledger.read(self.key) or {})
        if "pause" in note:
            step, answered = await self._go_on(note)
        else:
            step = await in_background(self.driver, start_call(self.call))
            answered = []
        if isinstance(step, CallResult):
            return step
        step["question"] = self.call.session.connection.without_tokens(step["question"])
        await self._write(pause=step, answered=answered, is_continued=False)
        if self.ledger.is_answered(step["question"]["id"]):  # It shares the question with a call that has yet to resume
            return await self.run()
        raise self._interrupt(step)

    async def _go_on(self, note: _Note) -> tuple[CallResult | Pause, list[_Answered]]:
        pause = note["pause"]
        question = pause["question"]
        if not self.ledger.is_answered(question["id"]):
            raise self._interrupt(pause)
        responses = self._responses_to(question)
        answered = list(note["answered"])
        if pause["is_own"]:
            answered.append({"requests": question["requests"], "responses": responses})
        try:
            if note["is_continued"]:
                raise CallLostError.because(self.call, "The answer was sent, and no result is on record.")
            await self._write(is_continued=True)
            step = await in_background(self.driver, continue_call(self.call, pause, responses))
        except CallLostError:
            if not self.idempotent:
                raise
            return await self._start_over(answered)
        if _is_asked_again(step):
            return step, note["answered"]
        return step, answered

    async def _start_over(self, answered: list[_Answered]) -> tuple[CallResult | Pause, list[_Answered]]:
        step = await in_background(self.driver, start_call(self.call))
        replayed = []
        for earlier in answered:
            if isinstance(step, CallResult) or not _repeats(step, earlier):
                break
            step = await in_background(self.driver, continue_call(self.call, step, earlier["responses"]))
            if _is_asked_again(step):
                break
            replayed.append(earlier)
        return step, replayed

    def _responses_to(self, question: Question) -> Responses:
        answer = self.ledger.answer(question["id"])
        if hasattr(answer, "model_dump"):  # The engine takes a model for its fields
            answer = answer.model_dump()
        given = answer["responses"]
        return {request["key"]: to_wire(request, given[request["key"]]) for request in question["requests"]}

    def _interrupt(self, pause: Pause) -> GraphInterrupt:
        session = self.call.session
        # A stdio server ends with this process, and few take a state from before they started
        may_be_lost = pause["open_call"] is not None or session.connection.transport == "stdio"
        return GraphInterrupt([to_interrupt(session.name, pause, may_be_lost and not self.idempotent)])

    async def _write(self, **note: Unpack[_Note]) -> None:
        await self.ledger.write(self.driver, self.key, note, flush=True)


def _repeats(pause: Pause, earlier: _Answered) -> bool:
    return pause["is_own"] and pause["question"]["requests"] == earlier["requests"]


def _is_asked_again(step: CallResult | Pause) -> bool:
    return not isinstance(step, CallResult) and "error" in step
