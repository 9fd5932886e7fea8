"""Selects the examples, cases and history that the teacher reads, within its token budget."""

import functools
import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import Enum

from strop.base.text import count_tokens, normalize_text, truncate_middle
from strop.candidates.prompt import Prompt
from strop.chat.images import count_tokens_with_images
from strop.chat.messages import format_cell
from strop.datasets.examples import Example, infer_labels
from strop.evaluation.trace import Trace
from strop.objectives.search_policy import Operator
from strop.search.context import Search
from strop.search.coverage import order_by_coverage
from strop.search.diagnosis import Diagnosis
from strop.search.history import ExampleListing
from strop.search.teacher.excerpts import extract_excerpt
from strop.search.teacher.requests import render_template
from strop.search.teacher.teacher import FULL_CONTEXT_TOKENS
from strop.slices.evidence import Evidence

MAX_CELL_FRACTION = 0.125  # of the context token budget, so that several long examples fit
MAX_CONFUSIONS = 10
# The first part of the labelled examples takes this fraction of the context token budget. If
# neither money nor the context window limits the teacher, it grows with the student's calls.
LISTING_FRACTION, LISTING_TOKENS_PER_CALL, MAX_LISTING_TOKENS = 0.3, 160, 48_000
LATER_PARTS_FRACTION = 0.5  # of the first part's token budget
MIN_LISTED_TOKENS, MAX_LISTED_TOKENS = 150, 500  # of one input in the listing
MIN_CASE_TOKENS = 400  # of one input or step in a case


class Quota(Enum):
    """A part of the context, and its fraction of the context token budget."""

    CASES = 0.5
    HISTORY = 0.1


@dataclass(frozen=True)
class RenderedSlice:
    evidence: Evidence
    cases: list[str]


@dataclass
class ReflectionContext:
    """The templates call these methods. No case is rendered twice."""

    search: Search
    prompt: Prompt
    case_count: int = 1  # the number of cases that share the quota
    shows_row_ids: bool = False
    has_truncated_case: bool = False
    has_new_part: bool = False  # whether `example_parts` has added one after the first
    _case_examples: set[Example] = field(default_factory=set)
    _used_tokens: Counter[Quota] = field(default_factory=Counter)

    @functools.cached_property
    def has_categorical_targets(self) -> bool:
        return bool(self.search.task.labels or infer_labels(self.search.train))

    @property
    def can_delete_example_turns(self) -> bool:
        return self.search.is_operator_enabled(Operator.EXAMPLE_TURN_DELETION, self.prompt)

    @property
    def has_unlisted_examples(self) -> bool:
        """Whether a readable example is missing from `example_parts`."""
        return sum(map(len, self.example_parts)) < len(self._listable_examples)

    @functools.cached_property
    def example_parts(self) -> list[list[Example]]:
        """The labelled examples to list.

        The first part is the same in every request, for the prompt cache. Each request adds a
        part with examples that the teacher has not read, and keeps as many earlier ones as fit.
        """
        history, token_budget = self.search.history, self._listing_token_budget
        if history.listing.token_budget != token_budget:
            history.listing = ExampleListing(token_budget)
        parts, later_budget = history.listing.parts, LATER_PARTS_FRACTION * token_budget
        listed = {example for part in parts for example in part}
        unlisted = [example for example in self._listable_examples if example not in listed]
        new_part, remaining_tokens = list[Example](), later_budget if parts else token_budget
        for example in order_by_coverage(unlisted, self.has_categorical_targets):
            remaining_tokens -= self._measure_listing([example])
            if new_part and remaining_tokens < 0:
                break
            new_part.append(example)
        self.has_new_part = bool(parts and new_part)
        if new_part or not parts:
            parts.append(new_part)
        self.search.stream.release_examples(new_part)
        history.read_groups |= {example.group for example in new_part}
        later_parts = parts[:0:-1]
        totals = itertools.accumulate(map(self._measure_listing, later_parts))
        count = max(1, sum(1 for _ in itertools.takewhile(lambda n: n <= later_budget, totals)))
        return [parts[0], *reversed(later_parts[:count])]

    def find_new_label_issues(self) -> list[Example]:
        """Returns the listed examples whose label issue was found after the first round."""
        tracker = self.search.label_issues
        listed = {example for part in self.example_parts for example in part}
        return [
            example
            for example in tracker.issues
            if example not in tracker.initial_issues
            if example in listed and example not in self._case_examples
        ]

    def render_history(self) -> list[str]:
        """Returns the latest changes with their outcomes, oldest first."""
        outcomes = reversed(self.search.history.outcomes)
        texts = (render_template("outcome", outcome=outcome).text for outcome in outcomes)
        return self._select_items_within_quota(texts, Quota.HISTORY, str)[::-1]

    def render_slices(self, slices: Sequence[Evidence]) -> list[RenderedSlice]:
        """Returns the new cases of `slices`: each error, followed by its most similar success."""
        rendered_slices = []
        for evidence in slices:
            pairs = itertools.zip_longest(evidence.errors, evidence.successes)
            new_pairs = (pair for pair in pairs if pair[0].example not in self._case_examples)
            traces = [trace for pair in new_pairs for trace in pair if trace]
            if cases := self.render_traces(traces, evidence.successes):
                rendered_slices.append(RenderedSlice(evidence, cases))
        return rendered_slices

    def render_traces(self, traces: Iterable[Trace], successes: Sequence[Trace] = ()) -> list[str]:
        """Returns the new `traces` that fit as text, marking those that are in `successes`."""
        cases = (
            (
                trace,
                render_template("case", trace=trace, is_success=trace in successes, context=self),
            )
            for trace in traces
            if trace.example not in self._case_examples
        )
        selected = self._select_items_within_quota(cases, Quota.CASES, lambda case: case[1].text)
        self._case_examples |= {trace.example for trace, _ in selected}
        self.search.history.read_groups |= {trace.example.group for trace, _ in selected}
        return [rendered.text for _, rendered in selected]

    def count_confusions(self, diagnosis: Diagnosis) -> list[tuple[tuple[str, str], int]]:
        """Returns the repeated (target, prediction) pairs of `diagnosis`, most frequent first."""
        counts = Counter(
            (trace.example.target, trace.score.answer)
            for trace in diagnosis.errors
            if trace.score.answer and self.has_categorical_targets
        )
        return [(pair, count) for pair, count in counts.most_common(MAX_CONFUSIONS) if count > 1]

    def count_targets(self, examples: Sequence[Example]) -> list[tuple[str, int]]:
        """Returns the most frequent labels of `examples`, with their counts."""
        counts = Counter(example.target for example in examples if self.has_categorical_targets)
        return counts.most_common(MAX_CONFUSIONS)

    def find_success(self, trace: Trace) -> Trace | None:
        """Returns another sample or an earlier prompt's trace that scored higher than `trace`."""
        earlier = self.search.history.earlier_successes.get(trace.example)
        success = max(trace.samples, key=lambda sample: sample.score.value, default=earlier)
        return success if success and success.score.value > trace.score.value else None

    def format_example(self, example: Example, max_tokens: float | None = None) -> str:
        """Returns the input and note columns of `example`, each within `max_tokens`."""
        columns = (*self.search.task.inputs, *self.search.task.note_columns)
        texts = {name: format_cell(example.row.get(name)) for name in columns}
        max_chars = int(4 * min(max_tokens or self._max_cell_tokens, self._max_cell_tokens))
        question = " ".join(text for text in texts.values() if len(text) <= max_chars)
        cells = [
            (name, extract_excerpt(text, max_chars, example.target, question))
            for name, text in texts.items()
        ]
        if len(cells) == 1:
            return cells[0][1]
        return "\n".join(f"{name}: {cell}" for name, cell in cells if cell)

    def format_listed_example(self, example: Example) -> str:
        """Returns `format_example` of `example`, short enough that many examples fit."""
        share = self._listing_token_budget / len(self.search.train)
        return self.format_example(example, min(MAX_LISTED_TOKENS, max(MIN_LISTED_TOKENS, share)))

    def format_case_input(self, example: Example) -> str:
        """Returns `format_example` of `example`, within its share of the quota for cases."""
        text = self.format_example(example, self._get_case_share(self.case_count))
        self.has_truncated_case |= len(text) < len(example.text)
        return text

    def format_step_value(self, value: object, trace: Trace) -> str:
        """Returns `value`, from a step of `trace`, short enough that the whole trace fits."""
        text = format_cell(value)
        max_chars = int(4 * min(self._get_case_share(len(trace.steps)), self._max_cell_tokens))
        self.has_truncated_case |= len(text) > max_chars
        return extract_excerpt(text, max_chars, trace.example.target, trace.score.feedback)

    def format_full_trace(self, example: Example, traces: Sequence[Trace]) -> str:
        """Returns `example` and its `traces`, truncated only beyond the quota for cases."""
        text = render_template("whole_trace", example=example, traces=traces).text
        return extract_excerpt(text, int(4 * self._get_case_share(1)), example.target)

    def truncate_cell(self, value: object) -> str:
        """Returns `value` as text of at most `MAX_CELL_FRACTION` of the token budget."""
        return truncate_middle(format_cell(value), int(4 * self._max_cell_tokens))

    @property
    def _max_cell_tokens(self) -> float:
        return MAX_CELL_FRACTION * self.search.teacher.context_token_budget

    @functools.cached_property
    def _listable_examples(self) -> list[Example]:
        examples, typos = self.search.stream.readable_examples, self.search.task.answers.typos
        return [example for example in examples if normalize_text(example.target) not in typos]

    @functools.cached_property
    def _listing_token_budget(self) -> int:
        evaluator = self.search.budgeted_evaluator
        context_tokens = self.search.teacher.context_token_budget
        if (
            context_tokens < FULL_CONTEXT_TOKENS
            or evaluator.budget_tracker.budget.has_cost_limit
            or not self.search.get_policy(self.prompt).is_error_driven
        ):
            return int(LISTING_FRACTION * context_tokens)
        scaled_tokens = LISTING_TOKENS_PER_CALL * evaluator.planned_calls
        return min(MAX_LISTING_TOKENS, max(context_tokens, scaled_tokens))

    def _get_case_share(self, count: int) -> float:
        quota_tokens = Quota.CASES.value * self.search.teacher.context_token_budget
        return max(MIN_CASE_TOKENS, quota_tokens / max(1, count))

    def _measure_text(self, text: str) -> int:
        measure = count_tokens_with_images if self.search.teacher.images else count_tokens
        return measure(f"- {text}\n")

    def _measure_listing(self, examples: Sequence[Example]) -> int:
        return sum(
            self._measure_text(self.format_listed_example(e) + self.truncate_cell(e.target))
            for e in examples
        )

    def _select_items_within_quota[T](
        self, items: Iterable[T], quota: Quota, format_item: Callable[[T], str]
    ) -> list[T]:
        """Returns a prefix of `items`. The last may exceed `quota`, so that one always fits."""
        teacher, selected = self.search.teacher, []
        for item in items:
            if self._used_tokens[quota] >= quota.value * teacher.context_token_budget:
                break
            self._used_tokens[quota] += self._measure_text(format_item(item))
            selected.append(item)
        return selected
