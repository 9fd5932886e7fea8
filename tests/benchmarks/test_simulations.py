"""The simulations, on a few seeds."""

import asyncio
import re
from collections import Counter

import pytest

from benchmarks.simulations import billing, cheaper, models, reruns, verdicts


@pytest.mark.parametrize("seed", range(3))
def test_capable_teacher_recovers_planted_rules(seed):
    result = models.run_optimization(models.generate_rows(800, seed), seed=seed)
    assert len(models.parse_rules(result.prompt.text)) >= 11
    assert result.verdict == "improved"


def test_accepted_rules_grow_prompt_beyond_1000_tokens(monkeypatch):
    monkeypatch.setattr(models, "RULE", models.RULE + " This is our policy." * 6)
    result = models.run_optimization(models.generate_rows(1500, 0, rule_count=20), budget=4000)
    assert len(models.parse_rules(result.prompt.text)) == 20
    assert result.prompt.tokens > 1000


def test_examples_of_missing_rules_are_not_label_issues():
    events, train = [], models.generate_rows(240, 0)
    rule_sizes = Counter(word for row in train for word in re.findall(r"case\d+", row["text"]))
    assert len(rule_sizes) == 12
    assert min(rule_sizes.values()) >= 4  # fewer cannot be significant in `label_issues.patterns`
    result = models.run_optimization(
        train,
        val=models.generate_rows(40, 1),
        test=models.generate_rows(120, 2),
        budget=600,
        on_event=events.append,
    )
    assert len(models.parse_rules(result.candidate.text)) >= 10
    issues = [issue for e in events if e["kind"] == "suspect_labels" for issue in e["rows"]]
    texts = {issue["inputs"]["text"] for issue in issues}
    assert [text for text in texts if "case" in text] == []
    assert len(texts) <= 8  # the student's random errors


def test_billed_cost_is_under_limit_and_approximates_revised_estimate():
    outcome = asyncio.run(billing.simulate_run(1000))
    assert outcome["bill"] <= outcome["cap"]
    # The estimate includes the whole test, which is two fifths of the calls.
    assert outcome["stopped_early"]
    assert 0.6 * outcome["revised"] <= outcome["bill"] <= outcome["revised"]
    assert outcome["reported"] == pytest.approx(outcome["bill"], rel=0.1)


def test_rerun_simulation_tests_each_candidate_on_reused_examples():
    results = reruns.simulate_user(0, ["Think hard.", "Think twice.", reruns.TRUE_RULE], 600)
    assert [result.test.planned for result in results] == [200] * 3
    assert [result.test.seen_before for result in results] == [False, True, True]
    assert results[-1].test.after - results[-1].test.before == pytest.approx(0.1, abs=0.07)


def test_section_simulation_retains_both_rules():
    result = cheaper.shorten_prompt(0)
    assert len(models.parse_rules(result.candidate.text)) == 2
    assert result.candidate.tokens < result.original.tokens


def test_power_simulation_ships_true_gain(capsys):
    verdicts.measure_power(4)
    assert re.search("breaks 0% of rows, [34] of 4 runs shipped", capsys.readouterr().out)
