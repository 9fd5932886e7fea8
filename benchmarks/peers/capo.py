"""CAPO from promptolution: a population of four, raced in blocks of ten rows."""

import random
from typing import Any

import numpy as np
import pandas as pd
from promptolution.llms.base_llm import BaseLLM
from promptolution.optimizers import CAPO
from promptolution.predictors.base_predictor import BasePredictor
from promptolution.tasks.reward_tasks import RewardTask
from promptolution.utils.callbacks import BaseCallback
from promptolution.utils.prompt_creation import create_prompt_variation
from promptolution.utils.templates import DEFAULT_SYS_PROMPT

from benchmarks.harness.trial import Messages, RenderMessages, Trial
from strop.datasets.examples import Example, infer_labels

POPULATION_SIZE, BLOCK_SIZE = 4, 10


def build_messages(text: str, system: str = DEFAULT_SYS_PROMPT) -> Messages:
    return [{"role": "system", "content": system}, {"role": "user", "content": text}]


class Model(BaseLLM):
    def __init__(self, complete_chats: Any) -> None:
        super().__init__()
        self.complete_chats, self.call_count = complete_chats, 0

    def _get_response(self, prompts: list[str], system_prompts: list[str]) -> list[str]:
        self.call_count += len(prompts)
        return self.complete_chats(list(map(build_messages, prompts, system_prompts, strict=True)))


class IdentityPredictor(BasePredictor):
    def _extract_preds(self, preds: list[str]) -> list[str]:
        return preds


class CallBudgetCallback(BaseCallback):
    def __init__(self, student: Model, max_calls: int) -> None:
        self.student, self.max_calls = student, max_calls

    def on_step_end(self, optimizer: Any) -> bool:
        return self.student.call_count < self.max_calls


def run_search(trial: Trial) -> RenderMessages:
    random.seed(trial.seed)
    np.random.seed(trial.seed)  # noqa: NPY002  (promptolution draws from the global generator)
    splits, instruction = trial.task.splits, trial.task.instruction

    def render_input(example: Example) -> str:
        return trial.initial_prompt.apply_layout("system").messages(example.row)[-1]["content"]

    def build_frame(examples: list[Example]) -> pd.DataFrame:
        return pd.DataFrame([{"x": render_input(e), "y": e.target, "example": e} for e in examples])

    student, teacher = Model(trial.call_student), Model(trial.call_teacher)
    task = RewardTask(
        build_frame(splits.val),
        trial.score_output,
        y_column="y",
        reward_columns=["example"],
        task_description=instruction,
        n_subsamples=BLOCK_SIZE,
        eval_strategy="sequential_block",
        seed=trial.seed,
    )
    variations = create_prompt_variation([instruction] * (POPULATION_SIZE - 1), teacher)
    best = CAPO(
        IdentityPredictor(student),
        task,
        teacher,
        [instruction, *variations],
        upper_shots=min(10, max(5, len(infer_labels(splits.train)))),
        create_fs_reasoning=False,  # the outputs are too short for reasoning
        df_few_shots=build_frame(splits.train),
        callbacks=[
            CallBudgetCallback(student, trial.call_budget - 2 * POPULATION_SIZE * BLOCK_SIZE)
        ],
    ).optimize(n_steps=20)[0]
    return lambda example: build_messages(f"{best}\n{render_input(example)}")
