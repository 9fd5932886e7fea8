"""Adds an instruction that states the output format, which short prompts tend to omit."""

import re
import statistics
from collections.abc import Sequence

from strop.base.text import normalize_text, parse_number
from strop.candidates.edits import Edit
from strop.candidates.prompt import Prompt
from strop.evaluation.trace import Trace
from strop.search.allowed_answers import contains_term
from strop.search.context import Search


def add_format_instruction(search: Search, prompt: Prompt, traces: Sequence[Trace]) -> Prompt:
    """Returns `prompt` with the instruction in the stage that wrote the outputs of `traces`.

    `prompt` is unchanged unless a target alone is a valid output.
    """
    output_stages = {""} | {
        step.name for trace in traces for step in trace.steps if step.output == trace.output
    }
    names = [section.name for section in prompt.editable if section.stage in output_stages]
    if not (names and search.task.is_target_valid_output):
        return prompt
    return Edit(names[-1], _build_format_instruction(search)).apply_edit(prompt) or prompt


def add_missing_labels(search: Search, prompt: Prompt, traces: Sequence[Trace]) -> Prompt:
    """Returns `add_format_instruction` of `prompt` and `traces` if `prompt` omits a label."""
    text = normalize_text(prompt.text)
    if all(normalize_text(label) in text for label in search.task.labels):
        return prompt
    return add_format_instruction(search, prompt, traces)


def _build_label_list(search: Search) -> str:
    """The list is closed only if the original names no answer that it could contradict."""
    answers, instructions = search.task.answers, search.original.instructions
    unlabelled = [answer for answer in answers.unverifiable if answer not in answers.labels]
    matches = (re.search(re.escape(answer), instructions, re.IGNORECASE) for answer in unlabelled)
    answer_list = ", ".join([*search.task.labels, *(match[0] for match in matches if match)])
    normalized_text = normalize_text(instructions)
    if unlabelled or any(contains_term(normalized_text, label) for label in answers.labels):
        return f"Reply with one answer alone. The answers include: {answer_list}."
    return f"The answer is exactly one of these: {answer_list}."


def _build_format_instruction(search: Search) -> str:
    if search.task.labels:
        return _build_label_list(search)
    outputs = [search.task.get_reference_output(example) or "" for example in search.train]
    if all(parse_number(output) is not None for output in outputs):
        return "Reply with the number alone."
    word_count = statistics.median_high(len(output.split()) for output in outputs)
    return f"Reply with the answer alone, in about {word_count} word{'s' * (word_count != 1)}."
