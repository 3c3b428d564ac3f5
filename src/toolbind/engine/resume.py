"""Matches a `Command(resume=…)` to the questions that wait for it. A refusal leaves the thread unchanged."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from toolbind.control import Interrupt
from toolbind.engine.program import Program
from toolbind.errors import AlreadyAnsweredError, ResumeError, ToolArgumentsError
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.runtime.approvals import is_review_answer, read_answers
from toolbind.tools.definition import signature_of

_ID = re.compile(r"[0-9a-f]{32}")


def match_answers(
    program: Program, thread: Thread, checkpoint: Checkpoint, resume: Any
) -> tuple[dict[str, Any], list[Any]]:
    """The answers by interrupt id. At a breakpoint there are none, and the value is a spare for a node that asks."""
    waiting = {each.id: each for each in thread.unanswered(checkpoint)}
    guarded = [each for each in waiting.values() if each.kind != "question"]
    if guarded and checkpoint is not thread.heads[checkpoint.ns]:
        raise ResumeError("The thread has moved on from this checkpoint, so its calls can no longer be decided there.")
    if isinstance(resume, Mapping) and any(isinstance(key, str) and _ID.fullmatch(key) for key in resume):
        given = [(_find(thread, waiting, key), answer) for key, answer in resume.items()]
    elif len(waiting) > 1 or (guarded and not (guarded[0].kind == "review" and is_review_answer(resume))):
        reason = "An approval must name its call" if guarded else f"{len(waiting)} questions are waiting"
        example = ", ".join(f"{key!r}: {'True' if guarded else '…'}" for key in list(waiting)[:10])
        raise ResumeError(f"{reason}. Resume with Command(resume={{{example}}}).")
    elif waiting:
        given = [(next(iter(waiting.values())), resume)]
    elif is_review_answer(resume):
        raise AlreadyAnsweredError("No call is waiting for a decision; it may have been decided already. Nothing ran.")
    else:
        return {}, [] if checkpoint.stops else [resume]
    answers = {}
    for asked, answer in (pair for each in given for pair in read_answers(*each)):
        if asked.kind == "question":
            _check_schema(asked, answer)
        elif answer and answer["type"] == "edit":
            _check_edit(program, asked.value["tool"], answer["args"])
        answers[asked.id] = answer
    return answers, []


def _find(thread: Thread, waiting: dict[str, Interrupt], interrupt_id: Any) -> Interrupt:
    if interrupt_id in waiting:
        return waiting[interrupt_id]
    if interrupt_id in thread.answers:
        raise AlreadyAnsweredError(
            f"{interrupt_id} was already answered, and an answer counts once. Nothing ran. "
            "If that run was cut short, continue it with invoke(None, config)."
        )
    raise ResumeError(f"Nothing with the id {interrupt_id!r:.80} is waiting. Waiting: {', '.join(waiting) or 'none'}.")


def _check_schema(asked: Interrupt, answer: Any) -> None:
    if asked.response_schema is not None:
        from toolbind.tools.signature import read_signature

        schema = {"properties": {"answer": asked.response_schema}, "$defs": asked.response_schema.get("$defs", {})}
        try:
            read_signature(None, schema).check(
                {"answer": answer.model_dump() if hasattr(answer, "model_dump") else answer}
            )
        except ToolArgumentsError as error:
            raise ResumeError(f"The answer does not fit the question's response_schema: {error}") from None


def _check_edit(program: Program, name: str, args: dict[str, Any]) -> None:
    """Refuse a bad edit before any sibling runs. The guard checks again, for tools that cannot be found from here."""
    tools = [found[name] for found in _tool_tables(program) if name in found]
    try:
        if len(tools) == 1:
            signature_of(tools[0]).validate(args)
    except ToolArgumentsError as error:
        raise ResumeError(f"The edited arguments for {name!r} are invalid: {error}") from None


def _tool_tables(program: Program) -> Iterator[Mapping[str, Any]]:
    for node in program.nodes.values():
        if node.is_subgraph:
            yield from _tool_tables(node.source._program)
        else:
            yield getattr(node.source, "tools_by_name", {})
