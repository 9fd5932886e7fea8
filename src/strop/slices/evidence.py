"""A slice's evidence for the teacher: its errors, paired with the most similar successes."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from strop.base.events import Case, SliceEvidence
from strop.base.text import compute_jaccard_similarity, extract_vocabulary
from strop.evaluation.trace import Trace
from strop.slices.slice import Slice, format_rule
from strop.slices.table import Mask

EvidenceKind = Literal["contrastive", "failures", "random"]

MAX_CASES = 3  # errors for each slice, and as many successes
MAX_COMPARED_SUCCESSES = 500


@dataclass(frozen=True)
class Evidence:
    clauses: tuple[str, ...]
    path: list[tuple[int, int]]  # example and error counts, from all examples down to the slice
    errors: list[Trace]
    successes: list[Trace]
    successes_from: str  # the slice's rule, or that of the nearest ancestor with a success
    components: tuple[str, ...] = ()  # the prompt components that the clauses refer to

    @property
    def rule(self) -> str:
        return format_rule(self.clauses)

    def to_json(self) -> SliceEvidence:
        """Returns the documented fields of a slice."""
        example_count, error_count = self.path[-1]
        return {
            "rule": self.rule,
            "n": example_count,
            "errors": error_count,
            "error_rate": error_count / max(1, example_count),
            "clauses": self.clauses,
            "path": self.path,
            "wrong": [serialize_case(trace) for trace in self.errors],
            "right": [serialize_case(trace) for trace in self.successes],
            "right_from": self.successes_from,
        }


def serialize_case(trace: Trace) -> Case:
    """Returns the documented fields of `trace` as an example of an error or a success."""
    example = trace.example
    return {
        "row": example.number,
        "input": example.text,
        "reply": trace.output,
        "target": example.target,
    }


def sample_evidence(
    traces: Sequence[Trace],
    errors: Mask,
    slice_: Slice,
    kind: EvidenceKind,
    rng: random.Random,
    eligible_errors: Mask | None = None,
) -> Evidence:
    """Returns cases of `slice_`, drawn by `rng` from `traces`, of which `errors` marks failures.

    The `kind` values "failures" and "random" are the paper's ablations. The first has no
    successes, and the second draws them from all traces. If `eligible_errors` is given, no other
    error is drawn.
    """

    def sample_traces(mask: Mask, max_count: int) -> list[Trace]:
        indices = np.flatnonzero(mask).tolist()
        return [traces[index] for index in rng.sample(indices, min(max_count, len(indices)))]

    root = [np.ones(len(traces), dtype=bool)] if slice_.clauses else []
    regions = [*root, *slice_.ancestors, slice_.members]
    eligible_errors = errors if eligible_errors is None else eligible_errors
    failures = sample_traces(slice_.members & eligible_errors, MAX_CASES)
    successes, depth = list[Trace](), 0
    if kind == "random":
        successes = sample_traces(~errors, MAX_CASES)
    elif kind == "contrastive":
        depth = max((n for n, region in enumerate(regions) if (region & ~errors).any()), default=0)
        pool = sample_traces(regions[depth] & ~errors, MAX_COMPARED_SUCCESSES)
        successes = _match_nearest_successes(failures, pool)
    path = [(int(region.sum()), int((region & errors).sum())) for region in regions]
    source = slice_.clauses if depth == len(regions) - 1 and successes else slice_.clauses[:depth]
    return Evidence(
        slice_.clauses, path, failures, successes, format_rule(source), slice_.components
    )


def _match_nearest_successes(errors: list[Trace], successes: list[Trace]) -> list[Trace]:
    """For each of `errors`, the most similar of the unmatched `successes`."""
    unmatched = {
        index: extract_vocabulary(trace.example.text) for index, trace in enumerate(successes)
    }
    matches = []
    for error in errors[: len(successes)]:
        words = extract_vocabulary(error.example.text)
        nearest = max(
            unmatched, key=lambda index: compute_jaccard_similarity(words, unmatched[index])
        )
        matches.append(successes[nearest])
        del unmatched[nearest]
    return matches
