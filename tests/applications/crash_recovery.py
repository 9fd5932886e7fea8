"""Kills the optimization of an application at random moments, under --command and --serve.

Each kill must leave the checkout untouched and no process running, and the run must resume to the
uninterrupted result. The test suite kills once in each mode. For 20 kills:
python -m tests.applications.crash_recovery 10 command serve
"""

import contextlib
import os
import random
import select
import sys
import tempfile
from pathlib import Path
from unittest import mock

import strop
from tests.applications import fakes
from tests.applications.repositories import read_tree
from tests.crash_recovery import kill_optimization, use_project
from tests.fakes.http_server import ScriptedServer

CONCURRENCY = 4
EXIT_TIMEOUT_SECONDS = 10
MODES = {"command": {"command": fakes.COMMAND}, "serve": fakes.SERVICE}


def kill_and_resume_run(server, directory, mode, kill_count):
    """Asserts the three properties for each of `kill_count` kills, with the options of `mode`."""
    rng, checkout, pipe = random.Random(mode), directory / "checkout", directory / "pipe"
    # Each rollout writes to its directory, and leaves a child that holds the pipe open.
    statement = "open('scratch', 'w'); os.system('sleep 600 1<> $PIPE 2>&1 &')"
    fakes.write_application(checkout, 60, statement)
    os.mkfifo(pipe)
    original_tree = read_tree(checkout)
    options = MODES[mode] | {"teacher": "openai/gpt-4.1", "budget": 200, "concurrency": CONCURRENCY}
    environment = {
        "OPENAI_BASE_URL": server.url,
        "OPENAI_API_KEY": "none",
        "XDG_CACHE_HOME": str(directory / "user-cache"),
        "XDG_STATE_HOME": str(directory / "state"),
        "START_LOG": os.devnull,
        "PIPE": str(pipe),
    }
    server.model, server.intercept = fakes.generate_role_response, lambda body: None
    server.requests.clear()
    with mock.patch.dict(os.environ, environment), contextlib.chdir(checkout):
        with use_project(directory / "reference"):
            expected = strop.optimize(
                data="cases.csv",
                prompt_file=fakes.PROMPT_FILES,
                no_cache=True,
                out=directory / "expected",
                **options,
            )
        request_count = len(server.requests)
        flags = [f"--{name}={value}" for name, value in options.items()]
        flags += [f"--prompt-file={location}" for location in fakes.PROMPT_FILES]
        assert expected.verdict == "improved"
        for index in range(kill_count):
            run = directory / f"interrupted-{index}"
            arguments = ["cases.csv", *flags, "--no-cache", "--out", run]
            with use_project(directory / f"project-{index}"):
                with expect_no_running_writer(pipe):
                    kill_index = rng.randrange(1, request_count - 20)
                    kill_optimization(server, arguments, kill_index, rng.random() / 20)
                assert read_tree(checkout) == original_tree
                resumed = strop.resume(run)
            assert resumed.to_json() | {"run": ""} == expected.to_json() | {"run": ""}
            assert len(server.requests) <= request_count + CONCURRENCY
            assert read_tree(checkout) == original_tree
            assert not list(directory.glob("user-cache/strop/workspaces/*"))
            print(f"{mode}: killed at request {kill_index} of {request_count}, and resumed")


@contextlib.contextmanager
def expect_no_running_writer(pipe):
    """Asserts that every process that opens the named `pipe` in the block exits soon after it."""
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    os.close(os.open(pipe, os.O_WRONLY))  # from now on, having no writer makes it readable
    yield
    assert select.select([reader], [], [], EXIT_TIMEOUT_SECONDS)[0], "a process survived"
    os.close(reader)


if __name__ == "__main__":
    scripted_server = ScriptedServer()
    for mode_name in sys.argv[2:] or MODES:
        with tempfile.TemporaryDirectory() as path:
            kill_and_resume_run(scripted_server, Path(path), mode_name, int(sys.argv[1]))
    print("Each kill left the checkout untouched and no process, and resumed to the same result.")
