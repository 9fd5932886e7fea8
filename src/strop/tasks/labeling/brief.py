"""What the teacher reads about a task before it labels or writes inputs."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from strop.base.text import to_text, truncate_middle
from strop.candidates.prompt import Prompt
from strop.chat.images import count_tokens_with_images
from strop.chat.messages import format_cell
from strop.datasets.examples import Example
from strop.search.coverage import order_by_coverage
from strop.search.teacher.requests import RenderedText, render_template
from strop.tasks.task import Task

MAX_EXEMPLARS = 200
MAX_EXEMPLAR_CHARS = 3000
EXEMPLAR_TOKEN_FRACTION = 0.4  # of the teacher's context token budget


@dataclass(frozen=True)
class TaskBrief:
    task: Task
    exemplars: Sequence[Example]  # real examples that can never be test examples
    _formatted_exemplars: dict[int, list[tuple[str, str]]] = field(default_factory=dict)

    @property
    def prompt(self) -> Prompt:
        return self.task.prompts[0]

    @property
    def description(self) -> str | None:
        return self.task.options.description

    @property
    def notes(self) -> Sequence[str]:
        return self.task.options.note

    @functools.cached_property
    def output_format(self) -> str:
        """What constrains an output besides the prompt's text, or "" if nothing does."""
        if tools := self.task.tools:
            return (
                'The answer is a JSON list of the correct tool calls, each with "name" and '
                f'"arguments". It is [] if no call is correct. The tools are: {to_text(tools)}'
            )
        return to_text((self.task.options.student_params or {}).get("response_format"))

    def format_inputs(self, example: Example) -> str:
        """Returns the inputs of `example`, each after its name if there are several."""
        names = self.task.columns.inputs
        if len(names) == 1:
            return example.text
        return "\n".join(f"{name}: {format_cell(example.row[name])}" for name in names)

    def render_request(self, template: str, token_budget: int, **variables: Any) -> RenderedText:
        """Returns `template` with `variables`, and the exemplars that `token_budget` allows."""
        if token_budget not in self._formatted_exemplars:
            self._formatted_exemplars[token_budget] = self._format_exemplars(token_budget)
        examples = self._formatted_exemplars[token_budget]
        return render_template(template, brief=self, examples=examples, **variables)

    def _format_exemplars(self, token_budget: int) -> list[tuple[str, str]]:
        entries = [
            (truncate_middle(self.format_inputs(example), MAX_EXEMPLAR_CHARS), example.target)
            for example in self.exemplars
        ]
        totals = itertools.accumulate(count_tokens_with_images("".join(e)) for e in entries)
        count = sum(total <= EXEMPLAR_TOKEN_FRACTION * token_budget for total in totals)
        return entries[: max(1, count)]


def select_exemplars(examples: Sequence[Example]) -> list[Example]:
    """Returns at most `MAX_EXEMPLARS` of `examples`, so that any prefix covers many labels."""
    ordered = order_by_coverage(sorted(examples, key=lambda example: example.id), by_label=True)
    return list(itertools.islice(ordered, MAX_EXEMPLARS))
