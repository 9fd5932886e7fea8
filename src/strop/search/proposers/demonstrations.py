"""Proposes sets of demonstrations: synthetic ones, or training examples under `allow_row_demos`."""

import itertools

from strop.candidates.parts import Demo
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.objectives.search_policy import Operator
from strop.search.context import Search
from strop.search.coverage import order_by_coverage
from strop.search.demos import add_demos, iter_reference_demos, prepare_demo_layout
from strop.search.diagnosis import Diagnosis
from strop.search.teacher.demo_generation import get_shippable_demos

MIN_SET_SIZE = 6  # demonstrations, or one for each label if that is more
MAX_MANY_DEMOS, MAX_MANY_DEMO_TOKENS = 200, 8000


async def propose_demonstrations(search: Search, diagnosis: Diagnosis) -> list[Prompt]:
    """Returns the prompt of `diagnosis` with dissimilar sets, as the best is hard to predict."""
    incumbent, set_size = diagnosis.prompt, max(MIN_SET_SIZE, len(search.task.labels))
    is_enabled = search.is_operator_enabled(Operator.DEMONSTRATIONS, incumbent)
    if not (is_enabled and search.settings.allow_demos):
        return []
    base = prepare_demo_layout(search, incumbent).replace_demos(())
    if not any(stage.supports_demos for stage in base.by_stage.values()):
        return []
    uses_rows = search.settings.allow_row_demos
    covering_demos = await sample_demos(search, incumbent, search.train, 2 * set_size)
    noun = "rows" if uses_rows else "synthetic examples"
    reason = f"{noun.capitalize()} that cover the labels."
    candidates = {reason: add_demos(search, base, covering_demos)}
    if incumbent.demos:
        failed_examples = [trace.example for trace in diagnosis.errors[:MIN_SET_SIZE]]
        seeds = list(iter_reference_demos(search, incumbent, failed_examples))
        reason = "Adds rows that went wrong." if uses_rows else "Adds examples like the errors."
        candidates[reason] = add_demos(search, incumbent, await get_shippable_demos(search, seeds))
    elif uses_rows:
        by_length = sorted(search.train, key=lambda example: len(example.text))
        for reason, examples, count in (
            ("Many short rows.", by_length[: len(by_length) // 2 + 1], 3 * set_size),
            ("A few rows.", search.train, set_size),
        ):
            demos = await sample_demos(search, incumbent, examples, count)
            candidates[reason] = add_demos(search, base, demos)
    elif len(covering_demos) > (count := set_size * len(base.by_stage)):
        candidates[f"A few {noun}."] = add_demos(search, base, covering_demos[:count])
    return [
        prompt
        for reason, prompt in candidates.items()
        if prompt.demos and search.propose(prompt, "demonstrations", [incumbent], reason=reason)
    ]


async def propose_many_demonstrations(search: Search, incumbent: Prompt) -> Prompt | None:
    """Returns `incumbent` with as many training examples as fit, or None if it takes none."""
    demos = await sample_demos(search, incumbent, search.train, MAX_MANY_DEMOS)
    base = prepare_demo_layout(search, incumbent)
    prompt = add_demos(search, base, demos, MAX_MANY_DEMO_TOKENS)
    if len(prompt.demos) <= len(incumbent.demos):
        return None
    return search.propose(prompt, "demonstrations", [incumbent], reason="As many rows as fit.")


async def sample_demos(
    search: Search, incumbent: Prompt, examples: list[Example], count: int
) -> list[Demo]:
    """Returns up to `count` demonstrations per stage of `incumbent`, seeded by `examples`."""
    examples = search.label_issues.filter_verified_examples(examples)
    shuffled = search.rng.sample(examples, len(examples))
    ordered = order_by_coverage(shuffled, by_label=bool(search.task.labels))
    seeds = iter_reference_demos(search, incumbent, ordered)
    if search.settings.allow_row_demos:
        seeds = (seed for seed in seeds if not search.guards.check_demo(seed))
    sampled_seeds = list(itertools.islice(seeds, count * len(incumbent.by_stage)))
    return await get_shippable_demos(search, sampled_seeds)
