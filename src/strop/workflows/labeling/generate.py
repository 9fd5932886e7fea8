"""The generate command: the teacher writes and labels inputs for a prompt."""

import contextlib
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from strop.base import limits
from strop.base.errors import BudgetExceededError, StropError
from strop.base.events import EventEmitter, PolicyQuestion
from strop.base.options import Options
from strop.base.text import format_count
from strop.candidates.templates.plain import find_single_braced_names
from strop.datasets import provenance
from strop.datasets.examples import Example
from strop.datasets.splits import Splits, select_seed_examples
from strop.planning.holdout import load_history
from strop.prompt_files.load import find_template_variables
from strop.tasks.context import RunContext
from strop.tasks.generation.generator import InputGenerator
from strop.tasks.labeling.brief import TaskBrief, select_exemplars
from strop.tasks.labeling.labeled_task import apply_labels, check_metric_before_labeling
from strop.tasks.labeling.labeler import Labeler
from strop.tasks.labeling.questions import request_policy_questions
from strop.tasks.labeling.votes import Label
from strop.tasks.prompts.builder import resolve_syntax
from strop.tasks.prompts.reader import read_prompts
from strop.tasks.task import Task
from strop.workflows.labeling.teacher_session import (
    load_unlabeled_task,
    open_teacher,
    record_exemplars,
)
from strop.workflows.outputs.dataset_file import Dataset, check_dataset_file, write_dataset

DEFAULT_COUNT = 100
DEFAULT_INPUT_COLUMN = "text"
MAX_PROBE_SIZE = 40  # inputs that the student runs on

# With no data to match names against, code in any template syntax is taken to read inputs.
_TEMPLATE_CODE = re.compile(r"\{%[^{}\n]*%\}|\{\{[^{}\n]*\}\}|\$\{\w+\}|%\(\w+\)")


async def generate_dataset(options: Options) -> Dataset:
    """Returns `options.count` generated and labelled rows, and writes them to `options.out`.

    At the budget's limit there are fewer, or some have no label. Raises `StropError` for invalid
    input, if a model call fails, or if the teacher writes no input.
    """
    events = EventEmitter(options.on_event)
    count = DEFAULT_COUNT if options.count is None else options.count
    if not 1 <= count <= limits.MAX_ROWS:
        raise StropError(f"count must be from 1 to {limits.MAX_ROWS:,}, got {count}.")
    has_examples = options.examples is not None
    data = options.examples if has_examples else [_build_placeholder_row(options, events)]
    task = load_unlabeled_task(replace(options, data=data), events)
    check_metric_before_labeling(task)
    if task.training_images:
        raise StropError("The examples have images, and the teacher can generate only text.")
    if options.out:
        check_dataset_file(options.out, task.columns.target or "", [])
    real = task.examples if has_examples else []
    history = load_history(task).find_pools(real, task.columns)
    exemplars = select_exemplars(select_seed_examples(real, task.columns, history))

    async with contextlib.AsyncExitStack() as exit_stack:
        model = await exit_stack.enter_async_context(open_teacher(options, events))
        tracker, context = model.budget_tracker, None
        if options.student:
            context = await exit_stack.enter_async_context(RunContext.open(task, tracker, events))
        record_exemplars(task, exemplars)
        labeled_exemplars = [example for example in exemplars if example.has_human_label]
        labeler = Labeler(model, TaskBrief(task, labeled_exemplars), events, sys.maxsize)
        generator = InputGenerator(labeler.teacher, TaskBrief(task, exemplars), real, events)
        failed_examples = list[Example]()
        with contextlib.suppress(BudgetExceededError):
            await generator.request_plan(count)
            if context:
                await generator.generate_examples(min((count + 1) // 2, MAX_PROBE_SIZE))
                await labeler.label_examples(generator.examples)
                failed_examples = await _probe_student(context, labeler, generator.examples)
            await generator.generate_examples(count, failed_examples)
            await labeler.label_examples(generator.examples)
        labels = labeler.get_labels(generator.examples)
        cause = f"The budget of {tracker.budget} is spent." if tracker.is_exhausted else ""
        _report_missing_rows(generator, labeler, len(labels), count, cause, events)
        rows = [_build_row(task, example, labels.get(example)) for example in generator.examples]
        if options.out:
            write_dataset(options.out, rows)
        summary = {
            "out": options.out and str(options.out),
            "inputs": task.columns.inputs,
            "target": task.columns.target,
            "n": len(rows),
            "labeled": len(labels),
            "unlabeled": len(rows) - len(labels),
            "examples": len(exemplars),
            "dimensions": generator.plan.dimensions,
            "boundaries": generator.plan.boundaries,
            "student_errors": len(failed_examples) if context else None,
            "disagreements": sum(bool(label.alternative) for label in labels.values()),
            "questions": await _list_questions(generator, labeler, labels),
            "complete": len(labels) == count and not cause,
        }
        return Dataset({**summary, "usage": tracker.store.summarize_usage()}, rows)


def _build_placeholder_row(options: Options, events: EventEmitter) -> dict[str, str]:
    """Returns a row with a cell for each input of the prompt, from which a task can be loaded."""
    [source], _ = read_prompts(options, ())
    braced_names = [
        name
        for text in source.texts
        for name in find_single_braced_names(text)
        if re.fullmatch(r"[^\W\d]\w*", name)
    ]
    known_names = options.input or braced_names
    code = " ".join(_TEMPLATE_CODE.findall("\n".join(source.texts)))
    columns = {*known_names, *re.findall(r"\w+", code)}
    source = resolve_syntax(source, options, columns.__contains__, events.warn)
    names = [
        name.partition(".")[0] if source.syntax == "jinja" else name
        for name in find_template_variables(source)
        if name.partition(".")[0] not in source.defaults
    ]
    names = [*(names or known_names), *options.input]
    if not names or (source.needs_user_message and not options.input):
        names.append(DEFAULT_INPUT_COLUMN)
    return dict.fromkeys(names, "example")


async def _probe_student(
    context: RunContext, labeler: Labeler, examples: Sequence[Example]
) -> list[Example]:
    """Returns those of `examples` on which the student of `context` fails."""
    max_size = context.budget_tracker.remaining_calls / context.task.calls_per_example
    examples = examples[: int(min(max_size, len(examples)))]
    task = replace(context.task, splits=Splits(list(examples), [], []))
    task = apply_labels(task, labeler.get_labels(examples))
    if not task.examples:
        return []
    evaluator = context.with_task(task).evaluator
    traces = await evaluator.evaluate_batch([(task.prompts[0], e) for e in task.examples])
    return [
        trace.example
        for trace in traces
        if not (trace.score.missing or evaluator.metric.is_passing(trace.score))
    ]


def _report_missing_rows(
    generator: InputGenerator,
    labeler: Labeler,
    labeled_count: int,
    count: int,
    budget_message: str,
    events: EventEmitter,
) -> None:
    cause = "The teacher wrote only near duplicates after that. Add --examples or a --note."
    if budget_message:
        cause = f"{budget_message} Raise --budget and rerun: the cache keeps the responses."
    elif failure := labeler.teacher.last_failure:
        cause = f"The teacher's last unusable response was {failure}."
    if not (input_count := len(generator.examples)):
        raise StropError(f"No input was generated. {cause}")
    if labeled_count < count or budget_message:
        rows = format_count(count, "input")
        events.warn(f"Generated {input_count:,} of {rows}, and labelled {labeled_count:,}. {cause}")


async def _list_questions(
    generator: InputGenerator, labeler: Labeler, labels: Mapping[Example, Label]
) -> list[PolicyQuestion]:
    rule_questions: list[PolicyQuestion] = [
        {"question": question, "rows": []} for question in generator.plan.questions
    ]
    return rule_questions + await request_policy_questions(labeler.teacher, labeler.brief, labels)


def _build_row(task: Task, example: Example, label: Label | None) -> dict[str, Any]:
    return {
        **{name: example.row[name] for name in task.columns.inputs},
        task.columns.target or "": label.text if label else "",
        provenance.LABEL_SOURCE: provenance.MODEL if label else "",
        provenance.INPUT_SOURCE: provenance.GENERATED,
        provenance.LABEL_DISAGREEMENT: label.alternative if label else "",
    }
