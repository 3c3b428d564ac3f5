"""The body of an MCP tool: one call, across the pauses for its server's questions.

A paused tool starts again from its first line, which here would send the call again. So before it pauses, the body
writes a note of how the call goes on, and on resume it goes on from there.

    newer protocol    The server has answered with its questions and a state. Both go in the note, and the state goes
                      back with the answers, from any process.
    older protocol    The call is still open, and the note has its id. Only this process can find it (`open_calls.py`).

A call that cannot go on has an unknown outcome, since the tool may have done something before it asked. If the tool is
idempotent it starts over, and a question that it repeats gets the answer that it had.
"""

from __future__ import annotations

from typing import NamedTuple, TypedDict, Unpack, cast

from toolbind.concurrency.drivers import Driver
from toolbind.control import GraphInterrupt
from toolbind.integrations.mcp.background import in_background
from toolbind.integrations.mcp.calls import Call, CallLostError, CallResult, continue_call, start_call
from toolbind.integrations.mcp.questions import Pause, Question, Responses, to_interrupt, to_wire
from toolbind.runtime.ledger import Ledger
from toolbind.runtime.scope import Scope, current_scope
from toolbind.util.values import JsonObject


class _Answered(TypedDict):
    requests: list[JsonObject]
    responses: Responses


class _Note(TypedDict, total=False):
    """Stored format. A call that asks nothing has no note."""

    pause: Pause
    answered: list[_Answered]  # The questions before this pause
    is_continued: bool  # The answers to this pause may have reached the server


async def call_tool(driver: Driver, call: Call, *, idempotent: bool) -> CallResult:
    """Raises `GraphInterrupt` if the server asks something that the run can pause for."""
    scope = current_scope.get()
    ledger = scope.task.ledger if scope else None
    if scope is None or ledger is None or not _can_pause(scope, ledger):
        return cast(CallResult, await in_background(driver, start_call(call)))
    call = call._replace(thread=str(scope.task.config["configurable"].get("thread_id")))
    key = scope.key_of(scope.claim("mcp"))
    return await _RecordedCall(driver, call, ledger, key, idempotent).run()


def _can_pause(scope: Scope, ledger: Ledger) -> bool:
    """Not with plain arguments, as for approval: the guard does not record such calls, so a resume repeats them."""
    is_guarded = ledger.read(scope.key_of(scope.path)) is not None
    return ledger.durable and is_guarded and not scope.is_in_background


class _RecordedCall(NamedTuple):
    driver: Driver
    call: Call
    ledger: Ledger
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
        step["questions"] = self.call.session.connection.without_tokens(step["questions"])
        await self._write(pause=step, answered=answered, is_continued=False)
        raise self._interrupt(step)

    async def _go_on(self, note: _Note) -> tuple[CallResult | Pause, list[_Answered]]:
        pause = note["pause"]
        answers = self._answers_to(pause)
        answered = list(note["answered"])
        if len(answers) == 1:  # Of several, nobody knows which was this call's
            (question,) = pause["questions"]
            answered.append({"requests": question["requests"], "responses": answers[question["id"]]})
        try:
            if note["is_continued"]:
                raise CallLostError.because(self.call, "The answer was sent, and no result is on record.")
            await self._write(is_continued=True)
            return await in_background(self.driver, continue_call(self.call, pause, answers)), answered
        except CallLostError:
            if not self.idempotent:
                raise
        return await self._start_over(answered.copy()), answered

    async def _start_over(self, unused: list[_Answered]) -> CallResult | Pause:
        step = await in_background(self.driver, start_call(self.call))
        while not isinstance(step, CallResult) and len(step["questions"]) == 1:
            (question,) = step["questions"]
            same = [each for each in unused if each["requests"] == question["requests"]]
            if not same:
                break
            unused.remove(same[0])
            answers = {question["id"]: same[0]["responses"]}
            step = await in_background(self.driver, continue_call(self.call, step, answers))
        return step

    def _answers_to(self, pause: Pause) -> dict[str, Responses]:
        questions = pause["questions"]
        if not all(self.ledger.is_answered(question["id"]) for question in questions):
            raise self._interrupt(pause)
        return {question["id"]: self._responses_to(question) for question in questions}

    def _responses_to(self, question: Question) -> Responses:
        answer = self.ledger.answer(question["id"])
        if hasattr(answer, "model_dump"):  # The engine takes a model for its fields
            answer = answer.model_dump()
        given = answer["responses"]
        return {request["key"]: to_wire(request, given[request["key"]]) for request in question["requests"]}

    def _interrupt(self, pause: Pause) -> GraphInterrupt:
        """With the call's own question, or once that is answered, with the next that it must wait for."""
        waiting = next(question for question in pause["questions"] if not self.ledger.is_answered(question["id"]))
        session = self.call.session
        # A stdio server ends with this process, and few take a state from before they started
        may_be_lost = pause["open_call"] is not None or session.connection.transport == "stdio"
        return GraphInterrupt([to_interrupt(session.name, waiting, may_be_lost and not self.idempotent)])

    async def _write(self, **note: Unpack[_Note]) -> None:
        await self.ledger.write(self.driver, self.key, note, flush=True)
