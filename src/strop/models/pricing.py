"""Token prices. An unknown price is None, never zero."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

lazy import genai_prices
lazy from genai_prices.data_snapshot import get_snapshot

from strop.models.model import Usage

CACHE_WRITE_FACTOR = 1.25  # times the price of input, if no price is listed
_SAMPLE_TOKENS = 1000  # tokens, few enough to stay in a model's first tier of prices


@dataclass(frozen=True)
class Price:
    # From the input, output, cache read and cache write tokens, and the reported service tier.
    _compute_usd: Callable[[int, int, int, int, str | None], float]

    def __call__(self, input_tokens: int, output_tokens: int) -> float:
        return self._compute_usd(input_tokens, output_tokens, 0, 0, None)

    def compute_cost(self, usage: Usage, service_tier: str | None = None) -> float:
        """Returns the cost of `usage`. A reported `service_tier` overrides the requested one."""
        cache_reads = min(usage.cached_tokens, usage.input_tokens)
        cache_writes = min(usage.cache_write_tokens, usage.input_tokens - cache_reads)
        return self._compute_usd(
            usage.input_tokens, usage.output_tokens, cache_reads, cache_writes, service_tier
        )

    def compute_max_cost(self, input_tokens: int, output_tokens: int) -> float:
        """Returns the maximum cost of these tokens, including a cache write of all input."""
        return max(
            self(input_tokens, output_tokens),
            self._compute_usd(input_tokens, output_tokens, 0, input_tokens, None),
        )


def build_price_per_million(
    input_usd: float,
    output_usd: float,
    cached_usd: float | None = None,
    *,
    listed_price: Price | None = None,
) -> Price:
    """Returns a price from `input_usd`, `output_usd` and `cached_usd` per million tokens.

    Without `cached_usd`, a cache read has the discount of `listed_price`, if there is one.
    """
    if cached_usd is None:
        listed_usd = listed_price(_SAMPLE_TOKENS, 0) if listed_price else 0
        cached_usage = Usage(_SAMPLE_TOKENS, cached_tokens=_SAMPLE_TOKENS)
        cached_usd = (
            input_usd * listed_price.compute_cost(cached_usage) / listed_usd
            if listed_price and listed_usd
            else input_usd
        )

    def compute_usd(
        input_tokens: int, output_tokens: int, cache_reads: int, cache_writes: int, _: str | None
    ) -> float:
        weighted_tokens = input_tokens - cache_reads + (CACHE_WRITE_FACTOR - 1) * cache_writes
        return (
            weighted_tokens * input_usd + cache_reads * cached_usd + output_tokens * output_usd
        ) / 1e6

    return Price(compute_usd)


def find_vendor(url: str) -> str | None:
    """Returns the id in genai-prices of the provider that serves `url`, or None if unknown."""
    try:
        return get_snapshot().find_provider(None, None, url).id
    except LookupError:
        return None


def find_listed_price(vendor: str, model: str, params: Mapping[str, Any]) -> Price | None:
    """Returns the price of `model` at `vendor` in genai-prices, or None if it is not listed.

    The request's `params` select a variant, such as the price of a service tier.
    """
    context = _get_price_context(params)

    @functools.lru_cache(maxsize=4096)
    def compute_usd(
        input_tokens: int,
        output_tokens: int,
        cache_reads: int,
        cache_writes: int,
        service_tier: str | None,
    ) -> float:
        usage = genai_prices.Usage(
            input_tokens=input_tokens,
            output_tokens=output_tokens,
            cache_read_tokens=cache_reads,
            cache_write_tokens=cache_writes,
        )
        variant = context | {"service_tier": service_tier} if service_tier else context
        price = genai_prices.calc_price(usage, model, provider_id=vendor, price_context=variant)
        return float(price.total_price)

    try:
        compute_usd(1, 1, 0, 0, None)
    except LookupError:
        return None
    return Price(compute_usd)


def _get_price_context(params: Mapping[str, Any]) -> dict[str, str]:
    """Returns the `params` that select a price, also with a vendor prefix or in `extra_body`."""
    extra_body = params.get("extra_body")
    merged = {**params, **extra_body} if isinstance(extra_body, Mapping) else params
    return {
        key: value
        for name, value in merged.items()
        for key in ("service_tier", "speed")
        if name.endswith(key) and isinstance(value, str)
    }
