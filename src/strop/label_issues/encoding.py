"""Integer codes for each example's label, its words and the student's prediction."""

import functools
import itertools
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
from numpy.typing import NDArray

from strop.base.text import MAX_VOCABULARY_CHARS, parse_number, tokenize_words, truncate_middle
from strop.datasets.examples import Example, infer_labels
from strop.datasets.exports.promptfoo import ASSERTIONS
from strop.evaluation.trace import Trace
from strop.metrics.extract import AnswerExtractor, build_label_extractor
from strop.metrics.inference import is_string_list
from strop.metrics.registry import GRADED_METRICS, STRUCTURED_METRICS
from strop.metrics.score import Metric
from strop.metrics.scorers.matching import normalize_answer

Codes = NDArray[np.intp]  # label codes, word codes or example indices

NO_PREDICTION = -1
# These bound the time and the memory on large datasets.
MAX_TOTAL_CHARS, MIN_CHARS_PER_EXAMPLE = 30_000_000, 200
MAX_WORD_LABEL_CELLS = 10_000_000  # in the matrix of word counts by label
MAX_NON_LABEL_PREDICTIONS = 50  # predictions that are not labels and still get a code


def get_checkable_labels(examples: Sequence[Example], metric: Metric) -> list[str]:
    """Returns the labels of `examples`, if `metric` treats the targets as classes.

    The list is empty for grades, lists and free text, where a different prediction is no evidence
    of a wrong target.
    """
    if metric.name in (*GRADED_METRICS, *STRUCTURED_METRICS, ASSERTIONS):
        return []
    labels = infer_labels(examples)
    numbers = [number for number in map(parse_number, labels) if number is not None]
    is_continuous = len(numbers) == len(labels) and not all(n.is_integer() for n in numbers)
    return [] if len(labels) < 2 or is_continuous or any(map(is_string_list, labels)) else labels


class EncodedExamples:
    """A label's code is its index in `labels`. `targets` has the observed code of each example."""

    def __init__(self, examples: Sequence[Example], labels: Sequence[str]) -> None:
        self.examples, self.labels = examples, labels
        codes = {label: code for code, label in enumerate(labels)}
        self.targets: Codes = np.array([codes[example.target] for example in examples])
        self.label_counts = np.bincount(self.targets, minlength=len(labels))
        self.label_frequencies = self.label_counts / len(examples)
        self._codes = {normalize_answer(label): code for label, code in codes.items()}
        # Parallel arrays, with an entry for each word of each example, in example order.
        self.example_indices, self.word_codes = _encode_words(
            examples, MAX_WORD_LABEL_CELLS // len(labels)
        )

    def encode_answer(self, answer: str) -> int | None:
        """Returns the code of the label that `answer` equals, if any. "B" equals "(B)"."""
        return self._codes.get(
            normalize_answer(answer), self._codes.get(normalize_answer(f"({answer})"))
        )

    def encode_predictions(self, traces: Iterable[Trace], metric: Metric) -> Codes:
        """Returns the code of each example's prediction in `traces`, or NO_PREDICTION.

        An output that names no label counts as the target if it passes `metric`. Otherwise, if it
        recurs, it gets a code after the labels', since it may be the student's synonym for one.
        """
        parse_output = functools.cache(self._parse_output)
        predictions: dict[int, int | str] = {}
        for trace in traces:
            prediction = parse_output(trace.score.answer or trace.output)
            if isinstance(prediction, str) and metric.is_passing(trace.score):
                prediction = self._codes[normalize_answer(trace.example.target)]
            predictions[trace.example.id] = prediction
        non_labels = Counter(p for p in predictions.values() if p and isinstance(p, str))
        recurring = (p for p, n in non_labels.most_common(MAX_NON_LABEL_PREDICTIONS) if n > 1)
        vocabulary = [*range(len(self.labels)), *recurring]
        codes: dict[object, int] = {value: code for code, value in enumerate(vocabulary)}
        return np.array([codes.get(predictions.get(e.id), NO_PREDICTION) for e in self.examples])

    def _parse_output(self, output: str) -> int | str:
        """The code of the label that `output` contains, or else the normalized `output`."""
        code = self.encode_answer(output)
        code = self.encode_answer(self._label_extractor(output) or "") if code is None else code
        return normalize_answer(output) if code is None else code

    @functools.cached_property
    def _label_extractor(self) -> AnswerExtractor:
        return build_label_extractor(self.labels)


def _encode_words(examples: Sequence[Example], max_word_count: int) -> tuple[Codes, Codes]:
    """The example index and the word code of each occurrence of a word that `examples` share.

    Only the `max_word_count` most frequent words get a code.
    """
    max_chars = min(
        MAX_VOCABULARY_CHARS, max(MIN_CHARS_PER_EXAMPLE, MAX_TOTAL_CHARS // len(examples))
    )
    ids_by_word: defaultdict[str, int] = defaultdict(itertools.count().__next__)
    occurrences, lengths = array("q"), []
    for example in examples:
        words = dict.fromkeys(tokenize_words(truncate_middle(example.text, max_chars)))
        occurrences.extend(map(ids_by_word.__getitem__, words))
        lengths.append(len(words))
    word_ids = np.asarray(occurrences, dtype=np.intp)
    counts = np.bincount(word_ids)
    top_ids = np.argsort(-counts, kind="stable")[: min(max_word_count, int((counts > 1).sum()))]
    codes_by_id = np.full(len(counts), -1)
    codes_by_id[top_ids] = np.arange(len(top_ids))
    example_indices, codes = np.repeat(np.arange(len(examples)), lengths), codes_by_id[word_ids]
    return example_indices[codes >= 0], codes[codes >= 0]
