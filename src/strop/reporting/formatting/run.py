"""Formats a run's result: the prompt to ship, the reason, and the next step."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from strop.base.events import AnyEvent
from strop.base.text import format_count
from strop.candidates.prompt import Prompt
from strop.datasets.table import format_row_numbers
from strop.models.budget import Budget
from strop.reporting.formatting import verdict
from strop.reporting.formatting.costs import format_cost_per_thousand
from strop.reporting.formatting.diagnosis import build_unfixable_notes
from strop.reporting.formatting.verdict import Note, Severity, TestRecord, VerdictView
from strop.reporting.run_history import RunHistory

DROPPED_SENTENCES_CAPTION = (
    "The candidate no longer has these sentences. No row may have tested them, so use --freeze on "
    "the section of any that must stay."
)

_SEVERITIES: dict[str, Severity] = {"improved": "success", "cheaper": "success", "worse": "danger"}


def build_run_verdict(history: RunHistory) -> VerdictView:
    """Returns the view of the result in `history`, or of its absence in an unfinished run."""
    if not (result := history.result):
        return _build_unfinished_verdict(history)
    test, scale = result["test"], history.verdict_scale
    advice, command = _format_next_step(history, result)
    notes = [*_build_test_notes(history, test), *_build_search_notes(history, result)]
    view = VerdictView(
        status=result["verdict"],
        severity=_SEVERITIES.get(result["verdict"], "warning"),
        headline=_format_headline(history),
        reason=result["why"],
        costs=verdict.build_cost_figures(test, has_two_arms=history.has_two_arms),
        notes=sorted(notes, key=lambda note: not note.is_warning),
        advice=advice,
        command=command,
        badge="no gain" if not history.has_two_arms else "ruled out" if test["violations"] else "",
    )
    if not test["n"]:
        return view
    sample = format_count(test["n"], "test row")
    if not history.has_two_arms:
        return replace(view, score=verdict.build_score_figure(test["before"], sample, scale))
    score = verdict.build_change_figure(test, result["verdict"], sample, scale)
    return replace(view, score=score, test_summary=verdict.format_test_summary(test, scale))


def select_displayed_candidate(history: RunHistory) -> tuple[str, str]:
    """Returns the id of the candidate in `history` to diff, or else the original's, and a title."""
    if history.best_id != history.original_id:
        if not history.result:
            return history.best_id, "The best so far, not yet tested"
        if history.is_candidate_shipped:
            return history.best_id, "Changes"
        return history.best_id, "The candidate, which does not ship"
    if candidate_id := history.interrupted_id:
        name = history.format_name(candidate_id).capitalize()
        return candidate_id, f"{name}, undecided when the budget ran out"
    return history.original_id, "The prompt to keep"


def list_arm_names(history: RunHistory) -> list[str]:
    """Returns the names of the one or two arms in `history`, the baseline's first."""
    if history.baseline_model:
        return [f"Original on {history.baseline_model}", f"Candidate on {history.plan['student']}"]
    return ["Original", "Candidate"] if history.has_two_arms else ["Original"]


def format_dropped_sentences(result: AnyEvent) -> list[str]:
    """Returns the deleted sentences of `result`, followed by the reworded ones."""
    return [
        f"{sentence['section']}: {sentence['text']}{' (reworded)' if sentence['reworded'] else ''}"
        for sentence in sorted(result["dropped"], key=lambda sentence: sentence["reworded"])
    ]


def format_finalists(history: RunHistory, result: AnyEvent) -> list[str]:
    """Returns the score and cost of each finalist of `result`, if `history` has several."""
    finalists = result["finalists"]
    return [_format_finalist(history, entry) for entry in finalists] if len(finalists) > 1 else []


def _format_finalist(history: RunHistory, finalist: AnyEvent) -> str:
    name, scale = history.format_name(finalist["id"]).capitalize(), history.scale
    if finalist["id"] == history.best_id != history.original_id:
        name += " (tested)"
    fields = [f"{scale.name} {scale.format_value(finalist['score'])} on validation"]
    if finalist["tokens"]:
        fields.append(f"{finalist['tokens']:,.0f} tokens per call")
    if finalist["cost"]:
        fields.append(f"{format_cost_per_thousand(finalist['cost'])} per 1,000 calls")
    return f"{name}: {', '.join(fields)}."


def _build_unfinished_verdict(history: RunHistory) -> VerdictView:
    view = VerdictView(
        status="unfinished",
        severity="warning",
        headline="Keep the original for now",
        reason="This run has not reached its final test, so there is no verdict yet.",
        notes=list(map(Note, history.warnings)),
        advice="Resume the run. Its paid responses are saved.",
        command=shlex.join(["strop", "resume", str(history.path)]),
    )
    if not history.is_running:
        return view
    return replace(
        view,
        status="still running",
        reason="This run is still running, so there is no verdict yet.",
        advice="The run rewrites this report when it finishes. To refresh it sooner:",
        command=shlex.join(["strop", "report", str(history.path)]),
    )


def _format_headline(history: RunHistory) -> str:
    is_shipped = history.is_candidate_shipped
    if history.events["rubric"]:  # Strop generated the original, so the user has none to keep
        return "Use the improved judge" if is_shipped else "Use the judge as generated"
    if not history.baseline_model:
        return "Ship the candidate" if is_shipped else "Keep the original"
    if not is_shipped:
        return f"Keep the original on {history.baseline_model}"
    prompt = "the same prompt" if history.best_id == history.original_id else "the candidate"
    return f"Migrate to {history.plan['student']} with {prompt}"


def _format_next_step(history: RunHistory, result: AnyEvent) -> tuple[str, str]:
    """The advice, and the shell command that carries it out."""
    sentences, path, arguments = [result["advice"]], history.path, list[str]()
    if "with_people" in result["test"] and not history.has_trace_steps:  # a metric makes one call
        sentences.insert(0, f"To improve a prompt with this judge, pass --metric judge:{path}.")
    if _needs_review(history, result):
        if not history.is_reviewed:
            sentences = ["For a verdict on human judgment, review the rows whose outputs differ."]
        arguments = ["strop", "review", str(path)]
    elif not history.is_candidate_shipped:
        if result["needs_larger_budget"]:
            budget = _format_doubled_budget(history.budget)
            arguments = ["strop", "resume", str(path), "--budget", budget]
    elif _has_complete_patch(history, result):
        sentences.append("This command writes the change into the file that it came from.")
        arguments = ["strop", "apply", str(path)]
    else:
        tools = " and the tools" if Prompt.from_json(result["prompt"]).tools else ""
        sentences.insert(0, f"Use the messages{tools} in {path / 'prompt.json'}.")
    return " ".join(filter(None, sentences)), shlex.join(arguments)


def _needs_review(history: RunHistory, result: AnyEvent) -> bool:
    """Whether the test rests on a model's labels or on an undecided review, and could ship."""
    test = result["test"]
    if test["violations"] or result["needs_larger_budget"] or not history.has_two_arms:
        return False
    return not test["complete"] if history.is_reviewed else bool(test.get("model_labels"))


def _has_complete_patch(history: RunHistory, result: AnyEvent) -> bool:
    """Without a prompt file, prompt.patch can contain only changes to the tools."""
    patch = history.path / "prompt.patch"
    if not (patch.exists() and patch.stat().st_size):
        return False
    old, new = (Prompt.from_json(result[key]).source_messages for key in ("original", "prompt"))
    return history.has_prompt_file or old == new


def _format_doubled_budget(budget: Budget) -> str:
    if budget.has_cost_limit:
        return f"${2 * budget.cost_usd:g}"
    if budget.calls < budget.seconds:  # the limit that is not set is infinite
        return f"{2 * budget.calls:.0f}"
    return f"{2 * budget.seconds:g}s"


def _build_test_notes(history: RunHistory, test: TestRecord) -> Iterator[Note]:
    if history.result and history.is_reviewed:
        yield verdict.build_review_note(test, history.result["unreviewed"]["verdict"])
    yield from (Note(f"Also, {violation}.") for violation in test["violations"][1:])
    if model := history.baseline_model:
        arms = f"the original on {model} with the candidate on {history.plan['student']}"
        yield Note(f"The figures compare {arms}.", is_warning=False)
    if history.has_trace_steps:
        yield Note("A call here includes all steps for one row.", is_warning=False)
    if test.get("agreement"):
        yield Note(f"The data has no targets, so this measures agreement with {model}.")
    yield from verdict.build_judge_notes(test)
    if agreements := test.get("with_people"):
        shipped_arm = "after" if history.is_candidate_shipped else "before"
        yield verdict.build_agreement_note(agreements[shipped_arm])
    yield from verdict.build_test_row_notes(test)
    yield from _build_incomplete_response_notes(history)


def _build_search_notes(history: RunHistory, result: AnyEvent) -> Iterator[Note]:
    if candidate_id := history.interrupted_id:
        calls = format_count(history.events["stopped"][-1]["calls"], "student call")
        name = history.format_name(candidate_id)
        yield Note(
            f"The budget stopped the search after {calls}, before {name} was decided.",
            is_warning=history.best_id == history.original_id,
            anchor=f"candidate-{history.get_number(candidate_id)}",
        )
    if (estimate := result.get("estimate")) is not None and history.has_two_arms:
        score = f"{history.scale.name} at {history.scale.format_value(estimate)}"
        yield Note(
            f"Before the test, the search estimated the candidate's {score}.", is_warning=False
        )
    yield from map(Note, history.warnings)
    if result["dropped"] and history.is_candidate_shipped:
        sentences = format_count(len(result["dropped"]), "sentence")
        text = f"It drops or rewords {sentences} of the original."
        yield Note(f"{text} Review them, since no row may have tested them.", anchor="dropped")
    if row_numbers := Prompt.from_json(result["prompt"]).demo_rows:
        rows = format_count(len(row_numbers), "row")
        text = f"The prompt contains {rows} of your data as demonstrations"
        yield Note(f"{text}: {format_row_numbers(row_numbers)}.", anchor="demonstrations")
    yield from build_unfixable_notes(history.unfixable_errors)
    for note in verdict.build_label_issue_notes(len(history.label_issues)):
        yield replace(note, text=f"{note.text} strop review settles them for later runs.")


def _build_incomplete_response_notes(history: RunHistory) -> Iterator[Note]:
    """An arm can win only because the other arm's responses reached the token limit."""
    pairs = list(map(history.get_arm_traces, history.test_example_ids))
    baseline_count, candidate_count = (
        sum(
            trace["finish"] != "stop" or not trace["output"].strip()
            for pair in pairs
            if (trace := pair[arm_index])
        )
        for arm_index in (0, 1)
    )
    if baseline_count or candidate_count:
        text = f"In the test, {baseline_count:,} of the original's {len(pairs):,} responses"
        text += " were truncated, refused or empty"
        if history.has_two_arms:
            text += f", and {candidate_count:,} of the candidate's"
        yield Note(f"{text}.")
