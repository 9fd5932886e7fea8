"""The teacher's operators on entire sections, which the evolutionary strategies share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from strop.base.text import count_tokens
from strop.candidates.prompt import Prompt
from strop.search.context import Search
from strop.search.teacher.repair import WORDS_PER_TOKEN
from strop.search.teacher.requests import FieldsRequest

OVERHEAD_TOKENS = 120  # output tokens per field, in addition to its expected length


@dataclass(frozen=True)
class Offspring:
    """A request for one child: the first parent, with the current section rewritten."""

    template: str
    parents: Sequence[Prompt]
    variables: Mapping[str, Any]
    rationale: Mapping[str, Any] = field(default_factory=dict)  # for the candidate's event


@dataclass
class VariationOperators:
    """Generates new versions of one section at a time."""

    search: Search
    task_description: str
    section_name: str

    @classmethod
    async def from_search(cls, search: Search) -> VariationOperators:
        """Returns operators for `search`. The teacher describes a task that has no description."""
        description = search.task.description
        if not description:
            variables = {"prompt": search.best.text, "examples": search.train[:3]}
            request = FieldsRequest("describe", {"task": "the task, in under 40 words"}, variables)
            [answer] = await search.teacher.send_requests([request])
            description = answer["task"] if answer else search.best.editable[0].body.strip()
        search.events.emit({"kind": "task", "text": description})
        return cls(search, description, search.best.editable[0].name)

    def select_section(self, epoch_index: int) -> None:
        """Makes the section for `epoch_index` the current one, round-robin."""
        editable = self.search.best.editable
        self.section_name = editable[epoch_index % len(editable)].name

    def get_text(self, prompt: Prompt) -> str:
        """Returns the current section of `prompt`."""
        return prompt.section(self.section_name).body.strip()

    def build_request(
        self, template: str, fields: Mapping[str, str], **variables: Any
    ) -> FieldsRequest:
        """Returns a request for `fields`, from `template` with `variables` and the task."""
        best = self.search.best
        text = self.get_text(best)
        common_variables = {
            "search": self.search,
            "task": self.task_description,
            "placeholders": best.engine.find_template_code(text, best.inputs),
        }
        max_output_tokens = (OVERHEAD_TOKENS + 2 * count_tokens(text)) * len(fields)
        return FieldsRequest(template, fields, common_variables | variables, max_output_tokens)

    async def generate_children(self, offspring: Sequence[Offspring]) -> list[Prompt | None]:
        """Returns a child for each of `offspring`: None if malformed, a duplicate or rejected."""
        requests = list(map(self._build_child_request, offspring))
        return self._propose_children(offspring, await self.search.teacher.send_requests(requests))

    async def generate_children_and_memory(
        self, offspring: Sequence[Offspring], memory: str, hints: Sequence[str]
    ) -> tuple[list[Prompt | None], str]:
        """Returns the children of `offspring`, and the long-term `memory` updated with `hints`.

        The two are independent, so they share a batch. An unusable response keeps `memory`.
        """
        if not (hints := [hint for hint in hints if hint]):
            return await self.generate_children(offspring), memory
        fields = {"advice": "the advice, in under 50 words"}
        reflection = self.build_request("remember", fields, memory=memory, hints=hints)
        requests = [*map(self._build_child_request, offspring), reflection]
        *answers, update = await self.search.teacher.send_requests(requests)
        memory = update["advice"] if update else memory
        self.search.events.emit({"kind": "memory", "text": memory, "hints": hints})
        return self._propose_children(offspring, answers), memory

    async def generate_paraphrases(self, count: int) -> list[Prompt]:
        """Returns up to `count` paraphrases of the best prompt, from one request."""
        seed = self.search.best
        fields = {f"prompt_{n}": f"rewording number {n}" for n in range(1, count + 1)}
        request = self.build_request("paraphrase", fields, text=self.get_text(seed), count=count)
        request = replace(request, optional_fields=tuple(fields)[1:])
        [answer] = await self.search.teacher.send_requests([request])
        texts = (answer or {}).values()
        return [
            child for text in texts if (child := self.propose_child(text, "paraphrase", [seed]))
        ]

    async def generate_hints(self, pairs: Sequence[tuple[Prompt, Prompt]]) -> list[str]:
        """Returns a short-term reflection on each of `pairs` of a better and a worse prompt."""
        fields = {"hint": "the hint, in under 20 words"}
        requests = [
            self.build_request("hint", fields, **self._build_contrast_variables(*p)) for p in pairs
        ]
        answers = await self.search.teacher.send_requests(requests)
        return [answer["hint"] if answer else "" for answer in answers]

    def propose_child(
        self, text: str, origin: str, parents: Sequence[Prompt], **rationale: Any
    ) -> Prompt | None:
        """Returns `Search.propose` of the first of `parents` with `text` as its current section."""
        if not text.strip():
            return None
        prompt = parents[0].rewrite(self.section_name, text)
        return self.search.propose(prompt, origin.replace("_", " "), parents, **rationale)

    def _build_contrast_variables(self, better: Prompt, worse: Prompt) -> dict[str, str]:
        """Returns both prompts' current section, or their differing sections if that is equal."""
        names = [s.name for s in better.sections if s.body != worse.section(s.name).body]
        if self.section_name in names or not names:
            names = [self.section_name]
        return {
            key: "\n".join(prompt.section(name).body.strip() for name in names)
            for key, prompt in (("better", better), ("worse", worse))
        }

    def _build_child_request(self, offspring: Offspring) -> FieldsRequest:
        parent = offspring.parents[0]
        section_tokens = count_tokens(self.get_text(parent))
        if self.search.teacher.is_small:  # it would fill a higher output limit
            growth_tokens, length = section_tokens, "at most one sentence longer than the old"
        else:
            growth_tokens = self.search.guards.get_max_growth_tokens(parent)
            growth_words = int(WORDS_PER_TOKEN * growth_tokens)
            length = f"which may be shorter, or up to {growth_words} words longer, than the old"
        fields = {"prompt": f"the new prompt's text, {length}"}
        request = self.build_request(offspring.template, fields, **offspring.variables)
        return replace(request, max_output_tokens=OVERHEAD_TOKENS + section_tokens + growth_tokens)

    def _propose_children(
        self, offspring: Sequence[Offspring], answers: Sequence[Mapping[str, str] | None]
    ) -> list[Prompt | None]:
        return [
            self.propose_child(answer["prompt"], item.template, item.parents, **item.rationale)
            if answer
            else None
            for item, answer in zip(offspring, answers, strict=True)
        ]
