"""Checks, before any model call, that an output equal to its target gets the maximum score."""

import re
from collections.abc import Callable, Iterator, Sequence

from strop.base.errors import StropError
from strop.base.text import parse_number, truncate_middle
from strop.datasets.examples import Example
from strop.metrics.extract import build_answer_extractor
from strop.metrics.score import Metric, Score

MAX_CHECKED_TARGETS = 2000  # of more distinct targets, an evenly spaced sample is checked
MAX_CHECKED_MATCHES = 100

# An escape, a character class, the opening of a group, or a closing parenthesis.
_REGEX_TOKEN = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]|\((?:\?P<\w+>|\?)?|\)", re.DOTALL)
_CONTEXT_DEPENDENT = re.compile(r"\(\?[=!<(]|\(\?P=|\\[1-9]")  # lookarounds and backreferences


def check_references_reach_max_score(
    metric: Metric,
    score_answer: Callable[[str, Example], Score],
    get_references: Callable[[str], list[str]],
    examples: Sequence[Example],
    extract: str | None,
) -> None:
    """Raises `StropError` if `metric` scores a reference of `examples` below its maximum.

    `score_answer` scores an extracted answer, `get_references` lists a target's references, and
    `extract` is a regular expression, a JSON path or None.
    """
    distinct_examples = list({example.target: example for example in reversed(examples)}.values())
    distinct_examples.sort(key=lambda example: example.id)
    # METEOR's fragmentation penalty keeps even an identical text below 1.
    threshold = metric.pass_threshold if metric.name == "meteor" else metric.max_score
    for example in distinct_examples[:: 1 + len(distinct_examples) // MAX_CHECKED_TARGETS]:
        target = f"{truncate_middle(example.target, 60)!r} in row {example.number}"
        answers = get_references(example.target)
        scores = [score_answer(answer, example) for answer in answers]
        if max(score.value for score in scores) < threshold:
            raise StropError(
                f"Under the metric {metric.name!r}, an output that equals the target {target} does "
                "not score full marks. Name another --metric, or correct the target."
            )
        if extract:
            # The metric's normalized answer counts too, as `1000` does for the target `1,000`.
            answers += [score.answer for score in scores if score.answer]
            # Under a graded metric, the nearest whole grade is right for a mean such as 3.7.
            answers += [str(round(n)) for n in map(parse_number, answers) if n is not None]
            extracted = (part for answer in answers for part in _list_extractions(extract, answer))
            if not any(metric.is_passing(score_answer(part, example)) for part in extracted):
                raise StropError(
                    f"--extract {extract!r} cannot extract an answer that is right for "
                    f"the target {target}. Change --extract, --metric or --target."
                )


def _list_extractions(extract: str, answer: str) -> Iterator[str]:
    """Yields what `extract` can return for an output that has `answer` in the expected format."""
    if extract.startswith("$."):
        # A target that has the path is a complete output. Any other is the value at the path.
        yield build_answer_extractor(extract, [])(answer) or answer
        return
    try:
        flags = re.compile(extract).flags | re.IGNORECASE
        group = re.compile(_get_first_group(extract), flags)
    except re.error:  # the group is no expression on its own
        yield answer
        return
    if _CONTEXT_DEPENDENT.search(extract) or group.fullmatch(answer):
        yield answer
    if group.fullmatch(single_line := " ".join(answer.split())):
        yield single_line
    for _, match in zip(range(MAX_CHECKED_MATCHES), group.finditer(answer), strict=False):
        yield match[0]


def _get_first_group(pattern: str) -> str:
    """The source of the first capturing group in `pattern`, or all of it if there is none."""
    start, depth = 0, 0
    for token in _REGEX_TOKEN.finditer(pattern):
        if token[0].startswith("(") and (depth or token[0] != "(?"):
            start, depth = start if depth else token.start(), depth + 1
        elif token[0] == ")" and depth and not (depth := depth - 1):
            return pattern[start : token.end()]
    return pattern
