"""The tool behind `Jira.as_tool`.

A model that reads "outcome unknown" tends to call again. That is a new call with a new key, so the conversation is
what ties it to the first: a call that repeats the summary of an unsettled one only looks for that one's issue.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, run
from toolbind.messages.types import AIMessage, ToolMessage
from toolbind.tools.function import StructuredTool
from toolbind.tools.injection import ToolRuntime

if TYPE_CHECKING:
    from toolbind.integrations.jira.client import Issue, Jira


class _Tries(NamedTuple):
    key: str  # For the call at hand
    is_repeat: bool
    unsettled: list[str]  # The summaries of earlier calls whose outcome is unknown


def issue_tool(jira: Jira, name: str, approval: Any) -> StructuredTool:
    async def perform(driver: Driver, summary: str, description: str, runtime: ToolRuntime) -> Issue:
        tries = _tries(name, runtime)
        return await jira._create(driver, summary, description, tries.key, runtime.attempt + tries.is_repeat)

    def create(summary: str, runtime: ToolRuntime, description: str = "") -> Issue:
        """Create an issue in Jira. Returns its key and its link.

        Args:
            summary: The issue's title, on one line.
            description: The details, as plain text.
        """
        return run(perform(SYNC, summary, description, runtime))

    async def acreate(summary: str, runtime: ToolRuntime, description: str = "") -> Issue:
        return await perform(ASYNC, summary, description, runtime)

    def preview(runtime: ToolRuntime) -> str:
        tries, place = _tries(name, runtime), f"{jira.project} at {jira.url}"
        if tries.is_repeat:
            return f"Look in {place} for the issue of the earlier try. Nothing is created."
        warnings = (f"\nAn earlier issue, {summary!r}, may exist already." for summary in tries.unsettled)
        return f"Create an issue of type {jira.issue_type} in {place}.{''.join(warnings)}"

    return StructuredTool.from_function(create, acreate, name, approval=approval, preview=preview, idempotent=True)


def _tries(name: str, runtime: ToolRuntime) -> _Tries:
    """A call's key is its place in the conversation, which a later call can work out even after a crash."""
    state = runtime.state
    messages = state.get("messages") if isinstance(state, Mapping) else getattr(state, "messages", state)
    calls: dict[str | None, tuple[str, str]] = {}
    unsettled: dict[str, str] = {}
    for message in messages if isinstance(messages, list) else ():
        if isinstance(message, AIMessage):
            mine = (call for call in message.tool_calls if call["name"] == name and message.id)
            calls = {call["id"]: (str(call["args"].get("summary")), f"{message.id}/{call['id']}") for call in mine}
        elif isinstance(message, ToolMessage) and message.tool_call_id in calls:
            summary, key = calls[message.tool_call_id]
            if message.status == "success":
                unsettled.pop(summary, None)
            elif message.response_metadata.get("outcome") == "unknown":
                unsettled.setdefault(summary, key)
    summary, key = calls.get(runtime.tool_call_id, ("", runtime.idempotency_key))
    return _Tries(unsettled.get(summary, key), summary in unsettled, list(unsettled))
