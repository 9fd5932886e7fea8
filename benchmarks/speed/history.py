"""CPU seconds to list a project's runs and to read traces: `python -m benchmarks.speed.history`."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import strop
from tests.fakes import ticket_routing, trace_exports
from tests.fakes.data_files import write_json_lines

STORED_RUN = Path(__file__).parents[2] / "tests/stored/format-2"
STUDENT = "openai/gpt-6-luna"


def measure_cli(*arguments):
    start = os.times()
    subprocess.run([sys.executable, "-m", "strop", *arguments], check=True, capture_output=True)
    end = os.times()
    return end.children_user + end.children_system - start.children_user - start.children_system


def measure_call(function, *arguments, **options):
    start = time.process_time()
    function(*arguments, **options)
    return time.process_time() - start


def measure_runs(run_count, row_count):
    """Each run is a copy of a stored one, whose examples are repeated to `row_count` rows."""
    shutil.copytree(STORED_RUN, first := Path("strop-runs/0"))
    examples = first / "examples.jsonl"
    examples.write_text(examples.read_text().splitlines(keepends=True)[0] * row_count)
    for number in range(1, run_count):
        shutil.copytree(first, f"strop-runs/{number}", copy_function=os.link)
    assert [run.status for run in strop.runs()] == ["finished"] * run_count
    return measure_cli("runs"), measure_call(strop.runs)


def measure_traces(format_name, row_count):
    """A dry run reads, deduplicates and splits the data, and calls no model."""
    rows = ticket_routing.generate_tickets(row_count)
    path = write_json_lines(trace_exports.build_export(format_name, rows))
    options = {"prompt": ticket_routing.PROMPT, "student": STUDENT, "target": "logged_output"}
    flags = (f"--{name}={value}" for name, value in options.items())
    cli_seconds = measure_cli("optimize", path, "--dry-run", *flags)
    return cli_seconds, measure_call(strop.plan, data=path, **options)


CASES = [
    (measure_runs, 100, 1_000),
    (measure_runs, 100, 100_000),
    (measure_runs, 1_000, 1_000),
    (measure_traces, "OTLP", 1_000),
    (measure_traces, "OTLP", 100_000),
]

if __name__ == "__main__":
    for measure, *sizes in CASES:
        with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
            cli_seconds, api_seconds = measure(*sizes)
        print(f"{measure.__name__} {sizes}: CLI {cli_seconds:.2f} s, API {api_seconds:.2f} s")
