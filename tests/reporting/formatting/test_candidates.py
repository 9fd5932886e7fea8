"""The sentence that reports a candidate's outcome, in the terminal and in the report."""

import pytest

from strop.reporting.formatting import candidates
from strop.reporting.run_history import RunHistory

FIGURES = {"rows": 40, "fixed": list(range(12)), "broken": list(range(6)), "tokens_per_call": 0}
NO_GAIN = {"why": "no gain on validation", "rejection": "no_gain"}


def format_outcome(**fields):
    """The line for candidate #2. Candidates #1 and #2 are siblings."""
    history = RunHistory(plan={"metric": "exact", "own_metric": False})
    for candidate_id, parents in {"original": [], "a": ["original"], "b": ["original"]}.items():
        history.add_event({"kind": "candidate", "id": candidate_id, "parents": parents})
    rejection = {"kind": "decision", "id": "b", "against": "original", "accepted": False}
    return candidates.format_outcome(history, rejection | FIGURES | fields)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        (NO_GAIN, "Rejected: a loss of 17.0 points on validation."),
        (NO_GAIN | {"split": "train"}, "Rejected: an estimated loss of 17.0 points."),
        (NO_GAIN | {"after": 0.8}, "Rejected: no gain on validation."),
        (
            NO_GAIN | {"against": "a"},
            "Not selected: candidate #1 did better.",
        ),
        ({"why": "it breaks a constraint", "against": "a"}, "Rejected: it breaks a constraint."),
    ],
)
def test_rejection_distinguishes_loss_tie_and_higher_scoring_sibling(fields, expected):
    assert format_outcome(**{"before": 0.8, "after": 0.63} | fields).startswith(expected)


def test_weighted_estimate_is_separate_from_counted_examples():
    race = {"kind": "lead", "before": 0.761, "after": 0.672}
    estimate = (
        " These rows oversample the errors of the original, so the decision reweights them: "
        "an estimated 76.1% → 67.2% on the training split."
    )
    start = "New best, since it is not clearly worse. Against the original on 40 training rows: "
    line = format_outcome(**race, unweighted={"before": 0.5, "after": 0.65})
    assert line == f"{start}accuracy 50.0% → 65.0%, 12 fixed and 6 broken.{estimate}"
    assert format_outcome(**race) == f"{start}12 fixed and 6 broken.{estimate}"  # a stored run
