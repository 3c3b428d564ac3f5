"""What a paused run waits for: showing it, and getting the answers at the prompt or from options."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from textwrap import indent
from typing import Any

from toolbind.cli import terminal
from toolbind.cli.display import as_text
from toolbind.control import Command, Interrupt
from toolbind.errors import ResumeError
from toolbind.util.values import strict_json, to_json

ID_LENGTH = 8
_WORDS = {"approve": "yes", "reject": "no", "edit": "edit", "respond": "respond"}


def waiting(interrupts: Sequence[Interrupt]) -> list[Interrupt]:
    """Each question and each call, with reviews taken apart."""
    return [part for each in interrupts for part in each.parts or [each]]


def describe(asked: Interrupt) -> str:
    """Nothing is shortened, and the margin keeps a preview from passing itself off as our own words."""
    if asked.kind == "question":
        title, parts = "Question", [asked.value, asked.response_schema and {"answer as JSON": asked.response_schema}]
    else:
        value = asked.value
        title, parts = f"Approval needed for {value['tool']}", [f"{k}: {to_json(v)}" for k, v in value["args"].items()]
        # A review's default description only repeats the call
        parts += [value.get("description", "").partition(f"\n\nTool: {value['tool']}\nArgs: ")[0], value["preview"]]
    body = "\n".join(_rows(part) for part in parts if part)
    return f"{title} [{asked.id[:ID_LENGTH]}]\n{indent(body, '  │ ', lambda line: True)}".rstrip()


def _rows(value: Any) -> str:
    """A dict as labelled rows whose text keeps its lines. They are indented, so that none can pose as a label."""
    if not isinstance(value, dict):
        return as_text(value)
    return "\n".join(f"{key}: {as_text(item)}".replace("\n", "\n    ") for key, item in value.items())


def ask_all(interrupts: Sequence[Interrupt]) -> Command[Any]:
    answers = {}
    for asked in waiting(interrupts):
        terminal.note(describe(asked), "yellow")
        while asked.id not in answers:
            try:
                answers[asked.id] = (
                    _answer(asked, terminal.ask("Answer: ")) if asked.kind == "question" else _ask(asked)
                )
            except ResumeError as error:
                terminal.error(str(error))
    return _command(interrupts, answers)


def confirm(question: str) -> bool:
    return terminal.ask(f"{question} [y]es, [n]o: ").lower() in ("y", "yes")


def _ask(asked: Interrupt) -> dict[str, Any]:
    allowed = asked.value.get("allowed_decisions", ("approve", "reject", "edit" if asked.value["args"] else ""))
    offered = {kind: word for kind, word in _WORDS.items() if kind in allowed}
    menu = ", ".join(f"[{word[0]}]{word[1:]}" for word in offered.values())
    words = {typed: kind for kind, word in offered.items() for typed in (kind, word, word[0])}
    match kind := words.get(terminal.ask(f"Run it? {menu}: ").lower()):
        case "approve":
            return {"type": kind}
        case "edit":
            return _edit(asked, terminal.ask("Arguments: ", json.dumps(asked.value["args"])))
        case "reject" | "respond":
            return {"type": kind, "message": terminal.ask("Reason (optional): " if kind == "reject" else "Result: ")}
    raise ResumeError(f"Type one of: {menu}.")


def from_options(args: argparse.Namespace, interrupts: Sequence[Interrupt]) -> Command[Any]:
    def find(start: str, is_question: bool = False) -> Interrupt:
        fitting = [each for each in waiting(interrupts) if (each.kind == "question") == is_question]
        found = [each for each in fitting if each.id.startswith(start) and len(start) >= ID_LENGTH]
        if len(found) != 1:
            ids = ", ".join(each.id[:ID_LENGTH] for each in fitting) or "none"
            what = "question" if is_question else "call"
            raise ResumeError(
                f"No {what} {start!r} is waiting; it may be decided already. Nothing ran. Waiting: {ids}."
            )
        return found[0]

    given: list[tuple[Interrupt, Any]] = [(find(id), True) for id in args.approve]
    given += [(find(id), {"type": "reject", "message": args.reason}) for id in args.reject]
    given += [(asked := find(id), _edit(asked, text)) for id, text in args.edit]
    given += [(asked := find(id, True), _answer(asked, text)) for id, text in args.answer]
    if len(answers := {asked.id: answer for asked, answer in given}) < len(given):
        raise ResumeError("One id was given two decisions. Nothing ran.")
    return _command(interrupts, answers)


def _command(interrupts: Sequence[Interrupt], answers: dict[str, Any]) -> Command[Any]:
    for review in (each for each in interrupts if any(part.id in answers for part in each.parts)):
        if missing := [part.id[:ID_LENGTH] for part in review.parts if part.id not in answers]:
            raise ResumeError(f"The calls of a review are decided together. Decide on {', '.join(missing)} too.")
        answers[review.id] = {"decisions": [answers.pop(part.id) for part in review.parts]}
    return Command(resume=answers)


def _edit(asked: Interrupt, text: str) -> dict[str, Any]:
    if not isinstance(args := _json(text), dict):
        raise ResumeError(f"The arguments must be a JSON object, such as {to_json(asked.value['args'])}.")
    return {"type": "edit", "args": args}


def _answer(asked: Interrupt, text: str) -> Any:
    """Text, unless the question's schema wants something else, or it is plainly JSON: "false" must not be true."""
    if asked.response_schema is not None:
        return text if asked.response_schema.get("type") == "string" else _json(text)
    return _json(text) if text.startswith(("{", "[", '"')) or text in ("true", "false") else text


def _json(text: str) -> Any:
    try:
        return strict_json(text)
    except ValueError as error:
        raise ResumeError(f"{text!r:.80} is not valid JSON: {error}.") from None
