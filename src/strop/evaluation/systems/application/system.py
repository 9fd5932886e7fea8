"""The system for `--command` and `--serve`."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import dataclass
from typing import Self, override

from strop.base.options import Options
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.systems.base import Models, System, SystemEnvironment
from strop.evaluation.trace import Rollout
lazy from strop.applications.application import open_application
lazy from strop.evaluation.systems.application.probe import PromptProbe
lazy from strop.evaluation.systems.application.recorder import ApplicationRecorder


@dataclass(frozen=True)
class ApplicationSystem(System):
    has_stages = True
    fills_templates = True
    reads_prompt_files = True
    uses_student = False
    supports_message_edits = False
    records_steps = True
    has_variable_call_count = True
    model_name = "the application's own model"

    recorder: ApplicationRecorder
    probe: PromptProbe

    @classmethod
    @override
    def matches_options(cls, options: Options) -> bool:
        return bool(options.command or options.serve)

    @classmethod
    @contextlib.asynccontextmanager
    @override
    async def open(cls, options: Options, environment: SystemEnvironment) -> AsyncIterator[Self]:
        factory, executor = environment.model_factory, environment.executor
        async with open_application(options, factory, executor) as application:
            with contextlib.closing(ApplicationRecorder(application, environment)) as recorder:
                probe = PromptProbe(recorder, environment.original, environment.probe_examples)
                yield cls(options, recorder, probe)

    @override
    async def run(
        self, candidate: Prompt, example: Example, models: Models, sample_index: int
    ) -> Rollout:
        await self.probe.check_prompts_once(models)
        return (
            await self.recorder.replay_or_run_rollout(candidate, example, models, sample_index)
        ).rollout
