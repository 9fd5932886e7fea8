"""Infers the default metric from the targets."""

import re
from collections import Counter
from collections.abc import Sequence

from strop.base.errors import StropError
from strop.base.json_extraction import find_last_json
from strop.base.text import normalize_text, truncate_middle
from strop.datasets.examples import Example, infer_labels
from strop.metrics.scorers.structures import parse_json, parse_tags

MAX_LABEL_WORDS = 6  # targets with more words than this, on average, are free text
MIN_SKEW_RATIO = 4  # labels are skewed if one is this many times as frequent as another
MIN_RARE_LABEL_COUNT = (
    5  # a label with fewer rows may be a typing error, and does not count as rare
)
MAX_INCIDENTAL_JSON_SHARE = 0.1  # of text targets, this share may happen to be JSON
MAX_SUFFIX_CHARS = 100

# A leading zero marks a code, such as 007, which is not the number 7.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14}|[1-9]\d{0,2}(,\d{3}){1,4})([.,]\d+)?")
# Beyond J, a bare letter is more often a label, such as M and F, or Y and N.
_OPTION = re.compile(r"\([A-Za-z]\)|[A-Ja-j][).]|[A-J]")
# The final answer that ends a worked solution.
_FINAL_ANSWER = re.compile(
    r"(?s:.*)(?:####|\\boxed\{|\banswer(?: is:?|:))[ *$]*([^\n]{1,60}?)[ *$}.]*\Z", re.IGNORECASE
)
_JSON_START = re.compile(r"""\{\s*["'}]|\[\s*["'{\[]""")
_ALTERNATIVES = re.compile(r"answers|alias|accept|ideal|alternative|synonym")


def infer_metric(examples: Sequence[Example], column: str) -> str:
    """Returns the name of a metric for the targets of `examples`, which are in `column`.

    It never chooses one that passes an output with another meaning. Raises `StropError` if no
    single metric fits the targets.
    """
    counts = Counter(example.target for example in examples)
    labels = infer_labels(examples)
    if all(map(_OPTION.fullmatch, counts)):
        return "choice"
    if all(map(_NUMBER.fullmatch, counts)) and not _has_numeric_codes(counts, bool(labels)):
        return "macro-f1" if counts.keys() == {"0", "1"} and _is_skewed(counts) else "number"
    if metric := _infer_json_metric(examples, counts, column) or _infer_final_answer_metric(
        examples
    ):
        return metric
    if _has_tag_lists(counts):
        return "set"
    if labels:
        return "macro-f1" if _is_skewed(counts) else "exact"
    # A script without spaces has about two characters a word.
    word_count = sum(
        max(len(t.split()), 0 if t.isascii() else len(t) // 2 * (" " not in t)) for t in counts
    )
    return "similarity" if word_count > MAX_LABEL_WORDS * len(counts) else "exact"


def is_string_list(target: str) -> bool:
    """Returns whether `target` is a JSON array of strings."""
    items = find_last_json(target, list) if target[:1] == "[" and target[-1] == "]" else None
    return items is not None and all(isinstance(item, str) for item in items)


def _has_numeric_codes(counts: Counter[str], are_labels: bool) -> bool:
    """Whether trailing zeros are significant, as in the versions 1.1 and 1.10."""
    decimals = {target: target.partition(".")[2] for target in counts}
    padded = [t for t, digits in decimals.items() if digits.endswith("0") and digits.strip("0")]
    if not (collisions := [target for target in padded if target.rstrip("0") in counts]):
        widths = {len(digits) for digits in decimals.values()}
        return are_labels and bool(padded) and len(widths) > 1 and 0 not in widths
    if not are_labels:
        raise StropError(
            f"The targets {collisions[0].rstrip('0')!r} and {collisions[0]!r} are equal as numbers "
            "and differ as labels. Pass --metric number or --metric exact."
        )
    return True


def _infer_json_metric(
    examples: Sequence[Example], counts: Counter[str], column: str
) -> str | None:
    """The metric for targets that are JSON. None if they are not."""
    values = {t: parse_json(t) if t[:1] + t[-1:] in ("{}", "[]") else None for t in counts}
    invalid = [example for example in examples if values[example.target] is None]
    if invalid:
        json_count = sum(n for t, n in counts.items() if values[t] or _JSON_START.match(t))
        if 2 * json_count > len(examples):
            raise _build_inference_error(
                invalid[0], "is not valid JSON, though most targets look like it"
            )
        # Among texts, a list contains the accepted answers of its row.
        structured = [e for e in examples if values[e.target] and not is_string_list(e.target)]
        if len(structured) > MAX_INCIDENTAL_JSON_SHARE * len(examples):
            raise _build_inference_error(structured[0], "is JSON, though most targets are not")
        return None
    if all(isinstance(v, dict) and {"text", "answer_start"} <= v.keys() for v in values.values()):
        raise StropError(
            f"The targets in {column!r} are answer spans. "
            f"Pass --target {column}.text with --metric qa-exact."
        )
    if not all(map(is_string_list, counts)):
        return "json"
    # Tags recur in different combinations, and the spellings of one answer do not.
    tag_counts = Counter(tag for target in counts for tag in set(parse_tags(target)))
    are_spellings = normalize_text(column).endswith("answer") and tag_counts.total() < 1.5 * len(
        tag_counts
    )
    are_alternatives = _ALTERNATIVES.search(normalize_text(column)) or are_spellings
    return "exact" if are_alternatives or _is_ranking(counts) else "set"


def _infer_final_answer_metric(examples: Sequence[Example]) -> str | None:
    """The metric for targets that end in a final answer. None if most do not."""
    matches = {e: _FINAL_ANSWER.match(e.target[-MAX_SUFFIX_CHARS:]) for e in examples}
    answers = {example: match[1] for example, match in matches.items() if match}
    if 2 * len(answers) <= len(examples):
        return None
    if outlier := next((example for example in examples if example not in answers), None):
        raise _build_inference_error(outlier, "has no final answer, though most targets end in one")
    if all(map(_OPTION.fullmatch, answers.values())):
        return "choice"
    for example, answer in answers.items():
        if not _NUMBER.fullmatch(answer):
            raise _build_inference_error(
                example, f"ends in the answer {answer!r}, which is not a number"
            )
    return "number"


def _build_inference_error(example: Example, problem: str) -> StropError:
    return StropError(
        f"No metric fits every target: {truncate_middle(example.target, 60)!r} "
        f"in row {example.number} "
        f"{problem}. Correct the targets, or name a metric with --metric."
    )


def _is_skewed(counts: Counter[str]) -> bool:
    max_count = max(counts.values())
    other_count = counts.total() - max_count
    rare_counts = [count for count in counts.values() if count >= MIN_RARE_LABEL_COUNT] + [
        other_count
    ] * bool(other_count)
    return any(max_count >= MIN_SKEW_RATIO * count for count in rare_counts)


def _has_tag_lists(counts: Counter[str]) -> bool:
    """Whether the targets are lists of short tags from a small vocabulary."""
    tag_lists = [parse_tags(target) for target in counts if "," in target or ";" in target]
    if len(tag_lists) < len(counts) / 5:
        return False
    tag_vocabulary = {tag for target in counts for tag in parse_tags(target)}
    are_short = all(len(tag.split()) <= 3 and not _NUMBER.fullmatch(tag) for tag in tag_vocabulary)
    tag_count = sum(len(parse_tags(target)) for target in counts)
    return are_short and len(tag_vocabulary) <= max(10, tag_count / 2) and not _is_ranking(counts)


def _is_ranking(counts: Counter[str]) -> bool:
    """Whether every target has the same items in varying order, so that the order is the answer."""
    orders = {tuple(parse_tags(target)) for target in counts}
    return len(orders) > 1 and len(set(map(frozenset, orders))) == 1
