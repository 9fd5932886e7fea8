"""The columns that record who wrote each row's input and its label."""

from collections.abc import Mapping
from typing import Any

LABEL_SOURCE, INPUT_SOURCE = "label_source", "input_source"
LABEL_DISAGREEMENT = "label_disagreement"  # the label that another labelling gave the row
PROVENANCE_COLUMNS = (LABEL_SOURCE, INPUT_SOURCE, LABEL_DISAGREEMENT)

HUMAN, MODEL = "human", "model"  # the values of LABEL_SOURCE
REAL, GENERATED = "real", "generated"  # the values of INPUT_SOURCE

# Other tools write these too. Any other value, such as an annotator's name, means a person.
_MODEL_SOURCES = frozenset({MODEL, GENERATED, "synthetic", "llm", "teacher"})


def has_model_label(row: Mapping[str, Any]) -> bool:
    """Returns whether `row` declares that a model wrote its target."""
    return _is_model_source(row.get(LABEL_SOURCE))


def has_generated_input(row: Mapping[str, Any]) -> bool:
    """Returns whether `row` declares that a model wrote its inputs."""
    return _is_model_source(row.get(INPUT_SOURCE))


def _is_model_source(cell: Any) -> bool:
    return isinstance(cell, str) and cell.strip().casefold() in _MODEL_SOURCES
