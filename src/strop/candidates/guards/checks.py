"""The constraints on a candidate, which are checked before any student call."""

import itertools
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from strop.base.text import count_tokens
from strop.candidates.guards.privacy import PrivacyGuard
from strop.candidates.parts import Demo
from strop.candidates.prompt import Prompt

MIN_GROWTH_LIMIT_TOKENS = 500  # one edit may always add this many
SHORT_PROMPT_GROWTH_LIMIT_TOKENS = 1000  # instead, if the original is a short prompt
TOKENS_PER_LABEL = 15  # the growth limit per label, for its name and its definition


class Guards:
    def __init__(
        self,
        original: Prompt,
        rows: Sequence[Mapping[str, Any]],
        quotable: Sequence[str],
        label_count: int,
        check_file: Callable[[Prompt], str | None] | None = None,
        *,
        allow_row_demos: bool = False,
        public_text: str = "",
    ) -> None:
        """`quotable` has the inputs and targets of `rows` that an instruction might copy.

        `labels` is the number of labels. `file_objection` returns the reason that the file of
        `original` cannot store a candidate. `allow_row_demos` and `public_text` configure the
        `PrivacyGuard`.
        """
        self._original, self._label_count = original, label_count
        self._check_file = check_file
        self._columns = {*rows[0], *original.inputs}
        self._privacy = PrivacyGuard(original, rows, quotable, public_text, allow_row_demos)

    def add_data(self, values: Iterable[Any]) -> None:
        """Adds `values` to the private data, such as the documents that a program retrieves."""
        self._privacy.add_values(values)

    def check_privacy(self, candidate: Prompt) -> str | None:
        """Returns the reason that `candidate` exposes the data, or None if it does not."""
        return self._privacy.check_prompt(candidate)

    def check_text(self, text: str) -> str | None:
        """Returns the reason that `text` would expose the data in the instructions, or None."""
        return self._privacy.check_text(text)

    def check_demo(self, demo: Demo) -> str | None:
        """Returns the reason that `demo` may not ship, or None if it may."""
        return self._privacy.check_demo(demo)

    def get_max_growth_tokens(self, parent: Prompt) -> int:
        """Returns the number of instruction tokens that one edit may add to `parent`."""
        is_short_prompt = self._original.is_short_prompt
        return max(
            SHORT_PROMPT_GROWTH_LIMIT_TOKENS if is_short_prompt else MIN_GROWTH_LIMIT_TOKENS,
            _count_instruction_tokens(parent) // 2,
            TOKENS_PER_LABEL * self._label_count,
        )

    def find_rejection_reason(self, candidate: Prompt, parent: Prompt) -> str | None:
        """Returns the reason that `candidate`, derived from `parent`, is invalid, or None."""
        return next(self._iter_rejection_reasons(candidate, parent), None)

    def _iter_rejection_reasons(self, candidate: Prompt, parent: Prompt) -> Iterator[str]:
        yield from self._check_template_code(candidate)
        texts = {section.name: section.text.strip() for section in candidate.all_sections}
        for section in self._original.all_sections:
            is_dropped_example = section.example and section.name not in texts
            if (
                section.frozen
                and texts.get(section.name) != section.text.strip()
                and not is_dropped_example
            ):
                yield f"it changes the frozen section {section.name!r}"
        if _count_instruction_tokens(candidate) > (
            max_tokens := _count_instruction_tokens(parent) + self.get_max_growth_tokens(parent)
        ):
            yield f"its instructions pass the length cap of {max_tokens} tokens"
        if reason := self.check_privacy(candidate):
            yield reason
        if self._check_file and (reason := self._check_file(candidate)):
            yield reason

    def _check_template_code(self, candidate: Prompt) -> Iterator[str]:
        original_code, candidate_code = (
            self._list_template_code(self._original),
            self._list_template_code(candidate),
        )
        for _, code in sorted({*original_code} - {*candidate_code}):
            yield f"it drops the placeholder {code}"
        for _, code in Counter(candidate_code) - Counter(original_code):
            yield f"it adds a placeholder, {code}"
        if original_code != candidate_code and not self._original.is_substitution_only:
            yield "it moves or drops template code"
        for stage in candidate.replace_demos(()).by_stage.values():
            for syntax_error in filter(
                None, (stage.engine.find_syntax_error(m["content"]) for m in stage.source_messages)
            ):
                yield f"it breaks the template: {syntax_error}"

    def _list_template_code(self, prompt: Prompt) -> list[tuple[str, str]]:
        """Returns the stage and the text of each fragment of template code in `prompt`.

        An appended input turn is a plain template, so it is skipped under another syntax. It is
        frozen, so no edit can change it.
        """
        sections = (s for s in prompt.sections if prompt.syntax == "plain" or not s.is_appended)
        return [
            (stage, code)
            for (stage, _), turn in itertools.groupby(sections, lambda s: (s.stage, s.turn))
            for code in prompt.engine.find_template_code(
                "".join(s.text for s in turn), self._columns
            )
        ]


def _count_instruction_tokens(prompt: Prompt) -> int:
    return count_tokens(prompt.instructions)
