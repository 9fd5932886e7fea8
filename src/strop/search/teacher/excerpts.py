"""Shortens a long input to the passages that are relevant to its answer."""

import re
from collections import Counter

from strop.base.text import tokenize_words, truncate_middle

HEAD_FRACTION, TAIL_FRACTION = 1 / 6, 1 / 3  # a question or a last turn is usually at the end
ANSWER_WEIGHT = 3  # of a word of the answer, relative to one of the question
_PASSAGE = re.compile(r".{1,240}?(?:[.!?]\s|[\n\u3002])|.{1,240}", re.DOTALL)


def extract_excerpt(text: str, max_chars: int, answer: str, question: str = "") -> str:
    """Returns `text` truncated to about `max_chars`, with an ellipsis for each omission.

    It keeps both ends, and the passages that share the rarest words with `answer`, with `question`
    and with the end of `text`.
    """
    if len(text) <= max_chars:
        return text
    head_end = int(HEAD_FRACTION * max_chars)
    tail_start = len(text) - int(TAIL_FRACTION * max_chars)
    passages = [match.span() for match in _PASSAGE.finditer(text, head_end, tail_start)]
    weights = dict.fromkeys(tokenize_words(f"{question} {text[tail_start:]}"), 1)
    weights |= dict.fromkeys(tokenize_words(answer), ANSWER_WEIGHT)
    matches = [weights.keys() & tokenize_words(text[start:end]) for start, end in passages]
    frequencies = Counter(word for words in matches for word in words)
    scores = [sum(weights[w] / frequencies[w] for w in sorted(words)) for words in matches]
    spans, remaining_chars = [], max_chars - head_end - (len(text) - tail_start)
    for score, (start, end) in sorted(zip(scores, passages, strict=True), key=lambda p: -p[0]):
        if score and end - start <= remaining_chars:
            spans.append((start, end))
            remaining_chars -= end - start
    if not spans:
        return truncate_middle(text, max_chars)
    excerpt, offset = text[:head_end], head_end
    for start, end in sorted([*spans, (tail_start, len(text))]):
        excerpt, offset = f"{excerpt}{' … ' * (start > offset)}{text[start:end]}", end
    return excerpt
