"""Asks a model about each case, and keeps the answers so that a run can be resumed."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from toolbind import errors
from toolbind.evaluation.cases import Case
from toolbind.evaluation.scoring import Call, InvalidCall, fault, job_fault
from toolbind.evaluation.whole_runs import MAX_REPLIES, replies_in_run
from toolbind.messages.convert import convert_to_openai_messages
from toolbind.messages.types import AIMessage, all_calls
from toolbind.models.base import BaseChatModel
from toolbind.util.values import canonical_json, digest

# Every other case would fail in the same way. A timeout is the exception: it may be due to one long reply.
_FATAL = (errors.AuthenticationError, errors.ModelConnectionError, errors.ModelNotFoundError, errors.RateLimitError)
_LINE_START = b'{"key": '  # Of every line in a log


@dataclass(frozen=True)
class Candidate:
    """A model in one tool mode. `settings` has all else that could change its answers."""

    name: str
    model: BaseChatModel
    settings: str = ""

    def key(self, case: Case) -> str:
        """The answer's key in the log. It leaves the expected calls out, so correcting them needs no new request."""
        asked: list[object] = [convert_to_openai_messages(case.messages), case.tools, case.id]
        if case.job:
            asked.append(case.job.results)
        return digest(canonical_json([self.name, self.model.tool_mode, self.settings, asked]))


@dataclass
class Answer:
    """What a model replied to one case, or the `error` that a request ended in.

    For a whole job, `calls` are those that reached a tool, and `text` is that of the last reply.
    """

    calls: list[Call] = field(default_factory=list)
    invalid_calls: list[InvalidCall] = field(default_factory=list)
    text: str = ""
    repairs: list[str] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    error: str | None = None
    stopped: str | None = None  # Why a job's run had to be ended

    def fault(self, case: Case) -> str | None:
        if self.error:
            return f"error: {self.error}"
        if case.job is None:
            return fault(case, self.calls, self.invalid_calls)
        if self.stopped:
            return f"stopped because {self.stopped}"
        return job_fault(case, case.job, self.calls, self.text)

    def add(self, reply: AIMessage) -> None:
        self.invalid_calls += [{"name": call["name"], "error": call["error"]} for call in reply.invalid_tool_calls]
        self.text = str(reply.text)
        self.repairs += reply.response_metadata.get("repairs", [])
        if reply.usage_metadata:
            self.input_tokens += reply.usage_metadata.get("input_tokens", 0)
            self.output_tokens += reply.usage_metadata.get("output_tokens", 0)


class AnswerLog:
    """A JSON Lines file with a line for each answer. A line that a crash tore is passed over."""

    def __init__(self, path: Path, *, fresh: bool = False) -> None:
        self.path = path
        self.answers: dict[str, Answer] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        data = path.read_bytes()
        lines = data.splitlines()
        if not all(map(_could_be_answer, lines)):
            raise errors.ToolbindError(f"{path} holds something other than answers, so it was left alone.")
        self._ends_in_torn_line = bool(data) and not data.endswith(b"\n")
        if not fresh:
            self._load(lines)

    def _load(self, lines: list[bytes]) -> None:
        for line in lines:
            with suppress(ValueError, TypeError, KeyError):
                record = json.loads(line)
                self.answers[record["key"]] = Answer(**record["answer"])

    def add(self, key: str, answer: Answer) -> None:
        self.answers[key] = answer
        if answer.error:  # It is not written, so that a resumed run asks again
            return
        line = json.dumps({"key": key, "answer": asdict(answer)}) + "\n"
        if self._ends_in_torn_line:
            line = "\n" + line
        with self.path.open("a", encoding="ascii") as file:
            file.write(line)
        self._ends_in_torn_line = False


def _could_be_answer(line: bytes) -> bool:
    """A crash can tear a line anywhere, even within its first bytes."""
    return line.startswith(_LINE_START) or _LINE_START.startswith(line)


def answer_all(
    candidate: Candidate, cases: Sequence[Case], log: AnswerLog, jobs: int, progress: Callable[[Case, Answer], None]
) -> list[Answer]:
    """An answer for each case, from the log if it is there. At most `jobs` requests are open at once."""
    keys = [candidate.key(case) for case in cases]
    waiting = iter(zip(keys, cases, strict=True))  # Shared, so each worker takes the next case that is left

    async def work() -> None:
        for key, case in waiting:
            if key not in log.answers:
                log.add(key, await _ask(candidate.model, case))
            progress(case, log.answers[key])

    async def work_together() -> None:
        workers = [work() for _ in range(min(jobs, len(cases)))]
        await asyncio.gather(*workers)

    asyncio.run(work_together())
    return [log.answers[key] for key in keys]


async def _ask(model: BaseChatModel, case: Case) -> Answer:
    started = time.perf_counter()
    answer = Answer()
    try:
        if case.job is None:
            await _add_first_reply(answer, model, case)
        else:
            await _add_whole_run(answer, model, case)
    except errors.ModelError as error:
        if isinstance(error, _FATAL) and not isinstance(error, errors.ModelTimeoutError):
            raise
        answer.error = str(error) or type(error).__name__
    answer.seconds = time.perf_counter() - started
    return answer


async def _add_first_reply(answer: Answer, model: BaseChatModel, case: Case) -> None:
    reply = await model.bind_tools(case.tools).ainvoke(case.messages)
    answer.add(reply)
    answer.calls = [{"name": call["name"], "args": call["args"]} for call in reply.tool_calls]


async def _add_whole_run(answer: Answer, model: BaseChatModel, case: Case) -> None:
    async for reply in replies_in_run(model, case, answer.calls):
        answer.add(reply)
    answer.stopped = reply.response_metadata.get("stopped")
    if all_calls(reply):
        answer.stopped = f"there was no answer in {MAX_REPLIES} replies"
