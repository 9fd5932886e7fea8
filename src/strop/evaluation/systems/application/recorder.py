"""Stores each rollout of an application, so that a resumed run repeats no process.

A replay then gives the same result even if the application is not deterministic.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from strop.applications.application import Application
from strop.applications.execution import Execution, ExecutionRequest
from strop.base.errors import StropError, UnrecoverableError
from strop.base.text import compute_hash, truncate_middle
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.systems.application.step_spool import StepSpool
from strop.evaluation.systems.application.steps import MAX_STEP_CHARS, build_steps
from strop.evaluation.systems.base import Models, SystemEnvironment
from strop.evaluation.trace import Rollout
from strop.models.model import FinishReason, Response, Usage
from strop.models.roles import STUDENT
from strop.models.store import ResponseStore
from strop.proxy.backend import CallReference, RolloutContext, Route

STORE_FILE_NAME = "rollouts.sqlite"
MAX_QUOTED_STDERR_CHARS = 800  # the end of standard error, which has the exception


@dataclass(frozen=True)
class RecordedRollout:
    rollout: Rollout
    marker_indexes: Sequence[int]


class ApplicationRecorder:
    """Turns the executions of `application` into rollouts."""

    def __init__(self, application: Application, environment: SystemEnvironment) -> None:
        self._application, self._environment = application, environment
        self._tracker = environment.budget_tracker
        response_path = self._tracker.store.path
        self._store = ResponseStore(response_path and response_path.with_name(STORE_FILE_NAME))
        self._spool = StepSpool()
        self._is_persistent = response_path is not None

    def close(self) -> None:
        """Closes the store."""
        self._store.close()

    async def replay_or_run_rollout(
        self, candidate: Prompt, example: Example, models: Models, sample_index: int
    ) -> RecordedRollout:
        """Returns the stored or new rollout of `candidate` on `example`, for `sample_index`.

        The student in `models`, if there is one, replaces the application's model. Raises
        `BudgetExceededError`, or `StropError` if a provider fails.
        """
        student = models.get(STUDENT.name)
        role, spec = (student.role, student.spec) if student else (STUDENT, None)
        fields = [candidate.id, example.id, example.row, sample_index, role.name]
        key = compute_hash([*fields, *self._tracker.key_suffix])
        context = RolloutContext(key, sample_index, role, spec)
        if record := await self._replay_record(context):
            return self._deserialize_rollout(record)
        hidden_columns = self._environment.hidden_columns
        row = {name: cell for name, cell in example.row.items() if name not in hidden_columns}
        job = ExecutionRequest(
            context, self._render_replacements(candidate), row, dict(example.row)
        )
        execution = await self._tracker.run_until_deadline(self._application.execute_request, job)
        record = _serialize_execution(execution, candidate)
        if self._is_persistent:
            self._store.put_responses({key: Response(json.dumps(record))})
        return self._deserialize_rollout(record)

    async def _replay_record(self, context: RolloutContext) -> dict[str, Any] | None:
        """Returns the stored record, after counting its calls as the first execution did."""
        if not (stored := self._store.get_response(context.rollout_id)):
            return None
        record: dict[str, Any] = json.loads(stored.text)
        references = [CallReference(Route(*route), *rest) for route, *rest in record["calls"]]
        # After a power failure, the two stores may have lost different transactions.
        if not all(self._tracker.find_response(call.key, context.role) for call in references):
            return None
        for reference in references:
            await self._application.backend.replay_call(reference, context)
        return record

    def _render_replacements(self, candidate: Prompt) -> dict[str, str]:
        directory, replacements = self._application.directory, {}
        for path, text in self._environment.render_files(candidate).items():
            if not (resolved := path.resolve()).is_relative_to(directory):
                raise StropError(
                    f"The prompt file {path} is outside the application's directory, {directory}. "
                    "Name a directory that contains it with --directory."
                )
            replacements[str(resolved.relative_to(directory))] = text
        return replacements

    def _deserialize_rollout(self, record: dict[str, Any]) -> RecordedRollout:
        rollout = Rollout(
            record["output"],
            finish=record["finish"],
            steps=self._spool.append_steps(record["steps"]),
            call_count=record["call_count"],
            usage=Usage(**record["usage"]),
            self_score=record["check"] and tuple(record["check"]),
            error=UnrecoverableError(record["error"]) if record["error"] else None,
        )
        return RecordedRollout(rollout, record["markers"])


def _serialize_execution(execution: Execution, candidate: Prompt) -> dict[str, Any]:
    """Returns the stored form. Its keys are a file format."""
    calls, check = execution.calls, execution.check_score
    stderr_tail = execution.stderr.strip()[-MAX_QUOTED_STDERR_CHARS:]
    return {
        "output": execution.output,
        "finish": _merge_finish_reasons([call.finish for call in calls if call.protocol]),
        "steps": [step.to_json() for step in build_steps(execution, candidate)],
        "calls": [call.reference for call in (*execution.startup_calls, *calls)],
        "call_count": len(calls),
        "usage": asdict(Usage.sum_calls([call.usage for call in calls])),
        "check": check and (check[0], truncate_middle(check[1], MAX_STEP_CHARS)),
        "error": execution.error and f"{execution.error}\n{stderr_tail}".strip(),
        "markers": sorted(execution.marker_indexes),
    }


def _merge_finish_reasons(reasons: Sequence[FinishReason]) -> FinishReason:
    if "capped" in reasons:
        return "capped"  # every later step used the truncated text
    return reasons[-1] if reasons else "stop"
