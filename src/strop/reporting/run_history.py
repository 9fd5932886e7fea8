"""The events of a run or a command, indexed by candidate, slice and example."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from strop.base.events import AnyEvent
from strop.candidates.prompt import Prompt
from strop.models.budget import Budget
from strop.reporting.scale import PREFERENCE_SCALE, Scale
lazy from strop.planning.plan import DEFAULT_CALLS
lazy from strop.storage.run_directory import RunDirectory

TraceRecord = Mapping[str, Any]  # the result of `Trace.to_json`

_BASELINE_MODEL_TRACE_KEY = "current"  # the `prompt` of the baseline model's `traces` events


@dataclass
class RunHistory:
    """Built incrementally with `add_event`, or from a stored run with `from_directory`."""

    path: Path = field(default_factory=Path)  # of the run directory
    plan: AnyEvent = field(default_factory=dict)  # the last plan or `scoring` event
    budget: Budget = field(default_factory=Budget)
    has_prompt_file: bool = False
    is_running: bool = False  # whether a process held the lock when the run was read
    events: dict[str, list[AnyEvent]] = field(default_factory=lambda: defaultdict(list))  # by kind
    candidates: dict[str, AnyEvent] = field(default_factory=dict)
    slices: dict[str, AnyEvent] = field(default_factory=dict)
    # The `lead` and `decision` events of each candidate, in order.
    outcomes: dict[str, list[AnyEvent]] = field(default_factory=dict)
    fitness: dict[str, float] = field(default_factory=dict)
    # By candidate id and example id.
    traces: dict[tuple[str, int], TraceRecord] = field(default_factory=dict)
    test_example_ids: list[int] = field(default_factory=list)
    best_id: str = ""

    @classmethod
    def from_directory(cls, directory: RunDirectory) -> RunHistory:
        """Returns the history of the run in `directory`. Raises `StropError` if there is none."""
        manifest = directory.read_manifest()
        history = cls(directory.path, is_running=directory.is_running())
        for event in directory.read_events():
            history.add_event(event)
        segment = manifest["legs"][-1]
        history.plan = segment["plan"]
        history.budget = Budget.parse_budget(segment["budget"] or DEFAULT_CALLS)
        history.has_prompt_file = bool(manifest["source"])
        history.events["warning"][:0] = [{"text": text} for text in manifest["warnings"]]
        return history

    def add_event(self, event: AnyEvent) -> None:
        """Indexes `event`. Events must be added in the order of their emission."""
        match event["kind"]:
            case "plan":  # starts a segment
                self.plan = event
                for kind in ("warning", "stopped", "testing", "result"):
                    self.events[kind].clear()
            case "revised_plan" | "scoring":
                self.plan = event
            case "candidate":
                self.candidates.setdefault(event["id"], {**event, "number": len(self.candidates)})
                self.best_id = self.best_id if event["parents"] else event["id"]
            case "slice":
                self.slices[event["id"]] = event
            case "decision" | "lead":
                self.outcomes.setdefault(event["id"], []).append(event)
                self.best_id = event["id"] if event.get("accepted") else self.best_id
            case "result":
                self.best_id = event["winner"]
            case "fitness":
                self.fitness[event["id"]] = event["score"]
            case "traces":
                for trace in event["traces"]:
                    self.traces[event["prompt"], trace["example"]] = trace
                if self.events["testing"]:
                    self.test_example_ids = [trace["example"] for trace in event["traces"]]
        self.events[event["kind"]].append(event)

    def get_last_event(self, kind: str) -> AnyEvent | None:
        """Returns the most recent event of `kind`, or None."""
        return self.events[kind][-1] if self.events[kind] else None

    @property
    def result(self) -> AnyEvent | None:
        """The result event, or None if the last segment is unfinished."""
        return self.get_last_event("result")

    @property
    def scale(self) -> Scale:
        return Scale.from_plan(self.plan)

    @property
    def is_reviewed(self) -> bool:
        """Whether a person's choices, and not the metric, gave the verdict."""
        return self.result is not None and "review" in self.result["test"]

    @property
    def verdict_scale(self) -> Scale:
        return PREFERENCE_SCALE if self.is_reviewed else self.scale

    @property
    def warnings(self) -> list[str]:
        return list(dict.fromkeys(event["text"] for event in self.events["warning"]))

    @property
    def label_issues(self) -> list[dict[str, Any]]:
        event = self.get_last_event("suspect_labels")
        return list(event["rows"]) if event else []

    @property
    def unfixable_errors(self) -> list[dict[str, Any]]:
        event = self.get_last_event("unfixable")
        return list(event["rows"]) if event else []

    @property
    def original_id(self) -> str:
        """Empty if the run stopped before its first `candidate` event."""
        return next(iter(self.candidates), "")

    @property
    def baseline_model(self) -> str | None:
        """The model of the baseline arm, if it is not the student."""
        return self.plan.get("current")

    @property
    def is_candidate_shipped(self) -> bool:
        return self.result is not None and self.result["shipped"] == "candidate"

    @property
    def has_two_arms(self) -> bool:
        """False if the original was compared with neither a candidate nor another model."""
        return self.best_id != self.original_id or bool(self.baseline_model)

    @property
    def has_trace_steps(self) -> bool:
        return any(trace["steps"] for trace in self.traces.values())

    @property
    def interrupted_id(self) -> str | None:
        """The undecided candidate with the most traces, if the budget stopped the search."""
        if not self.events["stopped"]:
            return None
        trace_counts = Counter(candidate_id for candidate_id, _ in self.traces)
        lineage_ids = {ancestor["id"] for ancestor in self.get_lineage(self.best_id)}
        decided_ids = lineage_ids | {decision["id"] for decision in self.events["decision"]}
        undecided_ids = (
            candidate_id
            for candidate_id, candidate in self.candidates.items()
            if candidate["parents"] and candidate_id not in decided_ids
        )
        return max(undecided_ids, key=trace_counts.__getitem__, default=None)

    def get_arm_traces(self, example_id: int) -> tuple[TraceRecord | None, TraceRecord | None]:
        """Returns the baseline's and the best candidate's trace for `example_id`, or None."""
        key = _BASELINE_MODEL_TRACE_KEY if self.baseline_model else self.original_id
        return self.traces.get((key, example_id)), self.traces.get((self.best_id, example_id))

    def get_number(self, candidate_id: str) -> int:
        """Returns the display number of `candidate_id`. The original's is 0."""
        return int(self.candidates.get(candidate_id, {}).get("number", 0))

    def format_name(self, candidate_id: str) -> str:
        """Returns "the original" or "candidate #N" for `candidate_id`."""
        number = self.get_number(candidate_id)
        return f"candidate #{number}" if number else "the original"

    def get_prompt(self, candidate_id: str) -> Prompt:
        """Returns the prompt of `candidate_id`."""
        return Prompt.from_json(self.candidates[candidate_id]["prompt"])

    def list_edits(self, candidate: AnyEvent) -> list[dict[str, Any]]:
        """Returns the edits of the event `candidate`, each with its slice. A non-patch has one."""
        return [
            {
                "candidate_number": candidate["number"],
                "change": edit["change"],
                "reason": edit.get("reason", ""),
                "slice": self.slices.get(edit.get("slice") or ""),
            }
            for edit in candidate.get("edits") or [candidate]
        ]

    def is_ancestor(self, ancestor_id: str, candidate_id: str) -> bool:
        """Whether `candidate_id` derives from `ancestor_id`. All derive from the original."""
        return ancestor_id == self.original_id or any(
            ancestor_id in candidate["parents"] for candidate in self.get_lineage(candidate_id)
        )

    def get_lineage(self, candidate_id: str | None) -> list[AnyEvent]:
        """Returns the candidates from the original to `candidate_id`, through first parents."""
        lineage = [self.candidates[candidate_id]] if candidate_id else []
        while lineage and lineage[0]["parents"] and len(lineage) <= len(self.candidates):
            lineage.insert(0, self.candidates[lineage[0]["parents"][0]])
        return lineage
