"""Turns traces into the slices that are above chance, for a search or for a diagnosis."""

import math
import random
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from strop.evaluation.trace import Trace
from strop.metrics.score import Metric
from strop.slices.causes import Causes, Triage
from strop.slices.evidence import Evidence, EvidenceKind, sample_evidence
from strop.slices.features import FeatureExtractor
from strop.slices.significance import compute_holdout_p_value, compute_tail_p_value
from strop.slices.slice import Selector, Slice, compute_quality, is_plausible, rank_slices
from strop.slices.table import Mask, Table, compute_error_mask
from strop.statistics.bootstrap import ALPHA, compute_wilson_interval

MAX_EVIDENCE_SLICES, MAX_REPORTED_SLICES = 5, 8
MIN_COMPARED_SLICE_SIZE = 8
MAX_EXPLAINED_FRACTION = 0.75  # of a slice's errors, by the named slices that precede it
MIN_EXPLAINING_RATE_RATIO = 2 / 3  # of a named slice's error rate to that of a slice it explains


class Findings[T](NamedTuple):
    slices: list[T]  # the worst first
    unfixable: dict[int, Triage]  # by trace index


def sample_holdout(traces: Sequence[Trace], rng: random.Random) -> Mask:
    """Returns a mask of the `traces` in half of the groups, which `rng` draws."""
    groups = np.array([trace.example.group for trace in traces])
    group_ids = np.unique(groups).tolist()
    return ~np.isin(groups, rng.sample(group_ids, (len(group_ids) + 1) // 2))


@dataclass(frozen=True)
class Slicer:
    metric: Metric
    extractors: Sequence[FeatureExtractor]  # the first depends only on the example
    selector: Selector
    user_selector: Selector = lambda _: ()  # its slices are shown whatever their significance
    uses_teacher: bool = False  # whether a teacher is to fill `causes`
    causes: Causes = field(default_factory=Causes)

    def collect_evidence(
        self, traces: Sequence[Trace], kind: EvidenceKind, rng: random.Random
    ) -> Findings[Evidence]:
        """Returns evidence of `kind`, drawn by `rng`: from the best slices, then from all `traces`.

        The evidence has only fixable errors, and is empty if there is none.
        """
        errors = compute_error_mask(self.metric, traces)
        full_mask = np.ones(len(traces), dtype=bool)
        user_slices, slices = list[Slice](), list[Slice]()
        if kind != "random" and errors.any():
            user_slices, slices = self._find_slices(traces, errors, full_mask)
            slices = [slice_ for slice_ in slices if self._is_significant(slice_, traces, errors)]
        unfixable = self.causes.find_unfixable_errors(traces, errors, slices)
        fixable_errors = errors.copy()
        fixable_errors[list(unfixable)] = False
        slices = [
            slice_
            for slice_ in (*user_slices, *_exclude_explained_slices(slices, errors))
            if (slice_.members & fixable_errors).any()
            if self._is_fixable(slice_, traces, errors, unfixable)
        ][: max(MAX_EVIDENCE_SLICES, len(user_slices))]
        slices += [Slice((), full_mask)] if fixable_errors.any() else []
        evidence = [sample_evidence(traces, errors, s, kind, rng, fixable_errors) for s in slices]
        return Findings(evidence, unfixable)

    def diagnose_slices(
        self, traces: Sequence[Trace], holdout: Mask, rng: random.Random
    ) -> Findings[dict[str, Any]]:
        """Returns the significant slices of `traces` as JSON, and then the user's other slices.

        They are selected outside `holdout`, and tested on it. `rng` draws their examples.
        """
        errors = compute_error_mask(self.metric, traces)
        groups = np.array([trace.example.group for trace in traces])
        user_slices, slices = self._find_slices(traces, errors, ~holdout)
        # Separate limits, so that a teacher's spurious features displace no other slice.
        named = [slice_ for slice_ in slices if slice_.is_named][:MAX_REPORTED_SLICES]
        unnamed = [slice_ for slice_ in slices if not slice_.is_named][:MAX_REPORTED_SLICES]
        candidates = [*user_slices, *sorted([*named, *unnamed], key=slices.index)]
        holdout_tests = {}
        for slice_ in candidates:
            mask = holdout & self.causes.compute_confirmation_mask(slice_, traces)
            raw_p = compute_holdout_p_value(slice_.members[mask], errors[mask], groups[mask])
            holdout_tests[slice_] = _build_holdout_test(
                errors[slice_.members & mask],
                min(1.0, len(candidates) * raw_p),  # Bonferroni's correction
            )
        significant = [slice_ for slice_ in candidates if holdout_tests[slice_]["p"] < ALPHA]
        unfixable = self.causes.find_unfixable_errors(traces, errors, significant)
        slices = _exclude_explained_slices(significant, errors)
        if errors.all():
            slices = [Slice((), errors)]
            holdout_tests[slices[0]] = _build_holdout_test(errors[holdout], 1.0)
        slices += [slice_ for slice_ in user_slices if slice_ not in slices]
        records = []
        for slice_ in slices:
            evidence = sample_evidence(traces, errors, slice_, "contrastive", rng)
            size, error_count = evidence.path[-1]
            error_indices = np.flatnonzero(slice_.members & errors).tolist()
            records.append(
                {
                    **evidence.to_json(),
                    "description": self.causes.get_description(slice_),
                    "error_rows": [traces[index].example.number for index in error_indices],
                    "ci": compute_wilson_interval(error_count, size) if size else (0.0, 1.0),
                    "fresh": holdout_tests[slice_],
                    "real": slice_ in significant,
                    "fixable": self._is_fixable(slice_, traces, errors, unfixable),
                }
            )
        return Findings(records, unfixable)

    def compare_by_slice(
        self, baseline: Sequence[Trace], candidate: Sequence[Trace]
    ) -> list[dict[str, Any]]:
        """Returns the scores of `baseline` and `candidate` on the input slices where either fails.

        Slices of the baseline's errors alone would favour the candidate, by regression to the mean.
        """
        if not baseline:
            return []
        metric = self.metric
        errors = compute_error_mask(metric, baseline) | compute_error_mask(metric, candidate)
        table = Table(baseline, errors, np.ones(len(baseline), dtype=bool), self.extractors[:1])
        conditions = (condition for condition in table.conditions if is_plausible(table, condition))
        slices = rank_slices(table, (Slice.from_conditions([c]) for c in conditions))
        indices_by_rule = {
            slice_.rule: np.flatnonzero(slice_.members).tolist()
            for slice_ in slices
            if slice_.members.sum() >= MIN_COMPARED_SLICE_SIZE
        }
        return [
            {"rule": rule, "n": len(indices)}
            | {
                arm: metric.sign * metric.compute_total([traces[index].score for index in indices])
                for arm, traces in (("before", baseline), ("after", candidate))
            }
            for rule, indices in list(indices_by_rule.items())[:MAX_REPORTED_SLICES]
        ]

    def _find_slices(
        self, traces: Sequence[Trace], errors: Mask, train_mask: Mask
    ) -> tuple[list[Slice], list[Slice]]:
        """Returns all of the user's slices, and the selector's other ones, each ranked."""
        table = Table(traces, errors & train_mask, train_mask, [*self.extractors, self.causes])
        user_slices = sorted(
            self.user_selector(table), key=lambda slice_: -compute_quality(table, slice_.members, 1)
        )
        if errors[train_mask].all() or not errors[train_mask].any():
            return user_slices, []
        user_members = {slice_.members.tobytes() for slice_ in user_slices}
        slices = rank_slices(table, self.selector(table))
        return user_slices, [s for s in slices if s.members.tobytes() not in user_members]

    def _is_significant(self, slice_: Slice, traces: Sequence[Trace], errors: Mask) -> bool:
        """Tests `slice_` on the traces that it was selected on, corrected for that selection."""
        mask = self.causes.compute_confirmation_mask(slice_, traces)
        groups = np.array([trace.example.group for trace in traces])
        p = compute_tail_p_value(slice_.members[mask], errors[mask], groups[mask])
        # A selector without conditions is assumed to consider one slice around each trace.
        multiplicities = [condition.multiplicity for condition in slice_.conditions]
        return p * math.prod(multiplicities or [len(traces)]) < ALPHA

    def _is_fixable(
        self, slice_: Slice, traces: Sequence[Trace], errors: Mask, unfixable: Collection[int]
    ) -> bool:
        """False if most of the triaged `errors` in `slice_` have their index in `unfixable`."""
        indices = np.flatnonzero(slice_.members & errors).tolist()
        triaged = [index for index in indices if traces[index].example in self.causes.triages]
        return 2 * sum(index in unfixable for index in triaged) <= len(triaged)


def _build_holdout_test(errors: Mask, p: float) -> dict[str, float]:
    return {"n": len(errors), "errors": int(errors.sum()), "p": p}


def _exclude_explained_slices(slices: Iterable[Slice], errors: Mask) -> list[Slice]:
    """Returns `slices` without those whose `errors` are mostly in earlier, named slices.

    A slice that refers to a component is retained, since it locates the edit.
    """
    named_rates, retained = np.zeros(len(errors)), []  # of each trace's worst named slice
    for slice_ in slices:
        rate = errors[slice_.members].mean()
        is_explained = named_rates[slice_.members & errors] >= MIN_EXPLAINING_RATE_RATIO * rate
        if slice_.components or is_explained.mean() <= MAX_EXPLAINED_FRACTION:
            retained.append(slice_)
            if slice_.is_named:
                named_rates = np.maximum(named_rates, rate * slice_.members)
    return retained
