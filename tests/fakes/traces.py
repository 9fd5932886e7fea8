"""Examples and traces that are built without a run."""

from strop.datasets.examples import Example
from strop.datasets.table import Row
from strop.evaluation.trace import Trace
from strop.metrics.registry import build_builtin_metric


def build_examples(rows):
    """Returns an example for each of `rows`, which have the columns `text` and `label`."""
    return [
        Example(index, index + 1, Row(row), row["label"], row["text"], index)
        for index, row in enumerate(rows)
    ]


def score_outputs(rows, outputs):
    """Returns the exact-match metric, and a trace for each pair of `rows` and `outputs`."""
    examples = build_examples(rows)
    metric = build_builtin_metric("exact", examples)
    return metric, [
        Trace(example, output, metric.score(output, example))
        for example, output in zip(examples, outputs, strict=True)
    ]
