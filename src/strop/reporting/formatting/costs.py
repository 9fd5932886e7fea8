"""Formats costs and token usage."""

from collections.abc import Mapping
from typing import Any

from strop.base.text import format_count
from strop.models.roles import ROLES


def format_usd(cost_usd: float | None) -> str:
    """Returns `cost_usd` with enough decimals for small amounts. None is an unknown price."""
    if cost_usd is None:
        return "price unknown"
    if 0 < cost_usd < 0.0001:
        return "under $0.0001"
    return f"${cost_usd:,.2f}" if cost_usd >= 0.1 or not cost_usd else f"${cost_usd:.4f}"


def format_cost_per_thousand(call_cost_usd: float | None) -> str:
    """Returns the cost of 1,000 calls at `call_cost_usd` each."""
    return format_usd(call_cost_usd and 1000 * call_cost_usd)


def format_ratio(ratio: float) -> str:
    """Returns `ratio` as, for example, "5.5 times", "20% more" or "40% less"."""
    if ratio >= 2:
        return f"{ratio:,.1f} times"
    percent = f"{min(abs(ratio - 1), 0.99 if ratio < 1 else 1):.0%}"
    return "about the same" if percent == "0%" else f"{percent} {'more' if ratio > 1 else 'less'}"


def format_role(role: str) -> str:
    """Returns the displayed name of the model `role`."""
    return ROLES[role].option_prefix if role in ROLES else role


def format_usage(usage: Mapping[str, Any]) -> list[str]:
    """Returns a line for each role in `usage` that made a call."""
    return [_format_role_usage(role, totals) for role, totals in usage.items() if totals["calls"]]


def _format_role_usage(role: str, totals: Mapping[str, Any]) -> str:
    def format_nonzero_counts(key: str, template: str) -> str:
        return template.format(totals[key]) if totals[key] else ""

    calls = format_count(totals["calls"], "call")
    calls += format_nonzero_counts("test_calls", ", {:,} of them in the test")
    calls += format_nonzero_counts("cached_calls", ", {:,} from the cache")
    calls += format_nonzero_counts("lost_calls", ", and {:,} failed or aborted that may be billed")
    tokens = "tokens unknown"
    if totals["input_tokens"] or totals["output_tokens"]:
        cached = format_nonzero_counts("cached_tokens", " ({:,} cached)")
        reasoning = format_nonzero_counts("reasoning_tokens", " ({:,} reasoning)")
        tokens = f"{totals['input_tokens']:,} input{cached}"
        tokens += f" and {totals['output_tokens']:,} output{reasoning} tokens"
    return f"{format_role(role).title()}: {calls}; {tokens}; {format_usd(totals['cost'])}."
