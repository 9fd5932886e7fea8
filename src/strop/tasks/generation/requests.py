"""The requests for a plan of the inputs, and for a batch of inputs."""

import itertools
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from strop.base.json_extraction import find_first_json_object
from strop.base.text import to_text
from strop.models.model import build_object_schema
from strop.search.teacher.requests import RenderedText
from strop.tasks.labeling.requests import build_list_schema, iterate_objects

MAX_QUESTIONS = 3
_TEXT_LIST_SCHEMA = {"type": "array", "items": {"type": "string"}}


@dataclass(frozen=True)
class InputPlan:
    dimensions: Mapping[str, Sequence[str]] = field(default_factory=dict)  # values by name
    boundaries: Sequence[str] = ()  # kinds of input, the most likely to fail first
    questions: Sequence[str] = ()  # about rules that may be mistakes

    def iterate_specifications(self, rng: random.Random) -> Iterator[str]:
        """Yields descriptions of inputs without end. Every second one is on a boundary.

        Each value of a dimension occurs once before any recurs, in an order that `rng` draws.
        """
        values = {
            name: _cycle_shuffled_items(items, rng) for name, items in self.dimensions.items()
        }
        # The first quarter of the boundaries is the most likely to fail, and counts three times.
        first_boundaries = self.boundaries[: 1 + len(self.boundaries) // 4]
        boundaries = itertools.cycle([*first_boundaries, *self.boundaries, *first_boundaries])
        while True:
            attributes = (f"{name}: {next(iterator)}" for name, iterator in values.items())
            yield "; ".join(attributes) or "a typical input, unlike the others"
            if boundary := next(boundaries, None):
                yield boundary


@dataclass(frozen=True)
class InputPlanRequest:
    message: RenderedText
    max_output_tokens: int = 2500

    @property
    def schema(self) -> dict[str, Any]:
        dimensions = build_list_schema({"name": {"type": "string"}, "values": _TEXT_LIST_SCHEMA})
        lists = dict.fromkeys(("boundaries", "questions"), _TEXT_LIST_SCHEMA)
        return build_object_schema({"dimensions": dimensions, **lists})

    def parse_response(self, text: str) -> InputPlan | None:
        """Returns the plan in `text`, or None if it has no dimension and no boundary."""
        fields = find_first_json_object(text) or {}
        dimensions = {
            to_text(item.get("name")): values
            for item in iterate_objects(text, "dimensions")
            if (values := _parse_lines(item.get("values")))
        }
        boundaries = _parse_lines(fields.get("boundaries"))
        questions = _parse_lines(fields.get("questions"))[:MAX_QUESTIONS]
        return InputPlan(dimensions, boundaries, questions) if dimensions or boundaries else None


@dataclass(frozen=True)
class InputBatchRequest:
    message: RenderedText
    input_names: Sequence[str]
    max_output_tokens: int

    @property
    def schema(self) -> dict[str, Any]:
        cases = build_list_schema({name: {"type": "string"} for name in self.input_names})
        return build_object_schema({"cases": cases})

    def parse_response(self, text: str) -> list[dict[str, str]] | None:
        """Returns the inputs of each complete case in `text`, or None if there is none."""
        cases = (
            {name: to_text(item.get(name)).strip() for name in self.input_names}
            for item in iterate_objects(text, "cases")
            if item.keys() >= set(self.input_names)
        )
        return [case for case in cases if any(case.values())] or None


def _parse_lines(value: Any) -> list[str]:
    items = value if isinstance(value, list) else ()
    return [line for item in items if (line := " ".join(to_text(item).split()))]


def _cycle_shuffled_items(items: Sequence[str], rng: random.Random) -> Iterator[str]:
    while True:
        yield from rng.sample(items, len(items))
