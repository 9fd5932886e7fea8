"""Everything that happens in a run is an event: a JSON object with a `kind`."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict

Json = dict[str, Any]


class Plan(TypedDict):
    strategy: str
    metric: str
    own_metric: bool  # whether it is the user's function, on a scale of its own
    student: str
    teacher: str
    goal: str
    current: str | None  # the baseline model, in a model migration
    current_calls: int
    margin: float | None  # of a non-inferiority test
    rows_for_margin: int | None  # the minimum test size for that margin
    inputs: Sequence[str]
    target: str | None
    rows: dict[str, int]  # by split
    rows_to_label: NotRequired[int]  # by the teacher, before the search
    budget: str
    default_budget: bool
    student_calls: int
    test_calls: int
    most_teacher_calls: int
    estimated_tokens: int
    estimated_cost: float | None
    detectable_gain: float | None
    earlier_test_uses: int  # of these test rows, in this project
    alpha: float  # the two-sided significance level of this use


class PlanEvent(Plan):
    kind: Literal["plan"]
    run: str
    test_seen: bool


class RevisedPlanEvent(Plan):
    """The plan, re-estimated from the cost of the first responses."""

    kind: Literal["revised_plan"]


class ScoringEvent(TypedDict):
    kind: Literal["scoring"]
    rows: int
    student_calls: int
    metric: str
    own_metric: bool
    inputs: Sequence[str]
    target: str | None


class BaselineEvent(TypedDict):
    kind: Literal["baseline"]
    score: float
    rows: int
    calls: int


class TracesEvent(TypedDict):
    kind: Literal["traces"]
    prompt: str
    traces: Sequence[Mapping[str, Any]]


class Case(TypedDict):
    row: int  # its number in the file
    input: str
    reply: str
    target: str


UnfixableCause = Literal["retrieval", "label", "ambiguous"]


class UnfixableCase(Case):
    cause: UnfixableCause
    reason: str


class UnfixableEvent(TypedDict):
    """The training errors that no prompt can fix. It supersedes earlier events."""

    kind: Literal["unfixable"]
    rows: list[UnfixableCase]


class SliceEvidence(TypedDict):
    rule: str
    n: int
    errors: int
    error_rate: float
    clauses: Sequence[str]
    path: list[tuple[int, int]]  # rows and errors, from all examples down to the slice
    wrong: list[Case]
    right: list[Case]
    right_from: str  # the rule of the region that the successes come from


class SliceEvent(SliceEvidence):
    kind: Literal["slice"]
    id: str
    prompt: str


class LabelIssueRecord(TypedDict):
    row: int  # its number in the file
    inputs: Json
    label: str
    proposed: str
    reason: str


class SuspectLabelsEvent(TypedDict):
    """Probable label issues in training, most probable first. It supersedes earlier events."""

    kind: Literal["suspect_labels"]
    rows: list[LabelIssueRecord]


class EditNote(TypedDict):
    change: str
    reason: str
    slice: str | None


class Rationale(TypedDict, total=False):
    """Why a candidate was proposed. A patch also explains each of its edits."""

    reason: str
    slice: str
    edits: list[EditNote]


class CandidateEvent(Rationale):
    kind: Literal["candidate"]
    id: str
    origin: str
    parents: list[str]
    change: str
    prompt: Mapping[str, Any]


class ComparisonSummary(TypedDict, total=False):
    """A candidate against another prompt, on the same rows."""

    before: float
    after: float
    rows: int
    fixed: list[int]
    broken: list[int]
    tokens_per_call: int
    unweighted: dict[str, float]  # `before` and `after` without a race's row weights


class Rival(TypedDict):
    """The candidate that was preferred, with its score on the same rows."""

    id: str
    score: float


class DecisionEvent(ComparisonSummary):
    kind: Literal["decision"]
    id: str
    accepted: bool
    why: str
    against: str
    calls: int
    split: NotRequired[Literal["train"]]  # if the scores are not from validation
    rival: NotRequired[Rival]
    rejection: NotRequired[str]  # the kind of rejection, such as no_gain


class LeadEvent(ComparisonSummary):
    """A candidate won a race on training examples, and is the new incumbent."""

    kind: Literal["lead"]
    id: str
    against: str
    calls: int


class TextEvent(TypedDict):
    kind: Literal["task", "warning"]
    text: str


class PopulationEvent(TypedDict):
    kind: Literal["population"]
    size: int
    epochs: int
    rows: int


class FitnessEvent(TypedDict):
    kind: Literal["fitness"]
    id: str
    score: float


class MemoryEvent(TypedDict):
    kind: Literal["memory"]
    text: str
    hints: Sequence[str]


class EpochEvent(TypedDict):
    kind: Literal["epoch"]
    number: int
    members: list[str]
    elite: str


class ReferenceEvent(TypedDict):
    kind: Literal["diagnostic_reference"]
    example: int
    scores: dict[str, float]


class RubricEvent(TypedDict):
    """The teacher has drafted a judge's dimensions from people's comments."""

    kind: Literal["rubric"]
    rubric: Json


class PolicyQuestion(TypedDict):
    question: str
    rows: list[int]  # those that its answer would settle, by their numbers in the file


class LabelsEvent(TypedDict):
    """The teacher has labelled the rows that had no target."""

    kind: Literal["labels"]
    labeled: int
    disagreements: int  # rows on which independent labellings differed
    skipped: int  # rows that got no usable label
    questions: list[PolicyQuestion]


class StoppedEvent(TypedDict):
    kind: Literal["stopped"]
    calls: int


class TestingEvent(TypedDict):
    kind: Literal["testing"]
    best: str
    rows: int


class ResultEvent(TypedDict):
    kind: Literal["result"]
    verdict: str
    shipped: str
    next: str  # the decision, `why` and `advice` as one text
    why: str
    advice: str
    needs_larger_budget: bool  # whether resuming with a larger budget is the next step
    test: Json
    usage: Json
    prompt: Json  # the one that ships
    candidate: Json
    original: Json
    winner: str
    estimate: NotRequired[float | None]  # the search's unbiased estimate of the winner's score
    unreviewed: NotRequired[Json]  # the fields that a review has replaced
    finalists: list[Json]
    dropped: list[Json]
    slices: list[Json]
    run: str


class EndEvent(TypedDict):
    """The last event of a run, once its report is written or it has failed. It is not recorded."""

    kind: Literal["end"]
    run: str  # empty after a failure
    error: str | None


class ProgressEvent(TypedDict):
    kind: Literal["progress"]
    calls: dict[str, int]  # by role
    dollars: float
    step: NotRequired[str]  # work that calls no model, and can take seconds on large data


Event = (
    PlanEvent
    | RevisedPlanEvent
    | ScoringEvent
    | BaselineEvent
    | TracesEvent
    | SliceEvent
    | SuspectLabelsEvent
    | UnfixableEvent
    | CandidateEvent
    | DecisionEvent
    | LeadEvent
    | TextEvent
    | PopulationEvent
    | FitnessEvent
    | MemoryEvent
    | EpochEvent
    | ReferenceEvent
    | RubricEvent
    | LabelsEvent
    | StoppedEvent
    | TestingEvent
    | ResultEvent
    | EndEvent
    | ProgressEvent
)
AnyEvent = Mapping[str, Any]  # as it is read back, perhaps from an earlier release's record
Listener = Callable[[Event], object]


class EventEmitter:
    """Sends each event to its listeners, in order."""

    def __init__(self, *listeners: Listener | None) -> None:
        self.listeners = [listener for listener in listeners if listener]

    def emit(self, event: Event) -> None:
        """Calls each listener with `event`."""
        for listener in self.listeners:
            listener(event)

    def emit_step(self, text: str) -> None:
        """Emits `text` as a progress event, for work that precedes the first model call."""
        self.emit({"kind": "progress", "calls": {}, "dollars": 0, "step": text})

    def warn(self, text: str) -> None:
        """Emits `text` as a warning event."""
        self.emit({"kind": "warning", "text": text})
