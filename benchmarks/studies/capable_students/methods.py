"""Each method turns a task into a prompt: its `messages`, its `tools` and perhaps an `estimate`."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gepa
from gepa.core.adapter import EvaluationBatch

import strop
from benchmarks.harness.trial import Model
from benchmarks.studies.capable_students.tasks import Row, StudyTask

CONCURRENCY = 200
GEPA_CALL_RATIO, GEPA_MINIBATCH_SIZE, GEPA_VALIDATION_SIZE = 1.5, 16, 40
# `optimize` always ends with a test. This one is minimal, and its calls and result are not used.
PLACEHOLDER_TEST_COUNT = 8

StudyPrompt = dict[str, Any]


@dataclass(frozen=True)
class Setting:
    task: StudyTask
    student: Model
    teacher: Model
    directory: Path


def get_student_options(student: Model) -> dict[str, Any]:
    """Returns Strop's options for calling `student`."""
    return {
        "student": f"openai/{student.name}",
        "base_url": student.url,
        "concurrency": CONCURRENCY,
        "timeout": 3600,
        "no_cache": True,
    }


def score_prompt(task: StudyTask, prompt: StudyPrompt, rows: list[Row], student: Model) -> Any:
    """Returns the `strop.evaluate` result of `prompt` on `rows`."""
    options = task.options | get_student_options(student) | {"tools": prompt["tools"] or None}
    return strop.evaluate(prompt["messages"], rows, on_event=lambda _: None, **options)


def build_prompt(task: StudyTask, instruction: str) -> StudyPrompt:
    """Returns the prompt of `task` with another `instruction`."""
    return {"messages": task.build_messages(instruction), "tools": task.tools}


def keep_initial_prompt(setting: Setting) -> StudyPrompt:
    return build_prompt(setting.task, setting.task.instruction)


def include_all_examples(setting: Setting) -> StudyPrompt:
    task = setting.task
    lines = (f"{task.format_input(row['input'])} => {row['target']}" for row in task.labelled)
    return build_prompt(task, "\n".join([task.instruction, "", "Labelled examples:", *lines]))


def read_agent_prompt(setting: Setting) -> StudyPrompt:
    """The coding agent has already worked in `setting.directory`: see agent_workspace.py."""
    prompt = build_prompt(setting.task, (setting.directory / "prompt.txt").read_text("utf-8"))
    if setting.task.tools:
        prompt["tools"] = json.loads((setting.directory / "tools.json").read_text("utf-8"))
    return prompt


def run_auto(setting: Setting) -> StudyPrompt:
    task = setting.task
    result = strop.optimize(
        task.build_messages(task.instruction),
        task.labelled,
        test=task.test[:PLACEHOLDER_TEST_COUNT],
        budget=task.agent_calls // 2 + 2 * PLACEHOLDER_TEST_COUNT,
        teacher=f"openai/{setting.teacher.name}",
        teacher_base_url=setting.teacher.url,
        out=setting.directory / "run",
        **task.options | get_student_options(setting.student),
    )
    return {
        "messages": result.candidate.template,
        "tools": result.candidate.tools,
        "estimate": result.to_json().get("estimate"),
        "test_calls": result.usage.student.test_calls,
    }


@dataclass(frozen=True)
class GepaAdapter:
    setting: Setting
    propose_new_texts = None

    def evaluate(self, batch: list[Row], candidate: dict, capture_traces: bool = False) -> Any:
        task, student = self.setting.task, self.setting.student
        prompt = build_prompt(task, candidate["instruction"])
        rows = score_prompt(task, prompt, batch, student).rows
        return EvaluationBatch([row.reply for row in rows], [row.score for row in rows], rows)

    def make_reflective_dataset(self, candidate: dict, batch: Any, components: list) -> dict:
        records = [
            {
                "Inputs": str(row.inputs["input"]),
                "Generated Outputs": row.reply,
                "Feedback": f"Scored {row.score:.2f} of 1. Expected: {row.target} {row.feedback}",
            }
            for row in batch.trajectories
        ]
        return {"instruction": records}

    def __call__(self, text: str) -> str:
        return self.setting.teacher.complete_chats([[{"role": "user", "content": text}]])[0]


def run_gepa(setting: Setting) -> StudyPrompt:
    task, adapter = setting.task, GepaAdapter(setting)
    validation_size = GEPA_VALIDATION_SIZE * task.agent_calls // 200
    result = gepa.optimize(
        {"instruction": task.instruction},
        task.labelled[validation_size:],
        task.labelled[:validation_size],
        adapter=adapter,
        reflection_lm=adapter,
        reflection_minibatch_size=GEPA_MINIBATCH_SIZE * task.agent_calls // 200,
        max_metric_calls=int(GEPA_CALL_RATIO * task.agent_calls),
    )
    return build_prompt(task, result.best_candidate["instruction"])


METHODS = {
    "initial": keep_initial_prompt,
    "all-examples": include_all_examples,
    "agent": read_agent_prompt,
    "gepa": run_gepa,
    "auto": run_auto,
}
