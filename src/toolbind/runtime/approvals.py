"""Decisions on guarded tool calls: the forms that people send, checked and reduced to one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypeAlias, TypedDict, TypeGuard, get_args

from toolbind.control import Interrupt
from toolbind.errors import ResumeError
from toolbind.util.values import digest

DecisionType: TypeAlias = Literal["approve", "edit", "reject", "respond"]
DECISION_TYPES: tuple[DecisionType, ...] = get_args(DecisionType)
PER_CALL = "tool_approval"  # The type of a reviewed call's question, where each call is asked about by itself

_FORMS = (
    'Use True, False, {"type": "reject", "message": "…"}, {"type": "edit", "args": {…}} '
    'or {"type": "respond", "message": "…"}.'
)
_KEYS = {"type", "approve", "approved", "message", "args", "edited_action"}


class Decision(TypedDict):
    type: DecisionType
    message: NotRequired[str]
    args: NotRequired[dict[str, Any]]


def read_decision(answer: object, tool: str) -> Decision:
    """Anything that is not clearly one decision is refused: "no" must never count as true."""
    if answer is True:
        return {"type": "approve"}
    if answer is False:
        return {"type": "reject"}
    refused = ResumeError(f"{answer!r:.200} is not a decision on the call to {tool!r}. {_FORMS}")
    if not isinstance(answer, Mapping) or not answer or answer.keys() - _KEYS:
        raise refused
    action = answer.get("edited_action", answer)
    if not isinstance(action, Mapping) or action.get("name", tool) != tool:
        raise ResumeError(f"An edit can change the arguments of the call to {tool!r}, but not the tool.")
    args = action.get("args")
    message = answer.get("message")
    flags = [answer[key] for key in ("approve", "approved") if key in answer]
    kind = answer.get("type") or _implied_type(args, flags)
    if not _is_consistent(kind, args, message, flags):
        raise refused
    decision: Decision = {"type": kind}
    if message:
        decision["message"] = message
    if args is not None:
        decision["args"] = args
    return decision


def _implied_type(args: object, flags: list[object]) -> DecisionType:
    if args is not None:
        return "edit"
    if flags == [True]:
        return "approve"
    return "reject"


def _is_consistent(kind: object, args: object, message: object, flags: list[object]) -> bool:
    if kind not in DECISION_TYPES or not isinstance(message, str | None):
        return False
    lets_it_run = kind in ("approve", "edit")
    if any(flag is not lets_it_run for flag in flags):
        return False
    if kind == "edit":
        return isinstance(args, dict)
    if kind == "respond" and message is None:
        return False
    return args is None


def read_answers(asked: Interrupt, answer: object) -> list[tuple[Interrupt, Any]]:
    """The answers to record for one that a person gave. A review's answer holds a decision for each of its calls."""
    if asked.kind == "question":
        return [(asked, answer)]
    if asked.kind == "approval":
        return [(asked, _read_allowed_decision(asked, answer))]
    if is_review_answer(answer):
        given = answer["decisions"]
    else:
        given = [answer] * len(asked.parts)
    if not isinstance(given, list | tuple) or len(given) != len(asked.parts):
        raise ResumeError(f'This review needs {{"decisions": […]}} with {len(asked.parts)} decision(s), in order.')
    decisions = list(map(_read_allowed_decision, asked.parts, given))
    if len(decisions) > 1 and not is_review_answer(answer) and decisions[0]["type"] == "edit":
        raise ResumeError('One edit cannot apply to several calls. Send {"decisions": […]} with one for each.')
    return [(asked, None), *zip(asked.parts, decisions, strict=True)]


def _read_allowed_decision(asked: Interrupt, answer: object) -> Decision:
    tool = asked.value["tool"]
    decision = read_decision(answer, tool)
    allowed = asked.value.get("allowed_decisions")
    if allowed and decision["type"] not in allowed:
        raise ResumeError(f"{tool!r} allows only {', '.join(allowed)}, not {decision['type']}.")
    return decision


def is_review_answer(answer: object) -> TypeGuard[Mapping[str, object]]:
    return isinstance(answer, Mapping) and "decisions" in answer


def _belongs_in_review(asked: Interrupt) -> bool:
    return asked.kind == "approval" and "allowed_decisions" in asked.value and asked.value["type"] != PER_CALL


def group_reviews(asked: Sequence[Interrupt]) -> list[Interrupt]:
    """Join the approvals that `HumanInTheLoopMiddleware` asked for into one review, in LangChain's shape."""
    parts = tuple(each for each in asked if _belongs_in_review(each))
    others = [each for each in asked if each not in parts]
    if not parts:
        return others
    requests = []
    configs = []
    for part in parts:
        call = part.value
        requests.append({"name": call["tool"], "args": call["args"], "description": call["description"]})
        configs.append({"action_name": call["tool"], "allowed_decisions": call["allowed_decisions"]})
        if "args_schema" in call:
            configs[-1]["args_schema"] = call["args_schema"]
    review_id = digest("".join(part.id for part in parts))
    review = Interrupt({"action_requests": requests, "review_configs": configs}, review_id, kind="review", parts=parts)
    return [*others, review]
