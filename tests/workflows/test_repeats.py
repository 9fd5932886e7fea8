"""Several samples for each example, by `repeats` or by the measured variance."""

from collections import Counter

import pytest

import strop
from tests.fakes.forced_candidate import build_fixed_strategy
from tests.fakes.hashing import hash_to_unit_interval

ORIGINAL, CANDIDATE = "Sort it, ok?", "Sort it now."
ROWS = [{"text": str(number), "label": "yes"} for number in range(90)]


def build_alternating_student():
    """Right on every second sample of a request."""
    call_counts = Counter()

    async def classify_number(messages):
        call_counts[key := repr(messages)] += 1
        return "yes" if (call_counts[key] + int(messages[-1]["content"])) % 2 else "no"

    return classify_number


async def classify_number_deterministically(messages):
    return "yes" if hash_to_unit_interval(messages) < 0.5 else "no"


@pytest.mark.parametrize("command", [strop.evaluate, strop.diagnose])
@pytest.mark.parametrize(("repeats", "call_count"), [(None, 20), (4, 80)])
def test_samples_of_one_example_count_as_one_observation(command, repeats, call_count):
    outcome = command(ORIGINAL, ROWS[:20], student=build_alternating_student(), repeats=repeats)
    assert (outcome.n, outcome.score, outcome.usage.student.calls) == (20, 0.5, call_count)


def test_identical_samples_add_no_significance():
    def classify_number(messages):
        is_error = messages[0]["content"] == ORIGINAL and int(messages[-1]["content"]) < 4
        return "no" if is_error else "yes"

    single, repeated = (
        strop.compare(ORIGINAL, CANDIDATE, ROWS[:20], student=classify_number, repeats=repeats)
        for repeats in (1, 5)
    )
    assert (repeated.test.p, repeated.test.ci) == (single.test.p, single.test.ci)
    assert (repeated.test.repeats, repeated.usage.student.calls) == (5, 200)


def test_budget_check_counts_samples():
    with pytest.raises(strop.StropError, match="takes 60 calls"):
        strop.evaluate(
            ORIGINAL, ROWS[:20], student=classify_number_deterministically, repeats=3, budget=50
        )


def test_explicit_repeats_shrink_splits_to_budget(optimize):
    result = optimize(repeats=3, budget=300)
    assert (result.test.planned, result.test.repeats) == (20, 3)
    assert result.usage.student.calls <= 300


@pytest.mark.parametrize(
    ("is_noisy", "budget", "repeats", "probe_count"),
    [(True, 1000, 4, 6), (False, 1000, 1, 6), (True, 300, 1, 0)],
)
def test_final_test_repeats_only_noisy_student_on_small_test_split(
    optimize, is_noisy, budget, repeats, probe_count
):
    result = optimize(
        ORIGINAL,
        ROWS[60:],
        val=ROWS[40:60],
        test=ROWS[:40],
        student=build_alternating_student() if is_noisy else classify_number_deterministically,
        strategy=build_fixed_strategy(CANDIDATE),
        budget=budget,
    )
    usage = result.usage.student
    assert (result.test.n, result.test.repeats, usage.test_calls) == (40, repeats, 80 * repeats)
    assert usage.calls - usage.test_calls == 20 + probe_count
