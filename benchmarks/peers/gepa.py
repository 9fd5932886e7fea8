"""GEPA, with its own reflection prompt and one proposal at a time."""

from typing import Any

import gepa
from gepa.core.adapter import EvaluationBatch

from benchmarks.harness.trial import RenderMessages, Trial

MINIBATCH_SIZE = 8


class Adapter:
    propose_new_texts = None

    def __init__(self, trial: Trial) -> None:
        self.trial = trial

    def evaluate(self, batch: list, candidate: dict, capture_traces: bool = False) -> Any:
        return self.batch_evaluate([(candidate, batch)])[0]

    def batch_evaluate(self, items: list) -> list[EvaluationBatch]:
        prompts = [(self.trial.build_prompt(c["instruction"]), batch) for c, batch in items]
        chats = [prompt.messages(e.row) for prompt, batch in prompts for e in batch]
        outputs = iter(self.trial.call_student(chats))
        traces = [[(example, next(outputs)) for example in batch] for _, batch in items]
        return [
            EvaluationBatch(
                [r for _, r in part], [self.trial.score_output(r, e) for e, r in part], part
            )
            for part in traces
        ]

    def make_reflective_dataset(self, candidate: dict, batch: Any, components: list) -> dict:
        records = [
            {
                "Inputs": example.text,
                "Generated Outputs": output,
                "Feedback": f"Scored {score:.2f} of 1. The expected answer is: {example.target}",
            }
            for (example, output), score in zip(batch.trajectories, batch.scores, strict=True)
        ]
        return {"instruction": records}

    def __call__(self, text: str) -> str:
        return self.batch_complete([[{"role": "user", "content": text}]])[0]

    def batch_complete(self, chats: list) -> list[str]:
        return self.trial.call_teacher(chats)


def run_search(trial: Trial) -> RenderMessages:
    adapter = Adapter(trial)
    result = gepa.optimize(
        {"instruction": trial.task.instruction},
        trial.task.splits.train,
        trial.task.splits.val,
        adapter=adapter,
        reflection_lm=adapter,
        reflection_minibatch_size=MINIBATCH_SIZE,
        # GEPA checks its cap only between rounds, so this ends it near `trial.call_budget`.
        max_metric_calls=trial.call_budget - MINIBATCH_SIZE - len(trial.task.splits.val) // 2,
        seed=trial.seed,
    )
    best = trial.build_prompt(result.best_candidate["instruction"])
    return lambda example: best.messages(example.row)
