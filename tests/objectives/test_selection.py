"""The registry of goals, and the objectives that wrap one."""

import pytest

import strop
from strop.candidates.parse import parse_prompt
from strop.objectives import GOALS, select_objective
from strop.objectives.maximize_score import MaximizeScore
from strop.objectives.objective import ObjectiveSettings
from strop.objectives.search_policy import Operator

SHORT_PROMPT, LONG_PROMPT = (parse_prompt("Sort it. " * count, ["text"]) for count in (1, 50))


def test_unknown_objective_is_rejected():
    with pytest.raises(strop.StropError, match="cheaper"):
        select_objective(ObjectiveSettings("cheeper", 0.02))


def test_registered_objective_is_selected(monkeypatch):
    class CustomObjective(MaximizeScore):
        pass

    monkeypatch.setitem(GOALS, "custom", CustomObjective)
    assert type(select_objective(ObjectiveSettings("custom", 0.02))) is CustomObjective


def test_length_limit_enables_ablation_only_above_limit():
    objective = select_objective(ObjectiveSettings("better", 0.02, violated_token_limit=50))
    assert Operator.ABLATION in objective.get_search_policy(LONG_PROMPT).operators
    assert Operator.ABLATION not in objective.get_search_policy(SHORT_PROMPT).operators
    assert objective.decision_policy.is_baseline_infeasible
    assert (objective.claimed_margin, objective.expects_prompt_growth) == (None, True)


@pytest.mark.parametrize(("score_deficit", "is_shortening"), [(0.01, True), (0.011, False)])
def test_migration_improves_score_before_minimizing_cost(score_deficit, is_shortening):
    objective = select_objective(ObjectiveSettings("cheaper", 0.02, baseline_model="large"))
    adapted = objective.adapt_to_baseline(score_deficit)
    assert (Operator.ABLATION in adapted.get_search_policy(LONG_PROMPT).operators) == is_shortening
    assert (adapted.arm_roles, adapted.claimed_margin) == (("current", "student"), 0.02)


@pytest.mark.parametrize(("goal", "expected_index"), [("better", 0), ("cheaper", 1)])
def test_objective_ranks_proven_results(goal, expected_index):
    objective = select_objective(ObjectiveSettings(goal, 0.02, baseline_model="large"))
    events = [
        {
            "verdict": verdict,
            "candidate": SHORT_PROMPT.to_json(),
            "test": {"before": 0.5, "after": score, "cost": {"after": cost}},
        }
        for verdict, score, cost in (("improved", 0.9, 3), ("cheaper", 0.5, 2), ("unproven", 1, 1))
    ]
    assert max(events, key=lambda event: objective.rank_result(event, 1)) is events[expected_index]


def test_cost_objective_rejects_strategy_without_ablation():
    objective = select_objective(ObjectiveSettings("cheaper", 0.02, baseline_model="large"))
    objective.check_strategy("auto")
    with pytest.raises(strop.StropError, match="got 'spell'"):
        objective.check_strategy("spell")
