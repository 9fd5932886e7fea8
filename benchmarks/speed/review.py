"""Measures the CPU time of `review`, through the API and the CLI, by the number of test rows."""

import argparse
import csv
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import strop
from benchmarks.harness.project import create_temporary_project
from benchmarks.simulations.review import run_biased_optimization


def get_cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def fill_choices(path: Path) -> None:
    header, *rows = csv.reader(path.read_text("utf-8-sig").splitlines())
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *([*row[:-1], "a"] for row in rows)])


def call_api(run: Path, action: str, path: Path) -> None:
    keyword = "export" if action == "export" else "import_"
    strop.review(run, on_event=lambda event: None, **{keyword: path})


def call_cli(run: Path, action: str, path: Path) -> None:
    command = [sys.executable, "-m", "strop", "review", str(run), f"--{action}", str(path)]
    subprocess.run(command, check=True, capture_output=True)


def measure_key_latency(run: Path) -> float:
    """Returns the CPU seconds between two questions."""
    times = []

    def record_time(question: object) -> str:
        times.append(time.process_time())
        return "both" if len(times) < 6 else "quit"

    strop.review(run, reviewer=record_time, on_event=lambda event: None)
    return (times[-1] - times[0]) / (len(times) - 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[1000, 100_000])
    for row_count in parser.parse_args().rows:
        with create_temporary_project() as project:
            result = run_biased_optimization(0, row_count, project / "original")
            for name, call in (("API", call_api), ("CLI", call_cli)):
                run, path = shutil.copytree(result.run, project / name), project / f"{name}.csv"
                for action in ("export", "import"):
                    start = get_cpu_seconds()
                    call(run, action, path)
                    seconds = get_cpu_seconds() - start
                    print(f"{result.test.n:,} test rows, {name} {action}: {seconds:.2f} s")
                    fill_choices(path)
                (project / "strop.decisions.jsonl").unlink()
            print(f"{result.test.n:,} test rows, one key: {measure_key_latency(result.run):.3f} s")


if __name__ == "__main__":
    main()
