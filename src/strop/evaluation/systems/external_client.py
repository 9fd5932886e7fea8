"""A Python program that calls its own model client. The budget counts its rollouts."""

import contextlib
import functools
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from typing import Self, override

from strop.base.errors import StropError
from strop.base.options import Options
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.systems.base import Models, System, SystemEnvironment
from strop.evaluation.systems.program_function import ProgramFunction
from strop.evaluation.systems.rollout_recorder import RolloutRecorder
from strop.evaluation.trace import Rollout
from strop.metrics.response_errors import is_parse_error
from strop.models.model import Request, Response, Usage
from strop.models.pricing import Price, build_price_per_million


@dataclass(frozen=True)
class ExternalClientSystem(System):
    has_stages = True
    fills_templates = True
    uses_student = False
    supports_message_edits = False
    records_steps = True
    has_variable_call_count = False
    model_name = "the program's own client"

    program: ProgramFunction
    recorder: RolloutRecorder
    price: Price | None
    requires_cost: bool

    @classmethod
    @override
    def matches_options(cls, options: Options) -> bool:
        return bool(options.program) and not options.student

    @classmethod
    @contextlib.asynccontextmanager
    @override
    async def open(cls, options: Options, environment: SystemEnvironment) -> AsyncIterator[Self]:
        prices, budget_tracker = options.student_price, environment.budget_tracker
        yield cls(
            options,
            ProgramFunction.from_reference(options.program, environment),
            RolloutRecorder(budget_tracker, options.concurrency),
            price=build_price_per_million(*prices) if prices else None,
            requires_cost=budget_tracker.budget.has_cost_limit,
        )

    @override
    async def run(
        self, candidate: Prompt, example: Example, models: Models, sample_index: int
    ) -> Rollout:
        execute = functools.partial(self._execute_program, candidate, example)
        async with self.program.lock.acquire_prompt_lock(candidate.id):
            return await self.recorder.replay_or_run_rollout(
                candidate, example, sample_index, execute
            )

    async def _execute_program(self, candidate: Prompt, example: Example) -> Rollout:
        output, run, error = await self.program.call_function(candidate, example, _reject_request)
        # The client's exception types are unknown, and a provider error must never be scored.
        if error and not (run.has_read_prompt and is_parse_error(error.__cause__)):
            raise error
        usage = Usage.sum_calls(run.usage)
        if self.requires_cost and usage.cost is None and not (run.usage and self.price):
            raise error or StropError(
                "A money cap needs the program to call run.report_usage, "
                "with a cost or with tokens and --student-price."
            )
        if usage.cost is None and self.price:
            usage = replace(usage, cost=self.price.compute_cost(usage))
        return Rollout(
            output, steps=tuple(run.steps), usage=usage, self_score=run.self_score, error=error
        )


async def _reject_request(_: Request) -> Response:
    raise StropError("The program uses run.call, so it needs a student: pass --student.")
