"""Contrastive Reflection's operator: an edit to one section, from the evidence of one slice."""

import functools
from collections.abc import Mapping, Sequence

from strop.base.text import count_tokens, tokenize_words
from strop.candidates.edits import Edit
from strop.candidates.parts import Section
from strop.candidates.prompt import Prompt
from strop.metrics.registry import REFERENCE_METRICS
from strop.search.context import Search
from strop.search.diagnosis import record_slice
from strop.search.teacher.reflection_context import ReflectionContext
from strop.search.teacher.requests import FieldsRequest
from strop.slices.evidence import Evidence

ENTIRE_SECTION = "*"
WORDS_PER_TOKEN = 0.6  # an underestimate, so that a teacher that miscounts meets the length limit
REASON_TOKENS = 200

_EDIT_FIELDS = {
    "reason": "what goes wrong, and why the edit should mend it",
    "instruction": "the new text, addressed to the model",
    "replaces": (
        "the exact passage that the new text takes the place of; "
        f"{ENTIRE_SECTION} for the whole section; or empty, to add it at the section's end"
    ),
}
_SENTENCE_FIELDS = {
    "reason": "what the wrong replies have in common, in under 25 words",
    # Without a fixed first word, a small teacher addresses the author: "Ask the model to…".
    "instruction": 'the rule, in under 40 words, starting with "If" or "Reply"',
    "replaces": "the exact sentence of the prompt that it contradicts, or else empty",
}


async def propose_repairs(
    search: Search, prompt: Prompt, slices: Sequence[Evidence]
) -> list[Prompt]:
    """Returns a child of `prompt` for each of `slices` whose edit passes the guards."""
    requests = [
        _build_request(search, prompt, evidence, rotation)
        for rotation, evidence in enumerate(slices, len(search.history.outcomes))
    ]
    is_small = search.teacher.is_small
    slice_ids = [record_slice(search, prompt, evidence) for evidence in slices]
    answers, candidates = await search.teacher.send_requests(requests), []
    for request, answer, slice_id in zip(requests, answers, slice_ids, strict=True):
        if not answer:
            continue
        edited = _apply_repair(prompt, request.choices["section"], answer, is_small)
        if search.propose(edited, "repair", [prompt], reason=answer["reason"], slice=slice_id):
            candidates.append(edited)
    return candidates


def _build_request(
    search: Search, prompt: Prompt, evidence: Evidence, rotation: int
) -> FieldsRequest:
    # A small teacher selects the first section offered, so the order rotates, from the last.
    sections = _find_relevant_sections(prompt, evidence)[::-1]
    names = [sections[(rotation + offset) % len(sections)].name for offset in range(len(sections))]
    section_field = {"section": f"where it belongs: {' or '.join(names)}"} if names[1:] else {}
    variables: dict[str, object] = {
        "context": ReflectionContext(search, prompt),
        "evidence": evidence,
    }
    create_request = functools.partial(
        FieldsRequest, optional_fields=("reason", "replaces", "section"), choices={"section": names}
    )
    if search.teacher.is_small:
        return create_request("repair_sentence", _SENTENCE_FIELDS | section_field, variables)
    growth_tokens = search.guards.get_max_growth_tokens(prompt)
    variables |= {
        # Where the targets show the expected output, the metric's description would leak the fix.
        "scoring": "" if search.metric.name in REFERENCE_METRICS else search.task.scoring,
        "sections": names,
        "max_growth_words": int(WORDS_PER_TOKEN * growth_tokens),
    }
    # A response may contain both the old and the new text of a section.
    section_tokens = max(count_tokens(section.body) for section in sections)
    max_output_tokens = REASON_TOKENS + 2 * section_tokens + growth_tokens
    return create_request("repair", _EDIT_FIELDS | section_field, variables, max_output_tokens)


def _apply_repair(
    prompt: Prompt, section_names: Sequence[str], answer: Mapping[str, str], is_small: bool
) -> Prompt:
    """Replaces the passage that `answer` quotes, or appends the new text if it is not found."""
    name = answer["section"] if answer.get("section") in section_names else section_names[0]
    body, new_text = prompt.section(name).body.strip(), answer["instruction"]
    old_text = body if answer["replaces"] == ENTIRE_SECTION else answer["replaces"]
    if is_small and _is_destructive(body, old_text, new_text):
        old_text = ""
    return next(
        filter(None, (Edit(name, new_text, old).apply_edit(prompt) for old in (old_text, "")))
    )


def _is_destructive(body: str, old_text: str, new_text: str) -> bool:
    """Whether the edit replaces most of `body` with unrelated text.

    Small teachers do that to add one rule, and the prompt then no longer states the task.
    """
    body_words = set(tokenize_words(body))
    retained_words = body_words & set(tokenize_words(new_text))
    return len(old_text) > 0.8 * len(body) and len(retained_words) < 0.4 * len(body_words)


def _find_relevant_sections(prompt: Prompt, evidence: Evidence) -> list[Section]:
    """Returns the sections that the slice refers to, or else those of its errors' stages."""
    names = {name.casefold() for name in evidence.components}
    referenced = [s for s in prompt.editable if names & {s.name.casefold(), s.stage.casefold()}]
    stages = {step.name for trace in evidence.errors for step in trace.steps}
    return referenced or [s for s in prompt.editable if s.stage in stages] or prompt.editable
