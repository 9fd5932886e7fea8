"""The requests for a batch of labels, and for questions about the labelling policy."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from strop.base.events import PolicyQuestion
from strop.base.json_extraction import find_first_json_object
from strop.base.text import parse_number, to_text
from strop.datasets.examples import Example
from strop.models.model import build_object_schema
from strop.search.teacher.requests import RenderedText

MAX_QUESTIONS = 5


def iterate_objects(text: str, field: str) -> Iterator[Mapping[str, Any]]:
    """Yields the objects in the list `field` of the JSON object in `text`."""
    items = (find_first_json_object(text) or {}).get(field)
    if isinstance(items, list):
        yield from (item for item in items if isinstance(item, dict))


def build_list_schema(item_properties: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the JSON schema of a list of objects with `item_properties`."""
    return {"type": "array", "items": build_object_schema(item_properties)}


@dataclass(frozen=True)
class LabelBatchRequest:
    message: RenderedText
    examples: Sequence[Example]  # in the order of presentation
    max_output_tokens: int
    normalize_label: Callable[[str], str | None]

    @property
    def schema(self) -> dict[str, Any]:
        answers = build_list_schema({"row": {"type": "integer"}, "label": {"type": "string"}})
        return build_object_schema({"conventions": {"type": "string"}, "answers": answers})

    def parse_response(self, text: str) -> dict[Example, str] | None:
        """Returns the valid labels in `text` by example, or None if there is none."""
        examples: dict[float | None, Example] = dict(enumerate(self.examples, 1))
        labels = {}
        for answer in iterate_objects(text, "answers"):
            example = examples.get(parse_number(answer.get("row")))
            if example and (label := self.normalize_label(to_text(answer.get("label")))):
                labels[example] = label
        return labels or None


@dataclass(frozen=True)
class PolicyQuestionsRequest:
    message: RenderedText
    examples: Sequence[Example]  # in the order of presentation
    max_output_tokens: int = 600

    @property
    def schema(self) -> dict[str, Any]:
        rows = {"type": "array", "items": {"type": "integer"}}
        questions = build_list_schema({"question": {"type": "string"}, "rows": rows})
        return build_object_schema({"questions": questions})

    def parse_response(self, text: str) -> list[PolicyQuestion] | None:
        """Returns the questions in `text`, with their rows' numbers in the file, or None."""
        questions: list[PolicyQuestion] = []
        for item in iterate_objects(text, "questions"):
            cited = item.get("rows")
            positions = set(map(parse_number, cited)) if isinstance(cited, list) else set()
            rows = [e.number for n, e in enumerate(self.examples, 1) if n in positions]
            if question := " ".join(to_text(item.get("question")).split()):
                questions.append({"question": question, "rows": sorted(rows)})
        return questions[:MAX_QUESTIONS] or None
