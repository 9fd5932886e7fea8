"""Two arms' traces on the same examples."""

import itertools
import random
from collections.abc import Sequence

from strop.datasets.examples import Example
from strop.evaluation.evaluator import EvaluatorArm
from strop.evaluation.trace import Trace
from strop.metrics.score import Metric
from strop.statistics.hypothesis import PairedScores


def shuffle_groups(examples: Sequence[Example]) -> list[Example]:
    """Returns `examples` with their groups contiguous and in a fixed random order.

    A prefix is then a random sample of the groups, even if the file is sorted by label or date.
    """
    groups = list(dict.fromkeys(example.group for example in examples))
    random.Random(0).shuffle(groups)
    ranks = {group: rank for rank, group in enumerate(groups)}
    return sorted(examples, key=lambda example: ranks[example.group])


def get_finished_traces(
    arms: Sequence[EvaluatorArm], examples: Sequence[Example]
) -> list[list[Trace]]:
    """Returns each of `arms`' traces up to the first of `examples` that any arm has not finished.

    A prefix keeps an interrupted test unbiased: short responses finish first.
    """
    traces_by_example = (
        [evaluator.get_cached_trace(prompt, example) for evaluator, prompt in arms]
        for example in examples
    )
    finished = [
        list(filter(None, traces)) for traces in itertools.takewhile(all, traces_by_example)
    ]
    return [[traces[index] for traces in finished] for index in range(len(arms))]


def exclude_missing_pairs(
    baseline: Sequence[Trace], candidate: Sequence[Trace]
) -> tuple[list[Trace], list[Trace]]:
    """Returns `baseline` and `candidate` without the examples on which either score is missing."""
    pairs = zip(baseline, candidate, strict=True)
    measured = [(old, new) for old, new in pairs if not (old.score.missing or new.score.missing)]
    return [old for old, _ in measured], [new for _, new in measured]


def pair_scores(
    metric: Metric, baseline: Sequence[Trace], candidate: Sequence[Trace]
) -> PairedScores:
    """Returns the scores of `baseline` and `candidate` under `metric`, as a test's input."""
    return PairedScores(
        metric,
        [trace.score for trace in baseline],
        [trace.score for trace in candidate],
        [trace.example.group for trace in baseline],
    )
