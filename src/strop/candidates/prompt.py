"""A candidate: immutable named components, with an id over all of them."""

import functools
import itertools
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, cast

from strop.base.errors import StropError
from strop.base.text import compute_hash, count_tokens, normalize_text
from strop.candidates.components import COMPONENTS
from strop.candidates.components.base import Component
from strop.candidates.layouts import Layout, arrange_sections
from strop.candidates.parts import Demo, Section
from strop.candidates.render_check import check_demo_rendering
from strop.candidates.templates import SYNTAXES
from strop.candidates.templates.base import Syntax
from strop.candidates.tools import Tool
from strop.candidates.turns import Turn, build_turns, convert_to_plain_template, format_turns
from strop.chat.messages import Message, TextMessage
from strop.schemas.prompt import StoredPrompt

MAX_SHORT_PROMPT_TOKENS = 150  # per stage

# Six or more items of at most four words, as in a list of labels, columns or JSON keys.
_ENUMERATION = re.compile(
    r"(?:(?<![^\s,;|])[^\s,;|]++(?: [^\s,;|]++){0,3}+ ?(?:[,;|]\s*+|(?<![.!?:])\n\s*+)){6,}+"
)


@dataclass(frozen=True, eq=False)
class Prompt:
    """An immutable prompt. A program's prompts are one `Prompt` whose sections name stages."""

    sections: tuple[Section, ...]  # of the messages
    inputs: tuple[str, ...]
    demos: tuple[Demo, ...] = ()
    syntax: str = "plain"  # a key of `SYNTAXES`
    # The prompt file's values for placeholders that are not inputs.
    defaults: tuple[tuple[str, Any], ...] = ()
    components: tuple[Component, ...] = ()  # at most one of each kind, in `COMPONENTS` order
    is_marked_short: bool = False  # overrides `is_short_prompt` after a rubric was appended

    # The request.

    def messages(self, row: Mapping[str, Any] | None = None, /, **values: Any) -> list[Message]:
        """Returns the messages to send, with the inputs taken from `row` and from `values`.

        Raises `StropError` if an input has no value or the template fails.
        """
        variables = self.select_input_values({**(row or {}), **values})
        if self.defaults:
            variables = dict(self.defaults) | variables
        return [
            message
            for role, text, syntax in self.turns
            for message in SYNTAXES[syntax].render_messages(role, text, variables)
        ]

    def select_input_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the entry of `values` for each input. Raises `StropError` if one is missing."""
        if all(name in values for name in self.inputs):
            return {name: values[name] for name in self.inputs}
        by_keyword = {_convert_to_keyword(name): value for name, value in values.items()}
        if missing := [name for name in self.inputs if _convert_to_keyword(name) not in by_keyword]:
            raise StropError(f"The prompt needs a value for {', '.join(missing)}.")
        return {name: by_keyword[_convert_to_keyword(name)] for name in self.inputs}

    @functools.cached_property
    def params(self) -> dict[str, Any]:
        """The request parameters of all components."""
        return {k: v for component in self.components for k, v in component.params.items()}

    @property
    def tools(self) -> list[Tool]:
        """The tools to send with the messages, as OpenAI's `tools` parameter."""
        return [tool for component in self.components for tool in component.params.get("tools", ())]

    @functools.cached_property
    def id(self) -> str:
        """A hash that is equal for prompts that send the same messages and parameters."""
        messages = [(turn.role, turn.text) for turn in self.turns]
        syntax = [] if self.syntax == "plain" else [self.syntax, self.defaults]
        payloads = [payload for component in self.components for payload in component.payloads]
        return compute_hash([messages, self.stages, *syntax, *payloads])[:10]

    @functools.cached_property
    def tokens(self) -> int:
        """The estimated number of tokens that the prompt adds to each request."""
        message_tokens = sum(count_tokens(turn.text) for turn in self.turns)
        return message_tokens + sum(component.token_count for component in self.components)

    @functools.cached_property
    def shared_prefix_chars(self) -> int:
        """The length of the text before the first input, which all requests share."""
        text = "".join(message["content"] for message in self.template)
        code = re.search(r"\{\{" if convert_to_plain_template(self) else r"\{|\$", text)
        return code.start() if code else len(text)

    # The template.

    @functools.cached_property
    def turns(self) -> list[Turn]:
        """The template of each message, including the demonstrations."""
        return build_turns(self)

    @property
    def engine(self) -> Syntax:
        return SYNTAXES[self.syntax]

    @property
    def source_messages(self) -> list[TextMessage]:
        """The messages in the prompt's template syntax."""
        return [{"role": turn.role, "content": turn.text} for turn in self.turns]

    @property
    def template(self) -> list[TextMessage]:
        """The messages with `{{column}}` for each input, or `source_messages` if it has logic."""
        return convert_to_plain_template(self) or self.source_messages

    @property
    def is_substitution_only(self) -> bool:
        """Whether the template only substitutes values, without logic or formatting."""
        return all(SYNTAXES[turn.syntax].is_substitution_only(turn.text) for turn in self.turns)

    @property
    def text(self) -> str:
        """The components and the messages as one text."""
        return "".join(component.text for component in self.components) + format_turns(self)

    # Stages.

    @property
    def stages(self) -> list[str]:
        """The names of a program's prompts. Empty for a single prompt."""
        return list(dict.fromkeys(section.stage for section in self.sections if section.stage))

    def stage(self, name: str) -> Prompt:
        """Returns the program's prompt `name`. Raises `StropError` if there is none."""
        sections = tuple(replace(s, stage="") for s in self.sections if s.stage == name)
        if not sections:
            raise StropError(f"There is no prompt named {name!r}, only: {', '.join(self.stages)}.")
        inputs = self.engine.find_inputs("".join(section.text for section in sections), self.inputs)
        demos = tuple(replace(demo, stage="") for demo in self.demos if demo.stage == name)
        return replace(self, sections=sections, inputs=tuple(dict.fromkeys(inputs)), demos=demos)

    @property
    def by_stage(self) -> dict[str, Prompt]:
        """A program's prompts by name, or a single prompt under the empty name."""
        return {name: self.stage(name) for name in self.stages} or {"": self}

    # Sections.

    @property
    def component_sections(self) -> tuple[Section, ...]:
        """The sections of all components."""
        return tuple(section for component in self.components for section in component.sections)

    @property
    def all_sections(self) -> tuple[Section, ...]:
        """The sections of the messages, followed by those of the components."""
        return self.sections + self.component_sections

    @property
    def instructions(self) -> str:
        """The text of every section, without the demonstrations."""
        return "\n".join(section.text for section in self.all_sections)

    def section(self, name: str) -> Section:
        """Returns the section `name`, which must exist."""
        return next(section for section in self.all_sections if section.name == name)

    def contains_input(self, section: Section) -> bool:
        """Returns whether `section` has the placeholder of an input."""
        return bool(self.engine.find_inputs(section.text, self.inputs))

    @property
    def editable(self) -> list[Section]:
        """Each stage's instructions, followed by the components' editable sections.

        A section with an input is editable only if its stage has no other editable section.
        """
        editable: list[Section] = []
        for _, group in itertools.groupby(self.sections, key=lambda section: section.stage):
            stage = list(group)
            unfrozen = [s for s in stage if not s.frozen and (s.body.strip() or len(stage) == 1)]
            editable += [s for s in unfrozen if not self.contains_input(s)] or unfrozen
        return editable + [s for component in self.components for s in component.editable_sections]

    @functools.cached_property
    def is_short_prompt(self) -> bool:
        """Whether the stages, without their enumerations, are short enough to be rewritten."""
        unfrozen_text = "".join(section.text for section in self.sections if not section.frozen)
        max_tokens = MAX_SHORT_PROMPT_TOKENS * len(self.by_stage)
        return (
            self.is_marked_short or count_tokens(_ENUMERATION.sub("", unfrozen_text)) <= max_tokens
        )

    @property
    def has_system_message(self) -> bool:
        return any(section.role in ("system", "developer") for section in self.sections)

    @property
    def supports_demos(self) -> bool:
        """Whether every input is in the last turn, which demonstrations repeat."""
        last = self.sections[-1]
        earlier_sections = (section for section in self.sections if section.turn != last.turn)
        has_earlier_input = any(map(self.contains_input, earlier_sections))
        return last.role == "user" and not has_earlier_input and not self.stages

    @property
    def demo_rows(self) -> list[int]:
        """The row numbers of the examples that are demonstrations."""
        return sorted({demo.row for demo in self.demos if demo.row is not None})

    # Modified copies.

    def rewrite(self, name: str, body: str) -> Prompt:
        """Returns a copy with `body` in the section `name`, whose outer whitespace is preserved."""
        old = self.section(name)
        prefix, suffix = old.body[: -len(old.body.lstrip())], old.body[len(old.body.rstrip()) :]
        new = replace(old, body=prefix + body.strip() + suffix)
        return self.replace_sections(
            new if section is old else section for section in self.all_sections
        )

    def replace_sections(self, sections: Iterable[Section]) -> Prompt:
        """Returns a copy with `sections`, each in the messages or in the component of its role."""
        sections = tuple(sections)
        components = tuple(
            replace(component, sections=tuple(s for s in sections if s.role == component.role))
            for component in self.components
        )
        message_sections = tuple(s for s in sections if s.role not in COMPONENTS)
        return replace(self, sections=message_sections, components=components)

    def attach_component(self, component: Component) -> Prompt:
        """Returns a copy with `component`, replacing any of its kind.

        Raises `ValueError` if that kind is not in `COMPONENTS`, so that it could not be loaded.
        """
        if component.role not in COMPONENTS:
            raise ValueError(f"component.role must be in COMPONENTS, got {component.role!r}.")
        by_role = {other.role: other for other in (*self.components, component)}
        return replace(self, components=tuple(by_role[r] for r in COMPONENTS if r in by_role))

    def replace_demos(self, demos: Sequence[Demo]) -> Prompt:
        """Returns a copy whose demonstrations are `demos`."""
        return replace(self, demos=tuple(demos))

    def exclude_demo_group(self, group: int) -> Prompt:
        """Returns a copy without the demonstrations of `group`, which would leak its targets."""
        demos = [demo for demo in self.demos if demo.group != group]
        return self if len(demos) == len(self.demos) else self.replace_demos(demos)

    def apply_layout(self, layout: Layout) -> Prompt:
        """Returns a copy in `layout`, or the prompt itself if its sections cannot be reordered."""
        sections = arrange_sections(self, layout)
        return self if sections is self.sections else replace(self, sections=sections)

    def append_reminder(self, text: str) -> Prompt:
        """Returns a copy with `text` as a last section, after the input."""
        last = self.sections[-1]
        reminder = Section("reminder", f"\n\n{text}", last.role, last.turn, stage=last.stage)
        return replace(self, sections=(*self.sections, reminder))

    # The stored form.

    def to_json(self) -> StoredPrompt:
        """Returns the stored form. Its keys are a file format, independent of the field names."""
        stored: StoredPrompt = {
            "sections": tuple(section.to_json() for section in self.sections),
            "inputs": self.inputs,
            "demos": tuple(demo.to_json() for demo in self.demos),
            "syntax": self.syntax,
            "defaults": self.defaults,
            "tool_json": "[]",  # unlike other components' keys, these two are required
            "descriptions": (),
            "stays_a_draft": self.is_marked_short,
        }
        entries = {k: v for component in self.components for k, v in component.to_json().items()}
        return cast(StoredPrompt, {**stored, **entries})

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Prompt:
        """Returns the prompt whose stored form is `data`.

        Raises `StropError` if its demonstrations cannot be rendered within the limits.
        """
        prompt = cls(
            tuple(map(Section.from_json, data["sections"])),
            tuple(data["inputs"]),
            tuple(map(Demo.from_json, data["demos"])),
            data["syntax"],
            tuple((name, value) for name, value in data["defaults"]),
            tuple(filter(None, (kind.from_json(data) for kind in COMPONENTS.values()))),
            data["stays_a_draft"],
        )
        check_demo_rendering(prompt)
        return prompt


def _convert_to_keyword(column: str) -> str:
    """Returns `column` as a keyword argument's name: "Product name" becomes product_name."""
    return normalize_text(column).replace(" ", "_")
