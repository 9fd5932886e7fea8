"""A coding agent's directory for one task, and the budgeted command that scores its prompt."""

import json
import shlex
import sys
from pathlib import Path

from benchmarks.studies.capable_students.methods import Setting, read_agent_prompt, score_prompt
from benchmarks.studies.capable_students.tasks import StudyTask

MAX_PROMPT_TOKENS = 1000

_README = """\
prompt.txt is the system prompt of a language model, which then gets one `input` as the user's turn.
Improve prompt.txt{tools}, so that its replies match `target` on new examples like those in
labelled.jsonl. Add at most {tokens} tokens (four characters each) in all.

`./score FIRST LAST` runs the model on those lines of labelled.jsonl (from 0, inclusive), and prints
the score and the errors. It allows {calls} model calls in all.
"""


def create_workspace(task: StudyTask, directory: Path, score_arguments: list[str]) -> None:
    """Writes the agent's files. `./score` runs this study's module with `score_arguments`."""
    (directory / "prompt.txt").write_text(task.instruction, "utf-8")
    lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in task.labelled)
    (directory / "labelled.jsonl").write_text("".join(lines), "utf-8")
    if task.tools:
        (directory / "tools.json").write_text(json.dumps(task.tools, indent=1), "utf-8")
    tools = " and the descriptions in tools.json" if task.tools else ""
    readme = _README.format(tools=tools, tokens=MAX_PROMPT_TOKENS, calls=task.agent_calls)
    (directory / "README.md").write_text(readme, "utf-8")
    command = shlex.join([sys.executable, "-m", __package__, *score_arguments])
    script = directory / "score"
    script.write_text(f'#!/bin/sh\ncd {shlex.quote(str(Path.cwd()))} && {command} --lines "$@"\n')
    script.chmod(0o755)


def count_agent_calls(directory: Path) -> int:
    """Returns the student calls that the agent in `directory` has used."""
    path = directory / ".calls"
    return int(path.read_text()) if path.exists() else 0


def score_lines(setting: Setting, first: int, last: int) -> None:
    """Prints the errors of the agent's prompt on those lines. Exits if they exceed the budget."""
    task, rows = setting.task, setting.task.labelled[first : last + 1]
    call_count = count_agent_calls(setting.directory) + len(rows)
    if call_count > task.agent_calls:
        sys.exit(f"Only {task.agent_calls - call_count + len(rows)} calls are left.")
    (setting.directory / ".calls").write_text(str(call_count))
    result = score_prompt(task, read_agent_prompt(setting), rows, setting.student)
    for index, row in enumerate(result.rows, first):
        if row.score < 1:
            print(f"Line {index}: got {row.reply!r}, expected {row.target!r}. {row.feedback}")
    print(f"Score {result.score:.3f}. {task.agent_calls - call_count} calls are left.")
