"""What a teacher has reported about the errors: named features, and errors that no prompt fixes."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from strop.base.events import UnfixableCase, UnfixableCause
from strop.datasets.examples import Example
from strop.evaluation.trace import Trace
from strop.slices.evidence import serialize_case
from strop.slices.features import Feature, FeatureValues
from strop.slices.slice import Slice
from strop.slices.table import Mask


@dataclass
class NamedFeature:
    """An attribute of the input or, if `feature.is_symptom`, a failure mode of the response."""

    feature: Feature
    description: str
    source_groups: frozenset[int]  # of the examples whose scores the teacher knew when it named it
    values: dict[Hashable, bool] = field(default_factory=dict)

    def get_value(self, trace: Trace) -> bool | None:
        """Returns the annotation of `trace`, or None if it has none."""
        return self.values.get(self._build_key(trace))

    def set_value(self, trace: Trace, value: bool) -> None:
        """Stores the annotation `value`. That of an attribute holds for any prompt's trace."""
        self.values[self._build_key(trace)] = value

    def _build_key(self, trace: Trace) -> Hashable:
        if not self.feature.is_symptom:
            return trace.example
        return trace.example, trace.output, *(step.output for step in trace.steps)


class Triage(NamedTuple):
    """Why no prompt can fix an error."""

    cause: UnfixableCause
    reason: str

    def to_json(self, trace: Trace) -> UnfixableCase:
        """Returns the documented fields of the error `trace`."""
        return {**serialize_case(trace), "cause": self.cause, "reason": self.reason}


@dataclass
class Causes:
    """The teacher's findings so far. It is also the feature extractor for its annotations."""

    features: dict[Feature, NamedFeature] = field(default_factory=dict)
    triages: dict[Example, Triage | None] = field(default_factory=dict)  # None for a fixable error
    analyzed_errors: set[Example] = field(default_factory=set)  # at any earlier analysis
    reported_cases: list[UnfixableCase] = field(default_factory=list)  # in the last event
    has_teacher_failed: bool = False  # whether a response was unusable

    def __call__(self, trace: Trace) -> FeatureValues:
        return [(feature, named.get_value(trace)) for feature, named in self.features.items()]

    def get_description(self, slice_: Slice) -> str:
        """Returns the teacher's definitions of the named features in `slice_`."""
        return " ".join(named.description for named in self._get_features(slice_)).strip()

    def compute_confirmation_mask(self, slice_: Slice, traces: Sequence[Trace]) -> Mask:
        """Returns which `traces` can test `slice_`: annotated ones that suggested no clause."""
        mask = np.ones(len(traces), dtype=bool)
        for named in self._get_features(slice_):
            mask &= [
                trace.example.group not in named.source_groups
                and named.get_value(trace) is not None
                for trace in traces
            ]
        return mask

    def find_unfixable_errors(
        self, traces: Sequence[Trace], errors: Mask, significant_slices: Iterable[Slice]
    ) -> dict[int, Triage]:
        """Returns the triage of those `errors` in `traces` that no prompt can fix, by index.

        A convention that the prompt omits resembles wrong or ambiguous labels. So those causes are
        disregarded in each of `significant_slices` that describes inputs and mostly fails.
        """
        is_systematic = np.zeros(len(traces), dtype=bool)
        for slice_ in significant_slices:
            if not slice_.is_symptom and errors[slice_.members].mean() > 0.5:
                is_systematic |= slice_.members
        return {
            index: triage
            for index in np.flatnonzero(errors).tolist()
            if (triage := self.triages.get(traces[index].example))
            if triage.cause == "retrieval" or not is_systematic[index]
        }

    def _get_features(self, slice_: Slice) -> list[NamedFeature]:
        return [self.features[c.feature] for c in slice_.conditions if c.feature.is_named]
