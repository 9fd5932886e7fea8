"""Only validation changes the best prompt."""

import pytest

from strop.candidates.parts import Demo
from strop.search.demos import iter_reference_demos
from tests.fakes.search import force_best_prompt, route_ticket_from_demos
from tests.fakes.ticket_routing import PROMPT, RULE


def test_custom_strategy_can_propose_and_validate(optimize):
    async def add_rule(search):
        section = search.best.editable[0]
        changed = search.best.rewrite(section.name, f"{section.body} {RULE}")
        await search.gate([search.propose(changed, "my rule", [search.best])])

    assert optimize(strategy=add_rule).messages[0]["content"] == f"{PROMPT} {RULE}"


def test_tie_selects_shorter_candidate(optimize):
    async def validate_two_candidates(search):
        texts = (f"{RULE} Please, if you would be so kind.", RULE)
        await search.gate(
            [
                search.propose(search.best.rewrite("instructions", t), "", [search.best])
                for t in texts
            ]
        )

    assert optimize(strategy=validate_two_candidates).messages[0]["content"] == RULE


@pytest.mark.parametrize("has_provenance", [True, False])
def test_validation_rejects_training_example_as_demo(optimize, has_provenance):
    async def run_strategy(search):
        vouchers = [row for row in search.train if "voucher" in row.text]
        demo = next(iter_reference_demos(search, search.best, vouchers))
        demo = demo if has_provenance else Demo(demo.values, demo.answer)
        await search.gate([search.best.replace_demos([demo])])

    result = optimize(student=route_ticket_from_demos, strategy=run_strategy)
    assert result.prompt.demos == ()
    assert [event["accepted"] for event in result.events("decision")] == [False]


def test_training_example_in_forced_candidate_does_not_ship(optimize):
    async def run_strategy(search):
        vouchers = [row for row in search.train if "voucher" in row.text][:1]
        force_best_prompt(
            search,
            search.best.replace_demos(list(iter_reference_demos(search, search.best, vouchers))),
        )

    assert optimize(student=route_ticket_from_demos, strategy=run_strategy).prompt.demos == ()


def test_demo_flagged_as_label_issue_after_validation_does_not_ship(optimize):
    row_numbers = []

    async def run_strategy(search):
        vouchers = [row for row in search.train if "voucher" in row.text][:2]
        row_numbers.extend(row.number for row in vouchers)
        candidate = search.best.replace_demos(
            list(iter_reference_demos(search, search.best, vouchers))
        )
        assert await search.gate([search.propose(candidate, "custom", [search.best])])
        search.label_issues.issues[vouchers[0]] = None

    result = optimize(student=route_ticket_from_demos, strategy=run_strategy, allow_row_demos=True)
    assert (result.verdict, result.demo_rows) == ("improved", row_numbers[1:])


def test_strategy_cannot_assign_best(optimize):
    async def assign_best_prompt(search):
        with pytest.raises(AttributeError, match="best"):
            search.best = search.best.rewrite("instructions", RULE)

    result = optimize(strategy=assign_best_prompt, budget=80)
    assert result.candidate.id == result.original.id
