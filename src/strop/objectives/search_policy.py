"""The part of an objective that guides each step of a search."""

from abc import ABC, abstractmethod
from enum import Enum, StrEnum, auto
from typing import ClassVar

from strop.candidates.prompt import Prompt
from strop.objectives.paired_traces import PairedTraces


class Operator(Enum):
    """A kind of change that a policy may enable, in addition to the teacher's in-place edits."""

    ABLATION = auto()
    DEMONSTRATIONS = auto()
    SMALL_MODEL_EDITS = auto()
    LABEL_LIST = auto()
    SECTION_REWRITE = auto()  # of a prompt of any length
    EXAMPLE_TURN_DELETION = auto()


class Rejection(StrEnum):
    """Why a candidate may not replace the incumbent. The teacher reads the values."""

    NO_GAIN = "no gain"
    NO_SAVING = "no saving"
    EXCESSIVE_LOSS = "too large a loss"
    SYSTEM_MESSAGE_REMOVED = "it drops the system message for no proven gain"


class SearchPolicy(ABC):
    patch_template: ClassVar[str]  # the teacher's request for a patch
    operators: ClassVar[frozenset[Operator]]
    min_improvement: ClassVar[float]  # the progress that a round must exceed to count
    is_error_driven: ClassVar[bool]  # whether a round needs errors of the incumbent to work from
    compares_with_original: ClassVar[bool]  # whether it reads `PairedTraces.original_traces`
    breaks_ties_on_training: ClassVar[bool]  # whether a training gain decides a validation tie

    @abstractmethod
    def compute_progress(self, traces: PairedTraces) -> float:
        """Returns how far the candidate of `traces` improves on the incumbent."""

    @abstractmethod
    def find_rejection(
        self, traces: PairedTraces, *, prefer_shorter: bool, tolerate_noise: bool
    ) -> Rejection | None:
        """Returns why the candidate of `traces` may not replace the incumbent, or None.

        With `prefer_shorter`, a shorter candidate wins a tie. With `tolerate_noise`, a candidate
        that fixes examples may be behind by one standard error.
        """

    @abstractmethod
    def get_race_budget(self, round_size: int, candidate_count: int) -> int:
        """Returns the rollouts for a race of `candidate_count` prompts, given `round_size`."""

    def has_excessive_loss(self, traces: PairedTraces) -> bool:
        """Whether the candidate of `traces` ranks last, whatever its progress."""
        return False

    def is_intermediate_step(self, parent: Prompt, candidate: Prompt) -> bool:
        """Whether `candidate` may be tried while it still violates a constraint on its text."""
        return False
