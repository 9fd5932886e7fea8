"""Counts each distinct request once, whether its response is new, replayed or cached."""

from dataclasses import dataclass

from strop.models.budget_tracker import BudgetTracker
from strop.models.model import Model, Request, Response
from strop.models.roles import Role
from strop.models.wrappers.cost_quoter import CostQuoter
from strop.models.wrappers.token_limit import OutputTokenLimiter

MAX_LOST_CALL_FRACTION = 0.05  # above it, token limits are kept tight


@dataclass
class AccountingModel:
    """Enforces the call limit, and updates the ledger, the quotes and the token limits.

    It is outside the cache, so that a replay passes through the same states as the original run.
    """

    model: Model
    role: Role
    budget_tracker: BudgetTracker
    cost_quoter: CostQuoter
    token_limiter: OutputTokenLimiter

    async def complete_request(self, request: Request) -> Response:
        """Returns the response to `request`. Raises `BudgetExceededError` at the call limit."""
        is_first_use = self.budget_tracker.count_request(request.key, self.role)
        response = await self.model.complete_request(request)
        if is_first_use and response.finish != "unaffordable":
            self._record_usage(request, response)
        return response

    def _record_usage(self, request: Request, response: Response) -> None:
        usage, ledger = response.usage, self.budget_tracker.ledger
        listed_usd = self.cost_quoter.compute_listed_cost(usage)
        self.cost_quoter.record_cost(usage.cost, listed_usd)
        self.token_limiter.record_response(request, response)
        excess_usd = 0.0
        if price := self.cost_quoter.price:
            max_tokens = self.token_limiter.get_minimal_token_limit(request, response)
            excess_usd = price.compute_max_cost(usage.input_tokens, max_tokens) - listed_usd
        ledger.record_usage(request.key, self.role, usage, usage.cost or listed_usd, excess_usd)
        totals = ledger.usage_by_role[self.role.name]
        self.token_limiter.is_tight = totals.lost_calls > MAX_LOST_CALL_FRACTION * totals.calls
