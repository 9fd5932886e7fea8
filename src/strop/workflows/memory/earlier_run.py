"""Starts a task from an earlier run: its shipped prompt, its history of edits and its notes.

None of that run's options is used, so reading it runs no code and contacts no server.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

from strop.base.errors import StropError
from strop.base.events import EventEmitter, Json
from strop.base.options import FilePath, Options
from strop.candidates.parse import freeze_sections
from strop.candidates.prompt import Prompt
from strop.datasets.fingerprints import compute_example_keys
from strop.datasets.table import Warn, format_row_numbers
from strop.evaluation.systems.registry import select_system
from strop.schemas.run import Manifest, StoredEdit, StoredFile, StoredLineage
from strop.search.history import CandidateOutcome
from strop.storage.file_records import FileKind, list_file_records, locate_file, read_recorded_file
from strop.storage.manifest import deserialize_columns
from strop.storage.run_directory import RunDirectory
from strop.storage.trust import is_trusted
from strop.tasks.loader import load_task
from strop.tasks.task import Task
from strop.workflows.memory.notes import list_note_versions, merge_notes

MAX_EDITS = 200  # the latest are stored, which is more than fit the teacher's context
_FILE_FLAGS = {"prompt": "--prompt-file", "tools": "--tools", "schema": "--schema"}
_NOT_SHIPPED = "an earlier search selected it, but did not ship it"


@dataclass(frozen=True)
class EarlierRun:
    directory: RunDirectory
    manifest: Manifest
    shipped: Prompt
    lineage: StoredLineage

    @classmethod
    def read_run(cls, path: FilePath) -> Self:
        """Returns the run in `path`. Raises `StropError` if it is damaged or has no result."""
        directory = RunDirectory(path)
        manifest = directory.read_manifest()
        try:
            events = directory.read_events()
            results = [event for event in events if event["kind"] == "result"]
            if not results:
                raise StropError(
                    f"Cannot start from {path}: it has not finished. "
                    f"Resume it with: strop resume {path}"
                )
            shipped = Prompt.from_json(results[-1]["prompt"])
            edits = list(_iterate_edits(events, shipped.id))
        except (KeyError, TypeError) as error:
            raise StropError(f"{directory.path / 'events.jsonl'} is damaged: {error!r}.") from error
        return cls(directory, manifest, shipped, _extend_lineage(directory, manifest, edits))

    def load_task(self, options: Options, events: EventEmitter) -> Task:
        """Returns the task of `options`, with the shipped prompt as its baseline.

        A prompt in `options` that the user has edited since is the baseline instead. `events` gets
        warnings. Raises `StropError` if the task is invalid.
        """
        notes = merge_notes(list_note_versions(self.manifest)[-1], options.note)
        has_prompt = options.prompt is not None or bool(options.prompt_file)
        defaults = {} if has_prompt else self._select_prompt_options(options, events.warn)
        task = load_task(replace(options, note=notes, **defaults), events, unlabeled="keep_many")
        task, loaded_id = replace(task, lineage=self.lineage), task.prompts[0].id
        if loaded_id == self.shipped.id:
            return task
        if has_prompt and loaded_id not in self.lineage["prompt_ids"]:
            events.warn(
                f"The prompt is neither the one that {self.directory.path} began with nor the one "
                "that it shipped, so this run starts from it, with that run's history and notes."
            )
            return task
        # The row numbers and groups of its demonstrations refer to the earlier run's data.
        demos = [replace(demo, row=None, group=None) for demo in self.shipped.demos]
        baseline = freeze_sections(self.shipped.replace_demos(demos), options.freeze)
        task = replace(task, prompts=[baseline], lineage={**self.lineage, "is_applied": False})
        task.check_rendering()
        return task

    def _select_prompt_options(self, options: Options, warn: Warn) -> dict[str, Any]:
        """Returns the options that name the run's files, or else its prompt, with no file."""
        kinds: tuple[FileKind, ...] = ("tools", "schema")
        components: dict[str, Any] = {
            kind: getattr(options, kind) or next(iter(self._locate_sources(kind, warn)), None)
            for kind in kinds
        }
        if not (locations := self._locate_sources("prompt", warn)):
            is_application = select_system(options).reads_prompt_files
            return components if is_application else {"prompt": self.shipped, **components}
        return {
            "prompt_file": locations,
            **components,
            "input": options.input or (() if self.shipped.stages else self.shipped.inputs),
            "template": options.template or self.manifest["options"].get("template"),
        }

    def _locate_sources(self, kind: FileKind, warn: Warn) -> list[str]:
        """Returns the FILE[:NAME] of each file of `kind`, or none unless all are usable."""
        records = (record for k, record in list_file_records(self.manifest) if k == kind)
        locations = [self._locate_source(kind, record, warn) for record in records]
        return list(filter(None, locations)) if all(locations) else []

    def _locate_source(self, kind: FileKind, record: StoredFile, warn: Warn) -> str | None:
        """Returns FILE[:NAME] if `record` is this user's, and its file is unchanged or applied."""
        if not is_trusted(record):
            return None
        if locate_file(record, self.directory.path).is_file():
            file = read_recorded_file(kind, record, self.directory.path)
            if file.sha256 == record["sha256"] or file.render_content(self.shipped) == file.content:
                return file.location
        warn(
            f"{record['name']} has changed since {self.directory.path} read it, so this run "
            "writes no patch for it. To start from the file as it is now, "
            f"pass {_FILE_FLAGS[kind]}."
        )
        return None


def load_continued_task(options: Options, events: EventEmitter) -> Task:
    """Returns the task of `options`, which continues `options.from_run` if that is set.

    `events` gets warnings. Raises `StropError` if the task or the earlier run is invalid.
    """
    if options.from_run is not None:
        return EarlierRun.read_run(options.from_run).load_task(options, events)
    return load_task(
        replace(options, note=merge_notes((), options.note)), events, unlabeled="keep_many"
    )


def exclude_earlier_test_examples(task: Task, warn: Warn) -> Task:
    """Returns `task` without the training groups that a run in its lineage tested on.

    `warn` is called if there are any. Raises `StropError` if no training example remains.
    """
    if not (lineage := task.lineage):
        return task
    test_keys, train = set(lineage["test_keys"]), task.splits.train
    keys_by_example = compute_example_keys(train, task.columns)
    groups = {e.group for e, keys in keys_by_example.items() if not test_keys.isdisjoint(keys)}
    if not (row_numbers := sorted(example.number for example in train if example.group in groups)):
        return task
    if len(row_numbers) == len(train):
        raise StropError(f"Every training row is a test row of {lineage['run']}. Add new rows.")
    warn(f"Left out training {format_row_numbers(row_numbers)}: an earlier run tested on them.")
    remaining = [example for example in train if example.group not in groups]
    return replace(task, splits=replace(task.splits, train=remaining))


def list_earlier_outcomes(task: Task) -> list[CandidateOutcome]:
    """Returns the edits of the runs that `task` continues, oldest first."""
    edits = task.lineage["edits"] if task.lineage else ()
    return [CandidateOutcome(edit["change"], edit["rejection_reason"]) for edit in edits]


def _extend_lineage(
    directory: RunDirectory, manifest: Manifest, edits: list[StoredEdit]
) -> StoredLineage:
    """Returns the lineage of `manifest`, with the run's own `edits`, original and test split."""
    inherited: Any = manifest["lineage"] or {"edits": [], "prompt_ids": [], "test_keys": []}
    keys_by_example = compute_example_keys(
        directory.read_splits().test, deserialize_columns(manifest["columns"])
    )
    return {
        "run": str(directory.path.resolve()),
        "edits": [*inherited["edits"], *edits][-MAX_EDITS:],
        "prompt_ids": [*inherited["prompt_ids"], Prompt.from_json(manifest["prompt"]).id],
        "test_keys": sorted(set(inherited["test_keys"]).union(*keys_by_example.values())),
        "is_applied": True,
    }


def _iterate_edits(events: Iterable[Json], shipped_id: str) -> Iterator[StoredEdit]:
    """Yields each change that was decided. Only texts that predate the final test are read."""
    candidates: dict[str, Json] = {}
    reasons: dict[str, str] = {}
    for event in events:
        match event:
            case {"kind": "candidate", "parents": [_, *_]}:
                candidates.setdefault(event["id"], event)
            case {"kind": "decision", "accepted": False}:
                reasons[event["id"]] = str(event["why"])
            case {"kind": "decision" | "lead"}:
                reasons[event["id"]] = _NOT_SHIPPED
    shipped_ids, pending_ids = set[str](), [shipped_id]
    while pending_ids:
        candidate_id = pending_ids.pop()
        if candidate_id in candidates and candidate_id not in shipped_ids:
            shipped_ids.add(candidate_id)
            pending_ids += candidates[candidate_id]["parents"]
    for candidate_id, event in candidates.items():
        if event["change"] and (candidate_id in shipped_ids or candidate_id in reasons):
            reason = None if candidate_id in shipped_ids else reasons[candidate_id]
            yield {"change": str(event["change"]), "rejection_reason": reason}
