"""What a search knows of its task besides the examples, and what it is allowed to change."""

from collections.abc import Callable
from dataclasses import dataclass

from strop.datasets.examples import Example
from strop.search.allowed_answers import AllowedAnswers
from strop.slices.evidence import EvidenceKind


@dataclass(frozen=True, kw_only=True)
class TaskDescription:
    description: str | None
    student: str
    max_output_tokens: int | None  # of the student
    response_schema: str  # the student's JSON schema, or "" if it has none
    scoring: str  # a description of the metric
    inputs: tuple[str, ...]
    target: str | None
    note_columns: tuple[str, ...]  # those that explain the target, such as a rater's rationale
    log_columns: tuple[str, ...]  # the note columns that comment on a logged output
    metadata_columns: tuple[str, ...]  # all other columns
    labels: list[str]  # empty unless the targets are a set of labels
    answers: AllowedAnswers
    has_images: bool
    is_target_valid_output: bool  # whether an example's target alone is a well-formed output
    is_output_format_fixed: bool  # whether the application parses the entire output
    get_reference_output: Callable[[Example], str | None]  # None if the labels do not define one


@dataclass(frozen=True, kw_only=True)
class SearchSettings:
    evidence: EvidenceKind
    rounds: int | None  # accepted edits, epochs or rounds; None for the strategy's default
    allow_demos: bool
    allow_layout_changes: bool
    allow_row_demos: bool = False  # whether a training example may ship verbatim
