"""The init command: generates a task file from a data file, and from an application's requests."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from strop.base.errors import StropError
from strop.base.events import EventEmitter
from strop.base.options import Options
from strop.datasets.columns import Columns
from strop.datasets.examples import Example, build_examples, infer_labels
from strop.datasets.exports.promptfoo import ASSERTIONS
from strop.datasets.reader import read_table
from strop.evaluation.systems.registry import select_system
from strop.metrics.inference import infer_metric
from strop.tasks.column_binding import bind_columns
from strop.tasks.transforms.reshaping import reshape_table, translate_bound_columns
lazy from strop.applications.discovery import DiscoveredPrompt
lazy from strop.workflows.prompt_discovery import find_application_prompts

DEFAULT_TASK_FILE = "task.toml"
DEFAULT_STUDENT, DEFAULT_TEACHER = "openai/gpt-6-luna", "openai/gpt-6.2-sol"
DEFAULT_BUDGET = 1000
# The options that are written to the task file as they are given.
COPIED_OPTIONS = (
    *("command", "serve", "url", "check", "timeout", "concurrency", "base_url"),
    *("student_base_url", "student_key_env", "student_price"),
    *("teacher_base_url", "teacher_key_env", "teacher_price"),
)

_HEADER = """\
# Run with: strop optimize {name}
# Every command-line option can be a key here. Paths start from this file's directory.

data = {data}
encoding = {encoding}

# The columns are {columns}.
input = {inputs}  # what the model reads
"""
_FOOTER = """\
# group = "COLUMN"  # rows that share a value stay on one side of the split
# freeze = ["HEADING"]  # sections that no edit may touch
# constraint = ["broken:0.05"]  # what must not regress
"""


async def create_task_file(options: Options) -> dict[str, Any]:
    """Writes the task file `options.out`, reading `options.data` exactly as a run does.

    An application is run on a few rows to find its prompts. Returns `task`, the file's path, and
    `prompts`, their locations. Raises `StropError` if the file exists, the data is unreadable or
    ambiguous, or the application's prompts cannot be found.
    """
    out, events = Path(options.out or DEFAULT_TASK_FILE), EventEmitter(options.on_event)
    if os.path.lexists(out):  # noqa: ASYNC240
        raise StropError(f"{out} already exists. Choose another name with --out.")
    if not isinstance(options.data, str):
        raise StropError(f"data must be a file's path, got {type(options.data).__name__}.")
    column_names, columns, examples = _read_examples(options, events)
    locations: list[str] = []
    if select_system(options).reads_prompt_files:
        prompts, rollout_count = await find_application_prompts(
            options, examples, columns.hidden_columns, events
        )
        prompt_lines, locations = _format_application(options, prompts, rollout_count, out)
    else:
        prompt_lines = _format_draft_prompt(columns, examples)
    blocks = [
        _format_data(options, column_names, columns, out),
        prompt_lines,
        _format_models(options),
        _format_scoring(options, columns, examples),
        _FOOTER.splitlines(),
    ]
    _write_blocks(out, blocks)
    return {"task": str(out), "prompts": locations}


def _read_examples(
    options: Options, events: EventEmitter
) -> tuple[Sequence[str], Columns, list[Example]]:
    expected_columns = [*options.input, *filter(None, [options.target])]
    table = read_table(options.data, options.encoding, expected_columns, events.warn)
    table = reshape_table(table, options, (), None, events.warn)
    columns = bind_columns(options, [table], (), None, events.warn)
    table = translate_bound_columns(table, columns, options, ())
    [examples] = build_examples([table], columns, events.warn)
    return table.columns, columns, examples


def _write_blocks(out: Path, blocks: Sequence[Sequence[str]]) -> None:
    text = "\n\n".join("\n".join(lines) for lines in blocks)
    out.write_text(f"{text}\n", encoding="utf-8", errors="replace")


def _format_value(value: object) -> str:
    """JSON's strings and arrays are TOML's too, once the delete character is escaped."""
    return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")


def _format_path(path: str | os.PathLike[str], out: Path) -> str:
    return _format_value(os.path.relpath(path, out.parent))


def _format_data(
    options: Options, column_names: Sequence[str], columns: Columns, out: Path
) -> list[str]:
    lines = _HEADER.format(
        name=_format_value(out.name),
        data=_format_path(options.data, out),
        encoding=_format_value(options.encoding),
        columns=_format_value(column_names),
        inputs=_format_value(columns.inputs),
    ).split("\n")[:-1]
    if columns.target:
        target = _format_value(columns.target)
        lines.append(f"target = {target}  # the right answer, which it never sees")
    return lines


def _format_draft_prompt(columns: Columns, examples: Sequence[Example]) -> list[str]:
    labels = [] if ASSERTIONS in columns.references else infer_labels(examples)
    prompt = f"Give the {columns.target}" + (f", as one of: {', '.join(labels)}" if labels else "")
    return [
        "# Your prompt. {{column}} is filled from each row; with no placeholder, "
        "the input follows it.",
        f"prompt = {_format_value(f'{prompt}.')}",
    ]


def _format_application(
    options: Options, prompts: Sequence[DiscoveredPrompt], rollout_count: int, out: Path
) -> tuple[list[str], list[str]]:
    """Returns the lines for `prompts`, and the locations of those that are enabled.

    A retrieved document is commented out, and so is a text that at most half of the rollouts sent.
    """
    directory = Path(options.directory or ".").resolve()
    prefix = os.path.relpath(directory, out.resolve().parent)
    candidates = [prompt for prompt in prompts if not prompt.is_retrieved] or prompts
    min_count = min(rollout_count // 2 + 1, max(prompt.rollout_count for prompt in candidates))
    lines = ["# The texts that the application sent to a model.", "prompt_file = ["]
    locations = []
    for prompt in prompts:
        location = prompt.location if prefix == "." else f"{prefix}/{prompt.location}"
        comment = f"sent on {prompt.rollout_count} of {rollout_count} rows"
        if prompt.alternative_locations:
            comment += f"; the same text is in {_format_value(prompt.alternative_locations)}"
        is_enabled = prompt in candidates and prompt.rollout_count >= min_count
        lines.append(f"    {'' if is_enabled else '# '}{_format_value(location)},  # {comment}")
        locations += [location] * is_enabled
    lines += ["]", f"directory = {_format_value(prefix)}  # what is copied for each rollout"]
    defaults = {Path(path).resolve() for path in (options.data, out)}
    if excluded := [path for path in map(Path, options.exclude) if path not in defaults]:
        lines.append(f"exclude = [{', '.join(_format_path(path, out) for path in excluded)}]")
    return lines, locations


def _format_models(options: Options) -> list[str]:
    student = f"student = {_format_value(options.student or DEFAULT_STUDENT)}"
    if options.student or select_system(options).uses_student:
        student += "  # runs the prompt; or anthropic/…, gemini/…, ollama/…, hf/ORG/NAME"
    else:
        student = f"# {student}  # replaces the application's own model"
    teacher = _format_value(options.teacher or DEFAULT_TEACHER)
    values = {name: getattr(options, name) for name in COPIED_OPTIONS}
    return [
        *(f"{name} = {_format_value(value)}" for name, value in values.items() if value),
        student,
        f"teacher = {teacher}  # writes the edits; name the strongest model that you can",
    ]


def _format_scoring(options: Options, columns: Columns, examples: Sequence[Example]) -> list[str]:
    limit = str(options.budget or DEFAULT_BUDGET)
    budget = _format_value(int(limit) if limit.isdecimal() else limit)
    budget_line = f'budget = {budget}  # student calls; or money, "$5"; or time, "20m"'
    if options.check:
        return [budget_line]
    metric = options.metric or (ASSERTIONS if ASSERTIONS in columns.references else None)
    try:
        metric = metric or infer_metric(examples, columns.target or "")
    except StropError:  # a run refuses these targets with the same error until a metric is named
        return ['# metric = "NAME"  # required: no single metric fits the targets', budget_line]
    return [f"metric = {_format_value(metric)}", budget_line]
