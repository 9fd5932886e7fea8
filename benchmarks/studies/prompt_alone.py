"""Whether generated examples alone find the faulty rules that are planted in a long prompt.

`search` generates examples and optimizes on them. `score` then runs the prompt and the candidate on
rows that neither step saw. For `bank` those are BANKING77's real queries, whose public intents map
to teams. For `shop` they are the demo's tickets, which a model wrote and labelled.
"""

import argparse
import csv
import json
import random
import re
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

import strop
from benchmarks.studies import common, long_prompt
from benchmarks.studies.common import Json
from strop.candidates.changes import count_changed_words

TEST_SIZE = 120
# The first pattern that matches an intent's name gives its team.
BANK_TEAMS = {
    "security": (
        "stolen|compromised|not_recognised|passcode|pin",
        "protects customers from fraud and theft, and looks after their PINs and passcodes",
    ),
    "identity": (
        "verify_my|to_verify|why_verify|source_of|age_limit|personal|terminate|country",
        "opens and closes accounts, checks who customers are, and keeps their details",
    ),
    "funding": (
        "top_up|topping|deposit",
        "handles every way in which customers add money to their own accounts",
    ),
    "transfers": (
        "transfer|beneficiary|receiving",
        "handles money that is sent to or received from another bank account",
    ),
    "cash": ("cash|atm|swallowed", "handles cash machines and everything that is withdrawn"),
    "currency": ("exchange|currenc", "handles exchange rates and foreign currencies"),
    "payments": (
        "payment|refund|charge",
        "handles purchases, the charges for them, and refunds from merchants",
    ),
    "cards": ("", "issues, delivers, activates and replaces physical and virtual cards"),
}
BANK_FAULTS = {"lost_or_stolen_card": "funding", "request_refund": "identity"}


@dataclass(frozen=True)
class Scenario:
    prompt: str
    faulty_rules: list[str]
    rows: list[Json]  # with the keys text, label and is_affected


def find_bank_team(intent: str) -> str:
    words = intent.lower().replace("topping", "top_up")
    return next(team for team, (pattern, _) in BANK_TEAMS.items() if re.search(pattern, words))


def format_bank_rule(intent: str) -> str:
    subject, team = intent.lower().replace("_", " "), BANK_FAULTS.get(intent)
    return (
        f'If the main subject of the message is "{subject}", it must go to '
        f"{team or find_bank_team(intent)}."
    )


def load_bank_scenario(directory: Path) -> Scenario:
    lines = (directory / "banking77.jsonl").read_text(encoding="utf-8").splitlines()
    queries = list(map(json.loads, lines))
    teams = [f"- The team {team} {purpose}." for team, (_, purpose) in BANK_TEAMS.items()]
    rules = [f"- {format_bank_rule(intent)}" for intent in sorted({q["label"] for q in queries})]
    sections = [
        "# Role\n\nYou route each message from a customer of an online bank to the team that can "
        "resolve it. A message that goes to the wrong team waits a day longer.",
        "\n".join(["# Teams\n", *teams]),
        "\n".join(["# Routing rules\n", *rules]),
        f"# Output\n\nReply with only the team's name: {', '.join(BANK_TEAMS)}.",
    ]
    rows = [
        {
            "text": q["text"],
            "label": find_bank_team(q["label"]),
            "is_affected": q["label"] in BANK_FAULTS,
        }
        for q in queries
    ]
    return Scenario("\n\n".join(sections), list(map(format_bank_rule, BANK_FAULTS)), rows)


def load_shop_scenario(_: Path) -> Scenario:
    """The faulty rules misroute only tickets for returns and for account."""
    with long_prompt.DATA.open(encoding="utf-8", newline="") as file:
        rows = [
            {
                "text": r["message"],
                "label": r["team"],
                "is_affected": r["team"] in ("returns", "account"),
            }
            for r in csv.DictReader(file)
        ]
    prompt = long_prompt.PROMPT.read_text(encoding="utf-8")
    return Scenario(prompt, list(long_prompt.FAULTY_RULES), rows)


SCENARIOS = {"bank": load_bank_scenario, "shop": load_shop_scenario}


def run_search(name: str, scenario: Scenario, args: argparse.Namespace) -> None:
    cases = args.runs / f"{name}-cases.jsonl"
    if not cases.exists():
        args.runs.mkdir(parents=True, exist_ok=True)
        generated = strop.generate(
            scenario.prompt,
            count=args.count,
            out=cases,
            student=f"openai/{args.student}",
            student_base_url=args.base_url,
            teacher=f"openai/{args.teacher}",
            teacher_base_url=args.teacher_url or args.base_url,
            concurrency=args.concurrency,
            timeout=common.TIMEOUT_SECONDS,
        )
        common.write_result(cases.with_suffix(".json"), generated)
    options = {"prompt": scenario.prompt, "data": cases, "metric": "exact", "budget": args.budget}
    result, _ = common.run_or_resume(name, args, **options, allow_row_demos=False)
    print(f"{name}: {result.next}")


def score_candidate(name: str, scenario: Scenario, args: argparse.Namespace) -> None:
    """Affected rows are oversampled, and the total weights them back to their share."""
    result, rng = strop.resume(args.runs / name), random.Random(0)
    affected = [row for row in scenario.rows if row["is_affected"]]
    others = [row for row in scenario.rows if not row["is_affected"]]
    share, affected_count = len(affected) / len(scenario.rows), min(len(affected), TEST_SIZE // 2)
    sample = rng.sample(affected, affected_count) + rng.sample(others, TEST_SIZE - affected_count)
    scores = {}
    prompts = {"original": result.original, "candidate": result.candidate}
    rows = [{"text": row["text"], "label": row["label"]} for row in sample]
    for arm, evaluation in common.evaluate_arms(prompts, rows, "exact", args).items():
        values = [row.score or 0 for row in evaluation.rows]
        on_affected, on_others = fmean(values[:affected_count]), fmean(values[affected_count:])
        total = share * on_affected + (1 - share) * on_others
        scores[arm] = {"affected": on_affected, "others": on_others, "total": total}
    summary = {
        "scenario": name,
        "words": len(scenario.prompt.split()),
        "changed_words": count_changed_words(result.original, result.candidate),
        "faulty_rules_removed": [
            rule not in result.candidate.text for rule in scenario.faulty_rules
        ],
        "questions": json.loads((args.runs / f"{name}-cases.json").read_bytes())["questions"],
        "verdict": result.verdict,
        "affected_rows": affected_count,
        "scores": scores,
    }
    common.write_result(args.out / f"{name}.json", summary)
    print(json.dumps(summary, indent=1))


def main() -> None:
    parser = common.build_parser(__doc__)
    parser.add_argument("step", choices=("search", "score"))
    parser.add_argument("--scenarios", nargs="+", choices=SCENARIOS, default=list(SCENARIOS))
    parser.add_argument("--count", type=int, default=200)
    parser.add_argument("--budget", type=int, default=300)
    args = parser.parse_args()
    for name in args.scenarios:
        run_step = run_search if args.step == "search" else score_candidate
        run_step(name, SCENARIOS[name](args.data), args)


if __name__ == "__main__":
    main()
