"""Converts rated logs to the task of aligning a judge, which predicts each rating."""

from dataclasses import replace

from strop.base.errors import StropError
from strop.base.options import Options
from strop.datasets.columns import infer_input_columns
from strop.datasets.exports import rated_logs
from strop.datasets.nested_fields import promote_fields
from strop.datasets.table import DataTable
from strop.evaluation.judges.rubric import Dimension, Rubric
from strop.evaluation.systems.registry import select_system
from strop.metrics.registry import GRADED_METRICS
from strop.prompt_files.source import PromptSource
from strop.tasks.column_binding import find_template_variable_names

JUDGE_PROMPT = "Grade the assistant's reply as the people who rate such replies would."

_BINARY_RATING_DESCRIPTION = (
    "1 if the person would give the reply a thumbs up, and 0 for a thumbs down."
)
_RATING_DESCRIPTION = "The rating that the person would give the reply. Higher is better."


def is_alignment_request(options: Options) -> bool:
    """Returns whether `options` could be asking for a judge to be aligned from rated logs."""
    has_scoring = options.rubric or options.metric not in (None, *GRADED_METRICS)
    is_plain_prompt = not (select_system(options).has_stages or options.tools)
    return bool(options.feedback) and is_plain_prompt and not has_scoring


def convert_to_judge_task(
    options: Options, original_tables: list[DataTable], source: PromptSource
) -> tuple[Options, list[DataTable]]:
    """Returns `options` and `original_tables`, converted for a judge that predicts each rating.

    They are unchanged if `source` is the user's prompt and the data has no rated outputs. Raises
    `StropError` if the ratings or the rated outputs cannot be identified.
    """
    names = [*options.input, *filter(None, (options.target, options.feedback, options.group))]
    tables = [rated_logs.split_response_column(promote_fields(t, names)) for t in original_tables]
    table = tables[0]
    named_inputs = [*find_template_variable_names([source], table), *options.input]
    reserved = [table.require_column(name) for name in (options.feedback, options.group) if name]
    unreserved = [column for column in table.columns if column not in reserved]
    target = options.target and table.require_column(options.target)
    has_user_prompt = source.texts != [JUDGE_PROMPT]
    rating_column = rated_logs.find_rating_column(table, [target] if target else unreserved)
    if target and not has_user_prompt:
        rating_column = target
    output_column = rated_logs.find_response_column(
        named_inputs or (column for column in unreserved if column != rating_column)
    )
    if has_user_prompt and not (rating_column and output_column):
        return options, original_tables
    if not rating_column:
        raise StropError(f"Name the column of ratings with --target. {table.describe_columns()}")
    inputs = options.input
    if not named_inputs:
        if not output_column:
            raise StropError(
                "Name each column that the judge reads with --input, the graded output last. "
                f"{table.describe_columns()}"
            )
        excluded = [*reserved, rating_column, output_column]
        inputs = [*infer_input_columns(table, excluded), output_column]
    tables = [rated_logs.parse_ratings(t, t.require_column(rating_column)) for t in tables]
    rubric = _build_rating_rubric(tables, rating_column)
    return replace(options, input=inputs, target=rating_column, rubric=rubric), tables


def _build_rating_rubric(tables: list[DataTable], rating_column: str) -> Rubric:
    scale = rated_logs.infer_rating_scale(tables, rating_column)
    description = _BINARY_RATING_DESCRIPTION if scale == (0, 1) else _RATING_DESCRIPTION
    # The comments already explain the ratings, so the teacher need not score examples.
    grade = Dimension(rating_column, scale, description)
    return Rubric(grade, diagnostic_references=False, draft=True)
