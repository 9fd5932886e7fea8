"""Keeps a task's test rows held out across the runs and comparisons of a project."""

import contextlib
import secrets
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

from strop.base.errors import StropError
from strop.base.events import Event, Listener
from strop.candidates.prompt import Prompt
from strop.datasets.columns import Columns
from strop.datasets.containment import find_contained_groups
from strop.datasets.examples import Example
from strop.datasets.fingerprints import compute_example_keys
from strop.datasets.splits import Pool, Splits, get_default_pool
from strop.datasets.table import Warn, format_row_numbers
from strop.schemas.run import Manifest
from strop.storage.holdout_ledger import HoldoutLedger, HoldoutUse, read_ledger, update_ledger
from strop.storage.manifest import deserialize_columns
from strop.storage.run_directory import RunDirectory
from strop.tasks.judges.training_examples import find_judge_training_groups
from strop.tasks.project import find_project_root
from strop.tasks.task import Task

__all__ = [
    "HoldoutUse",
    "create_run_recorder",
    "exclude_contained_examples",
    "exclude_seen_examples",
    "get_next_test_use",
    "load_history",
    "record_comparison_use",
    "record_test_use",
]


def load_history(task: Task) -> HoldoutLedger:
    """Return the project's ledger, with the runs that precede `task`. Writes nothing."""
    ledger = read_ledger()
    _import_runs(ledger, task)
    return ledger


def get_next_test_use(task: Task) -> HoldoutUse:
    """Return the use that a test on the test split of `task` would be, without recording it."""
    return load_history(task).get_use(
        _compute_use_keys(task.splits.test, task.columns, task.rubric)
    )


def record_test_use(task: Task, run_directory: RunDirectory, segment_number: int) -> HoldoutUse:
    """Record the final test of `task` in segment `segment_number` of `run_directory`.

    Returns its use. A repeated call, as in a resume, returns the same use.
    """
    use_id = f"{run_directory.read_manifest()['id']}/{segment_number}"
    with update_ledger() as ledger:
        return ledger.add_use(
            _compute_use_keys(task.splits.test, task.columns, task.rubric), use_id
        )


def record_comparison_use(task: Task) -> HoldoutUse:
    """Record a comparison on all the examples of `task`, and return its use."""
    with update_ledger() as ledger:
        _import_runs(ledger, task)
        keys = _compute_use_keys(task.examples, task.columns, task.rubric)
        return ledger.add_use(keys, secrets.token_hex(8))


def create_run_recorder(task: Task, run_directory: RunDirectory) -> Listener:
    """Return a listener that records the splits of `task` and the candidate of `run_directory`.

    The splits are recorded once the baseline is scored, so a run that fails earlier commits no row
    to training. Raises `StropError` at once if the ledger is not writable.
    """
    with update_ledger() as ledger:
        _import_runs(ledger, task)
        _import_run(ledger, run_directory)  # a resumed run may come from another project

    def record_event(event: Event) -> None:
        if event["kind"] == "baseline":
            manifest = run_directory.read_manifest()
            pools = _get_pools(task.splits, task.columns, manifest)
            # A later run with a larger budget can validate on these examples.
            pools |= {example: "val" for example in pools if example in task.surplus_val}
            with update_ledger() as ledger:
                ledger.add_assignments(manifest["id"], pools, task.columns)
        elif event["kind"] == "result":
            with update_ledger() as ledger:
                ledger.add_optimized_prompt(task.prompts[0], Prompt.from_json(event["candidate"]))

    return record_event


def exclude_contained_examples(
    task: Task, examples: Sequence[Example], prompts: Iterable[Prompt]
) -> list[Example]:
    """Return `examples` without the groups of `task` that one of `prompts` contains."""
    contained_groups = find_contained_groups(task.examples, prompts, task.columns.inputs)
    return [example for example in examples if example.group not in contained_groups]


def exclude_seen_examples(task: Task, warn: Warn) -> Task:
    """Return `task` with only the examples on which its prompts can be compared fairly.

    Raises `StropError` if there are none.
    """
    examples, history = task.examples, load_history(task)
    optimized_groups = set[int]()
    if any(map(history.is_optimized, task.prompts)):
        pools = history.find_pools(examples, task.columns)
        optimized_groups = {example.group for example, pool in pools.items() if pool != "test"}
    exclusions = {
        "on which the judge was aligned": find_judge_training_groups(task),
        "which a prompt contains": find_contained_groups(
            examples, task.prompts, task.columns.inputs
        ),
        "on which a prompt was optimized": optimized_groups,
    }
    for reason, groups in exclusions.items():
        if numbers := [example.number for example in examples if example.group in groups]:
            if len(numbers) == len(examples):
                raise StropError(f"Only rows {reason} are left to compare on. Add new rows.")
            warn(f"Skipped {format_row_numbers(numbers)}, {reason}.")
            examples = [example for example in examples if example.group not in groups]
    return replace(task, splits=Splits(examples, [], []))


def _compute_use_keys(examples: Iterable[Example], columns: Columns, rubric: object) -> set[str]:
    """Tests of a judge, which has a `rubric`, are counted apart from tests of what it grades."""
    prefix = "judge:" if rubric else ""
    keys_by_example = compute_example_keys(examples, columns)
    return {prefix + key for keys in keys_by_example.values() for key in keys}


def _get_pools(splits: Splits, columns: Columns, manifest: Manifest) -> dict[Example, Pool]:
    """With a --val file, the validation pool is trained on but stays the validation pool."""
    has_val_file = "val" not in manifest["legs"][0].get("drawn", ["val"])
    pools: dict[Example, Pool] = dict.fromkeys(splits.test, "test")
    pools |= dict.fromkeys(splits.val, "val")
    for example, (key, *_) in compute_example_keys(splits.train, columns).items():
        pools[example] = "val" if has_val_file and get_default_pool(key) == "val" else "train"
    return pools


def _import_runs(ledger: HoldoutLedger, task: Task) -> None:
    """Add the runs in strop-runs/, and the one that `task` continues, which may be foreign."""
    root, paths = find_project_root(), [Path(task.lineage["run"])] if task.lineage else []
    for directory in [root, Path.cwd()] if root in Path.cwd().parents else [root]:
        paths += sorted(path.parent for path in directory.glob("strop-runs/*/run.json"))
    for path in paths:
        # A run that cannot be opened, or that is being deleted, must not block other runs.
        with contextlib.suppress(StropError, OSError, KeyError, TypeError):
            _import_run(ledger, RunDirectory(path))


def _import_run(ledger: HoldoutLedger, run_directory: RunDirectory) -> None:
    """Add the splits, tests and candidates of `run_directory`, unless `ledger` has them."""
    manifest = run_directory.read_manifest()
    if (run_id := manifest["id"]) in ledger.run_ids:
        return
    if not any(event["kind"] == "baseline" for event in run_directory.read_events()):
        return
    splits, columns = run_directory.read_splits(), deserialize_columns(manifest["columns"])
    ledger.add_assignments(run_id, _get_pools(splits, columns, manifest), columns)
    original = previous = Prompt.from_json(manifest["prompt"])
    for number, segment in enumerate(manifest["legs"], 1):
        if "winner" not in segment:
            continue
        candidate = Prompt.from_json(segment["winner"])
        if candidate.id != previous.id or (number == 1 and manifest["options"].get("current")):
            keys = _compute_use_keys(splits.test, columns, manifest["options"].get("rubric"))
            ledger.add_use(keys, f"{run_id}/{number}")
        ledger.add_optimized_prompt(original, previous := candidate)
