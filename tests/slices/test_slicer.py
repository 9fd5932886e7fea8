"""The selectors' recall of planted slices and their false positive rate, over many seeds."""

import json
import random
from dataclasses import replace

import numpy as np
import pydantic
import pytest
from sklearn.tree import DecisionTreeClassifier

from strop.datasets.columns import Columns
from strop.evaluation.judges.rubric import Rubric
from strop.evaluation.trace import Step
from strop.slices import features
from strop.slices.rules import select_rule_slices
from strop.slices.similarity import select_cluster_slices, select_neighbour_slices
from strop.slices.slicer import Slicer, sample_holdout
from strop.slices.table import Table
from strop.slices.tree import select_tree_slices
from tests.fakes.planted_slices import generate_outputs, generate_rows
from tests.fakes.traces import score_outputs

SEEDS = range(20)
DIMENSIONS = ("tone", "facts", "style")


def find_slices(seed, metric, traces, selector=select_tree_slices, extra_extractors=()):
    examples = [trace.example for trace in traces]
    extractors = [
        features.build_input_extractor(Columns(("text",), "label"), examples),
        features.build_output_extractor({"yes", "no"}),
        *extra_extractors,
    ]
    slicer, rng = Slicer(metric, extractors, selector), random.Random(seed)
    return slicer.diagnose_slices(traces, sample_holdout(traces, rng), rng).slices


def find_planted_slices(seed, is_planted, selector, error_output=None):
    rows = generate_rows(seed)
    outputs = generate_outputs(seed, rows, is_planted, error_output)
    return find_slices(seed, *score_outputs(rows, outputs), selector)


@pytest.mark.parametrize("selector", [select_tree_slices, select_rule_slices])
@pytest.mark.parametrize("error_output", [None, "I cannot say."])
@pytest.mark.parametrize(
    ("is_planted", "clause"),
    [
        (lambda row: row["region"] == "north", "region is north"),
        (lambda row: "refund" in row["text"], 'mentions "refund"'),
    ],
)
def test_planted_value_or_word_ranks_first(is_planted, clause, error_output, selector):
    top = [find_planted_slices(seed, is_planted, selector, error_output)[0] for seed in SEEDS]
    assert sum(clause in slice_["rule"] and slice_["real"] for slice_ in top) >= 19


@pytest.mark.parametrize(
    "selector",
    [select_tree_slices, select_rule_slices, select_cluster_slices, select_neighbour_slices],
)
def test_random_errors_rarely_yield_a_slice(selector):
    results = [find_planted_slices(seed, lambda row: False, selector) for seed in SEEDS]
    assert sum(map(bool, results)) <= 2


def test_planted_judge_dimension_ranks_first():
    dimensions = [{"name": name, "scale": [1, 3]} for name in DIMENSIONS]
    specification = {"grade": {"name": "overall", "scale": [1, 5]}, "dimensions": dimensions}
    extractor = features.JudgeFeatures(pydantic.TypeAdapter(Rubric).validate_python(specification))

    def find_top_clause(seed):
        rng = random.Random(seed)
        rows = [row | dict.fromkeys(DIMENSIONS, 2) | {"label": "3"} for row in generate_rows(seed)]
        judgements = [{name: 2 + (rng.random() < 0.3) for name in DIMENSIONS} for _ in rows]
        for judgement in judgements:
            judgement["overall"] = 3 + (rng.random() < (0.7 if judgement["facts"] == 3 else 0.1))
        metric, traces = score_outputs(rows, [str(j["overall"]) for j in judgements])
        traces = [replace(t, output=json.dumps(j)) for t, j in zip(traces, judgements, strict=True)]
        return find_slices(seed, metric, traces, extra_extractors=[extractor])[0]["clauses"][0]

    assert sum("the facts score" in find_top_clause(seed) for seed in SEEDS) >= 19


def test_planted_program_stage_ranks_first():
    extractor = features.build_step_extractor(["plan", "act"])

    def find_top_clause(seed):
        rng, rows = random.Random(seed), [row | {"label": "yes"} for row in generate_rows(seed)]
        plans = ["nothing" if rng.random() < 0.3 else "a fine plan" for _ in rows]
        outputs = [
            "no" if rng.random() < (0.7 if p == "nothing" else 0.1) else "yes" for p in plans
        ]
        metric, traces = score_outputs(rows, outputs)
        traces = [
            replace(trace, steps=(Step("plan", plan), Step("act", trace.output)))
            for trace, plan in zip(traces, plans, strict=True)
        ]
        return find_slices(seed, metric, traces, extra_extractors=[extractor])[0]["clauses"][0]

    assert sum("step plan" in find_top_clause(seed) for seed in SEEDS) >= 19


@pytest.mark.parametrize("seed", range(10))
def test_tree_leaves_match_scikit_learn(seed):
    rng = np.random.default_rng(seed)
    matrix = rng.random((3000, 8)) < rng.uniform(0.2, 0.8, 8)
    errors = rng.random(3000) < 1 / (1 + np.exp((matrix - 0.5) @ rng.normal(0, 1.5, 8)))
    columns = [features.Feature(f"feature {index}") for index in range(8)]
    extractors = [lambda row: zip(columns, row, strict=True)]
    table = Table(matrix.tolist(), errors, np.ones(3000, dtype=bool), extractors)
    classifier = DecisionTreeClassifier(
        criterion="entropy",
        max_depth=3,
        min_samples_leaf=30,
        min_impurity_decrease=(np.log(8) + 3) / np.log(2) / 3000,
    )
    leaves = classifier.fit(matrix, errors).apply(matrix)
    expected = {(leaves == leaf).tobytes() for leaf in set(leaves)}
    assert len(expected) > 4
    assert {slice_.members.tobytes() for slice_ in select_tree_slices(table)} == expected
