"""Where a prompt fails on training examples: its errors, and their slices."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field

from strop.candidates.prompt import Prompt
from strop.evaluation.trace import Trace, exclude_missing_traces
from strop.search.context import Search
from strop.search.teacher.cause_analysis import CauseAnalysis
from strop.search.teacher.reference_scores import add_reference_scores
from strop.slices.evidence import Evidence
from strop.slices.slicer import sample_holdout
from strop.slices.table import Mask, compute_error_mask

MIN_NEW_ERRORS = 12  # with fewer, half of them cannot confirm a cause
MAX_CAUSE_BATCHES = 3
MIN_TEACHER_CALLS = 40  # so that the requests for causes and their retries leave calls for edits


@dataclass(frozen=True)
class Diagnosis:
    prompt: Prompt
    traces: Sequence[Trace]
    errors: list[Trace]  # excluding `unfixable`
    slices: list[Evidence]  # the worst first; the last is the slice of all examples
    unfixable: list[Trace] = field(default_factory=list)  # errors that no prompt can fix


async def diagnose_prompt(
    search: Search, prompt: Prompt, traces: Sequence[Trace], *, find_causes: bool = False
) -> Diagnosis:
    """Returns the diagnosis of `prompt` from its `traces`, and updates the label issues.

    With `find_causes`, a capable teacher analyzes them if `MIN_NEW_ERRORS` errors are new to it.
    Its earlier findings apply in either case.
    """
    traces, causes = exclude_missing_traces(traces), search.slicer.causes
    await add_reference_scores(search.slicer, search.teacher, traces, search.events)
    search.label_issues.update_issues(traces)
    error_mask = compute_error_mask(search.metric, traces)
    if find_causes:
        await _analyze_causes(search, prompt, traces, error_mask)
    evidence, triages = search.slicer.collect_evidence(traces, search.settings.evidence, search.rng)
    cases = [triage.to_json(traces[index]) for index, triage in triages.items()]
    if cases != causes.reported_cases:
        causes.reported_cases = cases
        search.events.emit({"kind": "unfixable", "rows": cases})
    error_mask[list(triages)] = False
    errors = list(itertools.compress(traces, error_mask))
    return Diagnosis(prompt, traces, errors, evidence, [traces[index] for index in triages])


async def _analyze_causes(
    search: Search, prompt: Prompt, traces: Sequence[Trace], errors: Mask
) -> None:
    task, teacher, causes = search.task, search.teacher, search.slicer.causes
    error_examples = {trace.example for trace in itertools.compress(traces, errors)}
    is_enabled = search.slicer.uses_teacher and search.settings.evidence != "random"
    is_capable = not (teacher.is_small or causes.has_teacher_failed)
    has_enough_errors = len(error_examples - causes.analyzed_errors) >= MIN_NEW_ERRORS
    has_enough_calls = teacher.remaining_calls >= MIN_TEACHER_CALLS
    if is_enabled and is_capable and has_enough_errors and has_enough_calls:
        causes.analyzed_errors |= error_examples
        holdout = sample_holdout(traces, search.rng)
        analysis = CauseAnalysis(
            causes, teacher, prompt.text, task.description, task.inputs, MAX_CAUSE_BATCHES
        )
        await analysis.analyze_traces(traces, errors, holdout, search.rng)


def record_slice(search: Search, prompt: Prompt, evidence: Evidence) -> str:
    """Emits the `evidence` on `prompt`, and returns the slice id that an edit can cite."""
    slice_id = f"{search.rng.getrandbits(32):08x}"
    search.events.emit({"kind": "slice", "id": slice_id, "prompt": prompt.id, **evidence.to_json()})
    return slice_id
