"""A task's slicer, built from its options: the features and the selectors."""

import functools
from collections.abc import Callable, Mapping
from typing import Any

from strop.base.errors import build_unknown_name_error
from strop.candidates.tools import get_tool_names
from strop.datasets.examples import infer_labels
from strop.datasets.filters import parse_filter
from strop.metrics.score import Metric
from strop.metrics.scorers import tool_calls
from strop.metrics.scorers.matching import normalize_answer
from strop.slices import features
from strop.slices.rules import select_rule_slices
from strop.slices.similarity import select_cluster_slices, select_neighbour_slices
from strop.slices.slice import Selector
from strop.slices.slicer import Slicer
from strop.slices.tool_features import build_tool_extractor
from strop.slices.tree import select_tree_slices
from strop.slices.user_defined import build_user_selector
from strop.tasks.options_loader import is_code_reference
from strop.tasks.task import Task
from strop.tasks.user_code import load_function


def build_slicer(task: Task, metric: Metric) -> Slicer:
    """Returns the slicer of `task` under `metric`. Raises StropError for an invalid option."""
    options, train = task.options, task.splits.train
    is_classification = metric.name in ("exact", "label", "macro-f1")
    labels = (
        set(map(normalize_answer, infer_labels(train + task.splits.val)))
        if is_classification
        else set()
    )
    extractors = [
        features.build_input_extractor(task.columns, train),
        features.build_output_extractor(labels, is_free_text=metric.name != tool_calls.NAME),
    ]
    if task.system.records_steps:
        extractors.append(features.build_step_extractor(task.prompts[0].stages))
    if task.tools or task.system.records_steps:
        extractors.append(build_tool_extractor(get_tool_names(task.tools)))
    if task.rubric:
        extractors.append(features.JudgeFeatures(task.rubric))
    if task.judge:
        extractors.append(features.extract_judge_features)
    if options.features:
        extractors.append(
            features.build_user_extractor(load_function(options.features, "features"))
        )
    predicates = _load_slice_predicates(task) if options.slice else {}
    selector: Selector = (
        _load_selector(task) if options.selector or not predicates else lambda _: ()
    )
    return Slicer(
        metric,
        extractors,
        selector,
        build_user_selector(predicates),
        # The other selectors would not read the teacher's features.
        uses_teacher=bool(options.teacher) and selector in (select_tree_slices, select_rule_slices),
    )


def _load_selector(task: Task) -> Selector:
    name = task.options.selector or "tree"
    if callable(name) or is_code_reference(name):
        return load_function(name, "selector")
    embed = load_function(task.options.embed, "embedding function") if task.options.embed else None
    selectors: dict[str, Selector] = {
        "tree": select_tree_slices,
        "rules": select_rule_slices,
        "clusters": functools.partial(select_cluster_slices, embed=embed),
        "neighbours": functools.partial(select_neighbour_slices, embed=embed),
    }
    if name not in selectors:
        raise build_unknown_name_error("selector", name, selectors)
    return selectors[name]


def _load_slice_predicates(task: Task) -> dict[str, Callable[..., Any]]:
    """The `slice` option by name. It is a list of filters and functions, or a mapping of them."""

    def load_predicate(spec: Any) -> Callable[..., Any]:
        if callable(spec) or is_code_reference(spec):
            return load_function(spec, "slice")
        is_match = parse_filter(spec, task.require_column)
        return lambda row, trace: is_match(row)

    def infer_name(spec: Any) -> str:
        is_code = callable(spec) or is_code_reference(spec)
        return (
            getattr(load_predicate(spec), "__name__", "a slice").replace("_", " ")
            if is_code
            else spec
        )

    specs = task.options.slice
    specs_by_name = (
        specs if isinstance(specs, Mapping) else {infer_name(spec): spec for spec in specs}
    )
    return {name: load_predicate(spec) for name, spec in specs_by_name.items()}
