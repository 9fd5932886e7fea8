"""Formats a candidate's origin and its outcomes, which are its `lead` and `decision` events."""

from strop.base.events import AnyEvent
from strop.base.text import format_count
from strop.reporting.run_history import RunHistory

_ORIGIN_NAMES = {
    "patch": "the teacher's patch",
    "repair": "the teacher's repair",
    "trim": "a deletion",
    "layout": "another layout",
    "answer form": "an output format instruction",
}


def format_origin(candidate: AnyEvent) -> str:
    """Returns the name of the operator that produced `candidate`."""
    return str(_ORIGIN_NAMES.get(candidate["origin"], candidate["origin"] or "a custom operator"))


def format_status(history: RunHistory, candidate_id: str) -> str:
    """Returns the final status of `candidate_id` in `history`, in one to three words."""
    if candidate_id == history.best_id:
        if not history.result:
            return "Best so far"
        return "Ships" if history.is_candidate_shipped else "Not selected"
    if any(ancestor["id"] == candidate_id for ancestor in history.get_lineage(history.best_id)):
        return "Ancestor of best"
    outcomes = history.outcomes.get(candidate_id, [])
    if decisions := [outcome for outcome in outcomes if outcome["kind"] == "decision"]:
        return "Replaced" if decisions[-1]["accepted"] else _format_action(history, decisions[-1])
    return "Replaced" if outcomes and candidate_id != history.interrupted_id else "Undecided"


def format_headline_scores(history: RunHistory, candidate_id: str) -> str:
    """Returns the scores of `candidate_id` against its nearest scored ancestor in `history`."""
    lineage = history.get_lineage(candidate_id)
    depths = {ancestor["id"]: depth for depth, ancestor in enumerate(lineage)}
    outcomes = [outcome for outcome in history.outcomes.get(candidate_id, ()) if "after" in outcome]
    if not outcomes:
        return "no score"
    outcome = max(reversed(outcomes), key=lambda outcome: depths.get(outcome["against"], -1))
    scores = _get_unweighted_scores(outcome)
    figures = _format_scores(history, scores) if scores else _format_counts(history, outcome)
    return (
        f"{figures} against {history.format_name(outcome['against'])} on {format_sample(outcome)}"
    )


def format_sample(outcome: AnyEvent) -> str:
    """Returns the number and the split of the rows of `outcome`."""
    return format_count(outcome["rows"], "training row" if _is_race(outcome) else "validation row")


def format_outcome(history: RunHistory, outcome: AnyEvent) -> str:
    """Returns the decision in `outcome` with its figures, naming candidates as `history` does."""
    decision = _format_decision(history, outcome)
    if "after" not in outcome:
        return f"{decision}."
    baseline, scores = history.format_name(outcome["against"]), _get_unweighted_scores(outcome)
    figures = [f"{history.scale.name} {_format_scores(history, scores)}"] if scores else []
    figures.append(_format_counts(history, outcome))
    if token_count := outcome["tokens_per_call"]:  # 0 is unknown
        figures.append(f"{token_count:,} tokens per call")
    line = f"{decision}. Against {baseline} on {format_sample(outcome)}: {', '.join(figures)}."
    estimate = _format_scores(history, outcome)
    if scores and _format_scores(history, scores) == estimate:
        return line
    return (
        f"{line} These rows oversample the errors of {baseline}, so the decision reweights them: "
        f"an estimated {estimate} on the training split."
    )


def _format_decision(history: RunHistory, outcome: AnyEvent) -> str:
    scale, baseline_id = history.scale, outcome["against"]
    gain = scale.sign * (outcome["after"] - outcome["before"]) if "after" in outcome else 0
    if outcome["kind"] == "lead":
        return "New best" if gain > 0 else "New best, since it is not clearly worse"
    action, reason = _format_action(history, outcome), outcome["why"]
    if action == "Not selected":
        relation = ", its descendant," if history.is_ancestor(outcome["id"], baseline_id) else ""
        comparison = "did better" if gain < 0 else "did as well"
        return f"{action}: {history.format_name(baseline_id)}{relation} {comparison}"
    if "rival" in outcome:
        reason = _format_competing_candidate(history, outcome)
    elif gain < 0 and _has_no_gain(outcome):
        loss = f"loss of {scale.format_change(-gain).removeprefix('+')}"
        reason = f"an estimated {loss}" if _is_race(outcome) else f"a {loss} on validation"
    return f"{action}: {reason}"


def _format_competing_candidate(history: RunHistory, decision: AnyEvent) -> str:
    scale, rival = history.scale, decision["rival"]
    score = ("an estimated " if _is_race(decision) else "") + scale.format_value(rival["score"])
    advantage = scale.sign * (rival["score"] - decision["after"])
    comparison = "did better" if advantage > 0 else "ranks higher"
    if advantage == 0:
        comparison = "did as well with no more tokens"
    return f"{history.format_name(rival['id'])} ({score}) {comparison}"


def _has_no_gain(decision: AnyEvent) -> bool:
    """Whether `decision` is a rejection for a tie or a loss."""
    return decision.get("rejection") == "no_gain"


def _format_action(history: RunHistory, decision: AnyEvent) -> str:
    """A lower score than a descendant's or a sibling's is no evidence against the change itself."""
    if decision["accepted"]:
        return "Accepted"
    is_against_ancestor = history.is_ancestor(decision["against"], decision["id"])
    is_outscored = _has_no_gain(decision) and not is_against_ancestor
    return "Not selected" if is_outscored else "Rejected"


def _is_race(outcome: AnyEvent) -> bool:
    return outcome["kind"] == "lead" or outcome.get("split") == "train"


def _get_unweighted_scores(outcome: AnyEvent) -> AnyEvent | None:
    """A mapping with `before` and `after`, or None if a race did not record them."""
    return outcome.get("unweighted") if _is_race(outcome) else outcome


def _format_scores(history: RunHistory, scores: AnyEvent) -> str:
    return " → ".join(history.scale.format_value(scores[arm]) for arm in ("before", "after"))


def _format_counts(history: RunHistory, outcome: AnyEvent) -> str:
    better_count, worse_count = len(outcome["fixed"]), len(outcome["broken"])
    if history.is_ancestor(outcome["against"], outcome["id"]):
        return f"{better_count:,} fixed and {worse_count:,} broken"
    return f"{better_count:,} better and {worse_count:,} worse"
