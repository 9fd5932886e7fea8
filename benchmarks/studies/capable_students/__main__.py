"""Runs one step of the study on one task.

`search` writes a method's prompt under --work, and its usage under --results. `score` adds one
student instance's scores on the test rows. For the coding agent, `prepare-agent` comes first.
"""

import argparse
import json
from pathlib import Path

from benchmarks.harness.project import create_temporary_project
from benchmarks.harness.trial import Model
from benchmarks.harness.usage_proxy import start_usage_proxy
from benchmarks.studies.capable_students import agent_workspace
from benchmarks.studies.capable_students.methods import METHODS, Setting, score_prompt
from benchmarks.studies.capable_students.table import format_table
from benchmarks.studies.capable_students.tasks import TASKS
from strop.base.text import count_tokens


def run_search(method: str, setting: Setting, record_path: Path) -> None:
    with (
        create_temporary_project(),
        start_usage_proxy(setting.student) as (student, student_usage),
        start_usage_proxy(setting.teacher) as (teacher, teacher_usage),
    ):
        prompt = METHODS[method](Setting(setting.task, student, teacher, setting.directory))
    student_usage["calls"] += agent_workspace.count_agent_calls(setting.directory)
    student_usage["calls"] -= prompt.get("test_calls", 0)
    (setting.directory / "final.json").write_text(json.dumps(prompt))
    texts = [*(message["content"] for message in prompt["messages"]), json.dumps(prompt["tools"])]
    record = {
        "usage": {"student": student_usage, "teacher": teacher_usage},
        "prompt_tokens": sum(map(count_tokens, texts)),
        "estimate": prompt.get("estimate"),
        "scores": [],
    }
    record_path.parent.mkdir(parents=True, exist_ok=True)
    record_path.write_text(json.dumps(record) + "\n")


def score_test_rows(setting: Setting, record_path: Path) -> None:
    prompt = json.loads((setting.directory / "final.json").read_text())
    result = score_prompt(setting.task, prompt, setting.task.test, setting.student)
    record = json.loads(record_path.read_text())
    record["scores"].append([round(row.score, 4) for row in result.rows])
    record_path.write_text(json.dumps(record) + "\n")
    print(f"{record_path}: {result.score:.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["search", "score", "prepare-agent", "try", "table"])
    parser.add_argument("--method", choices=METHODS, default="agent")
    parser.add_argument("--task", choices=TASKS)
    parser.add_argument("--data", type=Path)
    parser.add_argument("--work", type=Path)
    parser.add_argument("--results", type=Path, default=Path("benchmarks/results/capable-students"))
    parser.add_argument("--student-url", default="")
    parser.add_argument("--teacher-url", default="")
    parser.add_argument("--lines", type=int, nargs=2, help="the range that `try` scores")
    arguments = parser.parse_args()
    if arguments.step == "table":
        print(format_table(arguments.results), end="")
        return
    directory = arguments.work / arguments.method / arguments.task
    directory.mkdir(parents=True, exist_ok=True)
    models = Model("student", arguments.student_url), Model("teacher", arguments.teacher_url)
    setting = Setting(TASKS[arguments.task](arguments.data), *models, directory)
    record_path = arguments.results / arguments.method / f"{arguments.task}.json"
    match arguments.step:
        case "search":
            run_search(arguments.method, setting, record_path)
        case "score":
            score_test_rows(setting, record_path)
        case "prepare-agent":
            names = ("task", "data", "work", "student_url")
            flags = [f"--{name.replace('_', '-')}={getattr(arguments, name)}" for name in names]
            agent_workspace.create_workspace(setting.task, directory, ["try", *flags])
        case "try":
            agent_workspace.score_lines(setting, *arguments.lines)


if __name__ == "__main__":
    main()
