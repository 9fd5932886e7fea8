"""Checks, before any rollout is scored, that an edit to each prompt reaches a model.

The original's text in a request proves nothing, since the application may have read it from the
checkout. So the probe writes a marker into each prompt. The proxy removes the markers, so the
probe's requests equal the original's, and are paid for once.
"""

import asyncio
import functools
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from strop.applications.prompt_matching import TEMPLATE_CODE
from strop.base.concurrency import map_concurrently
from strop.base.errors import UnrecoverableError
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.evaluation.systems.application.recorder import ApplicationRecorder, RecordedRollout
from strop.evaluation.systems.application.steps import get_prompt_name
from strop.evaluation.systems.base import Models
from strop.evaluation.trace import Rollout
from strop.proxy.markers import format_marker
from strop.proxy.upstreams import NO_REQUEST_HINT

SAMPLE_SIZES = (1, 4, 12, 40)  # a prompt on a rare path needs more rows
MIN_CONCLUSIVE_ROLLOUTS = 12  # that all crash, or all make no call

_SPACE_BETWEEN_WORDS = re.compile(r"(?<=\w) (?=\w)")
_WORD_END = re.compile(r"(?<=\w)\b")


@dataclass
class PromptProbe:
    recorder: ApplicationRecorder
    original: Prompt
    examples: Sequence[Example]
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    _is_done: bool = False
    _error: UnrecoverableError | None = None

    async def check_prompts_once(self, models: Models) -> None:
        """Probes the application on `models`, unless an earlier call did.

        Raises `UnrecoverableError` if it always fails, or a prompt never reaches a model.
        """
        async with self._lock:
            if not self._is_done:
                reason = await self._find_rejection_reason(models)
                self._is_done, self._error = True, UnrecoverableError(reason) if reason else None
        if self._error:
            raise self._error

    async def _find_rejection_reason(self, models: Models) -> str | None:
        candidate, names = insert_markers(self.original)
        run_example = functools.partial(
            self.recorder.replay_or_run_rollout, candidate, models=models, sample_index=0
        )
        records: list[RecordedRollout] = []
        for sample_size in SAMPLE_SIZES:
            examples = self.examples[len(records) : sample_size]
            records += await map_concurrently(run_example, examples, sample_size)
            reached = {index for record in records for index in record.marker_indexes}
            missing = [name for index, name in enumerate(names) if index not in reached]
            rollouts = [record.rollout for record in records]
            is_working = any(rollout.call_count and not rollout.error for rollout in rollouts)
            if is_working and not missing:
                return None
            if not is_working and len(records) >= MIN_CONCLUSIVE_ROLLOUTS:
                break
            if bypassed := _find_bypassed_prompts(records, names, missing):
                return (
                    f"An edit to {', '.join(bypassed)} never reaches a model: the application "
                    "sends the original text, and does not read it from its copy. Look for an "
                    "absolute path, an editable install of the checkout, a duplicate of the text, "
                    "or build output that the command does not rebuild."
                )
        return _explain_failure(rollouts, missing)


def insert_markers(prompt: Prompt) -> tuple[Prompt, list[str]]:
    """Returns `prompt` with markers, and the name of the prompt that has each marker's index."""
    names: list[str] = []
    sections = []
    described_names = {get_prompt_name(s) for s in prompt.all_sections if s.body and not s.frozen}
    for section in prompt.all_sections:
        name = get_prompt_name(section)
        marker = format_marker(names.index(name) if name in names else len(names))
        body = section.body if section.frozen else _mark_text(section.body, marker)
        if not (section.stage or section.frozen or name in described_names or name in names):
            body = marker  # a schema with no description yet
        if body != section.body and name not in names:
            names.append(name)
        sections.append(replace(section, body=body))
    return prompt.replace_sections(sections), names


def _mark_text(text: str, marker: str) -> str:
    """Marks each line, since a template may omit some. A key such as `name:` stays intact."""
    masked = TEMPLATE_CODE.sub(lambda code: "\0" * len(code[0]), text)
    matches = [
        _SPACE_BETWEEN_WORDS.search(masked, *line.span()) for line in re.finditer(".+", masked)
    ]
    offsets = [match.start() for match in matches if match]
    offsets = offsets or [match.start() for match in _WORD_END.finditer(masked)][-1:]
    bounds = zip([0, *offsets], [*offsets, len(text)], strict=True)
    return marker.join(text[start:end] for start, end in bounds)


def _find_bypassed_prompts(
    records: Sequence[RecordedRollout], names: Sequence[str], missing: Sequence[str]
) -> list[str]:
    """Returns those of `missing` whose text was sent, if no prompt with a marker explains it."""
    sent_names = set[str]()
    for step in (step for record in records for step in record.rollout.steps if not step.tool):
        step_names = {*step.inputs.get("prompts", [step.name])} & {*names}
        if step_names <= {*missing}:
            sent_names |= step_names
    return [name for name in missing if name in sent_names]


def _explain_failure(rollouts: Sequence[Rollout], missing: Sequence[str]) -> str | None:
    if all(rollout.error for rollout in rollouts):
        return (
            f"With the original prompts, the application failed on all {len(rollouts)} rows "
            f"that were tried. {rollouts[0].error}"
        )
    if not any(rollout.call_count for rollout in rollouts):
        return (
            f"No prompt reaches a model: on {len(rollouts)} rows, the application sent no request "
            f"to Strop's proxy. {NO_REQUEST_HINT}"
        )
    if missing:
        return (
            f"The prompt {', '.join(missing)} never reaches a model, on {len(rollouts)} rows. "
            "Remove it from --prompt-file, or add rows that use it."
        )
    return None
