"""The runs command: a summary of each run of the project, from its run.json and result.json."""

from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from strop.base.errors import StropError
from strop.base.events import Json
from strop.storage.run_directory import RunDirectory
from strop.storage.run_index import find_run_paths
from strop.workflows.memory.notes import list_note_versions
from strop.workflows.outputs.result import Record

_FIELDS = (
    *("run", "started", "status", "error", "verdict", "shipped", "metric", "before", "after"),
    *("n", "cost", "student", "teacher", "strategy", "prompt_file", "data", "notes", "from_run"),
)


def list_runs() -> list[Record]:
    """Returns a summary of each run of the project, newest first. Unknown values are None."""
    summaries = (_summarize_run(RunDirectory(path)) for path in find_run_paths())
    return sorted(summaries, key=lambda summary: (summary.started, summary.run), reverse=True)


def _summarize_run(directory: RunDirectory) -> Record:
    summary = Record(dict.fromkeys(_FIELDS), run=_format_path(directory.path), started="")
    try:
        summary["started"] = _get_start_time(directory.path)
        summary |= _summarize_manifest(directory)
        summary |= _summarize_result(directory, is_required=summary.status == "finished")
    except (StropError, OSError) as error:
        summary.update(status="damaged", error=str(error))
    except (KeyError, IndexError, TypeError, AttributeError) as error:
        summary.update(status="damaged", error=f"{directory.path} is damaged: {error!r}.")
    return summary


def _get_start_time(path: Path) -> str:
    """A run writes .gitignore first, and never again. Earlier releases wrote none."""
    paths = (path / ".gitignore", path / "examples.jsonl", path)
    timestamp = next(filter(Path.exists, paths)).stat().st_mtime
    return datetime.fromtimestamp(timestamp, UTC).isoformat(timespec="milliseconds")


def _summarize_manifest(directory: RunDirectory) -> Json:
    manifest = directory.read_manifest()
    segment, source = manifest["legs"][-1], manifest["source"]
    if segment.get("finished"):
        status = "finished"
    else:
        status = "running" if directory.is_running() else "unfinished"
    plan, lineage = segment["plan"], manifest["lineage"]
    return {
        "status": status,
        "metric": plan["metric"],
        "student": plan["student"],
        "teacher": plan["teacher"],
        "strategy": plan["strategy"],
        "prompt_file": source and source["name"],
        "data": next((_format_path(Path(path)) for path in manifest["files"]), None),
        "notes": list(list_note_versions(manifest)[-1]),
        "from_run": lineage and _format_path(Path(lineage["run"])),
    }


def _summarize_result(directory: RunDirectory, *, is_required: bool) -> Json:
    """The events are much larger than result.json, so they are read only if that is incomplete."""
    result: Any = directory.read_json("result.json")
    if result is None and not is_required:
        return {}
    if "shipped" not in (result or ()) and not (result := directory.read_last_result()):
        raise StropError(f"{directory.path} is damaged: events.jsonl contains no result.")
    costs = [usage["cost"] for usage in result["usage"].values() if usage["calls"]]
    return {
        "verdict": str(result["verdict"]),
        "shipped": str(result["shipped"]),
        **{key: _parse_score(result["test"][key]) for key in ("before", "after")},
        "metric": str(result["test"]["metric"]),  # a review replaces the planned one
        "n": result["test"]["n"],
        "cost": None if None in costs else round(sum(costs), 8),
    }


def _parse_score(value: Any) -> float | None:
    return None if value is None else value + 0.0  # raises TypeError for anything but a number


def _format_path(path: Path) -> str:
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
