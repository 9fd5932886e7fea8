"""Requests a patch of several edits from a capable teacher, and applies it."""

from strop.base.events import EditNote
from strop.base.text import normalize_text
from strop.candidates.changes import describe_change
from strop.candidates.components import COMPONENTS
from strop.candidates.deletions import Deletion, apply_deletions, list_block_deletions
from strop.candidates.edits import Edit, escape_edit_text
from strop.candidates.parts import Demo
from strop.candidates.prompt import Prompt
from strop.objectives.search_policy import Operator
from strop.search.answer_format import add_missing_labels
from strop.search.context import Search
from strop.search.demos import add_demos, prepare_demo_layout
from strop.search.diagnosis import Diagnosis, record_slice
from strop.search.history import CandidateOutcome
from strop.search.teacher.follow_up import FollowUpRequest, run_investigation
from strop.search.teacher.patch_request import ENTIRE_SECTION, Patch, PatchEdit, PatchRequest
from strop.search.teacher.requests import render_template

MAX_INVESTIGATIONS_PER_ROUND = 2
MAX_FAILED_PATCHES = 2  # a teacher is treated as small once this many fail to beat the original
LABEL_LIST_REASON = "Added by Strop: the prompt did not name every label."


async def propose_patch(search: Search, diagnosis: Diagnosis) -> list[Prompt]:
    """Returns the patched prompt of `diagnosis`, or nothing if the teacher's patch is unusable."""
    teacher, history, incumbent = search.teacher, search.history, diagnosis.prompt
    if history.admitted_patch_count >= MAX_FAILED_PATCHES and incumbent.id == search.original.id:
        teacher.mark_as_small_model()
    request, patch = await _request_patch(search, diagnosis)
    if request and patch:
        follow_up, patch = await _run_teacher_investigation(FollowUpRequest(request, ""), patch)
        slice_ids = [record_slice(search, incumbent, item.evidence) for item in request.slices]
        prompt, notes, patch = await _apply_or_correct_patch(follow_up, patch, slice_ids)
        prompt = _apply_demo_changes(search, prompt, patch, request.example_fields)
        prompt, label_notes = _add_label_list(search, diagnosis, prompt)
        notes += label_notes
        if search.propose(prompt, "patch", [incumbent], reason=patch.summary, edits=notes):
            history.admitted_patch_count += 1
            return [prompt]
    if not history.admitted_patch_count and (not patch or patch.edits):  # an empty patch is valid
        teacher.mark_as_small_model()
    return []


async def _request_patch(
    search: Search, diagnosis: Diagnosis
) -> tuple[PatchRequest | None, Patch | None]:
    """Repeats the request with a smaller context for as long as it overflows."""
    while not search.teacher.is_small:
        token_budget, request = search.teacher.context_token_budget, PatchRequest(search, diagnosis)
        [patch] = await search.teacher.send_requests([request])
        if search.teacher.context_token_budget == token_budget:
            return request, patch
    return None, None


async def _run_teacher_investigation(
    follow_up: FollowUpRequest, patch: Patch
) -> tuple[FollowUpRequest, Patch]:
    """Runs the investigations that `patch` asks for. Returns the last request and its patch."""
    request = follow_up.request
    search, incumbent = request.search, request.diagnosis.prompt
    for remaining_count in reversed(range(MAX_INVESTIGATIONS_PER_ROUND)):
        draft = incumbent
        for edit in patch.edits if patch.try_ else ():
            draft = apply_edit(edit, draft, _get_operators(search, incumbent)) or draft
        is_runnable = patch.try_ and not search.find_rejection_reason(draft, incumbent)
        results = await run_investigation(
            request, patch, draft if is_runnable else None, is_last=not remaining_count
        )
        if not results:
            break
        follow_up = follow_up.append_results(patch, results)
        [revised_patch] = await search.teacher.send_requests([follow_up], is_optional=True)
        if not revised_patch:
            break
        patch = revised_patch
    return follow_up, patch


async def _apply_or_correct_patch(
    follow_up: FollowUpRequest, patch: Patch, slice_ids: list[str]
) -> tuple[Prompt, list[EditNote], Patch]:
    """Returns the edited prompt, its notes, and `patch` or the teacher's correction of it.

    Edits may depend on each other, so after any failure the whole patch is requested once more.
    """
    search, incumbent = follow_up.request.search, follow_up.request.diagnosis.prompt
    outcome_count = len(search.history.outcomes)
    prompt, notes = _apply_edits(search, incumbent, patch.edits, slice_ids)
    if len(notes) == len(patch.edits):
        return prompt, notes, patch
    lines = [line for edit in patch.edits for line in edit.new.splitlines()]
    rejections = render_template(
        "rejected_edits",
        outcomes=search.history.outcomes[outcome_count:],
        private_lines={
            line: reason for line in lines if (reason := search.guards.check_text(line))
        },
    )
    request = follow_up.append_results(patch, rejections.text)
    [corrected_patch] = await search.teacher.send_requests([request], is_optional=True)
    patch = corrected_patch or patch
    edits = [_redact_edit(search, edit) for edit in patch.edits]
    return *_apply_edits(search, incumbent, edits, slice_ids), patch


def _get_operators(search: Search, incumbent: Prompt) -> frozenset[Operator]:
    operators = search.get_policy(incumbent).operators
    return operators | {Operator.SECTION_REWRITE} if search.original.is_short_prompt else operators


def _redact_edit(search: Search, edit: PatchEdit) -> PatchEdit:
    """Returns `edit` without the lines that expose the data, if they are a minority of its text.

    One rejected rule or example then does not cost the rest of a long rewrite.
    """
    lines = edit.new.splitlines(keepends=True)
    safe_text = "".join(line for line in lines if not search.guards.check_text(line))
    is_mostly_safe = 2 * len(safe_text) > len(edit.new)
    return edit.model_copy(update={"new": safe_text}) if is_mostly_safe else edit


def _apply_edits(
    search: Search, incumbent: Prompt, edits: list[PatchEdit], slice_ids: list[str]
) -> tuple[Prompt, list[EditNote]]:
    """Returns `incumbent` with each valid edit, and a note on each. Records the invalid ones."""
    prompt, notes = incumbent, list[EditNote]()
    ids_by_number = {str(number): slice_id for number, slice_id in enumerate(slice_ids, 1)}
    operators = _get_operators(search, incumbent)
    for edit in edits:
        edited = apply_edit(edit, prompt, operators)
        if not edited:
            change = f'In {edit.section}, replace "{edit.old}"'
            reason = "no section that may be edited has that name or that text"
            search.history.outcomes.append(CandidateOutcome(change, reason))
        elif search.guards.find_rejection_reason(edited, incumbent):
            search.propose(edited, "patch", [incumbent], reason=edit.reason)  # records the reason
        else:
            change, slice_id = describe_change(prompt, edited), ids_by_number.get(edit.slice)
            notes.append({"change": change, "reason": edit.reason, "slice": slice_id})
            prompt = edited
    return prompt, notes


def apply_edit(edit: PatchEdit, prompt: Prompt, operators: frozenset[Operator]) -> Prompt | None:
    """Returns `prompt` with `edit`, or None if it does not match or needs other `operators`.

    The old text is searched in the named section first, and then in any editable section.
    """
    if Operator.EXAMPLE_TURN_DELETION in operators and not edit.new.strip():
        for deletion in list_block_deletions(prompt):
            if edit.section in deletion.sections and len(deletion.sections) > 1:
                return apply_deletions(prompt, [deletion])
    editable_names = [section.name for section in prompt.all_sections if not section.frozen]
    matches = [n for n in editable_names if normalize_text(n) == normalize_text(edit.section)]
    if len(prompt.editable) == 1 and edit.section not in (s.name for s in prompt.all_sections):
        matches = matches or [prompt.editable[0].name]
    if edit.old == ENTIRE_SECTION:
        return _rewrite_section(prompt, matches[0], edit.new, operators) if matches else None
    names = matches + editable_names if edit.old.strip() else matches
    results = (Edit(name, edit.new, edit.old).apply_edit(prompt) for name in names)
    return next(filter(None, results), None)


def _rewrite_section(
    prompt: Prompt, name: str, text: str, operators: frozenset[Operator]
) -> Prompt | None:
    is_component = prompt.section(name).role in COMPONENTS
    if not (is_component or Operator.SECTION_REWRITE in operators):
        return None
    if text.strip() or is_component or len(prompt.sections) == 1:
        return prompt.rewrite(name, escape_edit_text(prompt, name, text))
    return apply_deletions(prompt, [Deletion("", (name,))])


def _apply_demo_changes(
    search: Search, prompt: Prompt, patch: Patch, fields: dict[str, tuple[str, ...]]
) -> Prompt:
    """Removes and adds the demonstrations of `patch`, except incomplete or rejected ones."""
    prompt = prompt.replace_demos(
        [demo for number, demo in enumerate(prompt.demos, 1) if number not in patch.drop_examples]
    )
    synthetic_demos = []
    for example in patch.add_examples:
        stage = example.get("stage", "") if prompt.stages else ""
        if stage not in fields or not example.keys() >= {*fields[stage], "reply"}:
            continue
        demo = Demo(tuple((name, example[name]) for name in fields[stage]), example["reply"], stage)
        if reason := search.guards.find_rejection_reason(prompt.replace_demos([demo]), prompt):
            change = f"Adds the example: {demo.text}"
            search.history.outcomes.append(CandidateOutcome(change, reason))
        else:
            synthetic_demos.append(demo)
    if synthetic_demos and search.original.is_short_prompt:
        prompt = prepare_demo_layout(search, prompt)
    return add_demos(search, prompt, synthetic_demos)


def _add_label_list(
    search: Search, diagnosis: Diagnosis, prompt: Prompt
) -> tuple[Prompt, list[EditNote]]:
    """Returns the rewrite `prompt` of a short original with every label, and any edit note."""
    incumbent = diagnosis.prompt
    is_rewrite = prompt.id != incumbent.id and search.original.is_short_prompt
    if not (is_rewrite and search.is_operator_enabled(Operator.LABEL_LIST, incumbent)):
        return prompt, []
    extended = add_missing_labels(search, prompt, diagnosis.traces)
    if extended.id == prompt.id:
        return prompt, []
    change = describe_change(prompt, extended)
    return extended, [{"change": change, "reason": LABEL_LIST_REASON, "slice": None}]
