"""Tells whoever answers too late what the answer was that counted."""

from __future__ import annotations

from collections.abc import Iterable

from toolbind.control import Interrupt
from toolbind.journal.thread import Thread
from toolbind.server.errors import ApiError

_VERBS = {"approve": "approved", "edit": "approved with edits", "reject": "rejected", "respond": "answered"}


def refuse_if_answered(thread: Thread, interrupt_ids: Iterable[str]) -> None:
    with thread.lock:
        for interrupt_id in interrupt_ids:
            asked = _find(thread, interrupt_id) if interrupt_id in thread.answers else None
            if asked and all(part.id in thread.answers for part in asked.parts):
                message = f"Already {_verdict(thread, asked)}. An answer counts once, so this one changed nothing."
                raise ApiError(409, "already_answered", message)


def _find(thread: Thread, interrupt_id: str) -> Interrupt | None:
    for checkpoint in reversed(thread.checkpoints.values()):
        for index in checkpoint.stops:
            for asked in thread.interrupts(checkpoint, index, lenient=True):
                if asked.id == interrupt_id:
                    return asked
    return None


def _verdict(thread: Thread, asked: Interrupt) -> str:
    if asked.kind == "question":
        return "answered"
    calls = asked.parts or (asked,)
    verbs = [_VERBS[thread.codec.decode(thread.answers[call.id], lenient=True)["type"]] for call in calls]
    if len(set(verbs)) == 1:
        return verbs[0]
    return "decided: " + ", ".join(f"{call.value['tool']} was {verb}" for call, verb in zip(calls, verbs, strict=True))
