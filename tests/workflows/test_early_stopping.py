"""The final test stops at a clear result, but never before a row that would rule it out."""

import datetime

import pytest

import strop
from tests.fakes.forced_candidate import build_fixed_strategy

ORIGINAL, CANDIDATE, TEST_SIZE = "Sort it, ok?", "Sort it now.", 200


def build_rows(get_columns=lambda number: {}):
    return [
        {"text": str(number), "label": ("yes", "no")[number % 2], **get_columns(number)}
        for number in range(TEST_SIZE + 60)
    ]


def build_student(rows, override_candidate=lambda number: None):
    """The original fails a third of the rows, which the candidate fixes."""

    def classify_number(messages):
        number = int(messages[-1]["content"])
        if messages[0]["content"] == CANDIDATE:
            return override_candidate(number) or rows[number]["label"]
        return rows[number]["label"] if number % 3 else ("no", "yes")[number % 2]

    return classify_number


@pytest.fixture
def run_test(optimize):
    def run_final_test(rows, override_candidate=lambda number: None, **options):
        options = {"student": build_student(rows, override_candidate), **options}
        options |= {"strategy": build_fixed_strategy(CANDIDATE), "test": rows[:TEST_SIZE]}
        return optimize(ORIGINAL, rows[TEST_SIZE:], input=["text"], target="label", **options)

    return run_final_test


@pytest.fixture
def reference_run(run_test, tmp_path, monkeypatch):
    """The result of a clear gain in another project, and the rows that it scored."""
    scored_numbers = []
    with monkeypatch.context() as patch:
        patch.setenv("STROP_PROJECT_DIR", str(tmp_path / "other"))
        return run_test(build_rows(), scored_numbers.append, out="reference"), scored_numbers


@pytest.fixture
def skipped_numbers(reference_run):
    return sorted(set(range(TEST_SIZE)) - set(reference_run[1]))


def test_large_gain_stops_after_first_batch(run_test):
    result = run_test(build_rows())
    test = result.test
    assert (result.verdict, test.stopped_early, test.complete) == ("improved", True, True)
    assert (test.n, test.planned) == (50, TEST_SIZE)
    assert result.usage.student.test_calls == 2 * (test.n + test.checked) < 0.4 * 2 * TEST_SIZE
    assert 0 < test.ci[0] < 1 / 3 < test.ci[1]


def test_large_loss_stops_early(run_test):
    result = run_test(build_rows(), lambda number: "maybe")
    assert (result.verdict, result.test.n, result.test.checked) == ("worse", 50, 0)


def test_all_examples_are_scored_without_gain(run_test):
    result = run_test(build_rows(), lambda number: "maybe" if number % 3 == 1 else None)
    assert (result.test.n, result.test.stopped_early) == (TEST_SIZE, False)


def test_class_recall_collapse_in_skipped_examples_is_detected(run_test, skipped_numbers):
    rare_numbers = [number for number in skipped_numbers if number % 3][:5]
    rows = build_rows(lambda number: {"label": "rare"} if number in rare_numbers else {})
    result = run_test(rows, lambda number: "yes" if number in rare_numbers else None)
    assert (result.verdict, result.test.n) == ("worse", 50)
    assert 'loses the label "rare"' in result.test.violations[0]


def test_subgroup_constraint_evaluates_skipped_examples(run_test, skipped_numbers):
    broken_numbers = [number for number in skipped_numbers if number % 3][:2]
    members = {*broken_numbers, *range(TEST_SIZE, TEST_SIZE + 60)}
    rows = build_rows(lambda number: {"tier": "gold" if number in members else "basic"})
    result = run_test(
        rows,
        lambda number: "maybe" if number in broken_numbers else None,
        constraint=["subgroup:tier=gold:0"],
    )
    assert (result.verdict, result.test.n) == ("worse", 50)
    assert "subgroup:tier=gold:0" in result.test.violations[0]


def test_constraint_on_all_examples_uses_fixed_size_test(run_test):
    test = run_test(build_rows(), constraint=["broken:0.05"]).test
    assert (test.n, test.method) == (TEST_SIZE, "exact McNemar test")


def test_regression_on_newest_skipped_examples_is_detected(run_test, skipped_numbers):
    newest_numbers = [number for number in skipped_numbers if number % 3][:12]

    def get_date(number):
        days = number + 1000 * (number in newest_numbers)
        return {"date": str(datetime.date(2020, 1, 1) + datetime.timedelta(days))}

    result = run_test(
        build_rows(get_date), lambda number: "maybe" if number in newest_numbers else None
    )
    assert (result.verdict, result.test.stopped_early) == ("worse", True)
    assert "of the 12 rows" in result.test.violations[0]
    assert result.usage.student.test_calls == 2 * (50 + result.test.checked) < 2 * TEST_SIZE


def test_tolerated_format_deviation_prevents_stop(run_test, reference_run, skipped_numbers):
    scored_number = reference_run[1][0]
    rows, deviating_numbers = build_rows(), {scored_number, *skipped_numbers[:10]}
    result = run_test(
        rows, lambda n: rows[n]["label"].upper() if n in deviating_numbers else None, metric="exact"
    )
    assert (result.verdict, result.test.n) == ("worse", TEST_SIZE)
    assert "changes the output format" in result.test.violations[0]


def test_resume_stops_at_same_example_without_repeating_calls(run_test, reference_run):
    rows, candidate_numbers, (expected, expected_numbers) = build_rows(), [], reference_run

    def interrupt_test(number):
        if len(candidate_numbers) >= 20:
            raise strop.StropError("interrupted")
        candidate_numbers.append(number)

    with pytest.raises(strop.StropError, match="interrupted"):
        run_test(rows, interrupt_test, out="run", concurrency=1)
    result = strop.resume(
        "run",
        student=build_student(rows, candidate_numbers.append),
        teacher=lambda messages: "",
        strategy=build_fixed_strategy(CANDIDATE),
    )
    assert result.test == expected.test
    assert sorted(candidate_numbers) == sorted(expected_numbers)
