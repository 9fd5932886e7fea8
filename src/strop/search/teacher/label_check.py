"""Has the teacher annotate the most probable label issues, without showing their labels."""

import functools
import itertools
import random
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from strop.base.errors import StropError
from strop.base.json_extraction import find_first_json_object
from strop.base.text import count_tokens, parse_number, to_text, truncate_middle
from strop.chat.messages import format_cell
from strop.datasets.examples import Example
from strop.label_issues.annotations import Annotation
from strop.label_issues.encoding import EncodedExamples
from strop.label_issues.ranking import LabelIssueRanking
from strop.models.model import build_object_schema
from strop.search.coverage import order_by_coverage
from strop.search.teacher.requests import RenderedText, render_template
from strop.search.teacher.teacher import Teacher

MAX_REQUESTS = 4
MIN_QUERY_PROBABILITY = 0.002  # of a label error, for an example to be annotated
MAX_DEMO_PROBABILITY = 0.1  # of a label error, for an example to be shown with its label
MIN_QUERIES = 20  # fewer annotations cannot estimate the teacher's accuracy
CONTEXT_TOKENS_PER_QUERY, OUTPUT_TOKENS_PER_QUERY = 320, 40
MIN_BATCH_SIZE, MAX_DEMOS = 10, 120
DEFAULT_CONFIDENCE = 0.8
# Fractions of the context token budget.
PROMPT_FRACTION, LABELS_FRACTION, DEMOS_FRACTION = 0.15, 0.4, 0.2
QUERIES_FRACTION, EXAMPLE_FRACTION = 0.5, 0.05


@dataclass
class LabelRequest:
    encoded_examples: EncodedExamples
    message: RenderedText
    query_indices: Sequence[int]  # in the order of presentation

    @property
    def max_output_tokens(self) -> int:
        return OUTPUT_TOKENS_PER_QUERY * (len(self.query_indices) + 2)

    @property
    def schema(self) -> dict[str, Any]:
        number = {"type": "integer"}
        answer = build_object_schema({"row": number, "label": {"type": "string"}, "sure": number})
        return build_object_schema({"answers": {"type": "array", "items": answer}})

    def parse_response(self, text: str) -> dict[int, Annotation] | None:
        """Returns the valid annotations in `text` by example index, or None if there is none."""
        answers, annotations = (find_first_json_object(text) or {}).get("answers"), {}
        indices: dict[float | None, int] = dict(enumerate(self.query_indices, 1))
        for answer in answers if isinstance(answers, list) else ():
            fields = answer if isinstance(answer, dict) else {}
            index = indices.get(parse_number(fields.get("row")))
            label = self.encoded_examples.encode_answer(to_text(fields.get("label")))
            confidence = parse_number(to_text(fields.get("sure")).rstrip("%")) or DEFAULT_CONFIDENCE
            if index is not None and label is not None:
                probability = confidence / 100 if confidence > 1 else confidence
                annotations[index] = Annotation(label, probability)
        return annotations or None


@dataclass
class LabelCheck:
    ranking: LabelIssueRanking
    teacher: Teacher
    prompt: str
    inputs: Sequence[str]
    rng: random.Random

    async def annotate_label_issues(self, warn: Callable[[str], None]) -> None:
        """Adds the teacher's annotations to the ranking, and reports a failure through `warn`.

        Requests are sequential, so that a failure loses no earlier annotation.
        """
        pending, annotations = self._query_indices, dict[int, Annotation]()
        try:
            for _ in range(MAX_REQUESTS):
                if not pending:
                    break
                token_budget = self.teacher.context_token_budget
                request = self._build_request(pending)
                [answers] = await self.teacher.send_requests([request])
                if answers:
                    annotations |= answers
                    pending = pending[len(request.query_indices) :]
                # After an overflow the budget is lower, and a shorter request may succeed.
                elif self.teacher.context_token_budget == token_budget:
                    break
            if pending and not answers:
                raise StropError(f"Its last response was {self.teacher.last_failure}.")
        except StropError as error:
            count = len(annotations)
            warn(f"The teacher checked {count} of the doubtful labels, and stopped. {error}")
        if annotations and len(annotations) >= min(MIN_QUERIES, len(self._query_indices)) / 2:
            self.ranking.add_annotations(annotations)

    @functools.cached_property
    def _query_indices(self) -> list[int]:
        """The examples to annotate: at most half, so that the rest can be demonstrations."""
        count = len(self.ranking.find_indices_above_threshold(MIN_QUERY_PROBABILITY))
        if not count:
            return []
        limit = min(MAX_REQUESTS * self._batch_size, len(self.ranking.encoded.examples) // 2)
        return self.ranking.find_indices_above_threshold(0)[: min(limit, max(MIN_QUERIES, count))]

    @functools.cached_property
    def _demo_examples(self) -> list[Example]:
        """The examples to show with labels. A duplicate of a query would bias the teacher."""
        examples = self.ranking.encoded.examples
        indices = (
            *self._query_indices,
            *self.ranking.find_indices_above_threshold(MAX_DEMO_PROBABILITY),
        )
        excluded_groups = {examples[index].group for index in indices}
        trusted = [example for example in examples if example.group not in excluded_groups]
        ordered = order_by_coverage(self.rng.sample(trusted, len(trusted)), by_label=True)
        return list(itertools.islice(ordered, MAX_DEMOS))

    @property
    def _batch_size(self) -> int:
        return max(MIN_BATCH_SIZE, self.teacher.context_token_budget // CONTEXT_TOKENS_PER_QUERY)

    def _build_request(self, pending: Sequence[int]) -> LabelRequest:
        encoded, token_budget = self.ranking.encoded, self.teacher.context_token_budget
        if count_tokens("\n- ".join(encoded.labels)) > LABELS_FRACTION * token_budget:
            raise StropError(f"A list of {len(encoded.labels):,} labels is too long for it.")
        batch = (encoded.examples[index] for index in pending[: self._batch_size])
        query_texts = self._format_examples(batch, QUERIES_FRACTION)
        # Shuffled, so that the order does not reveal the ranking.
        queries = self.rng.sample(list(zip(pending, query_texts, strict=False)), len(query_texts))
        demo_texts = self._format_examples(self._demo_examples, DEMOS_FRACTION)
        message = render_template(
            "label_check",
            prompt=truncate_middle(self.prompt, int(4 * PROMPT_FRACTION * token_budget)),
            labels=encoded.labels,
            examples=zip(self._demo_examples, demo_texts, strict=False),
            queries=[text for _, text in queries],
        )
        return LabelRequest(encoded, message, [index for index, _ in queries])

    def _format_examples(self, examples: Iterable[Example], fraction: float) -> list[str]:
        """Returns the inputs of the first `examples`, up to `fraction` of the token budget."""
        texts, remaining_tokens = [], fraction * self.teacher.context_token_budget
        for example in examples:
            if remaining_tokens <= 0:
                break
            text = "\n".join(self._format_cells(example))
            texts.append(text)
            remaining_tokens -= count_tokens(f'<example label="{example.target}">{text}</example>')
        return texts

    def _format_cells(self, example: Example) -> Iterator[str]:
        max_chars = int(4 * EXAMPLE_FRACTION * self.teacher.context_token_budget / len(self.inputs))
        for name in self.inputs:
            cell = truncate_middle(format_cell(example.row[name]), max_chars)
            yield f"{name}: {cell}" if self.inputs[1:] else cell
