"""The results that toolbind gives a call when the tool gave none."""

from __future__ import annotations

from collections.abc import Mapping

from toolbind.messages.calls import AnyCall
from toolbind.messages.types import ToolMessage
from toolbind.util.values import as_list


class ResultPart(dict[str, object]):
    """A part of a tool's result that was moved into a user's message, for a model that knows no results."""


def error_result(call: AnyCall, text: object) -> ToolMessage:
    return ToolMessage(text, tool_call_id=call["id"], name=call["name"], status="error")


def unknown_outcome(call: AnyCall, text: object) -> ToolMessage:
    """An error result for a call that may have had its effect, marked so that programs need not read the text."""
    result = error_result(call, text)
    mark_unknown(result)
    return result


def mark_unknown(result: ToolMessage) -> None:
    result.response_metadata["outcome"] = "unknown"


def refusal(call: AnyCall, reason: str | None = None) -> ToolMessage:
    """Tells the model why a faulty call did not run. The mark lets a run of such turns be counted."""
    reason = str(reason or call.get("error") or "its arguments could not be read").rstrip(".")
    if not reason.endswith("?"):
        reason += "."
    result = error_result(call, f"Error: this call was not run: {reason} Send the whole call again, corrected.")
    result.response_metadata["refused"] = True
    return result


def call_done(call: AnyCall) -> ToolMessage:
    """For a tool that returned only a state update, and still owes the model a result."""
    return ToolMessage("Done.", tool_call_id=call["id"], name=call["name"])


def results_in(update: object) -> list[ToolMessage]:
    """The results in a list, or under any key of a state update."""
    if not isinstance(update, Mapping):
        update = {"messages": update}
    items = [item for value in update.values() for item in as_list(value)]
    return [item for item in items if isinstance(item, ToolMessage)]
