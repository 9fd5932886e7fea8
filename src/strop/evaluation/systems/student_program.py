"""A Python program whose model calls go to the student, through `run.call`."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Self, override

from strop.base.errors import StropError
from strop.base.options import Options
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.systems.base import Models, System, SystemEnvironment
from strop.evaluation.systems.program_function import ProgramFunction
from strop.evaluation.trace import Rollout
from strop.metrics.response_errors import is_environment_error
from strop.models.model import FinishReason, Request, Response, Usage


@dataclass(frozen=True)
class StudentProgramSystem(System):
    has_stages = True
    fills_templates = True
    uses_student = True
    supports_message_edits = True
    records_steps = True
    has_variable_call_count = True

    program: ProgramFunction

    @classmethod
    @override
    def matches_options(cls, options: Options) -> bool:
        return bool(options.program and options.student)

    @classmethod
    @override
    def estimate_calls_per_example(cls, candidate: Prompt) -> int:
        return max(1, len(candidate.stages))

    @classmethod
    @contextlib.asynccontextmanager
    @override
    async def open(cls, options: Options, environment: SystemEnvironment) -> AsyncIterator[Self]:
        yield cls(options, ProgramFunction.from_reference(options.program, environment))

    @override
    async def run(
        self, candidate: Prompt, example: Example, models: Models, sample_index: int
    ) -> Rollout:
        student = models["student"]
        responses: list[Response] = []
        model_errors: list[StropError] = []

        async def send_request(request: Request) -> Response:
            try:
                response = await student.complete_request(
                    request.messages, sample_index, **request.params
                )
            except StropError as error:
                model_errors.append(error)
                raise
            responses.append(response)
            return response

        try:
            async with self.program.lock.acquire_prompt_lock(candidate.id):
                output, run, error = await self.program.call_function(
                    candidate, example, send_request
                )
        finally:
            if model_errors:  # even if the program caught it: a provider error is never scored
                raise model_errors[0]
        if error and (not responses or is_environment_error(error.__cause__)):
            raise error
        if run.has_read_prompt and not responses:
            raise StropError(
                "The program calls a client of its own, so its calls cannot be counted as the "
                "student's. Omit --student and pass --teacher: the budget then counts rollouts."
            )
        return Rollout(
            output,
            finish=_merge_finish_reasons(responses),
            steps=tuple(run.steps),
            call_count=len(responses),
            usage=Usage.sum_calls([response.usage for response in responses]),
            self_score=run.self_score,
            error=error,
        )


def _merge_finish_reasons(responses: list[Response]) -> FinishReason:
    if any(response.finish == "capped" for response in responses):
        return "capped"  # every later step used the truncated text
    return responses[-1].finish if responses else "stop"
