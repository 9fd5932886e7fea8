"""The default system: one prompt, filled from the example and sent to the student."""

import functools
from typing import Any, override

from strop.base.options import Options
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.judges.rubric import get_rubric
from strop.evaluation.systems.base import Models, System
from strop.evaluation.trace import Rollout
from strop.models.model import build_response_format


class SinglePromptSystem(System):
    has_stages = False
    fills_templates = False
    uses_student = True
    supports_message_edits = True
    records_steps = False
    has_variable_call_count = False

    @classmethod
    @override
    def matches_options(cls, options: Options) -> bool:
        return True

    @functools.cached_property
    @override
    def default_params(self) -> dict[str, Any]:
        rubric = get_rubric(self.options)
        return {"response_format": build_response_format(rubric.build_schema())} if rubric else {}

    @override
    async def run(
        self, candidate: Prompt, example: Example, models: Models, sample_index: int
    ) -> Rollout:
        response = await models["student"].complete_request(
            candidate.messages(example.row),
            sample_index,
            shared_chars=candidate.shared_prefix_chars,
            **self.default_params | candidate.params,
        )
        return Rollout(response.text, response.finish, usage=response.usage)
