"""Raises a judge's agreement with human grades, under a regression constraint.

The judges are those of examples/judges. Only the sections about a grade or a dimension may change,
and no query or dialogue is in two splits.
"""

import json
import random
import tomllib
from pathlib import Path

from benchmarks.studies import common
from benchmarks.studies.common import Json
from strop.base.events import AnyEvent

JUDGES = Path(__file__).parents[2] / "examples/judges"
MAX_PASSAGE_CHARS = 300  # characters
# Each split's number of queries or dialogues, and its number of rows for each.
DIALOGUES = {"test": (28, 6), "val": (12, 6), "data": (20, 6)}
SPLITS = {
    "relevance": {"test": (22, 10), "val": (10, 8), "data": (11, 7)},
    "dialogue": DIALOGUES,
    "engagingness": DIALOGUES,
}
MAX_OUTPUT_TOKENS = {"relevance": 16, "dialogue": 64, "engagingness": 16}
SEARCH_CALLS, ROUNDS, SEED = 640, 3, 0


def build_judge_options(name: str, data_directory: Path) -> Json:
    """The judge's task file, with its rows split, and with only the columns that it names."""
    options = tomllib.loads((JUDGES / f"{name}.toml").read_text())
    del options["student"]
    graded = [options["rubric"]["grade"], *options["rubric"].get("dimensions", [])]
    columns = [options["group"], *options["input"], *(scale["name"] for scale in graded)]
    groups, rng = dict[str, list[Json]](), random.Random(SEED)
    for row in map(
        json.loads, (data_directory / Path(options["data"]).name).read_text().splitlines()
    ):
        if len(row.get("passage", "")) <= MAX_PASSAGE_CHARS:
            groups.setdefault(row[options["group"]], []).append({key: row[key] for key in columns})
    shuffled = iter(rng.sample(list(groups.values()), len(groups)))
    return options | {
        split: [row for _ in range(count) for row in next(shuffled)[:rows]]
        for split, (count, rows) in SPLITS[name].items()
    }


def summarize_edits(events: list[AnyEvent]) -> list[Json]:
    """Each candidate, with the slice that it targets and the last decision on it."""
    rules = {event["id"]: event["rule"] for event in common.filter_events(events, "slice")}
    decisions = {event["id"]: event for event in common.filter_events(events, "decision")}
    return [
        {"slice": rules.get(event.get("slice")), "change": event["change"]}
        | {
            name: decisions.get(event["id"], {}).get(name)
            for name in ("accepted", "why", "before", "after")
        }
        for event in common.filter_events(events, "candidate")[1:]
    ]


def main() -> None:
    parser = common.build_parser(__doc__)
    parser.add_argument("--judge", choices=list(SPLITS), default="relevance")
    parser.add_argument("--strategy", choices=["contrastive", "auto"], default="contrastive")
    args = parser.parse_args()
    options, name = build_judge_options(args.judge, args.data), f"{args.judge}.{args.strategy}"
    result, events = common.run_or_resume(
        f"judge.{name}",
        args,
        **options,
        strategy=args.strategy,
        freeze="instructions",
        no_demos=True,
        keep_layout=True,
        rounds=ROUNDS,
        max_tokens=MAX_OUTPUT_TOKENS[args.judge],
        budget=SEARCH_CALLS + 2 * len(options["test"]),
        seed=SEED,
    )
    summary = {"constraint": options["constraint"], **common.summarize_result(result, args)}
    common.write_result(args.out / f"{name}.json", summary | {"edits": summarize_edits(events)})
    print(result.summary)


if __name__ == "__main__":
    main()
