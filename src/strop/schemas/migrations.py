"""Upgrades what earlier releases stored. No other module depends on which release wrote a file.

JSON is upgraded as it is read. Each default is the behaviour of the releases without that key.
"""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from strop.base.events import Json
from strop.base.text import compute_hash

# The statements that take a response store from each format to the next. An empty file is format 0.
STORE_MIGRATIONS = (
    (
        """create table if not exists replies (
        key text not null, role text not null, text text not null, finish text not null,
        input_tokens integer not null, output_tokens integer not null, cost real,
        cached integer not null, in_test integer not null, leg integer not null,
        seconds real not null, primary key (key, role))""",
    ),
    (
        "alter table replies add cached_tokens integer not null default 0",
        "alter table replies add reasoning_tokens integer not null default 0",
        "alter table replies add cache_write_tokens integer not null default 0",
        # Calls that gave no usable response but may have been billed, with costs in USD.
        """create table losses (
        key text not null, role text not null, leg integer not null, most real, likely real)""",
        "create index losses_by_key on losses (key)",
    ),
    ("alter table replies add turn text",),
)

_MANIFEST_DEFAULTS: Json = {
    "headers": {},
    "source": None,
    "other_sources": [],
    "tools_source": None,
    "schema_source": None,
    "judge": None,
    "lineage": None,
    "default_temperature": 0,
}
_OPTION_DEFAULTS: Json = {"allow_row_demos": True, "repeats": 1}
_PLAN_DEFAULTS: Json = {
    "own_metric": False,
    "goal": "better",
    "current": None,
    "current_calls": 0,
    "margin": None,
    "rows_for_margin": None,
    "earlier_test_uses": 0,
    "alpha": 0.05,
}
_PROMPT_DEFAULTS: Json = {
    "syntax": "plain",
    "defaults": (),
    "tool_json": "[]",
    "descriptions": (),
    "stays_a_draft": False,
}
_SECTION_DEFAULTS: Json = {"closing": "", "tags": (), "example": False, "added": False}
_DEMO_DEFAULTS: Json = {"stage": "", "row": None, "group": None}
_USAGE_DEFAULTS: Json = dict.fromkeys(
    ("lost_calls", "cached_tokens", "cache_write_tokens", "reasoning_tokens"), 0
)
_TEST_DEFAULTS: Json = {
    "tokens": {"before": None, "after": None},
    "cost": {"before": None, "after": None},
    "alpha": 0.05,
    "confidence": 0.95,
    "missing": 0,
    "missing_reason": None,
    "excluded": 0,
    "earlier_uses": 0,
    "stopped_early": False,
    "checked": 0,
    "repeats": 1,
    "model_labels": 0,
    "generated_inputs": 0,
}


def migrate_manifest(manifest: Mapping[str, Any], directory_name: str) -> Json:
    """Returns the run.json `manifest` of the run directory `directory_name`, with today's keys."""
    run_id = compute_hash([directory_name, manifest["options"], manifest["prompt"]])[:16]
    return {
        "id": run_id,
        **_MANIFEST_DEFAULTS,
        **manifest,
        "options": _OPTION_DEFAULTS | manifest["options"],
        "columns": {"feedback": None} | manifest["columns"],
        "prompt": migrate_prompt(manifest["prompt"]),
        "legs": [_migrate_segment(segment) for segment in manifest["legs"]],
    }


def migrate_prompt(prompt: Mapping[str, Any]) -> Json:
    """Returns the stored `prompt` with today's keys."""
    return {
        **_PROMPT_DEFAULTS,
        **prompt,
        "sections": [_SECTION_DEFAULTS | section for section in prompt["sections"]],
        "demos": [_DEMO_DEFAULTS | demo for demo in prompt["demos"]],
    }


def migrate_events(events: Iterable[Json]) -> Iterator[Json]:
    """Yields the lines of events.jsonl, `events`, with today's keys."""
    prompts: dict[str, Json] = {}
    test_row_count = 0
    for event in events:
        match event["kind"]:
            case "plan" | "revised_plan":
                event = _PLAN_DEFAULTS | event
            case "candidate":
                event = event | {"prompt": migrate_prompt(event["prompt"])}
                prompts[event["id"]] = event["prompt"]
            case "decision" if event["why"].startswith("no gain"):
                event = {"rejection": "no_gain"} | event
            case "slice":
                event = {"right_from": event["rule"]} | event
            case "traces":
                event = event | {"traces": [_migrate_trace(trace) for trace in event["traces"]]}
            case "testing":
                test_row_count = event["rows"]
            case "result":
                event = _migrate_result(event, prompts, test_row_count)
        yield event


def _migrate_segment(segment: Json) -> Json:
    prompts = {key: migrate_prompt(segment[key]) for key in ("start", "winner") if key in segment}
    return segment | prompts | {"plan": _PLAN_DEFAULTS | segment["plan"]}


def _migrate_trace(trace: Json) -> Json:
    return {"missing": None, **trace, "steps": [{"inputs": {}} | step for step in trace["steps"]]}


def _migrate_result(result: Json, prompts: Mapping[str, Json], test_row_count: int) -> Json:
    """Format 1 did not distinguish the candidate from the prompt that ships."""
    shipped = "original" if result["prompt"] == result["original"] else "candidate"
    result = {
        "shipped": shipped,
        "estimate": None,
        "finalists": [],
        "dropped": [],
        "candidate": prompts.get(result["winner"], result["prompt"]),
        "next": f"This run's prompt.json contains the {shipped}.",
    } | result
    is_complete = result["test"]["n"] >= test_row_count
    return {
        "needs_larger_budget": result.get("advice") == "Resume the run with a larger --budget.",
        "why": result["next"],
        "advice": "",
        **result,
        **{key: migrate_prompt(result[key]) for key in ("prompt", "original", "candidate")},
        "usage": {role: _USAGE_DEFAULTS | usage for role, usage in result["usage"].items()},
        "test": _TEST_DEFAULTS
        | {"complete": is_complete, "planned": test_row_count}
        | result["test"],
    }
