import pytest

from strop.reporting.formatting.verdict import build_change_figure
from strop.reporting.scale import Scale


@pytest.mark.parametrize(
    ("verdict", "change", "sign", "expected"),
    [
        ("improved", 0.2, 1, "success"),
        ("unproven", 0.2, 1, "neutral"),
        ("worse", -0.2, 1, "danger"),
        ("worse", 0.2, -1, "danger"),
        ("worse", 0.2, 1, "neutral"),  # a constraint ruled the gain out
    ],
)
def test_score_severity_follows_verdict(verdict, change, sign, expected):
    test = {"before": 0.5, "after": 0.5 + change, "ci": (-1, 1), "confidence": 0.95}
    figure = build_change_figure(test, verdict, "60 rows", Scale("score", sign=sign))
    assert figure.severity == expected
