"""The replay of a review with public labels."""

from pathlib import Path

from benchmarks.studies.review import replay_review
from tests.fakes.review_runs import generate_rows, run_optimization_with_files
from tests.fakes.ticket_routing import write_csv


def test_replay_matches_full_test_without_modifying_run(optimize):
    run = run_optimization_with_files(optimize, "original").run
    events = (run / "events.jsonl").read_bytes()
    replay = replay_review(run, write_csv("public.csv", generate_rows("candidate")), "label", 1)
    verdicts = [replay[f"{name}_verdict"] for name in ("scored", "full", "review")]
    assert verdicts == ["worse", "improved", "improved"]
    assert (replay["review_labels"], replay["full_labels"]) == (11, 100)
    assert (run / "events.jsonl").read_bytes() == events
    assert not list(Path().glob("*.decisions.jsonl"))
