"""Enforces the time limit and the cost limit on paid calls."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, replace

from strop.models.budget_tracker import BudgetTracker
from strop.models.model import Model, Request, Response, TokenLimitError, Usage
from strop.models.roles import Role
from strop.models.wrappers.cost_quoter import CostQuoter
from strop.models.wrappers.token_limit import TokenPlan

MAX_RETRY_FRACTION = 0.25  # of a cost limit, for one retry after an automatic limit truncated


@dataclass
class DeadlineModel:
    """Cancels a call, including its retries and its time in the queue, at the deadline."""

    model: Model
    budget_tracker: BudgetTracker

    async def complete_request(self, request: Request) -> Response:
        """Returns the response to `request`. Raises `BudgetExceededError` at the deadline."""
        return await self.budget_tracker.run_until_deadline(self.model.complete_request, request)


@dataclass
class BudgetedModel:
    """Pays for one attempt: reserves its cost, sends it within that, and stores the outcome."""

    model: Model
    role: Role
    budget_tracker: BudgetTracker
    cost_quoter: CostQuoter
    # Called before the reservation is released, so a kill at any point leaves the cost on record.
    save_response: Callable[[str, Response], None]

    async def complete_request(self, request: Request) -> Response:
        """Returns the response to `request`, which is not saved if it revised the `token_plan`.

        Raises `UnaffordableCallError` if the budget cannot cover the call.
        """
        plan, tracker = request.token_plan, self.budget_tracker
        assert plan, "BudgetedModel must be inside a TokenLimitedModel"
        get_quote = functools.partial(self.cost_quoter.compute_quote, request, plan)
        reserved_usd = await tracker.reserve_cost(self.role, get_quote)
        try:
            limit = None if plan.omits_limit else plan.limit
            if limit and reserved_usd is not None:
                limit = plan.compute_affordable_limit(reserved_usd, get_quote())
            with tracker.ledger.track_call(request.key, self.role, reserved_usd):
                response = await self._send_attempt(request, plan, limit)
                if plan.is_revised:
                    return response
                self.save_response(request.key, response)
            if tracker.ledger.has_lost_calls(request.key, self.role):
                self._reconcile_lost_calls(request, response.usage)
            return response
        finally:
            tracker.release_cost(self.role, reserved_usd)

    async def _send_attempt(self, request: Request, plan: TokenPlan, limit: int | None) -> Response:
        """Sends `request` with `limit`, and revises `plan` if another limit may succeed."""
        limited_request = request
        if limit:
            limited_request = replace(request, params={**request.params, "max_tokens": limit})
        try:
            response = await self.model.complete_request(limited_request)
        except TokenLimitError as error:
            plan.is_revised = plan.decrease_token_limit(limit, error)
            if error.is_credit and not plan.is_revised:
                raise
            response = Response("", "overflow", Usage(cost=0.0 if self.cost_quoter.price else None))
        if not limit or plan.is_revised:
            return response
        if response.finish == "overflow":
            plan.is_revised = plan.fit_limit_to_context(limit)
        elif response.finish == "length":
            is_raised = plan.increase_token_limit(limit, response)
            plan.is_revised = is_raised and self._is_retry_affordable(request, plan)
            if not plan.is_revised:
                return replace(response, finish=plan.classify_truncation(limit, response))
            self.budget_tracker.ledger.record_lost_call(request.key, self.role, response.usage.cost)
        return response

    def _is_retry_affordable(self, request: Request, plan: TokenPlan) -> bool:
        quote = self.cost_quoter.compute_quote(request, plan) if plan.is_automatic else None
        max_usd = MAX_RETRY_FRACTION * self.budget_tracker.budget.cost_usd
        return not quote or quote.min_usd <= max_usd

    def _reconcile_lost_calls(self, request: Request, usage: Usage) -> None:
        overestimate_usd = 0.0
        if self.budget_tracker.budget.has_cost_limit:
            overestimate_usd = self.cost_quoter.compute_input_overestimate(request, usage)
        self.budget_tracker.ledger.reconcile_lost_calls(
            request.key, self.role, usage.cost or 0, overestimate_usd
        )
