"""A review replaces the verdict of a run, and everything that ships."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest

import strop
from tests.fakes import review_runs
from tests.fakes.forced_candidate import build_fixed_strategy
from tests.fakes.review_runs import CANDIDATE, ORIGINAL, choose_output, run_optimization_with_files


def prefer_candidate(question):
    return choose_output(question, "yes")


def prefer_original(question):
    return choose_output(question, "no")


def assert_verdict_and_output_prompt(run, verdict, text):
    assert json.loads((run / "result.json").read_text())["verdict"] == verdict
    assert json.loads((run / "prompt.json").read_text())["messages"][0]["content"] == text
    assert (CANDIDATE in (run / "prompt.patch").read_text()) == (text == CANDIDATE)
    assert (run / "summary.md").read_text().startswith(f"## Strop: {verdict}.")
    assert "Preferred by the reviewer" in (run / "report.html").read_text()
    assert strop.resume(run).verdict == verdict
    strop.apply(run)
    assert Path("prompt.md").read_text() == text


def test_review_accepts_candidate_that_model_labels_reject(optimize):
    result = run_optimization_with_files(optimize, "original")
    assert result.verdict == "worse"
    reviewed = strop.review(result.run, reviewer=prefer_candidate)
    assert reviewed.review.finished
    assert reviewed.review.choices < reviewed.review.differing / 2
    assert reviewed.test.after - reviewed.test.before == pytest.approx(0.3)
    assert 0 < reviewed.test.ci[0] < 0.3 < reviewed.test.ci[1]
    assert (reviewed.test.model_labels, reviewed.test.stopped_early) == (0, False)
    assert_verdict_and_output_prompt(result.run, "improved", CANDIDATE)


def test_review_rejects_candidate_that_model_labels_favour(optimize):
    result = run_optimization_with_files(optimize)
    assert result.verdict == "improved"
    assert f"strop review {result.run}" in result.summary
    with pytest.warns(UserWarning, match="no longer ships"):
        strop.review(result.run, reviewer=prefer_original)
    assert_verdict_and_output_prompt(result.run, "worse", ORIGINAL)


@pytest.mark.filterwarnings("ignore:The candidate no longer ships")
def test_undecided_review_ships_original_and_can_continue(optimize):
    run = run_optimization_with_files(optimize).run
    reviewed = strop.review(
        run, reviewer=lambda q: prefer_candidate(q) if q.remaining > 26 else "quit"
    )
    assert (reviewed.verdict, reviewed.shipped) == ("unproven", "original")
    assert (reviewed.review.finished, reviewed.review.pending.test) == (False, 26)
    assert asyncio.run(strop.areview(run, reviewer=prefer_candidate)).verdict == "improved"


@pytest.mark.filterwarnings("ignore:The candidate no longer ships")
def test_larger_budget_preserves_reviewed_verdict(optimize):
    run = run_optimization_with_files(optimize).run
    strop.review(run, reviewer=prefer_original)
    resumed = strop.resume(
        run,
        budget=5000,
        student=review_runs.classify_number,
        teacher=lambda messages: "",
        strategy=build_fixed_strategy(CANDIDATE),
    )
    assert (resumed.verdict, resumed.shipped) == ("worse", "original")
    assert strop.review(run).review.finished


def test_review_uses_alpha_of_ledger(optimize):
    run_optimization_with_files(optimize)
    reviewed = strop.review(run_optimization_with_files(optimize).run, reviewer=prefer_candidate)
    assert reviewed.test.p < reviewed.test.alpha == pytest.approx(0.015)


def test_group_is_reviewed_once(optimize):
    rows = [
        {**row, "user": int(row["text"]) // 5} for row in review_runs.generate_rows("candidate")
    ]
    users = []

    def record_user(question):
        users.append(int(question.inputs.text) // 5)
        return prefer_candidate(question)

    reviewed = strop.review(
        run_optimization_with_files(optimize, rows=rows, group="user").run, reviewer=record_user
    )
    assert sorted(users) == list(range(6))
    assert (reviewed.test.n, reviewed.test.fixed) == (20, 6)


def test_review_confirms_saving_within_margin(optimize):
    run = run_optimization_with_files(
        optimize, original=ORIGINAL * 9, goal="cheaper", margin=0.2
    ).run
    reviewed = strop.review(run, reviewer=prefer_candidate)
    assert reviewed.verdict == "cheaper"
    assert -0.2 <= reviewed.test.ci[0] < 0


def test_free_text_choice_records_preference_without_label(optimize):
    run = run_optimization_with_files(optimize, "original", metric="token-f1").run
    assert strop.review(run, reviewer=prefer_candidate).verdict == "improved"
    lines = Path("test.csv.decisions.jsonl").read_text().splitlines()
    assert {json.loads(line)["label"] for line in lines} == {""}


def test_unfinished_run_is_rejected(optimize):
    async def interrupt_search(search):
        raise RuntimeError("stopped")

    with pytest.raises(RuntimeError):
        run_optimization_with_files(optimize, strategy=interrupt_search, out="run")
    with pytest.raises(strop.StropError, match="has not finished"):
        strop.review("run")


@pytest.mark.filterwarnings("ignore:The candidate no longer ships")
@pytest.mark.parametrize("name", ["format-1", "format-2"])
def test_run_of_earlier_release_can_be_reviewed(name):
    run = shutil.copytree(Path(__file__).parents[2] / "stored" / name, Path("run"))
    reviewed = strop.review(run, reviewer=lambda question: "neither")
    assert (reviewed.verdict, reviewed.review.finished) == ("unproven", True)
    assert json.loads((run / "prompt.json").read_text())["messages"] == reviewed.messages
