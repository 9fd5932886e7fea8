"""Takes each example application from `init` to an applied patch, in a temporary Git repository.

Usage: python -m benchmarks.studies.applications --student-url URL --teacher-url URL --out DIR

The applications call their own model names at --student-url. `refunds` needs `npm ci` first.
"""

import argparse
import contextlib
import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import Any

import strop

EXAMPLES = Path(__file__).parents[2] / "examples/applications"
PYTHON = shlex.quote(sys.executable)
APPLICATIONS: dict[str, dict[str, Any]] = {
    "helpdesk": {"serve": f"{PYTHON} server.py {{port}}", "url": "http://127.0.0.1:{port}/"},
    "refunds": {"command": "node agent.ts"},
    "freight": {"command": f"{PYTHON} extract.py"},
}
CALLS_PER_ROLLOUT = {"helpdesk": 2, "refunds": 2, "freight": 1}


def run_git(*arguments: str) -> str:
    """Returns the output of git with `arguments`, in the current directory."""
    identity = ["-c", "user.name=Strop", "-c", "user.email=strop@example.invalid"]
    command = ["git", *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def optimize_application(name: str, directory: Path, **options: Any) -> dict[str, Any]:
    """Copies the example `name` to `directory`, and runs init, optimize and apply with `options`.

    Returns the prompts that were found, the run's result, and the output of `git diff`.
    """
    shutil.copytree(EXAMPLES / name, directory, symlinks=True)
    with contextlib.chdir(directory):
        run_git("init", "--quiet")
        run_git("add", "--all")
        run_git("commit", "--quiet", "--message", "Add the application")
        task = strop.init("cases.jsonl", **APPLICATIONS[name], on_event=options.get("on_event"))
        result = strop.optimize(task["task"], **options)
        strop.apply(result.run)
        return {"prompts": task["prompts"], "result": result.to_json(), "diff": run_git("diff")}


def print_event(event: dict[str, Any]) -> None:
    if event["kind"] in ("warning", "baseline", "lead", "stopped"):
        print(json.dumps(event)[:300], file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=list(APPLICATIONS), metavar="NAME")
    parser.add_argument("--student-url", required=True)
    parser.add_argument("--teacher-url", required=True)
    parser.add_argument("--teacher", default="openai/gpt-6.2-sol")
    parser.add_argument("--rollouts", type=int, default=300, help="the budget of each application")
    parser.add_argument("--concurrency", type=int, default=24)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--out", type=Path, required=True, help="gets NAME.json and NAME.diff")
    parser.add_argument("--keep", action="store_true", help="keep the repository and its run")
    args = parser.parse_args()
    os.environ["OPENAI_BASE_URL"] = args.student_url
    os.environ.setdefault("OPENAI_API_KEY", "none")
    args.out.mkdir(parents=True, exist_ok=True)
    for name in args.names or APPLICATIONS:
        with tempfile.TemporaryDirectory(prefix=f"{name}-", delete=not args.keep) as parent:
            print(f"{name}: running in {parent}", file=sys.stderr)
            outcome = optimize_application(
                name,
                Path(parent, name),
                teacher=args.teacher,
                teacher_base_url=args.teacher_url,
                budget=args.rollouts * CALLS_PER_ROLLOUT[name],
                concurrency=args.concurrency,
                seed=args.seed,
                on_event=print_event,
            )
        result, test = outcome["result"], outcome["result"]["test"]
        summary = {key: result[key] for key in ("verdict", "test", "usage")}
        summary |= {"prompts": outcome["prompts"], "seed": args.seed}
        (args.out / f"{name}.json").write_text(f"{json.dumps(summary, indent=1)}\n")
        (args.out / f"{name}.diff").write_text(outcome["diff"])
        print(f"{name}: {result['verdict']}, {test['before']:.1%} to {test['after']:.1%}")


if __name__ == "__main__":
    main()
