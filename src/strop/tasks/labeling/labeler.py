"""Labels examples in large batches, twice each, with a third labelling to break a tie."""

import itertools
import math
import random
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Sequence

from strop.base.concurrency import map_concurrently
from strop.base.errors import BudgetExceededError
from strop.base.events import EventEmitter
from strop.base.reasoning import strip_reasoning
from strop.base.text import count_tokens
from strop.candidates.parts import Demo
from strop.chat.images import count_tokens_with_images, index_images_by_name
from strop.chat.messages import Message
from strop.datasets.examples import Example
from strop.models.client import ModelClient
from strop.models.roles.teacher import build_teacher_spec
from strop.search.teacher.teacher import Teacher, compute_context_token_budget
from strop.tasks.labeling.brief import TaskBrief
from strop.tasks.labeling.requests import LabelBatchRequest
from strop.tasks.labeling.votes import (
    Label,
    LabelVocabulary,
    count_missing_votes,
    is_free_text,
    select_label,
)

QUORUM = 2  # labellings that must agree
MAX_BATCH_SIZE, MAX_CONCURRENT_BATCHES = 80, 16
INPUT_TOKEN_FRACTION, OUTPUT_TOKEN_FRACTION = 0.5, 0.25  # of the context token budget
ANSWER_OVERHEAD_TOKENS, CONVENTIONS_TOKENS = 12, 250
DEFAULT_LABEL_TOKENS = 30  # until a label is known
MAX_FAILURES = 3  # for one example. Each divides the size of its batch by BATCH_DIVISOR.
BATCH_DIVISOR = 4
MAX_DEMOS, DIRECT_PROBE_SIZE = 16, 20


class Labeler:
    """Accumulates votes by input, so that those before a budget error remain available."""

    def __init__(
        self, model: ModelClient, brief: TaskBrief, events: EventEmitter, max_calls: int
    ) -> None:
        """`model` is the teacher, which gets at most `max_calls`. Progress goes to `events`."""
        task = brief.task
        # No cost limit applies here, so that a rerun under a higher one sends the same requests.
        name = build_teacher_spec(task.options).name
        token_budget = compute_context_token_budget(name, None, math.inf)
        cells = (example.row[name] for example in task.examples for name in task.columns.inputs)
        self.teacher = Teacher(model, max_calls, token_budget, index_images_by_name(cells))
        self.brief, self._model, self._events = brief, model, events
        human_examples = [example for example in task.examples if example.has_human_label]
        instructions = "\n".join([brief.prompt.text, brief.description or "", *brief.notes])
        self._vocabulary = LabelVocabulary(human_examples, instructions)
        self._votes = defaultdict[str, list[str]](list)  # by `Example.text`
        self._failure_counts, self._is_unusable = Counter[str](), False
        self._quorum, self._label_tokens = QUORUM, DEFAULT_LABEL_TOKENS
        self._adapt_to_labels([example.target for example in brief.exemplars if example.target])

    def get_labels(self, examples: Iterable[Example]) -> dict[Example, Label]:
        """Returns the label of each of `examples` that has a vote."""
        max_votes = 1 if self._quorum == 1 else None
        return {
            e: select_label(votes[:max_votes])
            for e in examples
            if (votes := self._votes.get(e.text))
        }

    async def label_examples(self, examples: Sequence[Example]) -> None:
        """Collects votes for `examples`. Raises `BudgetExceededError` at the budget's limit."""
        if self._is_unusable:
            return
        distinct = {e.text: e for e in examples if e.text not in self._votes}
        queue, initial_count = deque(distinct.values()), len(self._votes)
        # One batch at a time until the teacher has shown that it can label one.
        while queue and not self._votes and self._failure_counts[queue[0].text] < MAX_FAILURES:
            batch = self._select_next_batch(queue)
            await self._label_batches([batch])
            queue.extendleft(e for e in reversed(batch) if self._count_missing_votes(e))
        if queue and not self.teacher.answer_count:
            await self._label_examples_with_prompt(list(queue))
            self._is_unusable = not self._votes
            return
        while queue:
            done_count = len(self._votes) - initial_count
            self._events.emit_step(f"Labelling: {done_count:,} of {len(distinct):,} inputs")
            batches = [
                self._select_next_batch(queue) for _ in range(MAX_CONCURRENT_BATCHES) if queue
            ]
            await self._label_batches(batches)
            queue.extend(filter(self._needs_retry, itertools.chain(*batches)))

    def _count_missing_votes(self, example: Example) -> int:
        return count_missing_votes(self._votes.get(example.text, ()), self._quorum)

    def _needs_retry(self, example: Example) -> bool:
        has_attempts = self._failure_counts[example.text] < MAX_FAILURES
        return has_attempts and self._count_missing_votes(example) > 0

    def _select_next_batch(self, queue: deque[Example]) -> list[Example]:
        """Removes at least one example from `queue`, and as many as fit one request."""
        token_budget = self.teacher.context_token_budget
        answer_tokens = ANSWER_OVERHEAD_TOKENS + self._label_tokens
        max_size = min(MAX_BATCH_SIZE, OUTPUT_TOKEN_FRACTION * token_budget // answer_tokens)
        max_size //= BATCH_DIVISOR ** self._failure_counts[queue[0].text]
        batch, input_tokens = [queue.popleft()], 0
        while queue and len(batch) < max_size:
            input_tokens += count_tokens_with_images(batch[-1].text)
            next_tokens = count_tokens_with_images(queue[0].text)
            if input_tokens + next_tokens > INPUT_TOKEN_FRACTION * token_budget:
                break
            batch.append(queue.popleft())
        return batch

    async def _label_batches(self, batches: Sequence[list[Example]]) -> None:
        # The second labelling reads the rows in reverse, so that their order cannot explain both.
        requests = [
            self._build_request(batch[::-1] if index else batch)
            for batch in batches
            for index in range(max(1, min(map(self._count_missing_votes, batch))))
        ]
        requests = requests[: max(1, self.teacher.remaining_calls)]
        is_first_answer, failed_texts = not self._votes, set()
        for request, labels in zip(
            requests, await self.teacher.send_requests(requests), strict=True
        ):
            for example in request.examples:
                if labels and example in labels:
                    self._votes[example.text].append(labels[example])
                else:
                    failed_texts.add(example.text)
        self._failure_counts.update(failed_texts)
        if is_first_answer:
            self._adapt_to_labels([votes[0] for votes in self._votes.values()])
        self._raise_if_exhausted()

    def _build_request(self, batch: list[Example]) -> LabelBatchRequest:
        rows = list(map(self.brief.format_inputs, batch))
        message = self.brief.render_request(
            "label_rows", self.teacher.context_token_budget, rows=rows
        )
        answer_tokens = ANSWER_OVERHEAD_TOKENS + 2 * self._label_tokens
        max_tokens = CONVENTIONS_TOKENS + len(batch) * answer_tokens
        return LabelBatchRequest(message, batch, max_tokens, self._vocabulary.normalize_label)

    def _adapt_to_labels(self, labels: Sequence[str]) -> None:
        """Sizes later batches for `labels`. Prose is labelled once, as its wording varies."""
        if labels:
            self._label_tokens = math.ceil(sum(map(count_tokens, labels)) / len(labels))
            self._quorum = 1 if is_free_text(labels) else QUORUM

    async def _label_examples_with_prompt(self, examples: list[Example]) -> None:
        """For a teacher that cannot label a batch: runs the user's prompt on each of `examples`.

        The outputs are discarded if a sample's are all the same, as those of a broken model are.
        """
        prompt = self.brief.prompt
        if prompt.stages:
            return
        if not self._votes:
            self._events.warn(
                "The teacher labelled no batch, so it runs the prompt on each row instead, once. "
                f"Its last response was {self.teacher.last_failure}."
            )
        demos = [
            Demo(tuple(prompt.select_input_values(example.row).items()), example.target)
            for example in self.brief.exemplars[:MAX_DEMOS]
            if example.target
        ]
        prompt = prompt.replace_demos([*prompt.demos, *demos])
        notes: list[Message] = [{"role": "system", "content": note} for note in self.brief.notes]

        async def label_example(example: Example) -> None:
            if self.teacher.remaining_calls < 1:
                raise BudgetExceededError("The teacher's calls are used up.")
            self.teacher.remaining_calls -= 1
            messages = [*notes, *prompt.messages(example.row)]
            response = await self._model.complete_request(messages, **prompt.params)
            self._raise_if_exhausted()
            label = self._vocabulary.normalize_label(strip_reasoning(response.text))
            if label and response.finish == "stop":
                self._votes[example.text].append(label)

        probe = random.Random(0).sample(examples, min(DIRECT_PROBE_SIZE, len(examples)))
        await map_concurrently(label_example, probe, self._model.max_concurrency)
        if len({votes[0] for votes in self._votes.values()}) < 2:
            self._votes.clear()
            return
        probe_set = set(probe)
        remaining = [example for example in examples if example not in probe_set]
        await map_concurrently(label_example, remaining, self._model.max_concurrency)

    def _raise_if_exhausted(self) -> None:
        """An unaffordable request of the teacher returns an empty response, and does not raise."""
        if (tracker := self._model.budget_tracker).is_exhausted:
            raise BudgetExceededError(f"The budget of {tracker.budget} is spent.")
