"""A review by LangChain's `HumanInTheLoopMiddleware`, as toolbind's approvals.

LangChain asks in a node of its own, after the model. toolbind has no such node: the guard asks, in `tools`.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from toolbind.control import Interrupt
from toolbind.engine.program import Node, Program
from toolbind.errors import StorageError, ToolArgumentsError
from toolbind.migration.stored.calls import TOOLS, PlacedCall, open_calls
from toolbind.migration.stored.steps import Attempt, Step, Task
from toolbind.tools.definition import signature_of
from toolbind.tools.guard import CallNote, CallState
from toolbind.util.values import canonical_json, digest

REVIEW_NODE = "HumanInTheLoopMiddleware.after_model"


class Approval(NamedTuple):
    placed: PlacedCall
    question: Interrupt
    note: CallNote


def is_review(question: Interrupt) -> bool:
    return isinstance(question.value, dict) and {"action_requests", "review_configs"} <= question.value.keys()


def is_review_step(step: Step) -> bool:
    """A subclass of the middleware has a node of its own name, and is known by its question."""
    if len(step.tasks) != 1:
        return False
    task = step.tasks[0]
    asks_for_review = any(map(is_review, task.attempts[0].questions))
    return task.name == REVIEW_NODE or (task.name.endswith(".after_model") and asks_for_review)


def leave_review_node(step: Step, nodes_run: set[str], program: Program | None) -> None:
    """Plan what follows the review in toolbind's agent: a hook that has not seen this reply yet, or the tools."""
    task = step.tasks[0]
    if program and task.name in program.nodes:  # The program's own hook, which only asks in the same shape
        return
    names = list(program.nodes) if program else []
    due = [name for name in names if name.endswith(".after_model") and name not in nodes_run]
    if open_calls(step.values):
        due.append(TOOLS)
    due += [name for name in names if name.endswith(".after_agent")]
    # Even if the review was decided, its calls are asked about again
    review = task.attempts[0]
    attempt = Attempt(review.id, questions=review.questions, answers=review.answers)
    step.tasks = [Task(name, [attempt], replaces_review=True) for name in due[:1]]


def approvals_for(review: Interrupt, calls: Sequence[PlacedCall], task_id: str, node: Node | None) -> list[Approval]:
    """What the guard would have recorded and asked, for each call that the review lists."""
    remaining = list(calls)
    approvals = []
    for request, config in zip(review.value["action_requests"], review.value["review_configs"], strict=True):
        wanted = (request["name"], request.get("args", request.get("arguments")))
        placed = next((each for each in remaining if (each.call["name"], each.call["args"]) == wanted), None)
        if placed is None:
            raise StorageError(f"Its review lists a call to {wanted[0]!r} that the last reply lacks. Decide it first.")
        remaining.remove(placed)
        approvals.append(_approval(placed, request, config, task_id, node))
    return approvals


def _approval(
    placed: PlacedCall, request: Mapping[str, Any], config: Mapping[str, Any], task_id: str, node: Node | None
) -> Approval:
    call = placed.call
    question_id = digest(digest(task_id + placed.execution_path))
    value = {
        "type": "approval",
        "id": question_id,
        "tool": call["name"],
        "args": call["args"],
        "preview": None,
        "tool_call_id": call["id"],
        "description": request.get("description", ""),
        "allowed_decisions": config["allowed_decisions"],
    }
    # The guard compares validated arguments. If they differ from these, it asks once more
    arguments = call["args"]
    tool = node.toolset.by_name.get(call["name"]) if node and node.toolset else None
    if tool is not None:
        with suppress(ToolArgumentsError):
            arguments = signature_of(tool).validate_call(arguments)
    note = CallNote(
        state=CallState.AWAITING.value,
        approval=question_id,
        values=None,
        args=digest(canonical_json(arguments)),
        preview=digest(canonical_json(None)),
    )
    return Approval(placed, Interrupt(value, question_id, kind="approval"), note)
