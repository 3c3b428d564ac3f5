"""One trial: a turn is sent to a model, and its reply is described like a timeline's entry."""

from __future__ import annotations

import time

from toolbind.agents.usage.prices import Prices
from toolbind.errors import ToolArgumentsError
from toolbind.journal.timeline.entries import calls_in, ending_of, error_text
from toolbind.journal.timeline.turns import Turn
from toolbind.messages.types import AIMessage, all_calls
from toolbind.models.base import BaseChatModel
from toolbind.runtime.observe import Exchange, capture
from toolbind.server.api.costs import cost_of_entry
from toolbind.tools.convert import to_schemas
from toolbind.tools.signature import read_signature
from toolbind.util.values import JsonObject

_FOR_ANY_MODEL = ("tool_choice", "parallel_tool_calls", "response_schema")
# With these options a provider runs tools of its own, or adds to a history that it keeps
_HAVE_EFFECTS = (
    *("tools", "mcp_servers", "web_search_options", "search_parameters", "enable_search", "plugins"),
    *("conversation", "previous_response_id"),
)


async def ask(model: BaseChatModel, turn: Turn, *, is_same_model: bool, prices: Prices) -> JsonObject:
    """A failure is part of the result, since it says something about the change."""
    model = _without_effects(model)
    began = time.perf_counter()
    with capture() as exchanges:
        try:
            reply = await model.ainvoke(turn.messages, **_options_of(turn, is_same_model))
        except Exception as error:
            result: JsonObject = {"outcome": "failed", "error": error_text(error)}
        else:
            result = _described(reply, turn, exchanges, prices)
    result["duration"] = round(time.perf_counter() - began, 4)
    result["requests"] = [exchange.body.decode("utf-8", "replace") for exchange in exchanges]
    return result


def _without_effects(model: BaseChatModel) -> BaseChatModel:
    fields = vars(model)
    changes: JsonObject = {name: _harmless(fields[name]) for name in ("model_kwargs", "extra_body") if fields.get(name)}
    if fields.get("mcp_servers"):
        changes["mcp_servers"] = None
    return model.model_copy(update=changes) if changes else model


def _harmless(options: JsonObject) -> JsonObject:
    kept = {name: value for name, value in options.items() if name not in _HAVE_EFFECTS}
    if isinstance(kept.get("extra_body"), dict):
        kept["extra_body"] = _harmless(kept["extra_body"])
    return kept


def _options_of(turn: Turn, is_same_model: bool) -> JsonObject:
    options = {
        name: value for name, value in _harmless(turn.options).items() if is_same_model or name in _FOR_ANY_MODEL
    }
    if options.get("tool_choice") in turn.hosted_tools or not turn.tools:
        options.pop("tool_choice", None)
    if turn.tools:
        options["tools"] = to_schemas(turn.tools)
    return options


def _described(reply: AIMessage, turn: Turn, exchanges: list[Exchange], prices: Prices) -> JsonObject:
    calls = calls_in(reply)
    for described, call in zip(calls, all_calls(reply), strict=True):
        described["error"] = described["error"] or _misfit(call["name"], call["args"], turn)
    costs = [cost_of_entry({"name": each.model, "url": each.url, **ending_of(each)}, prices) for each in exchanges]
    return {
        "outcome": "done",
        "reply": str(reply.text),
        "calls": calls,
        "repairs": list(reply.response_metadata.get("repairs", ())),
        "finish_reason": reply.response_metadata.get("finish_reason"),
        "usage": reply.usage_metadata,
        "cost": None if not costs or None in costs else sum(filter(None, costs)),
    }


def _misfit(name: str | None, args: object, turn: Turn) -> str | None:
    """Why a run would refuse the call."""
    function = next((tool["function"] for tool in turn.tools if tool["function"]["name"] == name), None)
    if function is None or not isinstance(args, dict):
        return f"there is no tool {name!r:.80}"
    try:
        read_signature(None, function["parameters"]).validate_call(args)
    except ToolArgumentsError as error:
        return f"invalid arguments: {error}"
    return None
