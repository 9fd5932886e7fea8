"""Contrastive Reflection, Algorithm 1."""

from strop.datasets.examples import Example
from strop.evaluation.trace import Trace
from strop.search.context import Search
from strop.search.diagnosis import diagnose_prompt
from strop.search.teacher.repair import propose_repairs
from strop.slices.evidence import Evidence

DEFAULT_ITERATIONS = 10
MAX_ATTEMPTS = 6  # edits per iteration


async def run_contrastive_reflection(search: Search, max_attempts: int = MAX_ATTEMPTS) -> None:
    """Repairs the best prompt of `search`, until `max_attempts` consecutive edits are rejected."""
    iteration_count = search.settings.rounds or DEFAULT_ITERATIONS
    examples = _select_training_examples(search, iteration_count, max_attempts)
    for _ in range(iteration_count):
        required_rollouts = search.count_required_rollouts([search.best], examples)
        if search.remaining < required_rollouts + len(search.val):
            return
        [traces] = await search.evaluate([search.best], examples)
        if not await _repair_worst_slice(search, traces, max_attempts):
            return


async def _repair_worst_slice(search: Search, traces: list[Trace], max_attempts: int) -> bool:
    """Tries an edit for each slice, worst first, and returns whether validation accepted one."""
    slices: list[Evidence] = []
    for _ in range(max_attempts):
        # With fewer slices than attempts, the slices repeat with new examples.
        if search.remaining < len(search.val):
            return False
        if not slices:
            slices = (await diagnose_prompt(search, search.best, traces, find_causes=True)).slices
        if not slices:
            return False
        candidates = await propose_repairs(search, search.best, [slices.pop(0)])
        if candidates and await search.gate(candidates, prefer_shorter=False):
            return True
    return False


def _select_training_examples(
    search: Search, iteration_count: int, max_attempts: int
) -> list[Example]:
    """Divides the rollouts that validation leaves among up to four iterations."""
    validation_count = max_attempts if iteration_count == 1 else 1
    available_rollouts = search.remaining - validation_count * len(search.val)
    return search.train[: max(search.remaining // 4, available_rollouts // min(iteration_count, 4))]
