"""The tool behind `Jira.as_tool`.

A model that reads "outcome unknown" tends to call again. That is a new call with a new key, so the conversation is
what ties it to the first: a call that repeats the summary of an unsettled one only looks for that one's issue.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple, Protocol

from toolbind.concurrency.drivers import ASYNC, SYNC, Driver, run
from toolbind.integrations.jira.api import Issue, Settings
from toolbind.messages.types import AIMessage, ToolMessage
from toolbind.tools.function import StructuredTool
from toolbind.tools.injection import ToolRuntime


class CreateOnce(Protocol):
    """Creates an issue. With an `attempt` above 1, it only looks for the one with this key."""

    async def __call__(self, driver: Driver, summary: str, description: str, key: str, attempt: int) -> Issue: ...


class _Call(NamedTuple):
    summary: str
    key: str


class _Plan(NamedTuple):
    """What the conversation so far means for the call at hand."""

    key: str
    is_repeat: bool
    unsettled: list[str]  # The summaries of earlier calls whose outcome is unknown


def issue_tool(
    settings: Settings, create_once: CreateOnce, name: str, approval: bool | Callable[..., object]
) -> StructuredTool:
    async def perform(driver: Driver, summary: str, description: str, runtime: ToolRuntime) -> Issue:
        plan = _plan(name, runtime)
        attempt = runtime.attempt
        if plan.is_repeat:
            attempt += 1
        return await create_once(driver, summary, description, plan.key, attempt)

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
        plan = _plan(name, runtime)
        place = f"{settings.project} at {settings.url}"
        if plan.is_repeat:
            return f"Look in {place} for the issue of the earlier try. Nothing is created."
        lines = [f"Create an issue of type {settings.issue_type} in {place}."]
        lines += [f"An earlier issue, {summary!r}, may exist already." for summary in plan.unsettled]
        return "\n".join(lines)

    return StructuredTool.from_function(create, acreate, name, approval=approval, preview=preview, idempotent=True)


def _plan(tool_name: str, runtime: ToolRuntime) -> _Plan:
    calls: dict[str | None, _Call] = {}  # Of the latest reply, by id
    unsettled: dict[str, str] = {}  # The key of the first try, by summary
    for message in _messages_in(runtime.state):
        if isinstance(message, AIMessage):
            calls = _calls_in(message, tool_name)
        elif isinstance(message, ToolMessage) and message.tool_call_id in calls:
            earlier = calls[message.tool_call_id]
            if message.status == "success":
                unsettled.pop(earlier.summary, None)
            elif message.response_metadata.get("outcome") == "unknown":
                unsettled.setdefault(earlier.summary, earlier.key)
    call = calls.get(runtime.tool_call_id, _Call("", runtime.idempotency_key))
    key = unsettled.get(call.summary, call.key)
    return _Plan(key, is_repeat=call.summary in unsettled, unsettled=list(unsettled))


def _calls_in(reply: AIMessage, tool_name: str) -> dict[str | None, _Call]:
    """A call's key is its place in the conversation, which a later call can work out even after a crash."""
    if not reply.id:
        return {}
    return {
        call["id"]: _Call(str(call["args"].get("summary")), key=f"{reply.id}/{call['id']}")
        for call in reply.tool_calls
        if call["name"] == tool_name
    }


def _messages_in(state: object) -> list[object]:
    """A graph's state is a dict, an object with `messages`, or the list itself."""
    if isinstance(state, Mapping):
        messages = state.get("messages")
    else:
        messages = getattr(state, "messages", state)
    if isinstance(messages, list):
        return messages
    return []
