"""Estimates the cost of a run's calls: first from the data, and then from measured usage."""

import math
from dataclasses import dataclass, replace
from statistics import fmean

from strop.base.text import count_tokens
from strop.chat.images import count_tokens_with_images
from strop.models.cost_ledger import CostLedger
from strop.models.pricing import Price
from strop.models.roles.baseline import BASELINE, build_baseline_spec
from strop.models.roles.student import build_student_spec
from strop.models.roles.teacher import build_teacher_spec
from strop.search.teacher.reflection_context import MAX_LISTING_TOKENS
from strop.search.teacher.teacher import SMALL_CONTEXT_TOKENS, compute_context_token_budget
from strop.tasks.judges.spec import build_judge_spec
from strop.tasks.options_loader import get_short_name
from strop.tasks.preparation.labeling_plan import estimate_labeling_usd
from strop.tasks.search_setup import build_objective
from strop.tasks.task import Task

PROMPT_GROWTH_TOKENS = 250  # that a search adds to a prompt
STUDENT_CALLS_PER_PATCH = 130  # including the final test's
TEACHER_TEMPLATE_TOKENS = 1200  # of a reflection context without its examples
PATCH_TOKENS, REASONING_TOKENS = 600, 1500  # of a typical teacher response
# Of the listed examples beyond the context budget, which a provider may cache after one request.
BILLED_LISTING_FRACTION = 0.5
RATIONALE_TOKENS = 30  # of a judge, for each dimension
STUDENT_SAMPLE_SIZE, TEACHER_SAMPLE_SIZE = 200, 2000  # examples whose tokens are counted
# Baseline model calls per student call: on held-out examples, and to label training examples.
HOLDOUT_CALL_RATIO, LABELING_CALL_RATIO = 0.28, 0.25


@dataclass(frozen=True)
class CallCost:
    """The cost of a run per student call. An amount is None if a price is unknown."""

    tokens: int
    student_usd: float | None  # including the judge
    teacher_usd: float | None
    prompt_growth_usd: float = 0  # the part of `student_usd` for text that is yet to be added
    safety_factor: float = 1  # a money cap counts a lost call at its maximum cost
    baseline_usd: float = 0
    baseline_call_ratio: float = 0  # baseline model calls per student call
    labeling_usd: float = 0  # of the teacher's labels, for the whole run
    sunk_usd: float = 0  # spent in the whole run on anything but typical calls

    @property
    def total_usd(self) -> float | None:
        if self.student_usd is None or self.teacher_usd is None:
            return None
        return self.student_usd + self.teacher_usd + self.baseline_usd

    def update_from_ledger(self, ledger: CostLedger) -> CallCost:
        """Returns this estimate, with every amount that `ledger` has measured replaced."""
        cost, mean_usage = self, ledger.get_mean_call_usage()
        student, teacher, baseline = (
            ledger.usage_by_role[role] for role in ("student", "teacher", "current")
        )
        if mean_usage.tokens or mean_usage.expected_usd:
            growth_tokens = PROMPT_GROWTH_TOKENS if self.prompt_growth_usd else 0
            cost = replace(cost, tokens=mean_usage.tokens + growth_tokens)
        if mean_usage.expected_usd:
            typical_usd = mean_usage.budgeted_usd * student.calls + baseline.budgeted_usd
            cost = replace(
                cost,
                # The original, which has no added text, takes about half of the calls.
                student_usd=mean_usage.expected_usd + self.prompt_growth_usd / 2,
                safety_factor=mean_usage.budgeted_usd / mean_usage.expected_usd,
                sunk_usd=max(0, ledger.consumed_usd - typical_usd),
            )
        if baseline.expected_usd and self.baseline_usd:
            baseline_usd = self.baseline_call_ratio * baseline.expected_usd / baseline.calls
            cost = replace(cost, baseline_usd=baseline_usd)
        if teacher.calls > 1 and teacher.expected_usd:  # the first call is the access check
            patch_usd = teacher.expected_usd / (teacher.calls - 1)
            cost = replace(cost, teacher_usd=patch_usd / STUDENT_CALLS_PER_PATCH)
        return cost


def estimate_call_cost(task: Task, cost_limit_usd: float) -> CallCost:
    """Returns the cost of `task` per student call, before any call and so without reasoning.

    Raises `StropError` if `cost_limit_usd` is finite and a model has no price.
    """
    options, objective = task.options, build_objective(task)
    is_price_required, student = cost_limit_usd < math.inf, build_student_spec(options)
    teacher_price = build_teacher_spec(options).get_price(is_price_required)
    student_price = student.get_price(is_price_required) if student else None
    growth_tokens = PROMPT_GROWTH_TOKENS if objective.expects_prompt_growth else 0
    input_tokens, output_tokens = _estimate_student_tokens(task, growth_tokens)
    teacher_usd = _estimate_teacher_usd(task, teacher_price, cost_limit_usd)
    judge_usd: float | None = 0
    if task.judge:
        judge_price = build_judge_spec(options, task.judge).get_price(is_price_required)
        judge_tokens = (
            task.judge.prompt.tokens + input_tokens,
            RATIONALE_TOKENS * len(task.judge.rubric.requested_dimensions),
        )
        judge_usd = judge_price(*judge_tokens) if judge_price else None
    elif teacher_price and get_short_name(options.metric) == "rubric":
        judge_usd = teacher_price(input_tokens, output_tokens)
    cost = CallCost(input_tokens + output_tokens, None, teacher_usd)
    if not (student_price and teacher_price) or judge_usd is None:
        return cost
    cost = replace(
        cost,
        student_usd=student_price(input_tokens, output_tokens) + judge_usd,
        prompt_growth_usd=student_price(growth_tokens, 0),
    )
    labeling_usd = estimate_labeling_usd(task, teacher_price, cost.total_usd or 0, cost_limit_usd)
    cost = replace(cost, labeling_usd=labeling_usd, sunk_usd=labeling_usd)
    if BASELINE.name not in objective.arm_roles:
        return cost
    if not (baseline_price := build_baseline_spec(options).get_price(is_price_required)):
        return replace(cost, student_usd=None)
    call_ratio = HOLDOUT_CALL_RATIO + LABELING_CALL_RATIO * task.needs_labels
    baseline_usd = call_ratio * baseline_price(input_tokens - growth_tokens, output_tokens)
    return replace(cost, baseline_usd=baseline_usd, baseline_call_ratio=call_ratio)


def _estimate_student_tokens(task: Task, growth_tokens: int) -> tuple[int, int]:
    """Returns the input and output tokens of a typical call to a prompt `growth_tokens` longer."""
    examples = task.splits.train[:: 1 + len(task.splits.train) // STUDENT_SAMPLE_SIZE]
    stage_count = task.system.estimate_calls_per_example(task.prompts[0])
    prompt_tokens = task.prompts[0].tokens // stage_count + growth_tokens
    example_tokens = fmean(count_tokens_with_images(example.text) for example in examples)
    output_tokens = 30 + 2 * fmean(count_tokens(example.target) for example in examples)
    output_tokens = min(output_tokens, task.options.max_tokens or output_tokens)
    return round(prompt_tokens + example_tokens), round(output_tokens)


def _estimate_teacher_usd(task: Task, price: Price | None, cost_limit_usd: float) -> float | None:
    """Returns the teacher's cost per student call, or None if `price` is unknown."""
    if not price:
        return None
    model_name = build_teacher_spec(task.options).name
    token_budget = compute_context_token_budget(model_name, price, cost_limit_usd)
    example_tokens = sum(
        count_tokens_with_images(example.text + example.target)
        for example in task.splits.train[:TEACHER_SAMPLE_SIZE]
    )
    input_tokens = (
        TEACHER_TEMPLATE_TOKENS + task.prompts[0].tokens + min(token_budget, 2 * example_tokens)
    )
    if cost_limit_usd == math.inf and token_budget > SMALL_CONTEXT_TOKENS:
        listing_tokens = max(0, min(MAX_LISTING_TOKENS, example_tokens) - token_budget)
        input_tokens += round(BILLED_LISTING_FRACTION * listing_tokens)
    output_tokens = PATCH_TOKENS + REASONING_TOKENS * (token_budget > SMALL_CONTEXT_TOKENS)
    return price(input_tokens, output_tokens) / STUDENT_CALLS_PER_PATCH
