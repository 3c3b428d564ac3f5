"""Ties a request to what its client saw, at the moment that it arrives and before it waits in any queue.

An answer that names no interrupt gets the id of the one that waits now. Sent twice, both copies then name the same id,
and the journal counts it once. Going on from a breakpoint has no id, so that request notes where the thread stands,
and runs only if it still stands there. A checkpoint is no fork if it is the newest: some clients always send that.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from toolbind.control import Interrupt
from toolbind.engine.resume import INTERRUPT_ID
from toolbind.errors import AlreadyAnsweredError, ResumeError
from toolbind.journal.journal import Journal
from toolbind.journal.records import kind_of
from toolbind.journal.thread import Checkpoint, Thread
from toolbind.runtime.approvals import is_review_answer
from toolbind.server.protocol.bodies import CheckpointName
from toolbind.server.protocol.cards import answers_in, with_card
from toolbind.server.service.requests import RunRequest

# A paused thread's newest checkpoint has this key in its `checkpoint_map`, which clients send back. It tells apart two
# pauses at one checkpoint, as a sub-agent makes, and it tells going on from a deliberate fork
WAITING = "__waiting__"


def mark_of(waiting: Sequence[Interrupt]) -> str:
    return ",".join(sorted(each.id for each in waiting))


def place(request: RunRequest, journal: Journal, thread_id: str, name: CheckpointName) -> None:
    """Put ids into the request's answer, and the checkpoint into its config if it forks. It blocks."""
    thread = journal.load(thread_id)
    with thread.lock:
        checkpoint = thread.find(name.checkpoint_ns, name.checkpoint_id)
        forks = checkpoint is not thread.heads.get(name.checkpoint_ns)
        if request.command and "resume" in request.command:
            if checkpoint is None:
                raise ResumeError(f"There is nothing to resume: the thread {thread_id!r} is empty.")
            _place_answer(request, _Pause(journal, thread, checkpoint, name))
        elif forks and WAITING in name.checkpoint_map:  # The client missed how the thread went on
            if request.input is None:
                raise _moved_on()
            forks = False
        elif not forks and request.input is None and not request.command:
            request.expected_position = _position_of(thread)
    if forks or name.checkpoint_ns:
        where = {"checkpoint_id": name.checkpoint_id, "checkpoint_ns": name.checkpoint_ns}
        request.config["configurable"] = {**request.config.get("configurable", {}), **where}


def check_position(request: RunRequest, thread: Thread) -> None:
    """For when the run has its turn."""
    with thread.lock:
        if _position_of(thread) != request.expected_position:
            raise _moved_on()


def _position_of(thread: Thread) -> str:
    """Its newest checkpoint in any subgraph, and what it waits for."""
    if "" not in thread.heads:
        return "empty"
    return f"{next(reversed(thread.checkpoints))} {mark_of(thread.unanswered(thread.heads[''], lenient=True))}"


class _Pause:
    """The checkpoint that an answer is for."""

    def __init__(self, journal: Journal, thread: Thread, checkpoint: Checkpoint, name: CheckpointName) -> None:
        self.thread = thread
        self.waiting = thread.unanswered(checkpoint, lenient=True)
        self.shown = with_card(self.waiting)
        self.is_newest = checkpoint is thread.heads[checkpoint.ns]
        self._journal = journal
        self._checkpoint = checkpoint
        self._name = name

    @property
    def is_breakpoint(self) -> bool:
        has_asked = any(map(self._checkpoint.stored_interrupts, self._checkpoint.stops))
        return self.is_newest and bool(self._checkpoint.tasks) and not has_asked

    def check_is_the_one_seen(self) -> None:
        if WAITING in self._name.checkpoint_map:
            if self._name.checkpoint_map[WAITING] != mark_of(self.waiting):
                raise _not_waiting()
        elif self._name.checkpoint_id and self.waiting and self.is_newest and self._has_had_an_answer():
            raise AlreadyAnsweredError(
                "This checkpoint has had an answer already, and has paused again. Nothing ran. "
                "To answer what waits now, name its id, or send the whole checkpoint."
            )

    def _has_had_an_answer(self) -> bool:
        later = self._journal.backend.read(self.thread.id, self._checkpoint.seq)
        return any(kind_of(record) == "answers" for record in later)


def _place_answer(request: RunRequest, pause: _Pause) -> None:
    assert request.command is not None
    resume = request.command["resume"]
    if not pause.is_newest and any(each.kind != "question" for each in pause.waiting):
        raise _not_waiting()
    if isinstance(resume, Mapping) and any(map(INTERRUPT_ID.fullmatch, resume)):
        known = {each.id: each for each in [*pause.waiting, *pause.shown]}
        if not resume.keys() <= known.keys():
            raise _not_waiting()
        request.command["resume"] = _by_id([(known[key], answer) for key, answer in resume.items()], pause)
        return
    pause.check_is_the_one_seen()
    if pause.waiting:
        request.command["resume"] = _by_id([(_the_only_one(pause.shown, resume), resume)], pause)
    elif pause.is_breakpoint and not is_review_answer(resume):  # The answer is for the first node that asks
        request.expected_position = _position_of(pause.thread)
    else:
        raise _not_waiting()


def _by_id(given: list[tuple[Interrupt, object]], pause: _Pause) -> dict[str, object]:
    by_id: dict[str, object] = {}
    for interrupt, answer in given:
        is_card = interrupt.kind == "review" and any(interrupt is each for each in pause.shown)
        if is_card:
            by_id.update(answers_in(interrupt, answer))
        else:
            by_id[interrupt.id] = answer
    return by_id


def _the_only_one(shown: list[Interrupt], resume: object) -> Interrupt:
    """A bare `true` is refused for a call, since it says nothing of what it approves."""
    if is_review_answer(resume):
        shown = [each for each in shown if each.kind == "review"] or shown
    if len(shown) == 1 and (shown[0].kind == "question" or (shown[0].kind == "review" and is_review_answer(resume))):
        return shown[0]
    example = ", ".join(f'"{each.id}": …' for each in shown[:10])
    raise ResumeError(f"The answer must name what it is for. Resume with {{{example}}}.")


def _not_waiting() -> AlreadyAnsweredError:
    return AlreadyAnsweredError("What this answers is not waiting; it may have been answered already. Nothing ran.")


def _moved_on() -> AlreadyAnsweredError:
    return AlreadyAnsweredError("The thread has gone on from that pause already. Nothing ran.")
