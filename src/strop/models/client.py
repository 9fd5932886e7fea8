"""The client of one role: builds each request and its key, and sends it through the wrappers."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from strop.base.text import compute_hash
from strop.chat.messages import Message
from strop.models.budget_tracker import BudgetTracker
from strop.models.model import Model, Provider, Request, Response
from strop.models.pricing import Price
from strop.models.roles import Role
from strop.models.spec import ModelSpec
from strop.models.wrappers.token_limit import OutputTokenLimiter


@dataclass(kw_only=True, eq=False)
class ModelClient:
    """The entry point to a role's model. `ModelFactory` creates it."""

    role: Role
    spec: ModelSpec
    price: Price | None
    max_concurrency: int
    model: Model  # the outermost wrapper
    provider: Provider
    budget_tracker: BudgetTracker
    token_limiter: OutputTokenLimiter
    user_params: Mapping[str, Any]
    default_temperature: float | None  # None leaves the temperature to the provider
    seed: int

    async def complete_request(
        self,
        messages: list[Message],
        sample_index: int = 0,
        *,
        shared_chars: int | None = None,
        **defaults: Any,
    ) -> Response:
        """Returns the response to `messages`, under the user's parameters and then `defaults`.

        Equal requests share one response, unless `sample_index` differs and they are sampled or
        run the user's prompt.
        For `shared_chars`, see `Request`. Raises `BudgetExceededError` at the limit of the budget,
        and `StropError` if the provider fails permanently.
        """
        params = self._merge_params(defaults)
        sample_id, adds_seed = None, False
        if params.get("temperature", 1):
            sample_id, adds_seed = _compute_sample_id(self.seed, sample_index), "seed" not in params
            params.setdefault("seed", int(sample_id[:7], 16))
        elif sample_index and self.role.runs_user_prompt:  # temperature 0 is not deterministic
            sample_id = _compute_sample_id(self.seed, sample_index)
        key = compute_hash([messages, params, sample_id, *self.budget_tracker.key_suffix])
        if adds_seed and self.role.is_scoring:
            # One seed for all examples would give them the same random numbers: correlated errors.
            params["seed"] = int(key[:7], 16)
            if "temperature" not in params:  # production's request has neither
                del params["seed"]
        return await self.model.complete_request(Request(messages, params, shared_chars, key))

    def get_accepted_params(self, **defaults: Any) -> dict[str, Any]:
        """Returns the parameters of a request with `defaults`, as the server accepts them."""
        return self.provider.get_accepted_params(self._merge_params(defaults))

    def expect_reasoning(self) -> None:
        """Adds reasoning tokens to the limit of each later request."""
        self.token_limiter.expect_reasoning()

    def _merge_params(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        params = {"temperature": self.default_temperature, **defaults, **self.user_params}
        return {name: value for name, value in params.items() if value is not None}


@functools.lru_cache(maxsize=64)
def _compute_sample_id(seed: int, sample_index: int) -> str:
    return compute_hash([seed, sample_index])
