"""Calls that wait for a decision, as one card: the shape of `HumanInTheLoopMiddleware`, which chat clients draw.

Such a client answers with a list of decisions and no id, so all the calls that wait must be on the same card.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence

from toolbind.control import Interrupt
from toolbind.errors import ResumeError
from toolbind.runtime.approvals import PER_CALL, is_review_answer
from toolbind.server.protocol.objects import InterruptObject
from toolbind.util.values import JsonObject, digest, to_json

_DECISIONS = ["approve", "edit", "reject"]


def with_card(interrupts: Sequence[Interrupt]) -> list[Interrupt]:
    """The card's `parts` are the approvals and reviews that it stands for."""
    members = tuple(each for each in interrupts if _belongs_on_card(each))
    others = [each for each in interrupts if not _belongs_on_card(each)]
    if not members:
        return others
    value: JsonObject = {"action_requests": [], "review_configs": []}
    for member in members:
        for key, entries in _entries_of(member).items():
            value[key] += entries
    card_id = members[0].id if len(members) == 1 else digest("".join(member.id for member in members))
    return [*others, Interrupt(value, card_id, kind="review", parts=members)]


def shown_interrupts(interrupts: Sequence[Interrupt]) -> list[InterruptObject]:
    return [interrupt_object(each) for each in with_card(interrupts)]


def interrupt_object(interrupt: Interrupt) -> InterruptObject:
    shown = InterruptObject(id=interrupt.id, value=interrupt.value)
    if interrupt.response_schema is not None:
        shown["response_schema"] = interrupt.response_schema
    return shown


def answers_in(card: Interrupt, answer: object) -> Iterator[tuple[str, object]]:
    """An answer for each of the card's members, by its id."""
    if not is_review_answer(answer):  # One decision for all
        if len(card.parts) > 1 and isinstance(answer, Mapping) and answer.keys() & {"args", "edited_action"}:
            raise ResumeError('One edit cannot apply to several calls. Send {"decisions": […]} with one for each.')
        yield from ((member.id, answer) for member in card.parts)
        return
    given = answer["decisions"]
    count = len(card.value["action_requests"])
    if not isinstance(given, list) or len(given) != count:
        raise ResumeError(f'This review needs {{"decisions": […]}} with {count} decision(s), in order.')
    decisions = iter(map(_without_alias, given))
    for member in card.parts:
        if member.kind == "review":
            yield member.id, {"decisions": [next(decisions) for _ in member.parts]}
        else:
            yield member.id, next(decisions)


def _belongs_on_card(interrupt: Interrupt) -> bool:
    """A middleware that asks about each call by itself keeps that shape."""
    return interrupt.kind == "review" or (interrupt.kind == "approval" and interrupt.value["type"] != PER_CALL)


def _entries_of(member: Interrupt) -> dict[str, list[JsonObject]]:
    call = member.value
    if member.kind == "review":
        return {"action_requests": call["action_requests"], "review_configs": call["review_configs"]}
    request = {"name": call["tool"], "args": call["args"]}
    if call["preview"] is not None:
        request["description"] = call["preview"] if isinstance(call["preview"], str) else to_json(call["preview"])
    config = {"action_name": call["tool"], "allowed_decisions": call.get("allowed_decisions", _DECISIONS)}
    return {"action_requests": [request], "review_configs": [config]}


def _without_alias(decision: object) -> object:
    """The JavaScript client sends an edit under both of its names."""
    if not isinstance(decision, dict) or "editedAction" not in decision:
        return decision
    fields = {"edited_action": decision["editedAction"], **decision}
    del fields["editedAction"]
    return fields
