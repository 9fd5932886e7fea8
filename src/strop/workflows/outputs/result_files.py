"""Writes a finished run's prompts, tools, patch and result into its directory."""

from collections.abc import Mapping
from typing import Any

from strop.candidates.export import export_prompt
from strop.candidates.prompt import Prompt
from strop.datasets.table import Warn
from strop.models.roles.student import build_student_spec
from strop.storage.run_directory import RunDirectory
from strop.tasks.context import RunContext
from strop.tasks.judges.file import build_judge_metadata, measure_human_agreement
from strop.tasks.task import Task
from strop.workflows.apply import mark_result_trusted, write_patch
from strop.workflows.outputs.result import Result


def write_result(
    context: RunContext,
    run_directory: RunDirectory,
    result: Result,
    segment_winners: Mapping[str, Prompt],
    arm_roles: tuple[str, str],
) -> None:
    """Writes `result`, of the task of `context`, into `run_directory`.

    `segment_winners` are additional prompts, by file stem. `arm_roles` are the model roles with
    which the original and the candidates are exported.
    """
    task, (baseline_role, candidate_role) = context.task, arm_roles
    arms = {name: (prompt, candidate_role) for name, prompt in segment_winners.items()}
    arms["original"] = result.original, baseline_role
    arms["candidate"] = result.candidate, candidate_role
    for name, (prompt, role) in arms.items():
        exported = export_prompt(prompt, *context.get_model_and_params(role))
        run_directory.write_json(f"{name}.json", exported | _describe_judge(task, prompt, result))
    mark_result_trusted(run_directory, result)
    write_shipped_files(run_directory, result, context.events.warn)


def write_shipped_files(run_directory: RunDirectory, result: Result, warn: Warn) -> None:
    """Writes the files of `run_directory` that depend on which prompt `result` ships.

    Calls `warn` if a changed source file leaves the run without a patch.
    """
    # A run in format 1 has no file for either arm.
    exported = run_directory.read_json(f"{result.shipped}.json") or {
        **run_directory.read_json("prompt.json"),
        "messages": result.messages,
    }
    run_directory.write_json("prompt.json", exported)
    run_directory.write_text("prompt.txt", result.prompt.text + "\n")
    if result.tools:
        run_directory.write_json("tools.json", result.tools)
    write_patch(run_directory, result, warn)
    run_directory.write_json("result.json", result.to_json())


def _describe_judge(task: Task, prompt: Prompt, result: Result) -> dict[str, Any]:
    """Returns the metadata with which `prompt`, if it has a rubric, is another run's metric."""
    student = build_student_spec(task.options)
    if not student or task.system.has_stages or "with_people" not in result.test:
        return {}
    arm_key = {result.candidate.id: "after", result.original.id: "before"}.get(prompt.id)
    agreement = result.test.with_people.get(arm_key, measure_human_agreement([]))
    seen_examples = task.splits.train + task.splits.val
    metadata = build_judge_metadata(
        task.options, task.columns, seen_examples, student.has_custom_endpoint
    )
    return {"judge": {**agreement, **metadata}}
