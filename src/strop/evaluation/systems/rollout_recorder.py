"""Budgets and stores complete rollouts, for a system whose model calls Strop cannot observe."""

import functools
import json
import time
from collections.abc import Awaitable, Callable
from dataclasses import replace

from strop.base import limits
from strop.base.errors import StropError, UnrecoverableError
from strop.base.text import compute_hash
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.trace import Rollout, Step
from strop.models.budget_tracker import BudgetTracker, Quote
from strop.models.model import Response
from strop.models.roles import STUDENT
from strop.models.wrappers.concurrency import AdaptiveConcurrencyLimiter

RESERVATION_FACTOR = 2  # a rollout in flight reserves this multiple of the highest cost so far


class RolloutRecorder:
    """Counts each rollout as one student call, and stores it so that a resumed run replays it."""

    def __init__(self, budget_tracker: BudgetTracker, concurrency: int | None) -> None:
        self._tracker = budget_tracker
        self._limiter = AdaptiveConcurrencyLimiter(concurrency, on_rate_limit=lambda: None)
        self._highest_cost_usd: float | None = None

    async def replay_or_run_rollout(
        self,
        candidate: Prompt,
        example: Example,
        sample_index: int,
        execute: Callable[[], Awaitable[Rollout]],
    ) -> Rollout:
        """Returns the stored rollout for `candidate`, `example` and `sample_index`, or a new one.

        A new rollout comes from `execute`. Raises `BudgetExceededError` if the budget does not
        cover it, and `StropError` if it is too large to store.
        """
        key = self._compute_key(candidate, example, sample_index)
        is_first_use = self._tracker.count_request(key, STUDENT)
        error = None
        if not (record := self._tracker.find_response(key, STUDENT)):
            attempt = functools.partial(self._execute_and_store_rollout, key, execute)
            record, error = await self._tracker.run_until_deadline(
                lambda: self._limiter.run_with_concurrency_limit(attempt)
            )
        if is_first_use:
            self._add_to_ledger(key, record)
        rollout = _deserialize_rollout(record)
        return replace(rollout, error=error) if error else rollout  # a record has no traceback

    def _compute_key(self, candidate: Prompt, example: Example, sample_index: int) -> str:
        """The layout of the hashed value is a stored format: existing runs replay by it."""
        identity = f"{candidate.id} {example.id} {compute_hash(example.row)}"
        fields = [[{"role": "user", "content": identity}], {"temperature": 0}, sample_index or None]
        return compute_hash([*fields, *self._tracker.key_suffix])

    async def _execute_and_store_rollout(
        self, key: str, execute: Callable[[], Awaitable[Rollout]]
    ) -> tuple[Response, StropError | None]:
        ledger = self._tracker.ledger
        reserved_usd = await self._tracker.reserve_cost(STUDENT, self._estimate_rollout_cost)
        try:
            with ledger.track_call(key, STUDENT, reserved_usd):
                start_time = time.monotonic()
                rollout = await execute()
                record = _serialize_rollout(rollout, time.monotonic() - start_time)
                self._tracker.record_response(key, STUDENT, record)
            if ledger.has_lost_calls(key, STUDENT):
                ledger.reconcile_lost_calls(key, STUDENT, record.usage.cost or 0, 0)
        finally:
            self._tracker.release_cost(STUDENT, reserved_usd)
        return record, rollout.error

    def _estimate_rollout_cost(self) -> Quote | None:
        if self._highest_cost_usd is None:
            return None
        reservation_usd = RESERVATION_FACTOR * self._highest_cost_usd
        return Quote(reservation_usd, reservation_usd)

    def _add_to_ledger(self, key: str, record: Response) -> None:
        cost_usd = record.usage.cost or 0
        if record.usage.cost is not None:
            self._highest_cost_usd = max(cost_usd, self._highest_cost_usd or 0)
        self._tracker.ledger.record_usage(
            key, STUDENT, record.usage, cost_usd, (RESERVATION_FACTOR - 1) * cost_usd
        )


def _serialize_rollout(rollout: Rollout, elapsed_seconds: float) -> Response:
    error_messages = [str(rollout.error)] if rollout.error else []
    steps = [step.to_json() for step in rollout.steps]
    text = json.dumps([rollout.output, steps, rollout.self_score, *error_messages])
    if len(text) > limits.MAX_RESPONSE_CHARS:
        raise StropError(f"The program's trace is over {limits.MAX_RESPONSE_CHARS:,} characters.")
    return Response(text, "stop", replace(rollout.usage, seconds=elapsed_seconds))


def _deserialize_rollout(record: Response) -> Rollout:
    output, steps, self_score, *error_messages = json.loads(record.text)
    return Rollout(
        output,
        steps=tuple(map(Step.from_json, steps)),
        usage=record.usage,
        self_score=self_score and tuple(self_score),
        error=UnrecoverableError(error_messages[0]) if error_messages else None,
    )
