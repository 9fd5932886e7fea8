"""Builds each role's model client: a provider inside the wrappers."""

import contextlib
import functools
import os
from dataclasses import dataclass, field
from pathlib import Path

lazy import platformdirs

from strop.base.events import EventEmitter
from strop.base.options import Options
from strop.models.budget_tracker import BudgetTracker
from strop.models.client import ModelClient
from strop.models.model import TIMEOUT_SECONDS, Model, Provider
from strop.models.pricing import Price
from strop.models.roles import Role
from strop.models.spec import ModelSpec
from strop.models.store import SharedCache
from strop.models.wrappers.accounting import AccountingModel
from strop.models.wrappers.budgeted import BudgetedModel, DeadlineModel
from strop.models.wrappers.caching import CachingModel, ResponseRepository
from strop.models.wrappers.concurrency import (
    MAX_CONCURRENCY,
    AdaptiveConcurrencyLimiter,
    ConcurrencyLimitedModel,
)
from strop.models.wrappers.cost_quoter import CostQuoter
from strop.models.wrappers.metering import MeteredModel
from strop.models.wrappers.retry import RetryingModel
from strop.models.wrappers.token_limit import OutputTokenLimiter, TokenLimitedModel


def get_cache_directory() -> Path:
    """Returns the directory of the cache that all runs share."""
    return Path(os.environ.get("STROP_CACHE_DIR") or platformdirs.user_cache_dir("strop"))


@dataclass
class ModelFactory:
    """Creates the clients of one run, and owns their providers and the shared cache."""

    options: Options
    budget_tracker: BudgetTracker
    events: EventEmitter
    is_measurement: bool  # the scores are the result, and no final test will check them
    production_temperature: float | None  # the default for a served model that runs the prompt
    _exit_stack: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack)

    def create_client(self, role: Role, spec: ModelSpec) -> ModelClient:
        """Returns a client for the model in `spec`, whose usage is recorded under `role`.

        Raises `StropError` if `spec` is invalid, or has no price under a cost limit.
        """
        thread_count = self.options.concurrency or MAX_CONCURRENCY
        provider = spec.connect_model(thread_count, self.options.timeout or TIMEOUT_SECONDS)
        price = spec.get_price(self.budget_tracker.budget.has_cost_limit)
        token_limiter = OutputTokenLimiter(
            is_reserved=self.budget_tracker.budget.has_cost_limit or spec.reserves_token_limit,
            is_fixed=bool(spec.params.get("max_tokens")),
        )
        return self.wrap_provider(role, spec, provider, price, token_limiter)

    def wrap_provider(
        self,
        role: Role,
        spec: ModelSpec,
        provider: Provider,
        price: Price | None,
        token_limiter: OutputTokenLimiter,
    ) -> ModelClient:
        """Returns a client of `role` for any `provider`, with `price` and `token_limiter`.

        `spec` has its other settings.

        Raises `StropError` if the shared cache cannot be opened.
        """
        self._exit_stack.push_async_callback(provider.close)
        tracker, quoter = self.budget_tracker, CostQuoter(price)
        repository = self._create_repository(role, spec, provider, token_limiter)
        concurrency_limiter = AdaptiveConcurrencyLimiter(
            self.options.concurrency or getattr(provider, "max_concurrency", None),
            on_rate_limit=functools.partial(self._warn_about_rate_limit, role, spec),
        )
        # From the innermost wrapper to the outermost.
        model: Model = MeteredModel(provider, price)
        model = BudgetedModel(model, role, tracker, quoter, repository.save_response)
        model = ConcurrencyLimitedModel(model, concurrency_limiter)
        model = RetryingModel(model, on_failure=concurrency_limiter.abort_requests)
        model = TokenLimitedModel(model, token_limiter)
        model = DeadlineModel(model, tracker)
        model = CachingModel(model, repository)
        model = AccountingModel(model, role, tracker, quoter, token_limiter)
        return ModelClient(
            role=role,
            spec=spec,
            price=price,
            max_concurrency=concurrency_limiter.max_concurrency,
            model=model,
            provider=provider,
            budget_tracker=tracker,
            token_limiter=token_limiter,
            user_params=spec.params,
            default_temperature=self._get_default_temperature(role, spec),
            seed=self.options.seed,
        )

    async def aclose(self) -> None:
        """Closes the providers and the shared cache."""
        await self._exit_stack.aclose()

    def _create_repository(
        self, role: Role, spec: ModelSpec, provider: Provider, token_limiter: OutputTokenLimiter
    ) -> ResponseRepository:
        return ResponseRepository(
            role=role,
            budget_tracker=self.budget_tracker,
            shared_cache=self._shared_cache if provider.identity else None,
            provider_identity=provider.identity,
            # An alias may have moved to another model since a response was cached.
            reads_shared_cache=spec.is_pinned or not (self.is_measurement and role.is_scoring),
            has_user_token_limit=token_limiter.is_fixed,
        )

    def _warn_about_rate_limit(self, role: Role, spec: ModelSpec) -> None:
        self.events.warn(
            f"{spec.name} is rate-limiting the {role.name}'s requests (429), so Strop slows down "
            "to the rate that it accepts. Rejected requests are retried, and are not billed or "
            "scored."
        )

    def _get_default_temperature(self, role: Role, spec: ModelSpec) -> float | None:
        """0 where Strop is the production caller, as it is for a judge under alignment."""
        has_external_caller = role.runs_user_prompt and not self.options.rubric
        return self.production_temperature if has_external_caller and not spec.is_in_process else 0

    @functools.cached_property
    def _shared_cache(self) -> SharedCache | None:
        if self.options.no_cache:
            return None
        directory = get_cache_directory()
        directory.mkdir(parents=True, exist_ok=True, mode=0o700)
        cache = SharedCache(directory / "replies.sqlite")
        self._exit_stack.callback(cache.close)
        return cache
