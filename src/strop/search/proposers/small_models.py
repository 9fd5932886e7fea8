"""Changes for small models: one-sentence repairs, a format instruction, and other layouts."""

from strop.base.text import count_tokens
from strop.candidates.prompt import MAX_SHORT_PROMPT_TOKENS, Prompt
from strop.objectives.search_policy import Operator, Rejection
from strop.search.answer_format import add_format_instruction
from strop.search.context import Search
from strop.search.demos import add_demos
from strop.search.diagnosis import Diagnosis
from strop.search.proposers.demonstrations import sample_demos
from strop.search.teacher.repair import propose_repairs

MAX_REPAIRS_PER_ROUND = 2
MAX_FAILED_REPAIRS = 4  # in all, and two more for each repair that became the incumbent
REMINDER_DEMO_COUNT = 3  # or one for each label; few, since each repeats the reminder


async def propose_small_model_edits(search: Search, diagnosis: Diagnosis) -> list[Prompt]:
    """Returns the admitted variants of the prompt of `diagnosis`."""
    incumbent, candidates = diagnosis.prompt, []
    if not search.is_operator_enabled(Operator.SMALL_MODEL_EDITS, incumbent):
        return []
    if search.teacher.is_small and incumbent.editable:
        candidates = await _propose_effective_repairs(search, diagnosis)
    # Demonstrations already show the output format, and their layout has already won.
    if incumbent.demos:
        return candidates
    formatted = add_format_instruction(search, incumbent, diagnosis.traces)
    variants = [("answer form", "This is the form that the targets take.", formatted)]
    if search.settings.allow_layout_changes and not incumbent.stages:
        reason = "A small model heeds most what it read last."
        variants.append(("layout", reason, await _move_instructions_after_input(search, incumbent)))
    return candidates + [
        prompt
        for origin, reason, prompt in variants
        if search.propose(prompt, origin, [incumbent], reason=reason)
    ]


async def _propose_effective_repairs(search: Search, diagnosis: Diagnosis) -> list[Prompt]:
    """Returns the small teacher's sentences that fix an error of their slice.

    Most fix none, which a few rollouts show. A race takes many more.
    """
    history, incumbent, candidates = search.history, diagnosis.prompt, []
    win_count = len(history.repair_ids & history.incumbent_ids)
    if len(history.repair_ids) - win_count >= MAX_FAILED_REPAIRS + 2 * win_count:
        return []
    for evidence in diagnosis.slices[:MAX_REPAIRS_PER_ROUND]:
        for candidate in await propose_repairs(search, incumbent, [evidence]):
            history.repair_ids.add(candidate.id)
            errors = [trace.example for trace in evidence.errors]
            [comparison] = await search.compare_candidates(incumbent, [candidate], errors)
            if comparison.fixed:
                candidates.append(candidate)
            else:
                history.record_race_loss(comparison, Rejection.NO_GAIN)
    return candidates


async def _move_instructions_after_input(search: Search, incumbent: Prompt) -> Prompt:
    """Repeats a short original's instructions after the input, and moves longer ones there."""
    original = search.original.apply_layout("system")
    instructions = [
        section.body.strip()
        for section in original.editable
        if section in original.sections and not original.contains_input(section)
    ]
    is_repeatable = 0 < count_tokens(" ".join(instructions)) <= MAX_SHORT_PROMPT_TOKENS
    if (
        not (original.is_short_prompt and is_repeatable)
        or incumbent.sections[-1].name == "reminder"
    ):
        return incumbent.apply_layout("after")
    prompt = incumbent.apply_layout("system").append_reminder(" ".join(instructions))
    demo_count = max(REMINDER_DEMO_COUNT, len(search.task.labels)) * search.settings.allow_demos
    demos = await sample_demos(search, incumbent, search.train, demo_count)
    return add_demos(search, prompt, demos)
