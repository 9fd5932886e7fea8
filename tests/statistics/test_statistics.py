"""The statistics against SciPy, scikit-learn and the paper."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import cohen_kappa_score, f1_score

import strop
from strop.statistics.paired import compute_mcnemar_p
from strop.statistics.power import compute_detectable_gain
from tests.fakes import ticket_routing


def echo_output(messages):
    """The student. The row's first two words are the outputs of the two prompts."""
    return messages[-1]["content"].split()[messages[0]["content"] == "second"]


def compare_outputs(outputs, targets, **options):
    rows = [
        {"text": f"{a} {b} {n}", "label": str(target), "family": n // 10}
        for n, ((a, b), target) in enumerate(zip(outputs, targets, strict=True))
    ]
    return strop.compare("first", "second", rows, student=echo_output, input="text", **options).test


def test_paired_statistics_match_paper():
    test = compare_outputs(
        [(0, 1)] * 35 + [(1, 0)] * 19 + [(1, 1)] * 238 + [(0, 0)] * 208, [1] * 500
    )
    assert (test.before, test.after, test.fixed, test.broken) == (0.514, 0.546, 35, 19)
    assert round(test.p, 4) == 0.0402
    assert test.ci == pytest.approx([0.004, 0.060], abs=0.003)


@pytest.mark.parametrize(
    ("fixed", "broken"), [(0, 1), (5, 0), (6, 0), (7, 7), (54, 9), (900, 1000)]
)
def test_mcnemar_p_matches_binomial_test(fixed, broken):
    assert compute_mcnemar_p(fixed, broken) == pytest.approx(
        stats.binomtest(fixed, fixed + broken).pvalue
    )


def test_graded_statistics_match_scipy():
    rng = np.random.default_rng(0)
    baseline_scores = rng.random(60).round(3)
    candidate_scores = (baseline_scores + rng.normal(0.03, 0.15, 60)).round(3)
    test = compare_outputs(
        zip(baseline_scores, candidate_scores, strict=True),
        [1] * 60,
        metric=lambda output, row: float(output),
    )
    gains = (candidate_scores - baseline_scores,)
    reference = stats.permutation_test(gains, np.mean, permutation_type="samples", rng=rng)
    assert test.p == pytest.approx(reference.pvalue, abs=0.02)
    interval = stats.bootstrap(gains, np.mean, method="percentile", rng=rng).confidence_interval
    assert test.ci == pytest.approx(list(interval), abs=0.003)


CORPUS_METRICS = {
    "macro-f1": lambda references, predictions: f1_score(references, predictions, average="macro"),
    "kappa": lambda references, predictions: cohen_kappa_score(
        references, predictions, weights="quadratic"
    ),
    "spearman": lambda references, predictions: stats.spearmanr(references, predictions).statistic,
    "mae": lambda references, predictions: np.mean(abs(references - predictions)),
    "within-one": lambda references, predictions: np.mean(abs(references - predictions) <= 1),
    "agreement": lambda references, predictions: np.mean(references == predictions),
}


def compute_macro_f1(references, predictions):
    counts = np.bincount(4 * references + predictions, minlength=16).reshape(4, 4)
    return np.mean(2 * counts.diagonal() / (counts.sum(axis=0) + counts.sum(axis=1)))


def compute_quadratic_kappa(references, predictions):
    expected = np.square(np.subtract.outer(references, predictions)).mean()
    return 1 - np.square(references - predictions).mean() / expected


# scikit-learn validates its input on each call, which is too slow for resampling.
FAST_METRICS = {"macro-f1": compute_macro_f1, "kappa": compute_quadratic_kappa}


@pytest.mark.parametrize("metric", CORPUS_METRICS)
def test_corpus_metric_is_recomputed_for_each_resample(metric):
    rng, compute_total = np.random.default_rng(1), CORPUS_METRICS[metric]
    references = rng.choice(4, 120, p=[0.5, 0.2, 0.15, 0.15])
    baseline_predictions, candidate_predictions = (
        np.where(rng.random(120) < accuracy, references, rng.choice(4, 120))
        for accuracy in (0.4, 0.55)
    )
    test = compare_outputs(
        zip(baseline_predictions, candidate_predictions, strict=True), references, metric=metric
    )
    assert (test.before, test.after) == pytest.approx(
        (
            compute_total(references, baseline_predictions),
            compute_total(references, candidate_predictions),
        )
    )
    compute_total = FAST_METRICS.get(metric, compute_total)
    assert compute_total(references, candidate_predictions) == pytest.approx(test.after)
    draws = rng.integers(120, size=(300, 120))
    gains = [
        compute_total(references[d], candidate_predictions[d])
        - compute_total(references[d], baseline_predictions[d])
        for d in draws
    ]
    assert test.ci == pytest.approx(np.quantile(gains, [0.025, 0.975]), abs=0.6 * np.std(gains))
    swaps = rng.random((300, 120)) < 0.5
    null = [
        compute_total(references, np.where(s, baseline_predictions, candidate_predictions))
        - compute_total(references, np.where(s, candidate_predictions, baseline_predictions))
        for s in swaps
    ]
    assert test.p == pytest.approx(
        np.mean(np.abs(null) >= abs(test.after - test.before) - 1e-9), abs=0.08
    )


def test_groups_are_resampled_as_units():
    outputs = [(0, 1)] * 30 + [(1, 1)] * 70
    assert compare_outputs(outputs, [1] * 100).p < 1e-6
    grouped = compare_outputs(outputs, [1] * 100, group="family")
    assert grouped.p == pytest.approx(0.25, abs=0.03)
    assert grouped.ci[0] <= 0.1


def test_detectable_gain_has_80_percent_power():
    rng, gain = np.random.default_rng(0), compute_detectable_gain(200)
    outcomes = rng.multinomial(200, [gain + 0.05, 0.05, 0.9 - gain], 2000)
    assert np.mean(
        [compute_mcnemar_p(fixed, broken) < 0.05 for fixed, broken, _ in outcomes]
    ) == pytest.approx(0.8, abs=0.05)
    assert compute_detectable_gain(5) is None


def test_worse_verdict_ships_original(optimize):
    rows = ticket_routing.generate_tickets()
    test_rows = [
        {**row, "label": "shipping"} if "voucher" in row["text"] else row for row in rows[:60]
    ]
    result = optimize(data=rows[60:], test=test_rows, strategy="contrastive")
    assert (result.verdict, result.test.broken) == ("worse", 20)
    assert (
        result.messages
        == strop.load_prompt(result.run / "prompt.json").template
        == result.original.template
    )


def test_30_examples_yield_unproven_repair_and_large_detectable_gain(optimize):
    result = optimize(data=ticket_routing.generate_tickets(30))
    assert (result.verdict, result.test.after) == ("unproven", 1)
    assert result.events("plan")[0]["detectable_gain"] > 0.5


def test_fitness_and_validation_use_corpus_metric(optimize):
    rows = [row for n, row in enumerate(ticket_routing.generate_tickets(400)) if n % 6 != 1]
    result = optimize(data=rows, metric="macro-f1", strategy="reflective")
    validation, sample = (event["traces"] for event in result.events("traces")[:2])
    reported = result.events("decision")[0]["before"], result.events("fitness")[0]["score"]
    for traces, score in zip((validation, sample), reported, strict=True):
        references, predictions = ([trace[key] for trace in traces] for key in ("truth", "answer"))
        assert score == pytest.approx(f1_score(references, predictions, average="macro"))
        assert score != pytest.approx(np.mean([trace["value"] for trace in traces]))
