"""The paper's retriever: the k paragraphs that share the most words with the question."""

import re
from typing import Any


def retrieve_paragraphs(query: str, paragraphs: list[dict[str, Any]], k: int) -> str:
    texts = [f"{p['title']}: {''.join(p['sentences'])}" for p in paragraphs]
    query_words = _extract_words(query)
    return "\n".join(sorted(texts, key=lambda text: -len(query_words & _extract_words(text)))[:k])


def _extract_words(text: str) -> set[str]:
    return set(re.findall(r"\w+", text.casefold()))
