"""What a timeline's model calls cost. It is worked out when they are read, so a price can be given later."""

from __future__ import annotations

from collections.abc import Sequence

from toolbind.agents.usage.meter import Metering
from toolbind.agents.usage.prices import Prices
from toolbind.agents.usage.totals import counts_of
from toolbind.graph.compiled import CompiledStateGraph
from toolbind.messages.types import AIMessage
from toolbind.runtime.scope import MeteredRequest
from toolbind.util.values import JsonObject


def prices_of(graph: CompiledStateGraph) -> Prices:
    metering = graph.program.new_meter
    return metering.prices if isinstance(metering, Metering) else {}


def cost_of_entry(entry: JsonObject, prices: Prices) -> float | None:
    """In US dollars. `None` if the tokens or the price are unknown."""
    usage = entry.get("usage")
    if not usage or not usage.get("total_tokens"):
        return None
    metadata = {"model_name": entry.get("answered_by"), "model_provider": entry.get("provider")}
    reply = AIMessage(usage_metadata=usage, response_metadata=metadata)
    return counts_of(MeteredRequest(entry["name"], entry.get("url") or "", [], [], reply), prices)["cost"]


def with_costs(entries: Sequence[JsonObject], prices: Prices) -> list[JsonObject]:
    return [{**entry, "cost": cost_of_entry(entry, prices)} if entry.get("usage") else entry for entry in entries]
