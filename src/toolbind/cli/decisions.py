"""The `Command` that resumes a paused run, from answers typed at the prompt or given as options."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence

from toolbind.cli import diagnostics, elicitation, terminal
from toolbind.cli.formatting import SHORT_ID_LENGTH, describe_interrupt, is_budget_question, short_id, split_reviews
from toolbind.control import Command, Interrupt
from toolbind.errors import ResumeError
from toolbind.runtime.approvals import Decision, DecisionType
from toolbind.util.values import strict_json, to_json

_MENU_WORDS: dict[DecisionType, str] = {"approve": "yes", "reject": "no", "edit": "edit", "respond": "respond"}


def from_prompt(interrupts: Sequence[Interrupt]) -> Command:
    """Show each question and each call, and ask for its answer. Ctrl-D raises `EOFError`."""
    answers: dict[str, object] = {}
    for interrupt in split_reviews(interrupts):
        terminal.note(describe_interrupt(interrupt), "yellow")
        while interrupt.id not in answers:
            try:
                answers[interrupt.id] = _ask(interrupt)
            except ResumeError as error:
                diagnostics.error(str(error))
    return _resume_command(interrupts, answers)


def _ask(interrupt: Interrupt) -> object:
    if elicitation.is_elicitation(interrupt):
        return elicitation.from_prompt(interrupt)
    if is_budget_question(interrupt):
        return terminal.confirm("Go on?")
    if interrupt.kind == "question":
        return _read_answer(interrupt, terminal.ask("Answer: "))
    return _ask_for_decision(interrupt)


def _ask_for_decision(call: Interrupt) -> Decision:
    chosen = _choose(_allowed_decisions(call))
    if chosen == "approve":
        return {"type": "approve"}
    if chosen == "edit":
        return _read_edit(call, terminal.ask("Arguments: ", json.dumps(call.value["args"])))
    if chosen == "reject":
        return {"type": "reject", "message": terminal.ask("Reason (optional): ")}
    return {"type": "respond", "message": terminal.ask("Result: ")}


def _allowed_decisions(call: Interrupt) -> list[DecisionType]:
    if "allowed_decisions" in call.value:
        return [decision for decision in _MENU_WORDS if decision in call.value["allowed_decisions"]]
    if call.value["args"]:
        return ["approve", "reject", "edit"]
    return ["approve", "reject"]


def _choose(decisions: Sequence[DecisionType]) -> DecisionType:
    """The person may type a decision's name, its word in the menu, or that word's first letter."""
    words = {decision: _MENU_WORDS[decision] for decision in decisions}
    menu = ", ".join(f"[{word[0]}]{word[1:]}" for word in words.values())
    typed = terminal.ask(f"Run it? {menu}: ").lower()
    for decision, word in words.items():
        if typed in (decision, word, word[0]):
            return decision
    raise ResumeError(f"Type one of: {menu}.")


def from_options(args: argparse.Namespace, interrupts: Sequence[Interrupt]) -> Command:
    """From `--approve`, `--reject`, `--edit` and `--answer`."""
    waiting = split_reviews(interrupts)
    calls = [each for each in waiting if each.kind != "question"]
    questions = [each for each in waiting if each.kind == "question"]

    given: list[tuple[str, object]] = []
    for prefix in args.approve:
        call = _find(prefix, calls, "call")
        given.append((call.id, True))
    for prefix in args.reject:
        call = _find(prefix, calls, "call")
        given.append((call.id, {"type": "reject", "message": args.reason}))
    for prefix, text in args.edit:
        call = _find(prefix, calls, "call")
        given.append((call.id, _read_edit(call, text)))
    for prefix, text in args.answer:
        question = _find(prefix, questions, "question")
        given.append((question.id, _read_answer(question, text)))

    answers = dict(given)
    if len(answers) < len(given):
        raise ResumeError("One id was given two decisions. Nothing ran.")
    return _resume_command(interrupts, answers)


def _find(prefix: str, waiting: Sequence[Interrupt], noun: str) -> Interrupt:
    """The one interrupt whose id starts with the prefix, which is at least as long as the ids that we print."""
    matches = [each for each in waiting if each.id.startswith(prefix)]
    if len(matches) == 1 and len(prefix) >= SHORT_ID_LENGTH:
        return matches[0]
    ids = ", ".join(map(short_id, waiting)) or "none"
    raise ResumeError(f"No {noun} {prefix!r} is waiting; it may be decided already. Nothing ran. Waiting: {ids}.")


def _resume_command(interrupts: Sequence[Interrupt], answers: dict[str, object]) -> Command:
    """The decisions on a review's calls are joined into one answer to the review."""
    for review in interrupts:
        if not any(call.id in answers for call in review.parts):
            continue
        undecided = [short_id(call) for call in review.parts if call.id not in answers]
        if undecided:
            raise ResumeError(f"The calls of a review are decided together. Decide on {', '.join(undecided)} too.")
        decisions = [answers.pop(call.id) for call in review.parts]
        answers[review.id] = {"decisions": decisions}
    return Command(resume=answers)


def _read_edit(call: Interrupt, text: str) -> Decision:
    args = _read_json(text)
    if not isinstance(args, dict):
        raise ResumeError(f"The arguments must be a JSON object, such as {to_json(call.value['args'])}.")
    return {"type": "edit", "args": args}


def _read_answer(question: Interrupt, text: str) -> object:
    """Text, unless the question's schema wants something else, or it is plainly JSON: "false" must not be true."""
    if elicitation.is_elicitation(question):
        return elicitation.from_text(question, text)
    if question.response_schema is not None:
        is_json = question.response_schema.get("type") != "string"
    else:
        is_json = text.startswith(("{", "[", '"')) or text in ("true", "false")
    if is_json:
        return _read_json(text)
    return text


def _read_json(text: str) -> object:
    try:
        return strict_json(text)
    except ValueError as error:
        raise ResumeError(f"{text!r:.80} is not valid JSON: {error}.") from None
