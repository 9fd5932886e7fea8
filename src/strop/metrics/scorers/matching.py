"""Scores a predicted text against a reference text."""

import functools
import math
import re
import string
from collections import Counter
from collections.abc import Callable

lazy from rapidfuzz.distance import Indel

from strop.base.errors import StropError, import_extra
from strop.base.text import UNSPACED_SCRIPTS, WORD_PATTERN, normalize_text, tokenize_words
from strop.metrics.extract import extract_option_letter
from strop.metrics.score import Score
from strop.metrics.scorers.numbers import extract_number

TextScorer = Callable[[str, str], Score]

_NO_PUNCTUATION = str.maketrans("", "", string.punctuation + "\u3001\u3002\uff01\uff0c\uff1f")
_UNSPACED = re.compile(f"[{UNSPACED_SCRIPTS}]")
_TOKEN = re.compile(rf"{WORD_PATTERN}|\S")


def normalize_answer(text: str) -> str:
    """Returns `text` casefolded, with collapsed whitespace and no final period."""
    return normalize_text(text).removesuffix(".").removesuffix("\N{IDEOGRAPHIC FULL STOP}")


def score_exact_match(prediction: str, reference: str) -> Score:
    """Scores 1 if `prediction` equals `reference` after `normalize_answer`."""
    return Score(
        float(normalize_answer(prediction) == normalize_answer(reference)),
        answer=normalize_answer(prediction),
    )


def score_qa_exact_match(prediction: str, reference: str) -> Score:
    """Scores 1 if `prediction` equals `reference` apart from punctuation and articles."""
    is_equal = _tokenize_qa_answer(prediction) == _tokenize_qa_answer(reference) and bool(
        _tokenize_qa_answer(reference)
    )
    return Score(
        float(is_equal or normalize_answer(prediction) == normalize_answer(reference)),
        answer=prediction,
    )


def score_token_f1(prediction: str, reference: str) -> Score:
    """Scores the F1 of the words in `prediction` and `reference`, as SQuAD defines it."""
    predicted, expected = (
        Counter(_tokenize_qa_answer(prediction)),
        Counter(_tokenize_qa_answer(reference)),
    )
    f1 = 2 * (predicted & expected).total() / max(1, predicted.total() + expected.total())
    return Score(max(f1, score_exact_match(prediction, reference).value), answer=prediction)


def score_similarity(prediction: str, reference: str) -> Score:
    """Scores the Indel similarity of the words and symbols in `prediction` and `reference`."""
    predicted, expected = (
        _TOKEN.findall(normalize_answer(text)) for text in (prediction, reference)
    )
    return Score(Indel.normalized_similarity(predicted, expected), answer=prediction)


def score_number(prediction: str, reference: str, max_reference: float | None = None) -> Score:
    """Scores 1 if `prediction` and `reference` state equal numbers. See `extract_number`."""
    expected = extract_number(reference)
    actual = expected if prediction == reference else extract_number(prediction, max_reference)
    if actual is None or expected is None:
        return Score(0.0, "The reply does not give one number.")
    tolerance = 0 if actual.is_integer() and expected.is_integer() else 1e-12
    return Score(float(math.isclose(actual, expected, rel_tol=tolerance)), answer=f"{actual:.15g}")


def score_choice(prediction: str, reference: str) -> Score:
    """Scores 1 if `prediction` and `reference` name the same option letter."""
    letter, expected_letter = extract_option_letter(prediction), extract_option_letter(reference)
    if letter is None or expected_letter is None:
        return Score(
            score_exact_match(prediction, reference).value,
            "The reply does not choose one option letter.",
        )
    return Score(
        float(letter == expected_letter),
        answer=normalize_answer(reference) if letter == expected_letter else letter,
    )


def score_meteor(prediction: str, reference: str) -> Score:
    """Scores `prediction` against `reference` by METEOR. Raises `StropError` without WordNet."""
    predicted, expected = map(_TOKEN.findall, (prediction, reference))
    return Score(_load_meteor()(expected, predicted), answer=prediction)


def score_rouge_l(prediction: str, reference: str) -> Score:
    """Scores `prediction` against `reference` by the ROUGE-L F-measure."""
    return Score(
        max(_load_rouge()(reference, prediction), score_exact_match(prediction, reference).value),
        answer=prediction,
    )


def _tokenize_qa_answer(text: str) -> list[str]:
    spaced = _UNSPACED.sub(r" \g<0> ", normalize_text(text).translate(_NO_PUNCTUATION))
    return [word for word in spaced.split() if word not in ("a", "an", "the")]


@functools.cache
def _load_meteor() -> Callable[[list[str], list[str]], float]:
    nltk = import_extra("nltk", "text")
    try:
        nltk.corpus.wordnet.ensure_loaded()
    except LookupError:
        if not nltk.download("wordnet", quiet=True):
            raise StropError(
                "METEOR needs WordNet: run python -m nltk.downloader wordnet, or copy "
                "corpora/wordnet from conda-forge's nltk_data into ~/nltk_data/corpora."
            ) from None
    return import_extra("nltk.translate.meteor_score", "text").single_meteor_score  # type: ignore[no-any-return]


@functools.cache
def _load_rouge() -> Callable[[str, str], float]:
    class WordTokenizer:  # the default tokenizer drops every letter outside a to z
        tokenize = staticmethod(tokenize_words)

    scorer = import_extra("rouge_score.rouge_scorer", "text").RougeScorer(
        ["rougeL"], tokenizer=WordTokenizer
    )
    return lambda reference, prediction: float(
        scorer.score(reference, prediction)["rougeL"].fmeasure
    )
