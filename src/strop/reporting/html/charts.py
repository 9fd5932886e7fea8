"""The geometry of the report's charts. A position is a percentage of a chart's size."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any, NamedTuple

from strop.datasets.examples import infer_labels
from strop.reporting.formatting.verdict import TestRecord
from strop.reporting.html.plot_labels import Dot, Label, lay_out_labels
from strop.reporting.html.rows import ReportRow
from strop.reporting.run_history import RunHistory
from strop.reporting.scale import Scale

GroupScores = Mapping[str, Any]  # the `rule`, the size `n`, and the scores `before` and `after`

MAX_CLASS_GROUPS = 5

_RULE_THRESHOLD = re.compile(r"(?:(?<=above )|(?<=at most ))\S+$")


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    padding: float = 0  # at each end, as a percentage

    @classmethod
    def from_values(cls, values: Iterable[float], padding: float = 0) -> Axis:
        """Returns the axis that spans `values`, with `padding` at each end."""
        ordered = sorted(values)
        return cls(ordered[0], ordered[-1], padding)

    def get_position(self, value: float) -> float:
        """Returns the position of `value`, which is the centre if the axis has no extent."""
        fraction = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.padding + (100 - 2 * self.padding) * fraction, 2)


@dataclass(frozen=True)
class DumbbellChart:
    groups: Sequence[GroupScores]
    scale: Scale

    @property
    def axis(self) -> Axis:
        if self.scale.is_proportion:
            return Axis(0, 1)
        scores = (group[arm] for group in self.groups for arm in ("before", "after"))
        return Axis.from_values([0, *scores])


@dataclass(frozen=True)
class ScatterPlot:
    dots: Sequence[Dot]
    labels: Sequence[Label]
    x_axis: Axis
    y_axis: Axis


class _Point(NamedTuple):
    candidate_id: str
    x: float
    score: float
    is_selected: bool


def build_interval_chart(test: TestRecord, scale: Scale) -> dict[str, float]:
    """Returns the positions of zero and of `test`'s change, interval and margin, on `scale`."""
    low, high = test["ci"]
    values = {"zero": 0, "change": test["after"] - test["before"], "low": low, "high": high}
    if "margin" in test:
        values["margin"] = -scale.sign * test["margin"]
    axis = Axis.from_values(values.values(), padding=12)
    return {name: axis.get_position(value) for name, value in values.items()}


def build_slice_chart(
    test: TestRecord, slices: Sequence[GroupScores], rows: Sequence[ReportRow], scale: Scale
) -> DumbbellChart | None:
    """Returns a chart on `scale` of `test`, the classes of `rows`, and `slices`, or None.

    Of slices that differ only in a threshold, the first is included.
    """
    distinct_slices: dict[str, GroupScores] = {}
    for group in slices:
        distinct_slices.setdefault(_RULE_THRESHOLD.sub("", group["rule"]), group)
    groups = _group_by_class(rows) if scale.name == "accuracy" else []
    groups += distinct_slices.values()
    return DumbbellChart([{**test, "rule": "all rows"}, *groups], scale) if groups else None


def build_dimension_chart(rows: Sequence[ReportRow]) -> DumbbellChart | None:
    """Returns a chart of the metric's dimensions on the paired `rows`, or None if it has none."""
    pairs_by_name = defaultdict(list)
    for row in rows:
        baseline, candidate = (trace["dimensions"] for trace in row.traces)
        for name in filter(candidate.__contains__, baseline):
            pairs_by_name[name].append((baseline[name], candidate[name]))
    groups = [_average_pairs(name, pairs) for name, pairs in pairs_by_name.items()]
    values = (value for pairs in pairs_by_name.values() for pair in pairs for value in pair)
    return DumbbellChart(groups, Scale.from_values(values)) if groups else None


def build_progress_plot(history: RunHistory) -> ScatterPlot | None:
    """Returns the validation scores in `history` against student calls, or None if it has none."""
    points = [
        _Point(decision["id"], decision["calls"], decision["after"], decision["accepted"])
        for decision in history.events["decision"]
        if "after" in decision and "split" not in decision
    ]
    if not (history.events["baseline"] and points):
        return None
    baseline = history.events["baseline"][0]
    origin = _Point(history.original_id, baseline["calls"], baseline["score"], is_selected=True)
    return _build_scatter_plot(history, [origin, *points])


def build_finalist_plot(
    history: RunHistory, finalists: Sequence[Mapping[str, Any]]
) -> ScatterPlot | None:
    """Returns the scores of the `finalists` of `history` against their tokens per call.

    Returns None for fewer than two finalists, or if a token count is unknown.
    """
    if len(finalists) < 2 or not all(finalist["tokens"] for finalist in finalists):
        return None
    points = [
        _Point(entry["id"], entry["tokens"], entry["score"], entry["id"] == history.best_id)
        for entry in finalists
    ]
    return _build_scatter_plot(history, points)


def _group_by_class(rows: Sequence[ReportRow]) -> list[GroupScores]:
    """The classes with the most errors in either arm."""
    labels = infer_labels(row.example for row in rows)
    if len(labels) < 2:
        return []
    pairs_by_label = {label: list[Sequence[float]]() for label in labels}
    for row in rows:
        pairs_by_label[row.example.target].append([trace["value"] for trace in row.traces])
    error_counts = Counter(
        label for label, pairs in pairs_by_label.items() for pair in pairs if min(pair) < 1
    )
    return [
        _average_pairs(f"the target is {label}", pairs_by_label[label])
        for label, _ in error_counts.most_common(MAX_CLASS_GROUPS)
    ]


def _average_pairs(rule: str, pairs: Sequence[Sequence[float]]) -> GroupScores:
    baseline_mean, candidate_mean = map(fmean, zip(*pairs, strict=True))
    return {"rule": rule, "n": len(pairs), "before": baseline_mean, "after": candidate_mean}


def _build_scatter_plot(history: RunHistory, points: Sequence[_Point]) -> ScatterPlot:
    x_axis = Axis.from_values([0, *(point.x for point in points)])
    y_axis = Axis.from_values((point.score for point in points), padding=8)
    dots = [
        Dot(
            name=f"#{number}" if (number := history.get_number(point.candidate_id)) else "original",
            x=x_axis.get_position(point.x),
            y=100 - y_axis.get_position(point.score),
            score=point.score,
            is_selected=point.is_selected,
        )
        for point in points
    ]
    return ScatterPlot(dots, lay_out_labels(dots), x_axis, y_axis)
