"""The totals that a meter keeps. They are plain data, and this is their stored form too."""

from __future__ import annotations

from typing import TypedDict

from toolbind.agents.usage.prices import Prices, Tokens, cost_at, cost_of, given_price
from toolbind.models.estimates import estimate_usage
from toolbind.runtime.scope import MeteredRequest


class Counts(Tokens):
    total_tokens: int
    requests: int
    estimated_requests: int  # Those whose server reported no tokens
    cost: float | None  # `None` if any price is unknown


class Usage(Counts):
    seconds: float  # While it ran, and not while it waited for a person or a restart
    models: dict[str, Counts]


class Totals(TypedDict):
    run: Usage
    thread: Usage


_NOTHING = Counts(
    input_tokens=0,
    output_tokens=0,
    total_tokens=0,
    cache_read_tokens=0,
    cache_creation_tokens=0,
    requests=0,
    estimated_requests=0,
    cost=0.0,
)


def no_usage() -> Usage:
    return Usage(**_NOTHING, seconds=0.0, models={})


def counts_of(request: MeteredRequest, prices: Prices) -> Counts:
    counts = _NOTHING.copy()
    counts["requests"] = 1
    usage = request.reply.usage_metadata
    if usage and (usage.get("input_tokens") or usage.get("output_tokens")):
        details = usage.get("input_token_details") or {}
        counts["input_tokens"] = usage.get("input_tokens") or 0
        counts["output_tokens"] = usage.get("output_tokens") or 0
        counts["cache_read_tokens"] = details.get("cache_read") or 0
        counts["cache_creation_tokens"] = details.get("cache_creation") or 0
    else:
        estimate = estimate_usage(request.messages, request.tools, request.reply)
        counts["input_tokens"] = estimate["input_tokens"]
        counts["output_tokens"] = estimate["output_tokens"]
        counts["estimated_requests"] = 1
    counts["total_tokens"] = counts["input_tokens"] + counts["output_tokens"]
    counts["cost"] = cost_of(request, counts, prices)
    return counts


def with_request(usage: Usage, model: str, counts: Counts) -> Usage:
    models = {**usage["models"], model: _sum(usage["models"].get(model, _NOTHING), counts)}
    return Usage(**_sum(usage, counts), seconds=usage["seconds"], models=models)


def with_new_prices(usage: Usage, prices: Prices) -> Usage:
    """A price that was unknown when the requests were made may have been given since."""
    total = no_usage()
    total["seconds"] = usage["seconds"]
    for model, counts in usage["models"].items():
        price = given_price(prices, [model])
        if counts["cost"] is None and price:
            counts = counts.copy()
            counts["cost"] = cost_at(price, counts)
        total = with_request(total, model, counts)
    return total


def _sum(one: Counts, other: Counts) -> Counts:
    total = _NOTHING.copy()
    for key in _NOTHING:
        left = one[key]  # type: ignore[literal-required]
        right = other[key]  # type: ignore[literal-required]
        total[key] = None if left is None or right is None else left + right  # type: ignore[literal-required]
    return total
