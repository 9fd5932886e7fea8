"""Asks the teacher which dimensions of an output explain human ratings."""

import functools
import itertools
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Any

from strop.base.json_extraction import find_first_json_object
from strop.base.private_values import mask_private_values
from strop.base.text import normalize_text, to_text, truncate_middle
from strop.candidates.guards.identifiers import IdentifierIndex
from strop.candidates.guards.quotes import MAX_SCANNED_CHARS, QuoteIndex
from strop.chat.images import count_tokens_with_images
from strop.chat.messages import format_cell
from strop.datasets.columns import Columns
from strop.datasets.examples import Example
from strop.evaluation.judges.rubric import Dimension
from strop.models.model import build_object_schema
from strop.search.coverage import order_by_coverage
from strop.search.teacher.requests import RenderedText, render_template

MAX_DIMENSIONS = 3  # each costs tokens in every call of the judge
SCALE = (1, 3)
MIN_EXAMPLES = 12  # long examples are truncated so that this many fit


@dataclass
class RubricRequest:
    examples: Sequence[Example]
    columns: Columns
    description: str | None
    context_token_budget: int
    reserved_names: Collection[str]  # which a dimension cannot have
    max_output_tokens: int = 500

    @functools.cached_property
    def message(self) -> RenderedText:
        """Examples with a comment come first, and ratings alternate."""
        examples = order_by_coverage(self.examples, by_label=True)
        ordered = sorted(examples, key=lambda example: not self._get_comment(example))
        texts = list(map(self._format_example, ordered))
        totals = itertools.accumulate(map(count_tokens_with_images, texts))
        count = max(1, sum(total <= self.context_token_budget for total in totals))
        return render_template(
            "rubric",
            examples=texts[:count],
            description=self.description,
            max_dimensions=MAX_DIMENSIONS,
            scale=SCALE,
        )

    @property
    def schema(self) -> dict[str, Any]:
        item = build_object_schema({"name": {"type": "string"}, "description": {"type": "string"}})
        return build_object_schema({"dimensions": {"type": "array", "items": item}})

    def parse_response(self, text: str) -> list[Dimension] | None:
        """Returns the dimensions in `text`, each as one line without template syntax, or None."""
        items = (find_first_json_object(text) or {}).get("dimensions")
        dimensions: dict[str, Dimension] = {}
        for item in items if isinstance(items, list) else ():
            fields = item if isinstance(item, dict) else {}
            words = re.findall(r"[^\W_]+", normalize_text(to_text(fields.get("name"))))[:4]
            name = "_".join(words) + "_quality" * (" ".join(words) in self.reserved_names)
            line = " ".join(to_text(fields.get("description")).split())
            description = mask_private_values(re.sub(r"[{}$#<>]", "", line))
            if name and description and not self._contains_data(f"{name}\n{description}"):
                dimensions.setdefault(name, Dimension(name, SCALE, description))
        return list(dimensions.values())[:MAX_DIMENSIONS] or None

    def _contains_data(self, text: str) -> bool:
        """Whether `text` quotes an input, or shares an identifier with an input or a comment."""
        public_text = self.description or ""
        documents = (
            truncate_middle(f"{example.text}\n{self._get_comment(example)}", MAX_SCANNED_CHARS)
            for example in self.examples
        )
        inputs = [example.text for example in self.examples]
        quote = QuoteIndex(inputs, public_text).find_first_quote(text)
        return bool(quote or IdentifierIndex(documents, public_text).find_identifiers(text))

    def _get_comment(self, example: Example) -> str:
        return to_text(example.row.get(self.columns.feedback or "")).strip()

    def _format_example(self, example: Example) -> str:
        cells = {name: format_cell(example.row[name]) for name in self.columns.inputs}
        cells |= {"Their rating": example.target, "Their comment": self._get_comment(example)}
        max_chars = 4 * self.context_token_budget // MIN_EXAMPLES // len(self.columns.inputs)
        return "\n".join(
            f"{name}: {truncate_middle(cell, max_chars)}" for name, cell in cells.items() if cell
        )
