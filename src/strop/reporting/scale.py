"""A metric's display name, unit and direction, which never depend on the displayed value."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class Scale:
    name: str
    is_proportion: bool = True  # from 0 to 1, displayed as a percentage
    is_binary: bool = False  # an example scores 0 or 1
    is_distance: bool = False  # an example scores minus its distance from the reference
    pass_threshold: float = 1  # the minimum score of a correct example
    sign: int = 1  # -1 if lower is better

    @classmethod
    def from_plan(cls, plan: Mapping[str, Any]) -> Scale:
        """Returns the scale of the metric in `plan`. A custom metric is unbounded."""
        scale = None if plan["own_metric"] else _BUILT_IN_SCALES.get(plan["metric"])
        return scale or cls(f"score ({plan['metric']})", is_proportion=False)

    @classmethod
    def from_values(cls, values: Iterable[float]) -> Scale:
        """Returns a scale for a metric's dimensions, of which only the `values` are known."""
        return cls("score", all(0 <= value <= 1 for value in values))

    @property
    def title(self) -> str:
        return self.name[0].upper() + self.name[1:]

    def format_value(self, value: float) -> str:
        """Returns the score `value` as, for example, "66.7%" or "4.000"."""
        return f"{value:z.1%}" if self.is_proportion else _format_decimal(value)

    def format_difference(self, difference: float) -> str:
        """Returns `difference` with its sign, and without a unit."""
        text = f"{100 * difference:z.1f}" if self.is_proportion else _format_decimal(difference)
        return f"+{text}" if difference > 0 and text.strip("0.") else text

    def format_change(self, difference: float) -> str:
        """Returns `difference` with its sign and its unit."""
        return self.format_difference(difference) + (" points" if self.is_proportion else "")

    def format_margin(self, margin: float) -> str:
        """Returns the non-inferiority `margin` with its unit."""
        if not self.is_proportion:
            return f"{margin:g}"
        return f"{100 * margin:g} {'point' if margin == 0.01 else 'points'}"

    def format_example_score(self, value: float) -> str:
        """Returns a label for the score `value` of one example."""
        if self.is_binary:
            return "correct" if value else "incorrect"
        if self.is_distance:
            return f"off by {-value:.3g}" if value else "correct"
        return f"scored {self.format_value(value)}"

    def infer_pass_threshold(self, values: Iterable[float]) -> float:
        """Returns the pass threshold, or the maximum of `values` if that exceeds 1."""
        max_value = max(values, default=0)
        return max_value if max_value > 1 else self.pass_threshold


def _format_decimal(value: float) -> str:
    """A value below three decimals keeps two significant digits, unless it is rounding noise."""
    return f"{value:.2g}" if 1e-9 < abs(value) < 0.001 else f"{value:z,.3f}"


PREFERENCE_SCALE = Scale("preferred by the reviewer")

_ACCURACY = Scale("accuracy", is_binary=True)
_DISTANCE = Scale("", is_proportion=False, is_distance=True, pass_threshold=-0.5)
_BUILT_IN_SCALES = {
    **dict.fromkeys(("exact", "label", "choice", "number", "qa-exact"), _ACCURACY),
    **dict.fromkeys(("rubric", "judge"), Scale("judge score", pass_threshold=0.75)),
    "macro-f1": replace(_ACCURACY, name="macro F1"),
    "agreement": replace(_ACCURACY, name="agreement"),
    "within-one": replace(_ACCURACY, name="agreement within one point"),
    "token-f1": Scale("token F1", pass_threshold=0.5),
    "similarity": Scale("similarity", pass_threshold=0.5),
    "set": Scale("set F1"),
    "json": Scale("accuracy of JSON fields"),
    "meteor": Scale("METEOR", pass_threshold=0.5),
    "rouge-l": Scale("ROUGE-L", pass_threshold=0.5),
    "tool-calls": Scale("accuracy of tool calls"),
    "assertions": Scale("assertion pass rate"),
    "mae": replace(_DISTANCE, name="mean absolute error", sign=-1),
    "kappa": replace(_DISTANCE, name="weighted kappa"),
    "spearman": replace(_DISTANCE, name="rank correlation"),
}
