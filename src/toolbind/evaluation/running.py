"""Asks a model about each case, and keeps the answers so that a run can be resumed."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from toolbind import errors
from toolbind.evaluation.cases import Case
from toolbind.evaluation.scoring import fault
from toolbind.messages.convert import convert_to_openai_messages
from toolbind.models.base import BaseChatModel
from toolbind.util.values import canonical_json, digest

# Every other case would fail in the same way
_FATAL = (errors.AuthenticationError, errors.ModelConnectionError, errors.ModelNotFoundError, errors.RateLimitError)


@dataclass(frozen=True)
class Candidate:
    """A model in one tool mode. `settings` has all else that could change its answers."""

    name: str
    model: BaseChatModel
    settings: str = ""

    def key(self, case: Case) -> str:
        """Leaves the expected calls out, so that correcting them needs no new request."""
        asked = [convert_to_openai_messages(case.messages), case.tools, case.id]
        return digest(canonical_json([self.name, self.model.tool_mode, self.settings, asked]))


@dataclass
class Answer:
    calls: list[dict[str, Any]] = field(default_factory=list)
    invalid_calls: list[dict[str, Any]] = field(default_factory=list)
    text: str = ""
    repairs: list[str] = field(default_factory=list)
    input_tokens: int = 0
    output_tokens: int = 0
    seconds: float = 0.0
    error: str | None = None

    def fault(self, case: Case) -> str | None:
        return f"error: {self.error}" if self.error else fault(case, self.calls, self.invalid_calls)


class AnswerLog:
    """A JSON Lines file with a line for each answer. A line that a crash tore is passed over."""

    def __init__(self, path: Path, *, fresh: bool = False) -> None:
        self.path = path
        self.answers: dict[str, Answer] = {}
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        data = path.read_bytes()
        if not all(line[:8] == b'{"key": '[: len(line)] for line in data.splitlines()):
            raise errors.ToolbindError(f"{path} holds something other than answers, so it was left alone.")
        self._line_break = "\n" if data and not data.endswith(b"\n") else ""
        for line in () if fresh else data.splitlines():
            with suppress(ValueError, TypeError, KeyError):
                record = json.loads(line)
                self.answers[record["key"]] = Answer(**record["answer"])

    def add(self, key: str, answer: Answer) -> None:
        self.answers[key] = answer
        if not answer.error:  # A resumed run asks again
            with self.path.open("a", encoding="ascii") as file:
                file.write(self._line_break + json.dumps({"key": key, "answer": asdict(answer)}) + "\n")
            self._line_break = ""


def answer_all(
    candidate: Candidate, cases: Sequence[Case], log: AnswerLog, jobs: int, progress: Callable[[Case, Answer], None]
) -> list[Answer]:
    """An answer for each case, from the log if it is there. At most `jobs` requests are open at once."""
    keys = [candidate.key(case) for case in cases]
    waiting = iter(zip(keys, cases, strict=True))

    async def work() -> None:
        for key, case in waiting:
            if key not in log.answers:
                log.add(key, await _ask(candidate.model, case))
            progress(case, log.answers[key])

    async def work_together() -> None:
        await asyncio.gather(*(work() for _ in range(min(jobs, len(cases)))))

    asyncio.run(work_together())
    return [log.answers[key] for key in keys]


async def _ask(model: BaseChatModel, case: Case) -> Answer:
    started = time.perf_counter()
    try:
        reply = await model.bind_tools(case.tools).ainvoke(case.messages)
    except errors.ModelError as error:
        if isinstance(error, _FATAL) and not isinstance(error, errors.ModelTimeoutError):
            raise
        return Answer(error=str(error) or type(error).__name__, seconds=time.perf_counter() - started)
    usage: Any = reply.usage_metadata or {}
    return Answer(
        calls=[{"name": call["name"], "args": call["args"]} for call in reply.tool_calls],
        invalid_calls=[{"name": call["name"], "error": call["error"]} for call in reply.invalid_tool_calls],
        text=str(reply.text),
        repairs=reply.response_metadata.get("repairs", []),
        input_tokens=usage.get("input_tokens", 0),
        output_tokens=usage.get("output_tokens", 0),
        seconds=time.perf_counter() - started,
    )
