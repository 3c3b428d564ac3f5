"""An MCP server's question at the command line: how it is shown, and how its answer is typed."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from typing import NamedTuple

from toolbind.cli import diagnostics, terminal
from toolbind.control import Interrupt
from toolbind.errors import ResumeError, ToolArgumentsError
from toolbind.integrations.mcp.forms import ANY_CONTENT, form_of
from toolbind.integrations.mcp.questions import ACTIONS, INTERRUPT_TYPE
from toolbind.tools.signature import read_signature
from toolbind.util.printable import printable
from toolbind.util.values import JsonObject, as_list, strict_json, to_json

_BOOLEANS = {"y": True, "yes": True, "true": True, "n": False, "no": False, "false": False}
_HOW_TO_ANSWER = "Answer with accept, decline, cancel, or a form's fields as a JSON object."
_MAY_BE_LOST = (
    "The call may end with the process that made it, and then has an unknown outcome. "
    "If the tool is safe to repeat, list it in the server's 'idempotent' setting."
)


class _Choice(NamedTuple):
    value: object
    title: object = None

    @property
    def text(self) -> str:
        """How it is typed."""
        if isinstance(self.value, str):
            return self.value
        return to_json(self.value)

    @property
    def label(self) -> str:
        if self.title is None:
            return self.text
        return f"{self.text} ({self.title})"


def is_elicitation(question: Interrupt) -> bool:
    value = question.value
    return isinstance(value, dict) and value.get("type") == INTERRUPT_TYPE and {"server", "requests"} <= value.keys()


def details(question: Interrupt) -> list[object]:
    """Labelled rows. Only a link's own row has it, so that the message cannot stand in for it."""
    rows: list[object] = [{"server": question.value["server"], "tool": question.value["tool_name"]}]
    for request in question.value["requests"]:
        if "error" in request:
            rows.append({"error": request["error"]})
        rows.append({"asks": request["message"]})
        if request["mode"] == "url":
            rows.append({"open": request["url"]})
            continue
        form = form_of(request)
        for name, field in form["properties"].items():
            rows.append({f"field {_label(name)}": _describe(field, name in form["required"])})
    return rows


def advice(question: Interrupt) -> list[str]:
    """For a question that is left to a later command."""
    lines = [_HOW_TO_ANSWER]
    if question.value.get("needs_this_process"):
        lines.append(_MAY_BE_LOST)
    return lines


def from_prompt(question: Interrupt) -> JsonObject:
    requests = question.value["requests"]
    responses = {}
    for request in requests:
        if len(requests) > 1:
            terminal.note(_label(request["message"]), "yellow")
        responses[request["key"]] = _ask_for_response(request)
    return {"responses": responses}


def from_text(question: Interrupt, text: str) -> object:
    """An action for all of its requests, the fields of its only form as JSON, or the whole answer as JSON."""
    requests = question.value["requests"]
    if text in ACTIONS:
        return {"responses": {request["key"]: {"action": text, "content": {}} for request in requests}}
    try:
        given = strict_json(text)
    except ValueError:
        given = None
    if not isinstance(given, dict):
        raise ResumeError(_HOW_TO_ANSWER)
    is_whole = isinstance(given.get("responses"), dict)  # No field holds an object
    if is_whole or len(requests) > 1:
        return given
    return {"responses": {requests[0]["key"]: {"action": "accept", "content": given}}}


def _ask_for_response(request: JsonObject) -> JsonObject:
    menu = "[a]ccept, [d]ecline, [c]ancel"
    lead = "Have you been there?" if request["mode"] == "url" else "Fill it in?"
    typed = terminal.ask(f"{lead} {menu}: ").lower()
    chosen = [action for action in ACTIONS if typed in (action, action[0])]
    if not chosen:
        raise ResumeError(f"Type one of: {menu}.")
    if chosen != ["accept"] or request["mode"] == "url":
        return {"action": chosen[0]}
    form = form_of(request)
    content: JsonObject = {}
    for name in form["properties"]:
        content |= _ask_for_field(form, name)
    return {"action": "accept", "content": content}


def _ask_for_field(form: JsonObject, name: str) -> JsonObject:
    """An empty line gives the default, or leaves an optional field out."""
    field = form["properties"][name]
    required = [name] if name in form["required"] else []
    signature = read_signature(None, {**form, "required": required, "allOf": [ANY_CONTENT]})
    while True:
        typed = terminal.ask(f"{_label(name)}: ")
        value = _read_value(field, typed) if typed else field.get("default")
        given = {} if value is None else {name: value}
        try:
            signature.check(given)
        except ToolArgumentsError as error:
            diagnostics.error(_label(str(error)))
        else:
            return given


def _read_value(field: JsonObject, typed: str) -> object:
    """What cannot be read stays text, for the schema to refuse."""
    kinds = _types_of(field)
    if "boolean" in kinds and typed.lower() in _BOOLEANS:
        return _BOOLEANS[typed.lower()]
    if "array" in kinds:
        return _read_list(field, typed)
    for choice in _choices_of(field):
        if choice.text == typed:
            return choice.value
    if "string" in kinds or not kinds:
        return typed
    try:
        return strict_json(typed)
    except ValueError:
        return typed


def _read_list(field: JsonObject, typed: str) -> object:
    """JSON is the way to type an empty list, or several items that have commas."""
    if typed in [choice.text for choice in _choices_of(field)]:
        return [typed]
    if typed.startswith("["):
        with suppress(ValueError):
            return strict_json(typed)
    return [item.strip() for item in typed.split(",")]


def _describe(field: JsonObject, is_required: bool) -> str:
    choices = _choices_of(field)
    kinds = " or ".join(_types_of(field)) or ("a choice" if choices else "string")
    traits = [kinds.replace("boolean", "yes or no").replace("array", "a list with commas, or as JSON")]
    if choices:
        traits.append(f"from {' | '.join(choice.label for choice in choices)}")
    if field.get("default") is not None:
        traits.append(f"{to_json(field['default'])} by default")
    elif not is_required:
        traits.append("optional")
    about = field.get("description") or field.get("title") or ""
    return f"{about} ({'; '.join(traits)})".lstrip()


def _arms_of(field: Mapping[str, list[object]]) -> list[JsonObject]:
    return [arm for arm in [field, *field.get("anyOf", ())] if isinstance(arm, dict)]


def _types_of(field: JsonObject) -> list[str]:
    kinds: list[str] = []
    for arm in _arms_of(field):
        written = arm.get("type", [])
        kinds += [written] if isinstance(written, str) else written
    return [kind for kind in dict.fromkeys(kinds) if kind != "null"]


def _choices_of(field: JsonObject) -> list[_Choice]:
    """Of a list, those of its items."""
    choices: list[_Choice] = []
    for arm in _arms_of(field):
        titles = dict(enumerate(as_list(arm.get("enumNames"))))
        choices += [_Choice(value, titles.get(at)) for at, value in enumerate(arm.get("enum", ()))]
        if "const" in arm:
            choices.append(_Choice(arm["const"], arm.get("title")))
        if "items" in arm:
            choices += _choices_of(arm["items"])
    return choices


def _label(text: str) -> str:
    """A server's words on one line, so that they cannot pose as ours."""
    return " ".join(printable(text).split())
