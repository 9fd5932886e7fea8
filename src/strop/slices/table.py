"""Traces as a matrix of Boolean conditions, which every selector reads."""

import functools
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from strop.base.text import extract_vocabulary, normalize_text, parse_number
from strop.evaluation.trace import Trace
from strop.metrics.score import Metric
from strop.slices.features import Feature, FeatureExtractor

Mask = NDArray[np.bool_]

MAX_CATEGORIES = 60
MAX_CATEGORY_CHARS = 60
MAX_WORDS = 20
MAX_CONDITIONS = 120
MIN_SUPPORT = 3


@dataclass(frozen=True, eq=False)
class Condition:
    """A `statement` about a feature, which is true for the traces that `mask` marks."""

    feature: Feature
    statement: str
    negation: str
    mask: Mask
    word: str = ""  # set if the statement is that a text contains this word
    multiplicity: int = 1  # its factor in a Bonferroni correction for the search over conditions

    def __invert__(self) -> Condition:
        return Condition(
            self.feature, self.negation, self.statement, ~self.mask, multiplicity=self.multiplicity
        )


def compute_error_mask(metric: Metric, traces: Sequence[Trace]) -> Mask:
    """Returns a mask of the `traces` whose score is below the pass threshold of `metric`.

    If nearly all or none of the graded scores are below it, the errors are the lower half instead.
    A trace with a missing score is never an error.
    """
    is_scored = np.array([not trace.score.missing for trace in traces], dtype=bool)
    errors = np.zeros(len(traces), dtype=bool)
    if is_scored.any():
        values = np.array([trace.score.value for trace in traces])
        errors[is_scored] = _mark_low_scores(metric, values[is_scored])
    return errors


def _mark_low_scores(metric: Metric, values: NDArray[np.float64]) -> Mask:
    failed = values < metric.pass_threshold
    if np.isin(values, (0, 1)).all() or np.ptp(values) == 0:
        return values < metric.max_score
    if failed.any() and failed.mean() <= 0.75:
        return failed
    below = values < np.median(values)
    return np.asarray(below if below.any() else values == values.min())


@dataclass
class Table:
    """The input of a selector.

    A selector may fit only the `traces` that `train_mask` marks, so `errors` is false for the rest.
    """

    traces: Sequence[Trace]
    errors: Mask
    train_mask: Mask
    extractors: Sequence[FeatureExtractor]

    @property
    def min_slice_size(self) -> int:
        return max(MIN_SUPPORT, int(self.train_mask.sum()) // 100)

    @functools.cached_property
    def error_rate(self) -> float:
        return float(self.errors.sum() / self.train_mask.sum())

    @functools.cached_property
    def conditions(self) -> list[Condition]:
        """The distinct conditions that are most associated with errors.

        The significance level is divided equally among the features, and then among a feature's
        conditions. So one word needs far more evidence than a Boolean feature. The features that a
        teacher named are a family of their own.
        """
        columns: dict[Feature, list[Any]] = defaultdict(lambda: [None] * len(self.traces))
        for index, trace in enumerate(self.traces):
            for extractor in self.extractors:
                for feature, value in extractor(trace):
                    columns[feature][index] = value
        distinct: dict[bytes, Condition] = {}
        # Of conditions with the same partition, only the most interpretable is retained.
        features = sorted(
            columns,
            key=lambda f: (f.is_symptom, not f.is_named, f.is_count, f.is_text, not f.component),
        )
        family_sizes = Counter(feature.is_named for feature in features)
        for feature in features:
            binarize = self._binarize_texts if feature.is_text else _binarize_values
            feature_conditions = list(binarize(feature, columns[feature]))
            for condition in feature_conditions:
                if MIN_SUPPORT <= condition.mask[self.train_mask].sum() < self.train_mask.sum():
                    partition = np.packbits(condition.mask ^ condition.mask[0]).tobytes()
                    count = max(condition.multiplicity, len(feature_conditions))
                    multiplicity = 2 * family_sizes[feature.is_named] * count  # 2 for negations
                    distinct.setdefault(partition, replace(condition, multiplicity=multiplicity))
        conditions = list(distinct.values())
        sizes = np.array([(c.mask & self.train_mask).sum() for c in conditions])
        error_counts = np.array([(c.mask & self.errors).sum() for c in conditions])
        indices = self._select_top_indices(sizes, error_counts, MAX_CONDITIONS)
        return [conditions[index] for index in indices]

    def _binarize_texts(self, feature: Feature, texts: list[str | None]) -> Iterator[Condition]:
        postings = defaultdict(list)
        for index, text in enumerate(texts):
            for word in extract_vocabulary(text or ""):
                postings[word].append(index)
        words = sorted(word for word in postings if len(postings[word]) >= MIN_SUPPORT)
        trace_indices = np.fromiter((index for word in words for index in postings[word]), int)
        frequencies = np.array([len(postings[word]) for word in words], int)
        word_indices = np.repeat(np.arange(len(words)), frequencies)
        sizes = np.bincount(word_indices, self.train_mask[trace_indices])
        error_counts = np.bincount(word_indices, self.errors[trace_indices])
        for index in self._select_top_indices(sizes, error_counts, MAX_WORDS):
            word, mask = words[index], np.zeros(len(texts), dtype=bool)
            mask[postings[word]] = True
            statement = f'{feature.name} mentions "{word}"'
            negation = f'{feature.name} does not mention "{word}"'
            yield Condition(feature, statement, negation, mask, word, multiplicity=len(words))

    def _select_top_indices(self, sizes: Any, error_counts: Any, count: int) -> list[int]:
        """The sorted indices of the `count` subsets with the largest standardized residuals."""
        total = self.train_mask.sum()
        expected = sizes * self.errors.sum() / total
        residuals = abs(error_counts - expected) / np.sqrt(1 + sizes * (1 - sizes / total))
        order = np.argsort(-residuals * (sizes >= MIN_SUPPORT), kind="stable")
        return sorted(order[:count].tolist())


def _binarize_values(feature: Feature, values: list[Any]) -> Iterator[Condition]:
    if all(value is None or isinstance(value, bool) for value in values):
        negation = feature.negation or f"it is not so that {feature.name}"
        yield Condition(feature, feature.name, negation, np.array(list(map(bool, values))))
        return
    texts = [str(value) if isinstance(value, str | int | float) else "" for value in values]
    texts = [text if len(text) <= MAX_CATEGORY_CHARS else "" for text in texts]
    numbers = {text: parse_number(text) for text in set(texts) if text}
    if len(numbers) > 2 and None not in numbers.values() and not feature.is_nominal:
        yield from _binarize_numbers(feature, [numbers.get(text) for text in texts])
        if len(numbers) > MAX_CATEGORIES or feature.is_count:
            return
    # A component's constant value would only indicate that its stage ran.
    if len(numbers) > 1 or not feature.component:
        yield from _binarize_categories(feature, texts)


def _binarize_numbers(feature: Feature, numbers: list[float | None]) -> Iterator[Condition]:
    column = np.array(numbers, dtype=float)
    relation = "not above" if None in numbers else "at most"
    quantiles = np.nanquantile(column, np.linspace(0.02, 0.98, 17), method="lower")
    for threshold in np.unique(quantiles):
        statement = f"{feature.name} is above {threshold:g}"
        negation = f"{feature.name} is {relation} {threshold:g}"
        yield Condition(feature, statement, negation, column > threshold)


def _binarize_categories(feature: Feature, texts: list[str]) -> Iterator[Condition]:
    normalized = {text: normalize_text(text) for text in set(texts)}
    counts = Counter(normalized[text] for text in texts)
    categories = [category for category, _ in counts.most_common(MAX_CATEGORIES) if category]
    codes = {category: code for code, category in enumerate(categories)}
    column = np.array([codes.get(normalized[text], -1) for text in texts])
    is_binary = len(categories) == 2 and all(texts)
    for category, code in codes.items():
        complement = categories[1 - code] if is_binary else f"not {category}"
        statement, negation = f"{feature.name} is {category}", f"{feature.name} is {complement}"
        yield Condition(feature, statement, negation, column == code)
