"""The duration of a run on long rows with a zero-latency model, and its longest gap in events."""

import argparse
import itertools
import random
import time
from pathlib import Path

import polars

import strop
from benchmarks.harness.project import create_temporary_project
from benchmarks.simulations import models


async def classify_prefix(messages: list[dict[str, str]]) -> str:
    """Reads only the start of a long message, so that its latency is negligible."""
    return await models.classify_request([{"content": m["content"][:4000]} for m in messages])


def measure_run(chars: int, budget: str) -> str:
    rng = random.Random(0)
    vocabulary = [
        "".join(rng.choices("abcdefghijklmnop", k=rng.randint(2, 9))) for _ in range(20_000)
    ]
    rows = [
        {**row, "text": f"{row['text']} {' '.join(rng.choices(vocabulary, k=chars // 6))}"[:chars]}
        for row in models.generate_rows(1000, 0)
    ]
    with create_temporary_project() as project:
        polars.DataFrame(rows).write_csv(data := Path(project, "rows.csv"))
        timestamps = [time.monotonic()]
        result = strop.optimize(
            models.PROMPT,
            data,
            student=classify_prefix,
            teacher=models.propose_rules,
            budget=budget,
            allow_row_demos=True,
            out=Path(project, "run"),
            on_event=lambda event: timestamps.append(time.monotonic()),
        )
        timestamps.append(time.monotonic())
    max_interval = max(later - earlier for earlier, later in itertools.pairwise(timestamps))
    return (
        f"{chars:,} characters per row, budget {budget}: {timestamps[-1] - timestamps[0]:.1f} s, "
        f"at most {max_interval:.1f} s between events, {result.test.n} test rows, {result.verdict}."
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chars", type=int, default=50_000)
    parser.add_argument("--budget", default="15s")
    print(measure_run(**vars(parser.parse_args())))
