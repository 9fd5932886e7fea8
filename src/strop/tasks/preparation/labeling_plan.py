"""How many examples the teacher labels in a run, and what that costs."""

import math
from statistics import fmean

from strop.base.text import count_tokens
from strop.chat.images import count_tokens_with_images
from strop.datasets.examples import Example
from strop.models.pricing import Price
from strop.search.teacher.teacher import FULL_CONTEXT_TOKENS
from strop.tasks.labeling.brief import EXEMPLAR_TOKEN_FRACTION
from strop.tasks.labeling.labeler import (
    ANSWER_OVERHEAD_TOKENS,
    CONVENTIONS_TOKENS,
    INPUT_TOKEN_FRACTION,
    MAX_BATCH_SIZE,
)
from strop.tasks.task import Task

BASE_TRAIN_SIZE, ROLLOUTS_PER_TRAIN_EXAMPLE = 100, 4
LABELINGS_PER_EXAMPLE = 2.2  # with the tie-breaks
LABELS_PER_STUDENT_CALL = 1  # about the most that the splits of a small budget need
TEMPLATE_TOKENS, REASONING_TOKENS, ASSUMED_LABEL_TOKENS = 300, 1500, 10
SAMPLE_SIZE = 200
MIN_BATCHES = 2  # the test examples are labelled apart from the others
MIN_LABEL_COUNT = 110  # for the smallest search


def limit_unlabeled_examples(train: list[Example], rollout_count: int) -> list[Example]:
    """Returns `train` with only the unlabelled examples that `rollout_count` rollouts can use."""
    size = min(rollout_count, BASE_TRAIN_SIZE + rollout_count // ROLLOUTS_PER_TRAIN_EXAMPLE)
    unlabeled = [example for example in train if not example.target]
    surplus = set(unlabeled[max(0, size - (len(train) - len(unlabeled))) :])
    return [example for example in train if example not in surplus]


def estimate_labeling_usd(task: Task, price: Price, call_usd: float, limit_usd: float) -> float:
    """Returns the cost of labelling `task` at the teacher's `price`.

    `call_usd` is the run's cost per student call. Under `limit_usd`, which may be infinite, only
    the examples that the remaining calls can use are counted.
    """
    if not task.unlabeled_count:
        return 0
    examples = task.examples
    sample = examples[:: 1 + len(examples) // SAMPLE_SIZE]
    input_tokens = 8 + fmean(count_tokens_with_images(example.text) for example in sample)
    label_tokens = fmean(
        [count_tokens(e.target) for e in sample if e.target] or [ASSUMED_LABEL_TOKENS]
    )
    batch_size = min(MAX_BATCH_SIZE, INPUT_TOKEN_FRACTION * FULL_CONTEXT_TOKENS / input_tokens)
    batch_size = max(1, batch_size)
    exemplar_tokens = min(
        EXEMPLAR_TOKEN_FRACTION * FULL_CONTEXT_TOKENS,
        sum(example.has_human_label for example in task.splits.train) * input_tokens,
    )
    prefix_tokens = TEMPLATE_TOKENS + task.prompts[0].tokens + exemplar_tokens
    output_tokens = batch_size * (ANSWER_OVERHEAD_TOKENS + label_tokens)
    batch_usd = price(
        round(prefix_tokens + batch_size * input_tokens),
        round(CONVENTIONS_TOKENS + REASONING_TOKENS + output_tokens),
    )
    label_usd = LABELINGS_PER_EXAMPLE * batch_usd / batch_size
    total_usd = max(MIN_BATCHES * batch_size, task.unlabeled_count) * label_usd
    if limit_usd == math.inf or not label_usd:
        return total_usd
    label_usd_per_call = LABELS_PER_STUDENT_CALL * label_usd
    affordable_usd = limit_usd * label_usd_per_call / (label_usd_per_call + call_usd)
    min_usd = max(MIN_BATCHES * batch_size, MIN_LABEL_COUNT) * label_usd
    return min(total_usd, max(min_usd, affordable_usd))
