"""Turns disagreements between labellings into questions about the labelling policy."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Mapping

from strop.base.errors import BudgetExceededError
from strop.base.events import PolicyQuestion
from strop.base.text import truncate_middle
from strop.datasets.examples import Example
from strop.search.coverage import interleave_groups
from strop.search.teacher.teacher import Teacher
from strop.tasks.labeling.brief import TaskBrief
from strop.tasks.labeling.requests import MAX_QUESTIONS, PolicyQuestionsRequest
from strop.tasks.labeling.votes import Label

CONTEXT_TOKENS_PER_ROW = 400
MAX_ROW_CHARS, MAX_QUOTE_CHARS = 800, 80


async def request_policy_questions(
    teacher: Teacher, brief: TaskBrief, labels: Mapping[Example, Label]
) -> list[PolicyQuestion]:
    """Returns a few questions that would settle the disagreements in `labels`, from one request.

    If `teacher` gives none, each of the most frequent disagreements is a question.
    """
    examples_by_pair = defaultdict[tuple[str, ...], list[Example]](list)
    for example, label in labels.items():
        if label.alternative:
            examples_by_pair[tuple(sorted((label.text, label.alternative)))].append(example)
    groups = sorted(examples_by_pair.values(), key=len, reverse=True)
    if not groups:
        return []
    token_budget = teacher.context_token_budget
    row_count = max(1, token_budget // CONTEXT_TOKENS_PER_ROW)
    examples = list(itertools.islice(interleave_groups(g[:row_count] for g in groups), row_count))
    rows = [
        (
            truncate_middle(brief.format_inputs(example), MAX_ROW_CHARS),
            sorted((labels[example].text, labels[example].alternative)),
        )
        for example in examples
    ]
    message = brief.render_request(
        "policy_questions", token_budget, rows=rows, max_questions=MAX_QUESTIONS
    )
    with contextlib.suppress(BudgetExceededError):
        request = PolicyQuestionsRequest(message, examples)
        [questions] = await teacher.send_requests([request], is_optional=True)
        if questions:
            return questions
    return [_build_pair_question(group, labels[group[0]]) for group in groups[:MAX_QUESTIONS]]


def _build_pair_question(examples: list[Example], label: Label) -> PolicyQuestion:
    text, first, second = (
        truncate_middle(" ".join(value.split()), MAX_QUOTE_CHARS)
        for value in (examples[0].text, label.text, label.alternative)
    )
    return {
        "question": f"Is an input such as {text!r} {first!r} or {second!r}?",
        "rows": sorted(example.number for example in examples),
    }
