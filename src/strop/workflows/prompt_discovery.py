"""Finds an application's prompts: runs it on a few rows, and matches its requests to its files."""

import asyncio
import contextlib
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from strop.applications.application import open_application
from strop.applications.discovery import DiscoveredPrompt, RecordedRollout, discover_prompts
from strop.applications.execution import Execution, ExecutionRequest
from strop.applications.prompt_matching import list_request_texts
from strop.base.concurrency import map_concurrently
from strop.base.errors import StropError
from strop.base.events import EventEmitter
from strop.base.options import Options
from strop.base.text import to_text, truncate_middle
from strop.datasets.examples import Example
from strop.models.budget import Budget
from strop.models.budget_tracker import BudgetTracker
from strop.models.factory import ModelFactory
from strop.models.roles import STUDENT
from strop.models.store import ResponseStore
from strop.prompt_files.prompt_file import PromptFile
from strop.proxy.backend import RolloutContext
from strop.proxy.upstreams import NO_REQUEST_HINT

SAMPLE_SIZE = 8
MAX_QUOTED_CHARS = 2000


async def find_application_prompts(
    options: Options,
    examples: Sequence[Example],
    hidden_columns: Collection[str],
    events: EventEmitter,
) -> tuple[list[DiscoveredPrompt], int]:
    """Returns the editable texts that the application of `options` sends, and the rollout count.

    It runs on a sample of `examples`, without `hidden_columns`. Steps and warnings go to `events`.
    Raises `StropError` if it always fails, calls no model, or sends no text from its files.
    """
    sample = examples[:: max(1, len(examples) // SAMPLE_SIZE)][:SAMPLE_SIZE]
    student = STUDENT.build_spec(options)
    jobs = [
        ExecutionRequest(
            RolloutContext(str(example.id), student=student),
            replacements={},
            row={name: cell for name, cell in example.row.items() if name not in hidden_columns},
            full_row=dict(example.row),
        )
        for example in sample
    ]
    executions = await _execute_requests(options, jobs, events)
    _check_executions(executions)
    rollouts = [
        _summarize_execution(execution, job)
        for execution, job in zip(executions, jobs, strict=True)
        if execution.calls
    ]
    events.emit_step("Looking for its prompts")
    directory, excluded_paths = Path(options.directory or "."), [*map(Path, options.exclude)]
    matches = await asyncio.to_thread(discover_prompts, directory, rollouts, excluded_paths)
    if not (prompts := [match for match in matches if _is_editable(match, directory, events)]):
        raise StropError(
            f"No string literal or file in {directory} matches the application's requests. "
            "Name its prompts with --prompt-file FILE[:NAME] in strop optimize."
        )
    return prompts, len(rollouts)


async def _execute_requests(
    options: Options, jobs: Sequence[ExecutionRequest], events: EventEmitter
) -> list[Execution]:
    with contextlib.closing(ResponseStore()) as store:
        tracker = BudgetTracker(Budget.parse_budget(options.budget), store, 0, time.monotonic())
        factory = ModelFactory(
            options, tracker, events, is_measurement=False, production_temperature=None
        )
        async with contextlib.aclosing(factory), open_application(options, factory) as application:
            events.emit_step(f"Running the application on {len(jobs)} rows")
            return await map_concurrently(application.execute_request, jobs, len(jobs))


def _check_executions(executions: Sequence[Execution]) -> None:
    if all(execution.error for execution in executions):
        stderr = truncate_middle(executions[0].stderr, MAX_QUOTED_CHARS)
        raise StropError(
            f"The application failed on all {len(executions)} rows that were tried. "
            f"{executions[0].error}\n{stderr}".strip()
        )
    if not any(execution.calls for execution in executions):
        raise StropError(f"The application sent no request to Strop's proxy. {NO_REQUEST_HINT}")


def _summarize_execution(execution: Execution, job: ExecutionRequest) -> RecordedRollout:
    texts = [
        text
        for call in execution.calls
        for text in list_request_texts(call.messages, call.tools, call.schema)
    ]
    return RecordedRollout(texts, [to_text(cell) for cell in job.row.values()])


def _is_editable(prompt: DiscoveredPrompt, directory: Path, events: EventEmitter) -> bool:
    try:
        PromptFile.read_file(f"{directory}/{prompt.location}", is_opaque=True)
    except StropError as error:
        events.warn(f"The application sends {prompt.location}, which cannot be edited. {error}")
        return False
    return True
