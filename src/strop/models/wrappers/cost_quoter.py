"""Upper bounds on the cost of a call, from the listed price and the costs reported so far."""

import json
from dataclasses import dataclass

from strop.chat.messages import get_content_parts, get_message_text
from strop.models.budget_tracker import Quote
from strop.models.model import Request, Usage
from strop.models.pricing import Price
from strop.models.wrappers.token_limit import TokenPlan

MAX_IMAGE_TOKENS = 8000  # more than an image costs at any provider's highest detail


@dataclass
class CostQuoter:
    price: Price | None
    _max_observed_usd: float | None = None
    _markup: float = 1.0  # the largest ratio of a reported cost to the listed one

    def compute_listed_cost(self, usage: Usage) -> float:
        """Returns the cost of `usage` at the listed price, or 0 without one."""
        return self.price.compute_cost(usage) if self.price else 0

    def record_cost(self, cost_usd: float | None, listed_usd: float) -> None:
        """Updates later quotes from a response's `cost_usd`, if known, and its `listed_usd`."""
        if cost_usd is not None:
            self._max_observed_usd = max(cost_usd, self._max_observed_usd or 0)
            self._markup = max(self._markup, cost_usd / listed_usd if listed_usd else 1)

    def compute_quote(self, request: Request, plan: TokenPlan) -> Quote | None:
        """Returns the quote for `request` under `plan`, or None if its cost is unknown."""
        if self.price and plan.limit:
            input_tokens = _compute_max_input_tokens(request)
            return Quote(
                self._markup * self.price.compute_max_cost(input_tokens, plan.min_limit),
                self._markup * self.price.compute_max_cost(input_tokens, plan.limit),
                is_confirmed=self._max_observed_usd is not None,
            )
        if self._max_observed_usd is None:
            return None
        return Quote(2 * self._max_observed_usd, 2 * self._max_observed_usd)

    def compute_input_overestimate(self, request: Request, usage: Usage) -> float:
        """Returns the USD by which the quote for `request` exceeded the input in `usage`."""
        if not (self.price and usage.input_tokens):
            return 0
        quoted_usd = self.price.compute_max_cost(_compute_max_input_tokens(request), 0)
        return max(0, quoted_usd - self.price.compute_max_cost(usage.input_tokens, 0))


def _compute_max_input_tokens(request: Request) -> int:
    """No token is shorter than a byte, and the JSON punctuation covers the turn markers."""
    parts = (part for message in request.messages for part in get_content_parts(message))
    image_count = sum(part["type"] == "image_url" for part in parts)
    messages = [{**message, "content": get_message_text(message)} for message in request.messages]
    serialized = json.dumps([messages, request.params], ensure_ascii=False)
    return len(serialized.encode(errors="replace")) + MAX_IMAGE_TOKENS * image_count
