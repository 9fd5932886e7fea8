"""The random few-shot baseline: successive halving over two layouts and four demonstration sets.

It calls no teacher. One set is empty, and three are random.
"""

import random

from benchmarks.harness.trial import RenderMessages, Trial
from strop.candidates.parts import Demo
from strop.datasets.examples import infer_labels


def run_search(trial: Trial) -> RenderMessages:
    rng = random.Random(trial.seed)
    train, val = trial.task.splits.train, trial.task.splits.val
    labels = infer_labels(train)

    def sample_demos() -> list[Demo]:
        rows = rng.sample(train, len(train))
        chosen = list({e.target: e for e in rows}.values())[:10] if labels else rows[:4]
        inputs = trial.initial_prompt.inputs
        get_output = trial.task.get_reference_output
        return [Demo(tuple((name, e.row[name]) for name in inputs), get_output(e)) for e in chosen]

    demo_sets = [[], sample_demos(), sample_demos(), sample_demos()]
    pool = [
        trial.initial_prompt.apply_layout(layout).replace_demos(s)
        for layout in ("system", "after")
        for s in demo_sets
    ]
    totals, scored_count = dict.fromkeys(pool, 0.0), 0
    # 8, 4 and 2 candidates on n, 2n and 4n rows cost 16n calls.
    for rows in (trial.call_budget // 16, trial.call_budget // 8, trial.call_budget // 4):
        pairs = [(prompt, example) for prompt in pool for example in val[scored_count:rows]]
        for (prompt, _), score in zip(pairs, trial.score_prompts(pairs), strict=True):
            totals[prompt] += score
        pool, scored_count = sorted(pool, key=lambda p: -totals[p])[: len(pool) // 2], rows
    return lambda example: pool[0].messages(example.row)
