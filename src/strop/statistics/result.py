"""The result of a hypothesis test: all the evidence on which a verdict depends."""

from dataclasses import asdict, dataclass, field
from typing import Any, NotRequired, TypedDict

from strop.statistics.bootstrap import ALPHA, Interval
from strop.statistics.paired import PairedStatistics


class Agreement(TypedDict):
    """The share of held-out rows on which a judge is within half a point of human labels."""

    agreement: float | None
    ci: Interval | None
    n: int
    chance: NotRequired[float]  # the agreement expected if the grades were independent


def is_at_chance(agreement: Agreement) -> bool:
    """Whether `agreement` was measured, and its interval is not above the chance level."""
    return bool((ci := agreement["ci"]) and ci[0] <= agreement.get("chance", 0))


@dataclass(frozen=True)
class ArmValues:
    """One quantity for the baseline and for the candidate. None is unknown."""

    before: float | None = None
    after: float | None = None


@dataclass(frozen=True)
class Costs:
    """The mean usage of one row."""

    tokens: ArmValues = field(default_factory=ArmValues)
    cost_usd: ArmValues = field(default_factory=ArmValues)  # as billed
    is_cheaper: bool | None = None  # None if the arms' costs cannot be compared
    token_ratio: float = 1.0  # of the candidate to the baseline


@dataclass(frozen=True)
class JudgeCheck:
    """The checks of a metric that a model computes."""

    agreement: Agreement
    words: ArmValues  # the mean length of a response
    only_longer: bool | None  # whether length explains the gain; None if it was not measured


@dataclass(frozen=True, kw_only=True)
class TestResult:
    """A candidate against a baseline on held-out rows."""

    __test__ = False  # pytest must not collect this class

    metric: str
    sign: int = 1  # -1 where a lower value of the metric is better
    statistics: PairedStatistics | None = None  # None if no pair was measured
    alpha: float = ALPHA  # the threshold of `statistics.p` for a gain
    confidence: float = 1 - ALPHA  # of `statistics.ci`
    margin: float | None = None  # of a non-inferiority test
    standard_error: float = 0.0  # of the gain
    score_range: float = 1.0
    is_complete: bool = True  # False if the budget ended the test before its stopping rule did
    planned_count: int = 0  # the rows of a test that does not stop early
    checked_count: int = 0  # further rows that were scored only for violations, after a stop
    repeat_count: int = 1  # the samples of each row
    missing_count: int = 0  # pairs that were excluded since either score is missing
    missing_reason: str | None = None  # the most frequent one
    excluded_count: int = 0  # rows that were excluded since a prompt contains them
    prior_use_count: int = 0  # earlier tests on these rows
    has_identical_arms: bool = False  # the same prompt on the same model
    costs: Costs = field(default_factory=Costs)
    violations: tuple[str, ...] = ()
    judge: JudgeCheck | None = None
    human_agreement: tuple[Agreement, Agreement] | None = None  # where both arms are judges
    baseline_model: str | None = None  # in a model migration
    measures_agreement: bool = False  # whether the targets are the baseline model's responses
    model_label_count: int = 0  # scored rows whose target a model wrote
    generated_input_count: int = 0  # scored rows whose inputs a model wrote

    @property
    def row_count(self) -> int:
        return self.statistics.n if self.statistics else 0

    @property
    def has_stopped_early(self) -> bool:
        """Whether the stopping rule ended the test before its last row."""
        return self.is_complete and 0 < self.row_count + self.missing_count < self.planned_count

    @property
    def gain(self) -> float:
        """Positive if the candidate is better, whatever the metric's direction."""
        statistics = self.statistics
        return self.sign * (statistics.after - statistics.before) if statistics else 0.0

    @property
    def has_significant_gain(self) -> bool:
        return self.statistics is not None and self.gain > 0 and self.statistics.p < self.alpha

    @property
    def has_significant_loss(self) -> bool:
        """At the full level: earlier uses of the rows must not make a loss harder to detect."""
        return self.statistics is not None and self.gain < 0 and self.statistics.p < ALPHA

    @property
    def is_non_inferior(self) -> bool:
        """Whether the interval excludes a loss beyond the margin. False without a margin."""
        if self.margin is None or self.statistics is None:
            return False
        return min(self.sign * bound for bound in self.statistics.ci) >= -self.margin

    def to_json(self) -> dict[str, Any]:
        """Returns the documented `test` object."""
        undefined = dict.fromkeys(("before", "after", "ci", "p", "method"))
        fields: dict[str, Any] = {
            **(asdict(self.statistics) if self.statistics else undefined),
            "n": self.row_count,
            "fixed": self.statistics.fixed if self.statistics else 0,
            "broken": self.statistics.broken if self.statistics else 0,
            "alpha": self.alpha,
            "confidence": self.confidence,
            "metric": self.metric,
            "tokens": asdict(self.costs.tokens),
            "cost": asdict(self.costs.cost_usd),
            "violations": list(self.violations),
            "complete": self.is_complete,
            "stopped_early": self.has_stopped_early,
            "planned": self.planned_count,
            "checked": self.checked_count,
            "repeats": self.repeat_count,
            "model_labels": self.model_label_count,
            "generated_inputs": self.generated_input_count,
            "missing": self.missing_count,
            "missing_reason": self.missing_reason,
            "excluded": self.excluded_count,
            "seen_before": self.prior_use_count > 0,
            "earlier_uses": self.prior_use_count,
        }
        if self.margin is not None:
            fields["margin"] = self.margin
        if judge := self.judge:
            length_check = {"words": asdict(judge.words), "only_longer": judge.only_longer}
            fields["judge"] = {**judge.agreement, **length_check}
        if self.human_agreement:
            fields["with_people"] = dict(
                zip(("before", "after"), self.human_agreement, strict=True)
            )
        if self.baseline_model:
            fields |= {"current": self.baseline_model, "agreement": self.measures_agreement}
        return fields
