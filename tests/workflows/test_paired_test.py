"""The final test and `compare` sample in batches until the hypothesis test stops."""

from dataclasses import dataclass

import pytest

import strop
from strop.objectives.maximize_score import MaximizeScore
from strop.statistics.superiority import SuperiorityTest
from strop.workflows import compare
from tests.fakes import ticket_routing
from tests.fakes.forced_candidate import build_fixed_strategy

BATCH_SIZE, REQUIRED_GAIN = 10, 8


@dataclass(frozen=True)
class EarlyStoppingTest(SuperiorityTest):
    """Stops once the candidate is `REQUIRED_GAIN` examples ahead. It does not control alpha."""

    @property
    def sample_sizes(self):
        return range(BATCH_SIZE, self.sample_size + BATCH_SIZE, BATCH_SIZE)

    def should_stop(self, scores):
        pairs = zip(scores.baseline, scores.candidate, strict=True)
        gain = sum(candidate.value - baseline.value for baseline, candidate in pairs)
        return gain >= REQUIRED_GAIN or super().should_stop(scores)


def test_final_test_sends_no_requests_after_stop(optimize, monkeypatch):
    monkeypatch.setattr(
        MaximizeScore, "create_hypothesis_test", lambda _, *design: EarlyStoppingTest(*design[:2])
    )
    result = optimize(strategy=build_fixed_strategy(ticket_routing.RULE))
    [testing] = result.events("testing")
    assert REQUIRED_GAIN <= result.test.fixed < REQUIRED_GAIN + BATCH_SIZE
    assert result.test.n % BATCH_SIZE == 0
    assert result.test.n < testing["rows"]
    assert result.usage.student.test_calls == 2 * (result.test.n + result.test.checked)
    assert (result.verdict, result.test.complete) == ("improved", True)
    assert result.events("warning") == []


@pytest.mark.parametrize(
    ("candidate", "stops_early"), [(ticket_routing.RULE, True), ("Route it.", False)]
)
def test_compare_samples_until_stop_or_last_example(monkeypatch, candidate, stops_early):
    monkeypatch.setattr(
        compare, "create_comparison_test", lambda *design: EarlyStoppingTest(*design[:3])
    )
    rows = ticket_routing.generate_tickets(65)
    outcome = strop.compare(
        ticket_routing.PROMPT, candidate, rows, student=ticket_routing.route_ticket
    )
    assert (outcome.test.n < len(rows), outcome.test.complete) == (stops_early, True)
    assert outcome.usage.student.calls == 2 * outcome.test.n
