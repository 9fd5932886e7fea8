"""Speed and memory, each in a fresh process with start-up included. Run on an idle machine."""

import argparse
import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

from benchmarks.simulations import models

API_SCRIPT = """
import sys, strop
strop.evaluate("Sort it.", sys.argv[1], student="openai/m", base_url=sys.argv[2], concurrency=32)
"""
DSPY_SCRIPT = """
import json, sys, dspy
dspy.configure(lm=dspy.LM("openai/m", model_type="chat", api_base=sys.argv[2], api_key="none"))
rows = [dspy.Example(**json.loads(line)).with_inputs("text") for line in open(sys.argv[1])]
evaluate = dspy.Evaluate(devset=rows, metric=lambda a, b: a.label == b.label, num_threads=32)
evaluate(dspy.Predict("text -> label"))
"""


def measure_process(*arguments: object) -> tuple[float, float]:
    """Seconds and peak megabytes, with enabled but empty caches."""
    with tempfile.TemporaryDirectory() as cache:
        env = {**os.environ, "STROP_CACHE_DIR": cache, "DSPY_CACHEDIR": cache}
        env["STROP_PROJECT_DIR"] = cache
        command, start_time = [sys.executable, *map(str, arguments)], time.monotonic()
        process = subprocess.Popen(command, env=env, stdout=subprocess.DEVNULL)
        _, process.returncode, usage = os.wait4(process.pid, 0)
        assert process.returncode == 0
        return time.monotonic() - start_time, usage.ru_maxrss / 1024


@contextlib.contextmanager
def start_stub_server(delay: float, mode: str = "fixed") -> Iterator[str]:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    command = [
        sys.executable,
        "-u",
        "-m",
        "benchmarks.speed.stub_server",
        str(port),
        str(delay),
        mode,
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server:
        server.stdout.readline()
        try:
            yield f"http://127.0.0.1:{port}/v1"
        finally:
            server.terminate()


def fetch_load(url: str) -> dict[str, float]:
    with urllib.request.urlopen(url.replace("/v1", "/load")) as response:
        return json.load(response)


def write_dataset(directory: Path, count: int) -> Path:
    path = directory / f"{count}.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in models.generate_rows(count, 0)))
    return path


def build_command(command: str, path: Path, url: str, concurrency: int) -> list[object]:
    model_flags = ["--student", "openai/m", "--base-url", url, "--concurrency", concurrency]
    return ["-m", "strop", command, path, "--prompt", models.PROMPT, *model_flags]


def measure_call_rate(directory: Path) -> None:
    with start_stub_server(0) as url:
        for count in (2000, 10_000):
            path = write_dataset(directory, count)
            clients = {
                "strop eval": build_command("eval", path, url, 32),
                "strop.evaluate": ["-c", API_SCRIPT, path, url],
                "dspy.Evaluate": ["-c", DSPY_SCRIPT, path, url],
            }
            for name, arguments in clients.items():
                seconds, _ = measure_process(*arguments)
                print(
                    f"{name}, {count} rows: "
                    f"{fetch_load(url)['calls'] / seconds:.0f} calls per second"
                )


def measure_utilization(directory: Path) -> None:
    path = write_dataset(directory, 4000)
    with start_stub_server(0.2, "simulate") as url:
        measure_process(*build_command("eval", path, url, 64))
        print(f"eval: utilization {fetch_load(url)['in_flight'] / 64:.0%}")
        for budget in (1000, 4000):
            measure_process(
                *build_command("optimize", path, url, 64),
                "--budget",
                budget,
                "--out",
                directory / str(budget),
            )
            print(f"optimize, budget {budget}: utilization {fetch_load(url)['in_flight'] / 64:.0%}")


def measure_scaling(directory: Path) -> None:
    with start_stub_server(0) as url:
        for count in (10_000, 100_000):
            seconds, megabytes = measure_process(
                *build_command("eval", write_dataset(directory, count), url, 32)
            )
            print(f"strop eval, {count} rows: {seconds:.1f} s, {megabytes:.0f} MB")


def measure_startup(_: Path) -> None:
    for arguments in (["-c", "import strop"], ["-m", "strop", "--help"]):
        print(
            f"{' '.join(arguments)}: {min(measure_process(*arguments)[0] for _ in range(5)):.2f} s"
        )


if __name__ == "__main__":
    studies = {
        "rate": measure_call_rate,
        "utilization": measure_utilization,
        "scale": measure_scaling,
        "startup": measure_startup,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("studies", nargs="+", choices=studies)
    with tempfile.TemporaryDirectory() as directory:
        for study in parser.parse_args().studies:
            studies[study](Path(directory))
