"""Replaces a run's verdict with the one that its reviewer's decisions support."""

import json
from collections.abc import Sequence
from dataclasses import replace
from typing import cast

from strop.base.events import Json, ResultEvent
from strop.base.text import format_count
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.datasets.table import Row, Warn
from strop.evaluation.constraints import parse_constraint
from strop.evaluation.trace import Trace
from strop.metrics.score import Score
from strop.models.model import Usage
from strop.objectives import select_objective
from strop.objectives.costs import compare_costs
from strop.objectives.decision import Decision, DecisionPolicy, decide_verdict, format_provenance
from strop.objectives.objective import ObjectiveSettings
from strop.statistics.result import Costs, TestResult
from strop.statistics.review import PREFERENCE
from strop.workflows.outputs.result import Result
from strop.workflows.outputs.result_files import write_shipped_files
from strop.workflows.review.questions import TracePair
from strop.workflows.review.session import ReviewSession, require_result

_REPLACED_FIELDS = (
    *("verdict", "shipped", "prompt", "test"),
    *("next", "why", "advice", "needs_larger_budget"),
)
_MODEL_CHECKS = ("judge", "with_people")  # keys of `test` on which a review does not depend


def build_reviewed_event(session: ReviewSession) -> Json:
    """Returns the result event of `session`, which is the run's own until a test row is decided."""
    event = dict(session.result_event)
    event |= event.pop("unreviewed", {})
    if not session.choice_count:
        return event
    result = _compute_result(session, event)
    decision = _decide_review_verdict(result, _get_policy(session, event), session.choice_count)
    decision = replace(decision, reason=f"{decision.reason} {format_provenance(result)}".strip())
    review = {"choices": session.choice_count, "differing": len(session.test_questions)}
    test = {key: value for key, value in event["test"].items() if key not in _MODEL_CHECKS}
    return {
        **event,
        "verdict": decision.verdict,
        "shipped": decision.shipped,
        "prompt": event[decision.shipped],
        "test": {**test, **result.to_json(), "review": review},
        "next": decision.summary,
        "why": decision.reason,
        "advice": decision.advice,
        "needs_larger_budget": False,
        "unreviewed": {name: event[name] for name in _REPLACED_FIELDS},
    }


def publish_verdict(session: ReviewSession, warn: Warn) -> Result:
    """Writes the result of `session` into its run directory, and returns it.

    `warn` receives warnings. Raises `StropError` if the run has changed since the session began.
    """
    directory = session.run_directory
    with directory.acquire_lock(False):
        stored_event = require_result(directory, directory.read_events())
        if directory.read_manifest()["legs"] != session.manifest["legs"]:
            session = ReviewSession(directory, warn)  # the run was resumed during the review
        session.reload_decisions()
        event = json.loads(json.dumps(build_reviewed_event(session)))
        result = Result.from_event(event, directory.path)
        if event != stored_event:
            with directory.record_events(directory.get_events_size()) as write_event:
                write_event(cast(ResultEvent, event))
        # result.json is written last, so it also differs after a kill between the writes.
        is_current = directory.read_json("result.json") == result.to_json()
        if event != stored_event or ("unreviewed" in event and not is_current):
            write_shipped_files(directory, result, warn)
        if (stored_event["shipped"], result.shipped) == ("candidate", "original"):
            warn("The candidate no longer ships. If you have already applied it, revert that.")
        return result


def _compute_result(session: ReviewSession, event: Json) -> TestResult:
    test = event["test"]
    return replace(
        session.test.compute_result(session.build_scores()),
        costs=_compare_costs(session.pairs, event),
        violations=tuple(test["violations"]),
        missing_count=session.truncated_count,
        missing_reason=test["missing_reason"] if session.truncated_count else None,
        excluded_count=test["excluded"],
        prior_use_count=test["earlier_uses"],
        generated_input_count=sum(unit.has_generated_input for unit in session.units),
        planned_count=len(session.units) + session.truncated_count,
        baseline_model=test.get("current"),
    )


def _decide_review_verdict(
    result: TestResult, policy: DecisionPolicy, choice_count: int
) -> Decision:
    if result.is_complete:
        decision = decide_verdict(result, policy)
        return replace(decision, reason=f"{decision.reason} This rests on a person's review.")
    decision = decide_verdict(result, replace(policy, requires_significant_loss=True))
    if result.violations or decision.is_withheld:
        return decision
    reason = f"The review is undecided after {format_count(choice_count, 'choice')}."
    return replace(decision, reason=reason, advice="Continue the review.")


def _get_policy(session: ReviewSession, event: Json) -> DecisionPolicy:
    options, test = session.manifest["options"], event["test"]
    token_count = Prompt.from_json(event["original"]).tokens
    token_limits = [
        parse_constraint(text, PREFERENCE, lambda name: PREFERENCE, str).max_tokens
        for text in options["constraint"]
    ]
    violated_limits = [limit for limit in token_limits if limit and token_count > limit]
    settings = ObjectiveSettings(
        goal=session.manifest["legs"][-1]["plan"]["goal"],
        margin=test.get("margin", 0),
        violated_token_limit=min(violated_limits, default=None),
        baseline_model=test.get("current"),
    )
    return select_objective(settings).decision_policy


def _compare_costs(pairs: Sequence[TracePair], event: Json) -> Costs:
    placeholder = Trace(Example(0, 0, Row(), "", "", 0), "", Score(0))  # only the usage is read
    baseline, candidate = (
        [replace(placeholder, usage=Usage(**trace.get("usage", {}))) for trace in arm]
        for arm in zip(*pairs, strict=True)
    )
    prompts = Prompt.from_json(event["original"]), Prompt.from_json(event["candidate"])
    return compare_costs(baseline, candidate, prompts, is_same_model="current" not in event["test"])
