"""What a request costs, in US dollars: by the user's prices, or else by those that `genai-prices` was built with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import NotRequired, TypeAlias, TypedDict

from toolbind.models.profiles import has_reliable_calls
from toolbind.models.providers.hosts import PROVIDERS
from toolbind.runtime.scope import MeteredRequest

ANY_MODEL = "*"


class Price(TypedDict):
    """For a million tokens. Tokens that are read from or written to a cache cost as other input, unless it says."""

    input: float
    output: float
    cache_read: NotRequired[float]
    cache_creation: NotRequired[float]


Prices: TypeAlias = Mapping[str, Price]  # By the model's name


class Tokens(TypedDict):
    input_tokens: int  # With those of the cache
    output_tokens: int
    cache_read_tokens: int
    cache_creation_tokens: int


def checked_prices(prices: Prices | None) -> dict[str, Price]:
    if not isinstance(prices, Mapping | None):
        raise TypeError(f"prices must be a dict by the model's name, not {prices!r:.80}.")
    for name, price in (prices or {}).items():
        has_keys = isinstance(price, Mapping) and {"input", "output"} <= price.keys() <= Price.__annotations__.keys()
        if not has_keys or not all(isinstance(each, int | float) and each >= 0 for each in price.values()):
            raise ValueError(
                f"The price of {name!r} must be like {{'input': 1.25, 'output': 10}}, in dollars for a million tokens. "
                "It may also have 'cache_read' and 'cache_creation'."
            )
    return dict(prices or {})


def dollars(amount: float) -> str:
    """To the cent, or with more digits for a small amount."""
    if amount >= 0.1:
        return f"${amount:,.2f}"
    return "$" + f"{amount:.6f}".rstrip("0").rstrip(".")


def cost_at(price: Price, tokens: Tokens) -> float:
    read = tokens["cache_read_tokens"]
    written = tokens["cache_creation_tokens"]
    cost = (tokens["input_tokens"] - read - written) * price["input"]
    cost += read * price.get("cache_read", price["input"])
    cost += written * price.get("cache_creation", price["input"])
    cost += tokens["output_tokens"] * price["output"]
    return cost / 1_000_000


def given_price(prices: Prices, names: Sequence[str], provider: object = None) -> Price | None:
    """Under a model's name, or else under `provider:name`, with the model's own provider first, or else under "*"."""
    keys = [*names, *(f"{provider}:{name}" for name in names)]
    keys += [key for key in prices if key.partition(":")[0] in PROVIDERS and key.partition(":")[2] in names]
    return next((prices[key] for key in [*keys, ANY_MODEL] if key in prices), None)


def cost_of(request: MeteredRequest, tokens: Tokens, prices: Prices) -> float | None:
    """`None` if the price is unknown."""
    # Behind an alias, such as an Azure deployment, only the reply names the model
    names = [request.model, str(request.reply.response_metadata.get("model_name") or request.model)]
    price = given_price(prices, names, request.reply.response_metadata.get("model_provider"))
    if price:
        return cost_at(price, tokens)
    for name in reversed(names):
        cost = _listed_cost(name.removeprefix("models/"), request, tokens)
        if cost is not None:
            return cost
    return None


def _listed_cost(model: str, request: MeteredRequest, tokens: Tokens) -> float | None:
    try:
        from genai_prices import Usage, calc_price
    except ImportError:
        return None
    with suppress(LookupError, ValueError):
        usage = Usage(
            input_tokens=tokens["input_tokens"],
            output_tokens=tokens["output_tokens"],
            cache_read_tokens=tokens["cache_read_tokens"],
            cache_write_tokens=tokens["cache_creation_tokens"],
        )
        with suppress(LookupError):
            if request.url:
                return float(calc_price(usage, model, provider_api_url=request.url).total_price)
        if has_reliable_calls(model):  # GPT, Claude or Gemini. Nobody else can run these, so the server is a gateway
            return float(calc_price(usage, model).total_price)
    return None
