"""Ties a request to what its client saw, at the moment that it arrives and before it waits in any queue.

An answer that names no interrupt gets the id of the one that waits now. Sent twice, both copies then name the same id,
and the journal counts it once. A checkpoint is no fork if it is the newest: some clients send that with every request.
"""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence

from toolbind.control import Interrupt
from toolbind.errors import AlreadyAnsweredError, ResumeError
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.runtime.approvals import is_review_answer
from toolbind.server.protocol.bodies import CheckpointName
from toolbind.server.protocol.cards import answers_in, with_card
from toolbind.server.service.requests import RunRequest

# A paused thread's newest checkpoint has this key in its `checkpoint_map`, which clients send back. It tells apart two
# pauses at one checkpoint, as a sub-agent makes, and it tells going on from a deliberate replay
WAITING = "__waiting__"

_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")


def mark_of(waiting: Sequence[Interrupt]) -> str:
    return ",".join(sorted(each.id for each in waiting))


def place(request: RunRequest, thread: Thread, name: CheckpointName) -> None:
    """Put the checkpoint into the request's config if it is needed, and ids into its answer."""
    with thread.lock:
        checkpoint = thread.find(name.checkpoint_ns, name.checkpoint_id)
        is_newest = checkpoint is thread.heads.get(name.checkpoint_ns)
        if request.command and "resume" in request.command:
            request.command["resume"] = _with_ids(request.command["resume"], thread, checkpoint, name)
        elif request.input is None and WAITING in name.checkpoint_map and not is_newest:
            raise AlreadyAnsweredError("The thread has gone on from that pause already. Nothing ran.")
    if not is_newest or name.checkpoint_ns:
        where = {"checkpoint_id": name.checkpoint_id, "checkpoint_ns": name.checkpoint_ns}
        request.config["configurable"] = {**request.config.get("configurable", {}), **where}


def _with_ids(resume: object, thread: Thread, checkpoint: Checkpoint | None, name: CheckpointName) -> object:
    if checkpoint is None:
        raise ResumeError(f"There is nothing to resume: the thread {thread.id!r} is empty.")
    waiting = thread.unanswered(checkpoint, lenient=True)
    shown = with_card(waiting)
    if isinstance(resume, Mapping) and any(map(_INTERRUPT_ID.fullmatch, resume)):
        known = {each.id: each for each in [*waiting, *shown]}
        if not resume.keys() <= known.keys():
            raise _not_waiting()
        given = [(known[key], answer) for key, answer in resume.items()]
    elif name.checkpoint_map.get(WAITING, mark_of(waiting)) != mark_of(waiting):
        raise _not_waiting()
    elif waiting:
        given = [(_the_only_one(shown, resume), resume)]
    elif _is_at_breakpoint(thread, checkpoint) and not is_review_answer(resume):
        return resume  # It is for the first node that asks
    else:
        raise _not_waiting()

    by_id: dict[str, object] = {}
    for interrupt, answer in given:
        is_card = interrupt.kind == "review" and any(interrupt is each for each in shown)
        by_id.update(answers_in(interrupt, answer) if is_card else [(interrupt.id, answer)])
    return by_id


def _the_only_one(shown: list[Interrupt], resume: object) -> Interrupt:
    """A bare `true` is refused for a call, since it says nothing of what it approves."""
    if is_review_answer(resume):
        shown = [each for each in shown if each.kind == "review"] or shown
    if len(shown) == 1 and (shown[0].kind == "question" or (shown[0].kind == "review" and is_review_answer(resume))):
        return shown[0]
    example = ", ".join(f'"{each.id}": …' for each in shown[:10])
    raise ResumeError(f"The answer must name what it is for. Resume with {{{example}}}.")


def _is_at_breakpoint(thread: Thread, checkpoint: Checkpoint) -> bool:
    """A task that has had its answers may be at work this very moment, and an answer for it is a repeat."""
    has_asked = any(map(checkpoint.stored_interrupts, checkpoint.stops))
    return checkpoint is thread.heads[checkpoint.ns] and bool(checkpoint.tasks) and not has_asked


def _not_waiting() -> AlreadyAnsweredError:
    return AlreadyAnsweredError("What this answers is not waiting; it may have been answered already. Nothing ran.")
