"""Writes inputs in large batches that cover a plan's dimensions and boundaries."""

import itertools
import math
import random
from collections.abc import Mapping, Sequence
from dataclasses import replace

from strop.base.errors import StropError
from strop.base.events import EventEmitter
from strop.base.text import count_tokens, truncate_middle
from strop.chat.messages import format_cell
from strop.datasets.examples import Example
from strop.datasets.nested_fields import decode_cell
from strop.datasets.provenance import GENERATED, INPUT_SOURCE
from strop.datasets.table import Row
from strop.search.teacher.requests import FieldsRequest, RenderedText
from strop.search.teacher.teacher import Teacher
from strop.tasks.generation.novelty import NoveltyFilter
from strop.tasks.generation.requests import InputBatchRequest, InputPlan, InputPlanRequest
from strop.tasks.labeling.brief import TaskBrief

MAX_BATCH_SIZE, MAX_CONCURRENT_BATCHES = 50, 16
OUTPUT_TOKEN_FRACTION = 0.3  # of the context token budget
DEFAULT_INPUT_TOKENS, CASE_OVERHEAD_TOKENS = 80, 10
MIN_BOUNDARIES, MAX_BOUNDARIES = 4, 30
SURPLUS_FRACTION = 0.1  # requested besides the missing inputs, since some are duplicates
MIN_YIELD = 0.1  # the share of requested inputs that are new, under which a round is unproductive
MAX_UNPRODUCTIVE_ROUNDS = 2
MAX_HARD_INPUTS, MAX_HARD_INPUT_CHARS = 12, 800


class InputGenerator:
    """Accumulates `examples`, so that those before a budget error remain available."""

    def __init__(
        self, teacher: Teacher, brief: TaskBrief, real: Sequence[Example], events: EventEmitter
    ) -> None:
        """No generated input is a near duplicate of one in `real`. Progress goes to `events`."""
        self.examples: list[Example] = []
        self.plan = InputPlan()
        self._teacher, self._brief, self._events = teacher, brief, events
        self._rng = random.Random(brief.task.options.seed)
        self._specifications = enumerate(self.plan.iterate_specifications(self._rng), 1)
        self._novelty_filter = NoveltyFilter()
        self._novelty_filter.add_examples(real)
        lengths = [count_tokens(example.text) for example in brief.exemplars]
        self._input_tokens = max(DEFAULT_INPUT_TOKENS, sum(lengths) // max(1, len(lengths)))
        self._can_write_batches = True

    async def request_plan(self, count: int) -> None:
        """Plans `count` inputs. Raises `BudgetExceededError` at the budget's limit."""
        self._events.emit_step("Planning the inputs")
        max_boundaries = min(MAX_BOUNDARIES, max(MIN_BOUNDARIES, count // 4))
        message = self._brief.render_request(
            "plan_inputs", self._teacher.context_token_budget, max_boundaries=max_boundaries
        )
        [plan] = await self._teacher.send_requests([InputPlanRequest(message)], is_optional=True)
        self.plan = plan or self.plan
        self._specifications = enumerate(self.plan.iterate_specifications(self._rng), 1)

    async def generate_examples(self, count: int, hard_examples: Sequence[Example] = ()) -> None:
        """Extends `examples` to `count`, or until the teacher only repeats itself.

        Half of the new inputs are modelled on `hard_examples`, if there are any. Raises
        `BudgetExceededError` at the budget's limit.
        """
        unproductive_rounds = 0
        while len(self.examples) < count and unproductive_rounds < MAX_UNPRODUCTIVE_ROUNDS:
            self._events.emit_step(f"Writing inputs: {len(self.examples):,} of {count:,}")
            missing_count = count - len(self.examples)
            sizes = self._compute_batch_sizes(math.ceil((1 + SURPLUS_FRACTION) * missing_count))
            request_cases = (
                self._request_batches if self._can_write_batches else self._request_single_examples
            )
            cases = await request_cases(sizes, hard_examples)
            examples = list(filter(None, map(self._build_example, cases)))
            novel_examples = self._novelty_filter.add_examples(examples)
            for example in novel_examples[:missing_count]:
                index = len(self.examples)
                self.examples.append(replace(example, id=index, number=index + 1, group=index))
            if not (cases or self.examples) and self._can_write_batches:
                self._can_write_batches = False
            elif len(novel_examples) < MIN_YIELD * sum(sizes):
                unproductive_rounds += 1

    def _compute_batch_sizes(self, count: int) -> list[int]:
        """Returns the sizes of one round's batches for `count` inputs. The first round has one."""
        max_tokens = int(OUTPUT_TOKEN_FRACTION * self._teacher.context_token_budget)
        max_size = min(MAX_BATCH_SIZE, max_tokens // (self._input_tokens + CASE_OVERHEAD_TOKENS))
        max_size = max(1, max_size) if self._can_write_batches else 1
        batch_count = math.ceil(count / max_size)
        max_batches = MAX_CONCURRENT_BATCHES if self.examples else 1
        max_batches = min(max_batches, max(1, self._teacher.remaining_calls))
        return [math.ceil(count / batch_count)] * min(batch_count, max_batches)

    async def _request_batches(
        self, sizes: Sequence[int], hard_examples: Sequence[Example]
    ) -> list[dict[str, str]]:
        names = self._brief.task.columns.inputs
        requests = [
            InputBatchRequest(
                self._render_batch(size, hard_examples, names),
                names,
                size * (CASE_OVERHEAD_TOKENS + 2 * self._input_tokens),
            )
            for size in sizes
        ]
        return [
            case for cases in await self._teacher.send_requests(requests) for case in cases or ()
        ]

    async def _request_single_examples(
        self, sizes: Sequence[int], hard_examples: Sequence[Example]
    ) -> list[dict[str, str]]:
        """For a teacher that cannot write a list: one request for each input."""
        fields = {name: f"the input's {name}" for name in self._brief.task.columns.inputs}
        requests = [
            FieldsRequest(
                "text",
                fields,
                {"text": self._render_batch(1, hard_examples, ()).text},
                2 * self._input_tokens,
            )
            for _ in sizes
        ]
        return list(filter(None, await self._teacher.send_requests(requests)))

    def _render_batch(
        self, size: int, hard_examples: Sequence[Example], names: Sequence[str]
    ) -> RenderedText:
        sample = self._rng.sample(hard_examples, min(MAX_HARD_INPUTS, len(hard_examples)))
        return self._brief.render_request(
            "generate_inputs",
            self._teacher.context_token_budget,
            hard_inputs=[
                truncate_middle(self._brief.format_inputs(example), MAX_HARD_INPUT_CHARS)
                for example in sample
            ],
            specifications=list(itertools.islice(self._specifications, size)),
            names=names,
        )

    def _build_example(self, case: Mapping[str, str]) -> Example | None:
        """Returns `case` as an unnumbered example, or None if the prompt cannot render it."""
        prompt = self._brief.prompt
        # Only a template with logic reads a list or a mapping.
        inputs = (
            case
            if prompt.is_substitution_only
            else {n: decode_cell(text) for n, text in case.items()}
        )
        if not (prompt.is_substitution_only or prompt.stages):
            try:
                prompt.messages(inputs)
            except StropError:
                return None
        text = "\n".join(map(format_cell, inputs.values()))
        return Example(0, 0, Row({**inputs, INPUT_SOURCE: GENERATED}), "", text, 0)
