"""What an entry says of a call. openapi.yaml describes each field."""

from __future__ import annotations

from contextlib import suppress
from typing import TypeAlias

from toolbind.control import Command, GraphInterrupt, GraphSignal
from toolbind.errors import ToolException
from toolbind.journal.codec import Codec
from toolbind.journal.timeline.pieces import store_text
from toolbind.journal.timeline.turns import model_key, public_url, store_turn
from toolbind.messages.tool_results import results_in
from toolbind.messages.types import AIMessage, ToolMessage, all_calls
from toolbind.models.base import BaseChatModel
from toolbind.runtime.invocations import Invocation, ModelRun, ToolRun
from toolbind.runtime.observe import Exchange, SkippedCall
from toolbind.util.values import to_json

Call: TypeAlias = Exchange | ToolRun | SkippedCall
Fields: TypeAlias = dict[str, object]

MAX_SUMMARY = 4000

# The keys of an entry's notes end in its id
STARTED = "timeline/"
ENDED = "timeline-end/"


def beginning_of(call: Call, codec: Codec) -> Fields:
    if isinstance(call, Exchange):
        return _request_of(call, codec)
    fields: Fields = {"kind": "tool", "name": call.name, "call_id": call.call_id, "args": _summary(call.input)}
    if isinstance(call, SkippedCall):
        fields |= {"outcome": call.outcome, "result": _summary(call.result.content)}
    elif call.proposed is not None:
        fields["proposed"] = _summary(call.proposed)
    return fields


def _request_of(exchange: Exchange, codec: Codec) -> Fields:
    fields: Fields = {
        "kind": "model",
        "name": exchange.model,
        "provider": exchange.provider,
        "url": exchange.url and public_url(exchange.url),
        "size": len(exchange.body),
        "request": store_text(exchange.body.decode("utf-8", "surrogateescape"), codec),
    }
    turn = exchange.parent
    if isinstance(turn, ModelRun) and isinstance(turn.subject, BaseChatModel):
        fields |= {"turn": store_turn(turn, codec), "model_key": model_key(turn.subject)}
    elif isinstance(turn, Invocation) and turn.kind == "chat_model":  # LangChain's, whose request is on record as given
        fields["turn"] = fields["request"]
    return fields


def retries_of(exchange: Exchange) -> Fields:
    retries = [
        {
            "status": retry.status,
            "error": error_text(retry.error),
            "failed_after": round(retry.failed_after, 4),
            "wait": round(retry.wait, 4),
        }
        for retry in exchange.retries
    ]
    return {"retries": retries}


def ending_of(call: Exchange | ToolRun) -> Fields:
    ending: Fields = {"outcome": "done", "duration": round(call.duration, 4)}
    if isinstance(call, Exchange) and call.status:
        ending["status"] = call.status
    if call.error is not None:
        if isinstance(call, ToolRun) and _leaves_outcome_unknown(call.error):
            return ending | _ending_in_error(call.error) | {"outcome": "unknown"}
        return ending | _ending_in_error(call.error)
    if isinstance(call, ToolRun):
        return ending | _ending_in_result(call.result)
    if call.message:
        return ending | _ending_in_reply(call, call.message)
    return ending


def _leaves_outcome_unknown(error: BaseException) -> bool:
    """A body that was cancelled, or has timed out, may have had its effect, and on a thread it may still be running."""
    return not isinstance(error, Exception) or (isinstance(error, ToolException) and error.outcome_unknown)


def _ending_in_error(error: BaseException) -> Fields:
    if isinstance(error, GraphInterrupt):
        return {"outcome": "paused"}
    if isinstance(error, GraphSignal):  # A handoff to the parent graph
        return {}
    if isinstance(error, Exception):
        return {"outcome": "failed", "error": error_text(error)}
    return {"outcome": "cancelled"}


def _ending_in_result(result: object) -> Fields:
    if isinstance(result, Command):
        result = next(iter(results_in(result.update)), result)
    if not isinstance(result, ToolMessage):
        return {"result": _summary(result)}
    if result.status == "error":
        return {"result": _summary(result.content), "outcome": "failed"}
    return {"result": _summary(result.content)}


def _ending_in_reply(exchange: Exchange, reply: AIMessage) -> Fields:
    metadata = reply.response_metadata
    ending: Fields = {
        "reply": _summary(str(reply.text)),
        "calls": calls_in(reply),
        "repairs": list(metadata.get("repairs", ())),
        "finish_reason": metadata.get("finish_reason"),
        "usage": dict(exchange.usage) if exchange.usage else None,
    }
    if metadata.get("model_name") not in (None, exchange.model):
        ending["answered_by"] = str(metadata["model_name"])
    return ending


def calls_in(reply: AIMessage) -> list[Fields]:
    return [
        {"name": call["name"], "args": _summary(call["args"]), "error": call.get("error")} for call in all_calls(reply)
    ]


def error_text(error: BaseException) -> str:
    return _summary(f"{type(error).__name__}: {error}")


def _summary(value: object) -> str:
    try:
        text = value if isinstance(value, str) else to_json(value)
    except (TypeError, ValueError, RecursionError):
        text = repr(value)
    if len(text) <= MAX_SUMMARY:
        return text
    if isinstance(value, dict):  # Cutting its long texts may be enough, and it then stays JSON
        shortened = {
            key: _cut(item, MAX_SUMMARY // 4) if isinstance(item, str) else item for key, item in value.items()
        }
        with suppress(TypeError, ValueError, RecursionError):
            text = to_json(shortened)
    return _cut(text, MAX_SUMMARY)


def _cut(text: str, limit: int) -> str:
    if len(text) <= limit:
        return text
    return f"{text[:limit]}… ({len(text):,} characters in all)"
