"""Has the teacher name the causes of errors, and annotate errors and successes with them."""

import itertools
import random
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from strop.base.text import count_tokens, truncate_middle
from strop.chat.images import count_tokens_with_images
from strop.chat.messages import format_cell
from strop.evaluation.trace import Trace
from strop.search.teacher.cause_requests import (
    AnnotationRequest,
    Batch,
    NamingRequest,
    TriageRequest,
)
from strop.search.teacher.requests import render_template
from strop.search.teacher.teacher import Teacher
from strop.slices.causes import Causes
from strop.slices.table import Mask

MIN_NAMING_ERRORS, MAX_NAMING_ERRORS = 3, 40
MAX_BATCH_SIZE = 80
# Fractions of the context token budget.
PROMPT_FRACTION, ROWS_FRACTION, CELL_FRACTION = 0.15, 0.7, 0.125


@dataclass
class CauseAnalysis:
    """Fills `causes`. An unusable response only sets its `has_teacher_failed`."""

    causes: Causes
    teacher: Teacher
    prompt: str
    description: str | None  # of the task
    inputs: Sequence[str]
    max_batches: int  # for each of the attributes, the failure modes and the triage

    async def analyze_traces(
        self, traces: Sequence[Trace], errors: Mask, holdout: Mask, rng: random.Random
    ) -> None:
        """Names features outside `holdout`, annotates all `traces`, and triages the `errors`.

        `rng` orders the traces, so that neither a batch nor a position reveals a score. Raises
        what `Teacher.send_requests` raises.
        """
        order = rng.sample(range(len(traces)), len(traces))

        def select_traces(mask: Mask) -> list[Trace]:
            return [traces[index] for index in order if mask[index]]

        await self._name_features(
            select_traces(errors & ~holdout), select_traces(~errors & ~holdout)
        )
        if self.causes.has_teacher_failed:
            return
        for is_symptom in (False, True):
            await self._annotate_traces([traces[index] for index in order], is_symptom)
        await self._triage_errors(select_traces(errors))

    async def _name_features(self, errors: list[Trace], successes: list[Trace]) -> None:
        if len(errors) < MIN_NAMING_ERRORS or not successes:
            return
        errors = errors[:MAX_NAMING_ERRORS]
        # Two errors for each success: a row that the teacher reads can no longer confirm a name.
        chunks = zip(
            itertools.batched(errors, 2, strict=False),
            itertools.chain(([success] for success in successes), itertools.repeat([])),
            strict=False,
        )
        traces = [trace for chunk in chunks for members in chunk for trace in members]
        batch = next(self._build_batches(traces, has_response=True, errors=errors))
        known_names = [feature.name for feature in self.causes.features]
        request = NamingRequest(batch, self._truncate_prompt(), self.description, known_names)
        [features] = await self.teacher.send_requests([request], is_optional=True)
        self.causes.has_teacher_failed |= features is None
        for named in features or ():
            self.causes.features.setdefault(named.feature, named)

    async def _annotate_traces(self, traces: Sequence[Trace], is_symptom: bool) -> None:
        """Annotates the failure modes if `is_symptom`, or else the attributes.

        The latter are annotated without the response, from which a teacher could infer the score.
        """
        features = [n for n in self.causes.features.values() if n.feature.is_symptom == is_symptom]
        pending = (t for t in traces if any(named.get_value(t) is None for named in features))
        batches = self._build_batches(pending, has_response=is_symptom)
        requests = [AnnotationRequest(batch, features) for batch in batches]
        answers = await self.teacher.send_requests(requests, is_optional=True)
        for request, pairs in zip(requests, answers, strict=True):
            if pairs is None:
                self.causes.has_teacher_failed = True
                continue
            for (row_number, trace), (statement_number, named) in itertools.product(
                enumerate(request.batch.traces, 1), enumerate(features, 1)
            ):
                named.set_value(trace, (row_number, statement_number) in pairs)

    async def _triage_errors(self, errors: list[Trace]) -> None:
        """Triages new errors, then earlier unfixable ones, which may now show a convention."""
        triages = self.causes.triages
        pending = [trace for trace in errors if trace.example not in triages]
        pending += [trace for trace in errors if triages.get(trace.example)]
        batches = self._build_batches(pending, has_response=True, errors=pending)
        requests = [
            TriageRequest(batch, self._truncate_prompt(), self.description) for batch in batches
        ]
        answers = await self.teacher.send_requests(requests, is_optional=True)
        for request, unfixable in zip(requests, answers, strict=True):
            if unfixable is None:
                self.causes.has_teacher_failed = True
                continue
            for row_number, trace in enumerate(request.batch.traces, 1):
                triages[trace.example] = unfixable.get(row_number)

    def _build_batches(
        self, traces: Iterable[Trace], *, has_response: bool, errors: Sequence[Trace] = ()
    ) -> Iterator[Batch]:
        """Yields up to `max_batches` batches of `traces`. Without `errors`, they show no score."""
        measure_text = count_tokens_with_images if self.teacher.images else count_tokens
        error_examples, remaining_traces = {trace.example for trace in errors}, iter(traces)
        for _ in range(self.max_batches):
            batch = Batch([], [])
            remaining_tokens = ROWS_FRACTION * self.teacher.context_token_budget
            for number, trace in enumerate(itertools.islice(remaining_traces, MAX_BATCH_SIZE), 1):
                row = render_template(
                    "cause_row",
                    number=number,
                    trace=trace,
                    inputs=self.inputs,
                    has_response=has_response,
                    is_scored=bool(error_examples),
                    is_error=trace.example in error_examples,
                    truncate_cell=self._truncate_cell,
                ).text
                batch.traces.append(trace)
                batch.rows.append(row)
                remaining_tokens -= measure_text(row)
                if remaining_tokens <= 0:
                    break
            if batch.traces:
                yield batch

    def _truncate_prompt(self) -> str:
        return truncate_middle(self.prompt, self._count_chars(PROMPT_FRACTION))

    def _truncate_cell(self, value: object) -> str:
        return truncate_middle(format_cell(value), self._count_chars(CELL_FRACTION))

    def _count_chars(self, fraction: float) -> int:
        return int(4 * fraction * self.teacher.context_token_budget)
