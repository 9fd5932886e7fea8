"""Relates the text of a prompt's template to the requests that an application builds from it."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

MIN_COVERAGE = 0.6  # the share of a template's constant characters that a request must contain
MIN_MASKED_CHARS = 12  # a shorter line of a prompt may also occur in the data

TEMPLATE_CODE = re.compile(r"\$?\{[^{}\n]{0,200}\}|[{}]|%(?:\(\w+\))?[sdvq]\b|\$\w+")
_MASK = "\0"
_MASKED_SPAN = re.compile(rf"{_MASK}(?:\s*{_MASK})*")


@dataclass(frozen=True)
class PromptMatcher:
    """Recognizes the prompt `name` by its constant text."""

    name: str
    lines: Sequence[str]  # between placeholders and line breaks, longest first

    @classmethod
    def from_template(cls, name: str, template: str) -> Self:
        """Returns the matcher of the prompt `name`, whose text is `template`."""
        pieces = TEMPLATE_CODE.split(template)
        lines = dict.fromkeys(line.strip() for piece in pieces for line in piece.splitlines())
        return cls(name, sorted(filter(None, lines), key=len, reverse=True))

    def measure_match(self, normalized_text: str) -> int:
        """Returns how many of the prompt's characters `normalized_text` has, or 0 if too few."""
        size = sum(len(s) for s in self.lines if normalize_whitespace(s) in normalized_text)
        return size if size >= MIN_COVERAGE * sum(map(len, self.lines)) else 0

    def mask_prompt(self, text: str) -> str:
        """Returns `text` with the prompt's name in place of each span of the prompt's own text."""
        for line in self.lines:
            if len(line) >= MIN_MASKED_CHARS:
                text = text.replace(line, _MASK)
        return _MASKED_SPAN.sub(lambda _: f"[prompt {self.name}]", text)


def normalize_whitespace(text: str) -> str:
    """Returns `text` with one space between its words."""
    return " ".join(text.split())


def list_request_texts(messages: Sequence[dict[str, Any]], tools: Any, schema: Any) -> list[str]:
    """Returns the texts that may be prompts: instructions, user messages and descriptions."""
    contents = [m["content"] for m in messages if m["role"] not in ("assistant", "tool")]
    return [text for text in (*contents, *_iterate_descriptions([tools, schema])) if text]


def _iterate_descriptions(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        if isinstance(description := value.get("description"), str):
            yield description
        value = list(value.values())
    if isinstance(value, list):
        for item in value:
            yield from _iterate_descriptions(item)
