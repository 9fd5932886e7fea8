"""`strop runs` lists every run of the project, whatever its state."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

import strop
from strop.storage.run_directory import RunDirectory

STORED_RUNS = Path(__file__).parents[2] / "stored"


def test_empty_project_has_no_runs_and_no_files_are_created(cli, tmp_path):
    Path("other").mkdir()
    Path("other/run.json").write_text("{}")
    assert cli("runs", "--json").json == {"runs": []}
    assert [path.name for path in tmp_path.iterdir()] == ["other"]


def test_runs_are_listed_newest_first_from_any_output_directory(optimize, cli, tmp_path_factory):
    first = optimize(budget=100)
    outside = tmp_path_factory.mktemp("outside") / "run"
    second = optimize(None, budget=100, from_run=first.run, out=outside, note="Be brief.")
    runs = strop.runs()
    assert [run.run for run in runs] == [str(outside), str(first.run)]
    assert (runs[0].from_run, runs[0].notes) == (str(first.run), ["Be brief."])
    assert (runs[0].verdict, runs[0].after) == (second.verdict, second.test.after)
    assert cli("runs", "--json").json["runs"] == runs == asyncio.run(strop.aruns())
    assert str(first.run) in cli("runs").stdout
    shutil.rmtree(outside)
    assert len(strop.runs()) == 1


def test_released_and_unfinished_runs_are_listed():
    shutil.copytree(STORED_RUNS, ".", dirs_exist_ok=True)
    with RunDirectory("unfinished/format-2").acquire_lock(False):
        runs = {run.run: run for run in strop.runs()}
    assert {name: run.status for name, run in runs.items()} == {
        **dict.fromkeys(("format-1", "format-2", "format-2-store-3"), "finished"),
        "unfinished/format-1": "unfinished",
        "unfinished/format-2": "running",
        "unfinished/format-2-store-3": "unfinished",
    }
    assert (runs["format-1"].shipped, runs["format-1"].after) == ("candidate", 1)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("run.json", "{"),
        ("run.json", json.dumps({"format": 99})),
        ("run.json", json.dumps({"format": 2, "options": 1, "prompt": 1})),
        ("result.json", json.dumps({"shipped": "original", "usage": []})),
    ],
)
def test_corrupt_run_is_listed_with_its_error(cli, name, content):
    for directory in ("strop-runs/intact", "strop-runs/damaged"):
        shutil.copytree(STORED_RUNS / "format-2", directory)
    Path("strop-runs/damaged", name).write_text(content)
    damaged, intact = sorted(strop.runs(), key=lambda run: run.run)
    assert (damaged.status, intact.status) == ("damaged", "finished")
    assert "damaged" in damaged.error
    assert cli("runs").exit_code == 0
