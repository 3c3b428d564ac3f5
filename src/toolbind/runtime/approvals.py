"""Decisions on guarded tool calls: the forms that people send, checked and reduced to one."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, TypedDict

from toolbind.control import Interrupt
from toolbind.errors import ResumeError
from toolbind.util.values import digest

_FORMS = (
    'Use True, False, {"type": "reject", "message": "…"}, {"type": "edit", "args": {…}} '
    'or {"type": "respond", "message": "…"}.'
)
_KEYS = {"type", "approve", "approved", "message", "args", "edited_action"}


class Decision(TypedDict, total=False):
    type: str  # approve, edit, reject or respond
    message: str
    args: dict[str, Any]


def read_decision(answer: Any, tool: str) -> Decision:
    """Anything that is not clearly one decision is refused: "no" must never count as true."""
    if isinstance(answer, bool):
        return {"type": "approve" if answer else "reject"}
    refused = ResumeError(f"{answer!r:.200} is not a decision on the call to {tool!r}. {_FORMS}")
    if not isinstance(answer, Mapping) or not answer or answer.keys() - _KEYS:
        raise refused
    action = answer.get("edited_action", answer)
    if not isinstance(action, Mapping) or action.get("name", tool) != tool:
        raise ResumeError(f"An edit can change the arguments of the call to {tool!r}, but not the tool.")
    args, message = action.get("args"), answer.get("message")
    flags = [answer[key] for key in ("approve", "approved") if key in answer]
    kind = answer.get("type") or ("edit" if args is not None else "approve" if flags == [True] else "reject")
    fits = {
        "approve": args is None,
        "edit": isinstance(args, dict),
        "reject": args is None,
        "respond": args is None and message is not None,
    }
    agree = all(flag is (kind in ("approve", "edit")) for flag in flags)
    if not (isinstance(kind, str) and fits.get(kind) and agree and isinstance(message, str | None)):
        raise refused
    decision: Decision = {"type": kind}
    if message:
        decision["message"] = message
    if args is not None:
        decision["args"] = args
    return decision


def read_answers(asked: Interrupt, answer: Any) -> list[tuple[Interrupt, Any]]:
    """The answers to record for one that a person gave. A review's answer holds a decision for each of its calls."""
    if asked.kind == "question":
        return [(asked, answer)]
    if asked.kind == "approval":
        decision = read_decision(answer, asked.value["tool"])
        allowed = asked.value.get("allowed_decisions")
        if allowed and decision["type"] not in allowed:
            raise ResumeError(f"{asked.value['tool']!r} allows only {', '.join(allowed)}, not {decision['type']}.")
        return [(asked, decision)]
    decisions = answer.get("decisions") if is_review_answer(answer) else [answer] * len(asked.parts)
    if not isinstance(decisions, list | tuple) or len(decisions) != len(asked.parts):
        raise ResumeError(f'This review needs {{"decisions": […]}} with {len(asked.parts)} decision(s), in order.')
    answers = [pair for part, each in zip(asked.parts, decisions, strict=True) for pair in read_answers(part, each)]
    if len(answers) > 1 and not is_review_answer(answer) and answers[0][1]["type"] == "edit":
        raise ResumeError('One edit cannot apply to several calls. Send {"decisions": […]} with one for each.')
    return [(asked, None), *answers]


def is_review_answer(answer: Any) -> bool:
    return isinstance(answer, Mapping) and "decisions" in answer


def group_reviews(asked: list[Interrupt]) -> list[Interrupt]:
    """Join the approvals that `HumanInTheLoopMiddleware` asked for into one review."""
    parts = tuple(each for each in asked if each.kind == "approval" and "allowed_decisions" in each.value)
    if not parts:
        return asked
    values = [part.value for part in parts]
    review = {
        "action_requests": [{"name": v["tool"], "args": v["args"], "description": v["description"]} for v in values],
        "review_configs": [{"action_name": v["tool"], "allowed_decisions": v["allowed_decisions"]} for v in values],
    }
    joined = Interrupt(review, digest("".join(part.id for part in parts)), kind="review", parts=parts)
    return [*(each for each in asked if each not in parts), joined]
