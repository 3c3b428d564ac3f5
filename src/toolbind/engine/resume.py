"""A `Command` as a run's input: answers for the questions that wait, an update, or more tasks.

Everything is checked before anything is stored, so a refusal leaves the thread unchanged.
"""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import NamedTuple

from toolbind.concurrency.drivers import Driver
from toolbind.control import END, Command, Interrupt, Send
from toolbind.engine.preconditions import check_can_go_on
from toolbind.engine.program import Program, as_targets, toolsets_in
from toolbind.engine.progress import Progress
from toolbind.errors import AlreadyAnsweredError, ResumeError, ToolArgumentsError
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.runtime.approvals import is_review_answer, read_answers
from toolbind.tools.definition import signature_of
from toolbind.tools.signature import Arguments, read_signature

INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")


class _Answers(NamedTuple):
    by_id: dict[str, object]
    spare: list[object]  # At a breakpoint nothing has been asked yet, so the value waits for the first node that asks


async def apply_command(driver: Driver, progress: Progress, command: Command | None) -> None:
    """`None` changes nothing, but it too needs a thread to go on with."""
    program = progress.run.program
    recorder = progress.recorder
    _check_resumable(progress, command)
    if recorder and recorder.checkpoint:
        await check_can_go_on(driver, progress.run, recorder.writer, recorder.checkpoint, command)
    if command is None:
        return

    answers = _Answers({}, [])
    if command.resume is not None and recorder and recorder.checkpoint:
        answers = _match_answers(program, recorder.thread, recorder.checkpoint, command.resume)
    planned = progress.plan.tasks
    added = [each for each in as_targets(command.goto) if isinstance(each, Send) or each not in (END, *planned)]
    for target in added:
        program.check_target(target, "The Command")
    writes = program.channels.writes_in(command.update, "The Command's update")
    progress.values = program.channels.apply(progress.values, writes)
    progress.plan = progress.plan._replace(tasks=[*planned, *added])
    if recorder is None:
        return

    if recorder.checkpoint is None:
        await recorder.save_input(driver, progress.values, progress.plan)
        progress.step += 1
    elif writes or added:
        await recorder.amend(driver, progress.values, added)
    if answers.by_id:
        await recorder.writer.record_answers(driver, answers.by_id)
    recorder.writer.spare_answers = answers.spare


def _check_resumable(progress: Progress, command: Command | None) -> None:
    if command and command.resume is None:
        if not command.update and not command.goto:
            raise ResumeError("The Command is empty. Give it resume=, update= or goto=; None is not an answer.")
        return  # An update or a goto can begin a thread
    if progress.recorder is None:
        reason = "the graph has no checkpointer"
    elif progress.recorder.checkpoint is None:
        reason = f"the thread {progress.recorder.thread.id!r} is empty"
    else:
        return
    raise ResumeError(f"There is nothing to resume: {reason}. A new run needs an input.")


def _match_answers(program: Program, thread: Thread, checkpoint: Checkpoint, resume: object) -> _Answers:
    waiting = {each.id: each for each in thread.unanswered(checkpoint)}
    has_approvals = any(each.kind != "question" for each in waiting.values())
    if has_approvals and checkpoint is not thread.heads[checkpoint.ns]:
        raise ResumeError("The thread has moved on from this checkpoint, so its calls can no longer be decided there.")

    if isinstance(resume, Mapping) and any(isinstance(key, str) and INTERRUPT_ID.fullmatch(key) for key in resume):
        given = [(_find(thread, waiting, key), answer) for key, answer in resume.items()]
    elif waiting:
        given = [(_the_only_one(list(waiting.values()), resume), resume)]
    elif is_review_answer(resume):
        raise AlreadyAnsweredError("No call is waiting for a decision; it may have been decided already. Nothing ran.")
    elif checkpoint.stops:
        return _Answers({}, [])
    else:
        return _Answers({}, [resume])

    by_id = {}
    for interrupt, value in given:
        for asked, answer in read_answers(interrupt, value):
            if asked.kind == "question":
                _check_schema(asked, answer)
            elif asked.kind == "approval" and answer["type"] == "edit":
                _check_edit(program, asked.value["tool"], answer["args"])
            by_id[asked.id] = answer
    return _Answers(by_id, [])


def _the_only_one(waiting: list[Interrupt], resume: object) -> Interrupt:
    """What an answer with no id is for. A bare approval is refused: delivered twice, it could approve the next call."""
    first = waiting[0]
    if len(waiting) == 1 and (first.kind == "question" or (first.kind == "review" and is_review_answer(resume))):
        return first
    if all(each.kind == "question" for each in waiting):
        reason = f"{len(waiting)} questions are waiting"
        sample = "…"
    else:
        reason = "An approval must name its call"
        sample = "True"
    example = ", ".join(f"{each.id!r}: {sample}" for each in waiting[:10])
    raise ResumeError(f"{reason}. Resume with Command(resume={{{example}}}).")


def _find(thread: Thread, waiting: dict[str, Interrupt], interrupt_id: str) -> Interrupt:
    if interrupt_id in waiting:
        return waiting[interrupt_id]
    if interrupt_id in thread.answers:
        raise AlreadyAnsweredError(
            f"{interrupt_id} was already answered, and an answer counts once. Nothing ran. "
            "If that run was cut short, continue it with invoke(None, config)."
        )
    raise ResumeError(f"Nothing with the id {interrupt_id!r:.80} is waiting. Waiting: {', '.join(waiting) or 'none'}.")


def _check_schema(asked: Interrupt, answer: object) -> None:
    if asked.response_schema is None:
        return
    if hasattr(answer, "model_dump"):
        answer = answer.model_dump()
    schema = {"properties": {"answer": asked.response_schema}, "$defs": asked.response_schema.get("$defs", {})}
    try:
        read_signature(None, schema).check({"answer": answer})
    except ToolArgumentsError as error:
        raise ResumeError(f"The answer does not fit the question's response_schema: {error}") from None


def _check_edit(program: Program, name: str, args: Arguments) -> None:
    """Refuse a bad edit before any sibling runs. The guard checks again, for tools that cannot be found from here."""
    tools = [toolset.by_name[name] for toolset in toolsets_in(program) if name in toolset.by_name]
    if len(tools) != 1:
        return
    try:
        signature_of(tools[0]).validate(args)
    except ToolArgumentsError as error:
        raise ResumeError(f"The edited arguments for {name!r} are invalid: {error}") from None
