"""Times workspaces and prompt discovery in a generated repository with installed dependencies.

Run it as `python benchmarks/speed/workspace.py`.
"""

import argparse
import asyncio
import json
import statistics
import tempfile
import time
from pathlib import Path

from strop.applications.discovery import RecordedRollout, discover_prompts
from strop.applications.workspace_pool import WorkspacePool, open_workspace_pool

PROMPT = "You route support tickets to the right team."
SOURCE = "export function addNumbers(a, b) { return a + b; } // a line of generated code\n" * 25
CANDIDATE_COUNT = 10


def create_repository(root: Path, source_count: int, dependency_count: int) -> None:
    for directory, file_count in (("src", source_count), ("node_modules", dependency_count)):
        for index in range(file_count):
            package = root / directory / f"package{index // 50}"
            if index % 50 == 0:
                package.mkdir(parents=True)
            (package / f"module{index}.js").write_text(SOURCE)
    (root / "prompt.js").write_text(f"export const system = {PROMPT!r};")


async def measure_acquisitions(pool: WorkspacePool) -> list[float]:
    durations = []
    for index in range(CANDIDATE_COUNT + 1):
        start = time.perf_counter()
        async with pool.acquire_workspace(
            {"prompt.js": f"export const system = 'Candidate {index}';"}
        ):
            durations.append(time.perf_counter() - start)
    return durations


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--source-files", type=int, default=20_000)
    parser.add_argument("--dependency-files", type=int, default=20_000)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as directory:
        checkout = Path(directory, "checkout")
        create_repository(checkout, arguments.source_files, arguments.dependency_files)
        start = time.perf_counter()
        with open_workspace_pool(checkout, cache_directory=Path(directory, "cache")) as pool:
            snapshot_seconds = time.perf_counter() - start
            first, *later = asyncio.run(measure_acquisitions(pool))
        start = time.perf_counter()
        [prompt] = discover_prompts(checkout, [RecordedRollout([PROMPT])])
        assert prompt.location == "prompt.js:system"
        seconds = {
            "snapshot": snapshot_seconds,
            "new_workspace": first,
            "candidate_median": statistics.median(later),
            "candidate_max": max(later),
            "discovery": time.perf_counter() - start,
        }
    print(json.dumps(vars(arguments) | {f"{k}_seconds": round(v, 3) for k, v in seconds.items()}))


if __name__ == "__main__":
    main()
