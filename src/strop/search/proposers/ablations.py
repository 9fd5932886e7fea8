"""Deletes the demonstrations, sections and sentences that do not raise the score."""

from strop.base.text import format_count
from strop.candidates.deletions import (
    Deletion,
    apply_deletions,
    list_block_deletions,
    list_sentence_deletions,
)
from strop.candidates.prompt import Prompt
from strop.objectives.search_policy import Operator
from strop.search.context import Search
from strop.search.diagnosis import Diagnosis
from strop.search.selection.racing import MIN_RUNG_SIZE, screen_candidate

MAX_SAMPLE_SIZE = 5 * MIN_RUNG_SIZE  # for a deletion of all text; a smaller one gets fewer examples
LARGE_DELETION_FRACTION = 0.3  # of the text


async def propose_ablation(search: Search, diagnosis: Diagnosis) -> list[Prompt]:
    """Returns the prompt of `diagnosis` without unnecessary blocks, or else sentences, if any."""
    incumbent = diagnosis.prompt
    if not search.is_operator_enabled(Operator.ABLATION, incumbent):
        return []
    deletions = await _find_neutral_deletions(search, diagnosis, list_block_deletions(incumbent))
    if not deletions:
        sentences = list_sentence_deletions(incumbent)
        deletions = await _find_neutral_deletions(search, diagnosis, sentences)
    reason = f"No training row that was tried needs these {format_count(len(deletions), 'part')}."
    candidate = apply_deletions(incumbent, deletions)
    return [candidate] if search.propose(candidate, "trim", [incumbent], reason=reason) else []


async def _find_neutral_deletions(
    search: Search, diagnosis: Diagnosis, deletions: list[Deletion]
) -> list[Deletion]:
    """Bisects each group of `deletions` that lowers the training score."""
    incumbent, harmful_deletions = diagnosis.prompt, search.history.harmful_deletions
    # Reserved for the race and for validation.
    reserved_rollouts = len(diagnosis.traces) + 2 * len(search.val) + MAX_SAMPLE_SIZE // 2
    accepted: list[Deletion] = []
    queue = _bisect_group([item for item in deletions if item not in harmful_deletions])
    while (
        queue
        and search.remaining > reserved_rollouts
        and search.is_operator_enabled(Operator.ABLATION, apply_deletions(incumbent, accepted))
    ):
        group = queue.pop(0)
        candidate = apply_deletions(incumbent, [*accepted, *group])
        if await _is_neutral_deletion(search, diagnosis, candidate, group):
            accepted += group
        elif len(group) == 1:
            harmful_deletions.add(group[0])
        else:
            queue += _bisect_group(group)
    return accepted


def _bisect_group(deletions: list[Deletion]) -> list[list[Deletion]]:
    middle = len(deletions) // 2
    return [half for half in (deletions[middle:], deletions[:middle]) if half]


def _count_empty_messages(prompt: Prompt) -> int:
    return sum(not message["content"].strip() for message in prompt.source_messages)


def _has_same_structure(candidate: Prompt, incumbent: Prompt) -> bool:
    """Whether no stage or system message is lost, and no message emptied."""
    return (
        {s.stage for s in candidate.sections} == {s.stage for s in incumbent.sections}
        and candidate.has_system_message == incumbent.has_system_message
        and _count_empty_messages(candidate) <= _count_empty_messages(incumbent)
    )


async def _is_neutral_deletion(
    search: Search, diagnosis: Diagnosis, candidate: Prompt, group: list[Deletion]
) -> bool:
    """Screens `candidate` on a small sample first, since most regressions show there."""
    incumbent = diagnosis.prompt
    if not _has_same_structure(candidate, incumbent):
        return False
    if search.find_rejection_reason(candidate, incumbent):
        return False
    deleted_fraction = sum(len(deletion.text) for deletion in group) / len(incumbent.text)
    sample_sizes = [MIN_RUNG_SIZE + round(deleted_fraction * (MAX_SAMPLE_SIZE - MIN_RUNG_SIZE))]
    # A large deletion gets its full sample, since the examples that it breaks test the others.
    if deleted_fraction < LARGE_DELETION_FRACTION:
        sample_sizes.insert(0, MIN_RUNG_SIZE // 2)
    for sample_size in sample_sizes:
        comparison = await screen_candidate(search, diagnosis, candidate, sample_size)
        is_conclusive = sample_size >= MIN_RUNG_SIZE or not comparison.fixed
        if is_conclusive and comparison.gain + comparison.standard_error < 0:
            return False
    return True
