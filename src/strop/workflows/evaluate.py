"""The evaluate command: a prompt's score on every example."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from strop.base.errors import StropError
from strop.base.options import Options
from strop.datasets.provenance import has_generated_input, has_model_label
from strop.evaluation.trace import exclude_missing_traces
from strop.metrics.score import Score
from strop.statistics.bootstrap import compute_score_interval
from strop.workflows.measurement import open_measurement, score_examples
from strop.workflows.outputs.evaluation import Evaluation
from strop.workflows.outputs.row_file import check_row_file, write_rows


async def evaluate_prompt(options: Options) -> Evaluation:
    """Returns the evaluation of the prompt in `options`, and writes `options.rows` if it is set.

    Raises `StropError` if the task is invalid or the budget is too small.
    """
    if (threshold := options.fail_under) is not None and not math.isfinite(threshold):
        raise StropError(f"fail_under must be a finite number, got {threshold}.")
    async with open_measurement(options) as context:
        if options.rows is not None:
            check_row_file(options.rows)
        all_traces = await score_examples(context)
        traces = exclude_missing_traces(all_traces)
        metric, scores = context.evaluator.metric, [trace.score for trace in traces]
        total, rows = metric.compute_total(scores), [trace.example.row for trace in traces]
        is_complete = len(traces) == len(all_traces)  # a row with no score may be a failure
        summary = {
            "metric": metric.name,
            "score": metric.sign * total,
            "fail_under": threshold,
            "passed": threshold is None or (is_complete and total >= metric.sign * threshold),
            "n": len(traces),
            "missing": len(all_traces) - len(traces),
            "ci": compute_score_interval(metric, scores, [trace.example.group for trace in traces]),
            "dimensions": _compute_dimension_means(scores),
            "model_labels": sum(map(has_model_label, rows)),
            "generated_inputs": sum(map(has_generated_input, rows)),
            "usage": context.budget_tracker.store.summarize_usage(),
        }
        evaluation = Evaluation(summary, all_traces, context.task.columns.inputs, metric.sign)
        if options.rows is not None:
            write_rows(options.rows, evaluation.rows)
        return evaluation


def _compute_dimension_means(scores: Sequence[Score]) -> dict[str, float]:
    values_by_dimension = defaultdict(list)
    for score in scores:
        for name, value in score.dimensions.items():
            values_by_dimension[name].append(value)
    return {name: fmean(values) for name, values in values_by_dimension.items()}
