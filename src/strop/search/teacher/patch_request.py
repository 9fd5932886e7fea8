"""The request for a patch, which is a list of edits."""

import functools
from collections import Counter
from dataclasses import dataclass
from typing import Annotated, Any

import pydantic

from strop.base.json_extraction import find_first_json_object
from strop.base.text import to_text
from strop.candidates.changes import count_changed_words
from strop.candidates.prompt import Prompt
from strop.models.model import build_object_schema
from strop.search.context import Search
from strop.search.demos import has_instructions_in_last_turn, prepare_demo_layout
from strop.search.diagnosis import Diagnosis
from strop.search.teacher.reflection_context import ReflectionContext
from strop.search.teacher.requests import RenderedText, render_template
from strop.search.teacher.teacher import OUTPUT_TOKEN_FRACTION

ENTIRE_SECTION = "(all)"  # the value of `old` that replaces a section's entire text
# The words by which a short prompt is expected to grow. More data shows more conventions.
MIN_GROWTH_WORDS, MAX_GROWTH_WORDS, GROWTH_WORDS_PER_EXAMPLE = 260, 620, 2.4
GROWTH_WORDS_PER_LABEL, GROWTH_WORDS_PER_ROUND = 5, 15
GROWTH_WORDS_PER_TOOL, GROWTH_WORDS_PER_FIELD = 40, 25
MAX_CHANGED_FRACTION = 0.08  # of a long prompt's words, as requested of the teacher
MIN_CHANGED_WORDS = 40  # so that a prompt of medium length can take a few rules
OVERHEAD_WORDS_PER_DEMO = 6  # the delimiters of its two chat turns
MIN_ROLLOUTS_FOR_DRAFTS = 200  # besides validation, for the teacher to be offered `try`
ACTIONS = ("search", "open", "try")

Text = Annotated[str, pydantic.BeforeValidator(to_text)]
# A malformed investigation is ignored, so that the patch's edits still apply.
Arguments = Annotated[
    list[Text], pydantic.BeforeValidator(lambda value: value if isinstance(value, list) else [])
]


class PatchEdit(pydantic.BaseModel):
    section: Text = ""
    old: Text = ""
    new: Text
    reason: Text = ""
    slice: Text = ""


class Patch(pydantic.BaseModel):
    summary: Text = ""
    edits: list[PatchEdit] = []
    add_examples: list[dict[str, Text]] = []
    drop_examples: list[int] = []
    search: Arguments = []
    open: Arguments = []
    try_: Arguments = pydantic.Field(default=[], alias="try")

    @property
    def is_complete(self) -> bool:
        """Whether the response has a list of edits, or asks for an investigation."""
        return "edits" in self.model_fields_set or bool(self.search or self.open or self.try_)


@dataclass
class PatchRequest:
    search: Search
    diagnosis: Diagnosis

    def __post_init__(self) -> None:
        search = self.search
        self._policy = search.get_policy(self.diagnosis.prompt)
        self.context = ReflectionContext(
            search, self.diagnosis.prompt, len(self.diagnosis.errors), shows_row_ids=True
        )
        evidence = self.diagnosis.slices if self._policy.is_error_driven else []
        self.slices = self.context.render_slices(evidence)
        errors = self.diagnosis.errors if self._policy.is_error_driven else []
        self._other_cases = self.context.render_traces(errors)
        self.max_output_tokens = int(OUTPUT_TOKEN_FRACTION * search.teacher.context_token_budget)

    @functools.cached_property
    def actions(self) -> list[str]:
        """The investigations that can show the teacher anything new, and that the budget allows."""
        search = self.search
        is_offered = {
            "search": self.context.has_unlisted_examples,
            "open": self.context.has_truncated_case,
            "try": search.remaining - 3 * len(search.val) >= MIN_ROLLOUTS_FOR_DRAFTS,
        }
        return [name for name in ACTIONS if is_offered[name] and self._policy.is_error_driven]

    @functools.cached_property
    def example_fields(self) -> dict[str, tuple[str, ...]]:
        """The placeholders that a synthetic demonstration fills, for each stage that takes one."""
        search, prompt = self.search, self.diagnosis.prompt
        if not search.settings.allow_demos:
            return {}
        is_short_prompt = search.original.is_short_prompt
        stages = (prepare_demo_layout(search, prompt) if is_short_prompt else prompt).by_stage
        return {
            name: stage.inputs
            for name, stage in stages.items()
            if stage.supports_demos and {"reply", "stage"}.isdisjoint(stage.inputs)
            if is_short_prompt or not has_instructions_in_last_turn(stage)
        }

    @functools.cached_property
    def message(self) -> RenderedText:
        original, prompt = self.search.original, self.diagnosis.prompt
        components = [section for section in prompt.component_sections if not section.frozen]
        fields = [section for section in components if section.role == "schema"]
        tool_count = len({section.tags for section in components if section not in fields})
        tool_words = GROWTH_WORDS_PER_TOOL * tool_count + GROWTH_WORDS_PER_FIELD * len(fields)
        changeable_words = round(MAX_CHANGED_FRACTION * len(original.text.split()))
        targets = Counter(example.target for example in self.search.train)
        return render_template(
            self._policy.patch_template,
            context=self.context,
            diagnosis=self.diagnosis,
            slices=self.slices,
            other_cases=self._other_cases,
            actions=self.actions,
            label_percentages={t: round(100 * n / targets.total()) for t, n in targets.items()},
            example_fields=self.example_fields,
            is_short_prompt=original.is_short_prompt,
            entire_section=ENTIRE_SECTION,
            overhead_words_per_demo=OVERHEAD_WORDS_PER_DEMO,
            word_count=_estimate_word_count(prompt),
            max_words=self._compute_word_limit(tool_words),
            changed_word_count=count_changed_words(original, prompt),
            max_changed_words=max(MIN_CHANGED_WORDS, changeable_words) + tool_words,
            has_editable_tools=bool(tool_count),
            has_editable_schema=bool(fields),
        )

    @property
    def schema(self) -> dict[str, Any]:
        number = {"type": "integer"}
        edit = _build_text_properties("section", "old", "new", "reason") | {"slice": number}
        properties = _build_text_properties("summary")
        properties["edits"] = _build_array_schema(build_object_schema(edit))
        if variants := [
            build_object_schema(_build_text_properties(*["stage"] * bool(stage), *inputs, "reply"))
            for stage, inputs in self.example_fields.items()
        ]:
            example = {"anyOf": variants} if len(variants) > 1 else variants[0]
            properties["add_examples"] = _build_array_schema(example)
            properties["drop_examples"] = _build_array_schema(number)
        if self._policy.is_error_driven:  # always all of them, since the schema is cached too
            properties["search"] = _build_array_schema({"type": "string"})
            properties["open"] = properties["try"] = _build_array_schema(number)
        return build_object_schema(properties)

    def parse_response(self, text: str) -> Patch | None:
        """Returns the patch in `text`, or None if it has no valid one."""
        try:
            patch = Patch.model_validate(find_first_json_object(text))
        except pydantic.ValidationError:
            return None
        return patch if patch.is_complete else None

    def _compute_word_limit(self, tool_words: int) -> int | None:
        search, word_count = self.search, _estimate_word_count(self.diagnosis.prompt)
        limits = [_convert_to_words(c.max_tokens) for c in search.constraints if c.max_tokens]
        if (target := search.objective.get_target_word_count(word_count)) is not None:
            limits.append(target)
        # A long prompt gets no growth limit, or the teacher would delete text to meet it.
        if search.original.is_short_prompt:
            label_words = GROWTH_WORDS_PER_LABEL * len(search.task.labels)
            # Part of the growth is left for the examples that the teacher reads later.
            example_count = len(search.train) + len(search.val)
            words_per_example = min(GROWTH_WORDS_PER_EXAMPLE, MAX_GROWTH_WORDS / example_count)
            data_words = round(words_per_example * len(search.stream.readable_examples))
            growth = max(MIN_GROWTH_WORDS, data_words, label_words, tool_words)
            original_count = _estimate_word_count(search.original)
            limits.append(max(original_count + growth, word_count + GROWTH_WORDS_PER_ROUND))
        return min(limits, default=None)


def _build_text_properties(*names: str) -> dict[str, Any]:
    return {name: {"type": "string"} for name in names}


def _build_array_schema(item_schema: dict[str, Any]) -> dict[str, Any]:
    return {"type": "array", "items": item_schema}


def _estimate_word_count(prompt: Prompt) -> int:
    return _convert_to_words(prompt.tokens) + OVERHEAD_WORDS_PER_DEMO * len(prompt.demos)


def _convert_to_words(token_count: int) -> int:
    """Models estimate a length better in words than in tokens."""
    return token_count * 3 // 4
