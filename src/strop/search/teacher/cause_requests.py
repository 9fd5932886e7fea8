"""The requests that name the causes of errors, annotate traces with them, and triage errors."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, get_args

from strop.base.events import UnfixableCause
from strop.base.json_extraction import find_first_json_object
from strop.base.text import normalize_text, parse_number, truncate_middle
from strop.evaluation.trace import Trace
from strop.models.model import build_object_schema
from strop.search.teacher.requests import RenderedText, render_template
from strop.slices.causes import NamedFeature, Triage
from strop.slices.features import Feature

MAX_ATTRIBUTES, MAX_FAILURE_MODES = 6, 3
MAX_NAME_CHARS, MAX_SENTENCE_CHARS = 120, 400
OUTPUT_TOKENS_PER_FEATURE, OUTPUT_TOKENS_PER_ANNOTATION, OUTPUT_TOKENS_PER_TRIAGE = 100, 25, 60
UNFIXABLE_CAUSES: tuple[UnfixableCause, ...] = get_args(UnfixableCause)

_INTEGER, _STRING = {"type": "integer"}, {"type": "string"}


@dataclass(frozen=True)
class Batch:
    """The `traces` of one request, and each as text with its number from 1."""

    traces: list[Trace]
    rows: list[str]


@dataclass(frozen=True)
class NamingRequest:
    batch: Batch
    prompt: str
    description: str | None
    known_names: Sequence[str]
    max_output_tokens = OUTPUT_TOKENS_PER_FEATURE * (MAX_ATTRIBUTES + MAX_FAILURE_MODES)

    @property
    def message(self) -> RenderedText:
        return render_template(
            "name_causes",
            prompt=self.prompt,
            description=self.description,
            rows=self.batch.rows,
            known_names=self.known_names,
            max_attributes=MAX_ATTRIBUTES,
            max_failure_modes=MAX_FAILURE_MODES,
        )

    @property
    def schema(self) -> dict[str, Any]:
        features = _build_list_schema(name=_STRING, definition=_STRING)
        return build_object_schema({"attributes": features, "failure_modes": features})

    def parse_response(self, text: str) -> list[NamedFeature] | None:
        """Returns the features that `text` names, or None if it has neither list."""
        attributes, modes = (_parse_objects(text, key) for key in ("attributes", "failure_modes"))
        if attributes is None and modes is None:
            return None
        source_groups = frozenset(trace.example.group for trace in self.batch.traces)
        return [
            NamedFeature(
                Feature(name, is_symptom=is_symptom, is_named=True),
                _format_line(fields.get("definition"), MAX_SENTENCE_CHARS),
                source_groups,
            )
            for objects, max_count, is_symptom in (
                (attributes, MAX_ATTRIBUTES, False),
                (modes, MAX_FAILURE_MODES, True),
            )
            for fields in (objects or [])[:max_count]
            if (name := _format_line(fields.get("name"), MAX_NAME_CHARS).rstrip("."))
        ]


@dataclass(frozen=True)
class AnnotationRequest:
    batch: Batch
    features: Sequence[NamedFeature]

    @property
    def message(self) -> RenderedText:
        return render_template("annotate", features=self.features, rows=self.batch.rows)

    @property
    def schema(self) -> dict[str, Any]:
        annotations = _build_list_schema(
            row=_INTEGER, statements={"type": "array", "items": _INTEGER}
        )
        return build_object_schema({"annotations": annotations})

    @property
    def max_output_tokens(self) -> int:
        return OUTPUT_TOKENS_PER_ANNOTATION * (len(self.batch.rows) + 2)

    def parse_response(self, text: str) -> set[tuple[float | None, float | None]] | None:
        """Returns the (row number, statement number) pairs in `text`, or None if it has no list."""
        if (objects := _parse_objects(text, "annotations")) is None:
            return None
        return {
            (parse_number(fields.get("row")), parse_number(statement))
            for fields in objects
            if isinstance(fields.get("statements"), list)
            for statement in fields["statements"]
        }


@dataclass(frozen=True)
class TriageRequest:
    batch: Batch
    prompt: str
    description: str | None

    @property
    def message(self) -> RenderedText:
        return render_template(
            "triage",
            prompt=self.prompt,
            description=self.description,
            rows=self.batch.rows,
            causes=UNFIXABLE_CAUSES,
        )

    @property
    def schema(self) -> dict[str, Any]:
        cause = {**_STRING, "enum": list(UNFIXABLE_CAUSES)}
        errors = _build_list_schema(row=_INTEGER, cause=cause, reason=_STRING)
        return build_object_schema({"unfixable": errors})

    @property
    def max_output_tokens(self) -> int:
        return OUTPUT_TOKENS_PER_TRIAGE * (len(self.batch.rows) + 2)

    def parse_response(self, text: str) -> dict[float | None, Triage] | None:
        """Returns the unfixable errors in `text` by row number, or None if it has no list."""
        if (objects := _parse_objects(text, "unfixable")) is None:
            return None
        return {
            parse_number(fields.get("row")): Triage(
                cause, _format_line(fields.get("reason"), MAX_SENTENCE_CHARS)
            )
            for fields in objects
            for cause in UNFIXABLE_CAUSES
            if cause == normalize_text(str(fields.get("cause")))
        }


def _build_list_schema(**properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": build_object_schema(properties)}


def _parse_objects(text: str, key: str) -> list[dict[str, Any]] | None:
    """Returns the objects in the list at `key` of the JSON in `text`, or None if it is no list."""
    items = (find_first_json_object(text) or {}).get(key)
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else None


def _format_line(value: object, max_chars: int) -> str:
    return truncate_middle(" ".join(value.split()), max_chars) if isinstance(value, str) else ""
