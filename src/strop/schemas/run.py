"""The files of a run directory, and the project's holdout ledger."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

from strop.base.events import Plan
from strop.schemas.prompt import StoredPrompt

RUN_FORMAT = 2
LEDGER_FORMAT = 1


class StoredColumns(TypedDict):
    inputs: Sequence[str]
    target: str | None
    group: str | None
    references: Sequence[str]
    feedback: str | None


class StoredFile(TypedDict):
    """A prompt, tools or schema file. A trust marker hashes the record, so it is never migrated."""

    path: str
    name: str  # within its repository
    key: str
    sha256: str
    relative_path: NotRequired[str]  # from the repository in which the run started
    nonce: NotRequired[str]
    settings: NotRequired[dict[str, Any]]  # the model and the parameters that were scored
    stage: NotRequired[str]  # this and the next two are set if the file is one stage
    syntax: NotRequired[str]
    opaque: NotRequired[bool]  # whether the application renders its text


class Segment(TypedDict):
    """One budget's search and test. A finished run that gets a larger budget adds a segment."""

    budget: int | str | None
    plan: Plan
    events_from: int  # the offset of its first event in events.jsonl
    drawn: NotRequired[Sequence[str]]  # the splits that no --val or --test file supplied
    start: NotRequired[StoredPrompt]  # the previous segment's winner
    accepted_cost: NotRequired[float | None]
    labeling: NotRequired[dict[str, Any]]  # the event and the spending of the teacher's labels
    revised: NotRequired[bool]
    no_images: NotRequired[str | None]  # the teacher's error on receiving an image
    paused: NotRequired[bool]
    stopped: NotRequired[bool]
    finished: NotRequired[bool]
    winner: NotRequired[StoredPrompt]
    note_versions: NotRequired[Sequence[Sequence[str]]]  # if a resume added notes; oldest first


class StoredEdit(TypedDict):
    change: str
    rejection_reason: str | None  # None if the change is in the shipped prompt


class StoredLineage(TypedDict):
    """What a run inherits through --from, from that run and from those that it continued."""

    run: str
    edits: Sequence[StoredEdit]  # oldest first
    prompt_ids: Sequence[str]  # of their baselines
    test_keys: Sequence[str]  # the example keys of their test splits
    is_applied: bool  # whether this run's baseline is what its prompt file held


class Manifest(TypedDict):
    """run.json."""

    format: int
    id: str
    options: dict[str, Any]
    functions: Sequence[str]  # the options that held Python objects
    headers: dict[str, Sequence[str]]  # header names by option; values are never stored
    files: dict[str, str]  # the SHA-256 of each data file, by path
    columns: StoredColumns
    prompt: StoredPrompt
    source: StoredFile | None  # the first prompt file
    other_sources: Sequence[StoredFile]
    tools_source: StoredFile | None
    schema_source: StoredFile | None
    default_temperature: float | None
    judge: dict[str, Any] | None
    warnings: Sequence[str]
    legs: list[Segment]
    lineage: StoredLineage | None


class StoredExample(TypedDict):
    """A line of examples.jsonl."""

    split: Literal["train", "val", "test"]
    id: int
    number: int
    row: dict[str, Any]
    target: str
    text: str
    group: int


class StoredLedger(TypedDict):
    """.strop/holdout.json."""

    format: int
    pools: dict[str, Literal["train", "val", "test"]]
    signatures: dict[str, str]
    uses: dict[str, list[str]]
    optimized_texts: list[str]
    run_ids: list[str]
