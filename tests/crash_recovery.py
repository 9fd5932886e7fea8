"""Kills runs at random moments, and checks that each resumes to the uninterrupted run's result.

The test suite runs a few seeds. For more: python -m tests.crash_recovery 100
"""

import os
import random
import signal
import subprocess
import sys
import tempfile
import threading
from pathlib import Path
from unittest import mock

import strop
from strop.search.strategies import STRATEGIES
from tests.fakes import ticket_routing
from tests.fakes.http_server import ScriptedServer

CONCURRENCY = 8
REPOSITORY_ROOT = Path(__file__).parents[1]


def use_project(directory):
    """Returns a context in which runs count their test uses in the ledger of `directory`."""
    directory.mkdir(exist_ok=True)
    return mock.patch.dict(os.environ, STROP_PROJECT_DIR=str(directory))


def kill_optimization(
    server, arguments, request_count, delay_seconds=0, signal_number=signal.SIGKILL
):
    """Starts `strop optimize`, signals it at request `request_count`, and returns its output."""
    threshold_reached = threading.Event()
    server.requests.clear()
    server.intercept = lambda body: (
        threshold_reached.set() if len(server.requests) >= request_count else None
    )
    with subprocess.Popen(
        [sys.executable, "-m", "strop", "optimize", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(REPOSITORY_ROOT), *sys.path])},
        # A shell starts background jobs with Ctrl-C ignored, and children inherit that.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while not threshold_reached.wait(0.1):
            assert process.poll() is None, process.communicate()[0]
        threading.Event().wait(delay_seconds)
        process.send_signal(signal_number)
        return process.communicate()[0]


def kill_and_resume_run(
    server, directory, seed, signal_number=signal.SIGKILL, budget=400, min_requests=1
):
    """Asserts that a killed run resumes to the same result, and returns the process's output."""
    rng, strategy = random.Random(seed), list(STRATEGIES)[seed % len(STRATEGIES)]
    data = str(
        ticket_routing.write_csv(directory / "tickets.csv", ticket_routing.generate_tickets())
    )
    options = {"strategy": strategy, "budget": budget, "concurrency": CONCURRENCY}
    server.intercept, server.delay = lambda body: None, lambda: rng.random() / 500
    server.requests.clear()
    with use_project(directory / "reference"):
        expected = strop.optimize(
            ticket_routing.PROMPT,
            data,
            **server.options,
            **options,
            no_cache=True,
            out=directory / "expected",
        )
    total_requests = len(server.requests)
    request_count, delay_seconds = (
        rng.randrange(min_requests, total_requests - 20),
        rng.random() / 100,
    )
    flags = [f"--{name}={value}" for name, value in options.items()]
    flags += ["--prompt", ticket_routing.PROMPT, *server.flags, "--no-cache"]
    flags += ["--out", directory / "interrupted"]
    delay_seconds *= signal_number == signal.SIGKILL
    with use_project(directory):
        output = kill_optimization(
            server, [data, *flags], request_count, delay_seconds, signal_number
        )
        resumed = strop.resume(directory / "interrupted")
    assert resumed.to_json() | {"run": ""} == expected.to_json() | {"run": ""}
    assert len(server.requests) <= total_requests + CONCURRENCY
    return output


if __name__ == "__main__":
    scripted_server = ScriptedServer()
    for number in range(int(sys.argv[1])):
        with tempfile.TemporaryDirectory() as temporary_directory:
            kill_and_resume_run(scripted_server, Path(temporary_directory), number)
    print(f"{sys.argv[1]} kills, each resumed to the uninterrupted result")
