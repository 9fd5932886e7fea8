"""What a row costs, with the provider's prompt cache."""

from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from strop.candidates.prompt import Prompt
from strop.evaluation.trace import Trace
from strop.models.model import Usage
from strop.models.pricing import Price
from strop.statistics.result import ArmValues, Costs

# The price of a cached input token relative to any other, for a model with no known price.
CACHED_TOKEN_WEIGHT = 0.1


def compute_mean_tokens(traces: Sequence[Trace]) -> float | None:
    """Returns the mean tokens of those `traces` that report usage, or None if none does."""
    counts = [trace.tokens for trace in traces if trace.tokens]
    return round(fmean(counts), 1) if counts else None


def compute_billed_cost(traces: Sequence[Trace]) -> float | None:
    """Returns the mean billed dollars of `traces`, or None if any cost is unknown."""
    costs = [trace.usage.cost for trace in traces if trace.usage.cost is not None]
    return round(fmean(costs), 10) if costs and len(costs) == len(traces) else None


def estimate_cost(traces: Sequence[Trace], price: Price | None) -> float | None:
    """Returns the mean dollars of `traces` at `price` with a warm prompt cache, or None.

    Unlike the billed cost, it is also valid for responses that Strop's own cache served.
    """
    usages = _estimate_warm_cache_usages(traces)
    return round(fmean(map(price.compute_cost, usages)), 12) if price and usages else None


def estimate_relative_cost(traces: Sequence[Trace], price: Price | None) -> float | None:
    """Returns the cost of `traces` in a unit that is comparable on one model, or None.

    The unit is dollars at `price`, or weighted tokens if the price is unknown or zero.
    """
    weighted_tokens = [
        usage.tokens - (1 - CACHED_TOKEN_WEIGHT) * min(usage.cached_tokens, usage.input_tokens)
        for usage in _estimate_warm_cache_usages(traces)
    ]
    return (estimate_cost(traces, price) or fmean(weighted_tokens)) if weighted_tokens else None


def compare_costs(
    baseline: Sequence[Trace],
    candidate: Sequence[Trace],
    prompts: tuple[Prompt, Prompt],
    *,
    is_same_model: bool,
) -> Costs:
    """Returns the usage of `baseline` and `candidate`, and whether the candidate is cheaper.

    Without a bill, tokens are compared only if `is_same_model`. Without usage, the sizes of
    `prompts` stand in for the tokens.
    """
    tokens = ArmValues(compute_mean_tokens(baseline), compute_mean_tokens(candidate))
    billed = ArmValues(compute_billed_cost(baseline), compute_billed_cost(candidate))
    prompt_ratio = max(1, prompts[1].tokens) / max(1, prompts[0].tokens)
    is_cheaper = None
    if billed.before is not None and billed.after is not None and (billed.before or billed.after):
        is_cheaper = billed.after < billed.before
    elif is_same_model:
        baseline_cost, candidate_cost = (
            estimate_relative_cost(arm, None) for arm in (baseline, candidate)
        )
        is_cheaper = (
            candidate_cost < baseline_cost if baseline_cost and candidate_cost else prompt_ratio < 1
        )
    ratio = tokens.after / tokens.before if tokens.before and tokens.after else prompt_ratio
    return Costs(tokens, billed, is_cheaper, ratio)


def _estimate_warm_cache_usages(traces: Sequence[Trace]) -> list[Usage]:
    """The known usages. Calls before the first cache hit count as hits: they only warmed it."""
    usages = [trace.usage for trace in traces if trace.tokens]
    first_hit = next((index for index, usage in enumerate(usages) if usage.cached_tokens), 0)
    return [
        replace(usage, cached_tokens=usages[first_hit].cached_tokens, cache_write_tokens=0)
        for usage in usages[:first_hit]
    ] + usages[first_hit:]
