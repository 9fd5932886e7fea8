"""A prompt file of any format: FILE, or FILE:NAME for one string in it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self, override

from strop.base.errors import StropError
from strop.candidates.prompt import Prompt
from strop.candidates.templates import convert_template
from strop.candidates.templates.percent import list_field_names, rename_fields
from strop.candidates.templates.plain import restore_single_braces
from strop.prompt_files.drop_in import find_ambiguous_escape, find_placeholder_change
from strop.prompt_files.formats import get_format, is_key_accepted
from strop.prompt_files.formats.python.usage import SYSTEM_NAME
from strop.prompt_files.line_endings import normalize_line_endings, restore_line_endings
from strop.prompt_files.source import (
    Messages,
    PromptSource,
    UnrepresentableEditError,
    apply_splices,
)
from strop.prompt_files.source_file import SourceFile, read_file_content


@dataclass(frozen=True)
class PromptFile(SourceFile):
    source: PromptSource
    is_opaque: bool = False  # whether the application, and not Strop, renders its text
    is_syntax_explicit: bool = False  # whether --template specifies the syntax
    stage: str = ""  # set if the file is one stage of the prompt
    stage_syntax: str = ""  # of that stage's file, which may differ from the prompt's
    # The model and the parameters that the run scores, which are written with the prompt.
    scored_settings: Mapping[str, Any] = field(default_factory=dict)

    @classmethod
    def read_file(cls, location: str | Path, is_opaque: bool = False) -> Self:
        """Returns the file at `location`, FILE or FILE:NAME.

        If `is_opaque`, its text is no template and it has no settings. Raises `StropError` if it
        is invalid.
        """
        return cls.from_path(*split_location(location), is_opaque)

    @classmethod
    @override
    def from_path(cls, path: Path, key: str = "", is_opaque: bool = False) -> Self:
        get_format(path)  # raises before an unsupported binary file is decoded
        content = read_file_content(path)
        return cls(path, key, content, _parse_source(path, key, content, is_opaque), is_opaque)

    @override
    def replace_content(self, content: str) -> Self:
        """Returns a copy with `content`. Raises `StropError` if that is invalid in its format."""
        if content == self.content:
            return self
        source = _parse_source(self.path, self.key, content, self.is_opaque)
        return replace(self, content=content, source=source)

    def replace_text(self, text: str) -> Self:
        """Like `replace_content`, for `text` with LF line endings and no byte order mark."""
        return self.replace_content(restore_line_endings(text, self.content))

    @override
    def render_content(self, prompt: Prompt) -> str | None:
        try:
            assert self.source.splices
            expected = self._convert_prompt(prompt)
            if expected == self.source.messages:
                return self.content
            updated = self.replace_text(
                apply_splices(normalize_line_endings(self.content), self.source.splices(expected))
            )
            updated.content.encode()  # raises for text that UTF-8 cannot encode
        except UnrepresentableEditError, StropError, UnicodeError:
            return None
        return updated.content if updated.source.messages == expected else None

    @override
    def find_rejection_reason(self, prompt: Prompt) -> str | None:
        if reason := super().find_rejection_reason(prompt):
            return reason
        stages = [prompt.stage(self.stage)] if self.stage else prompt.by_stage.values()
        original_texts = self.source.texts
        if prompt.syntax == "plain":
            texts = [turn["content"] for stage in stages for turn in self._get_file_turns(stage)]
            if reason := find_placeholder_change(original_texts, texts, prompt.inputs):
                return reason
        if self.source.syntax or self.is_syntax_explicit or prompt.stages:
            return None
        texts = [turn["content"] for turn in self._convert_prompt(prompt)]
        return find_ambiguous_escape(original_texts, texts, prompt.syntax, prompt.inputs)

    def _convert_prompt(self, prompt: Prompt) -> Any:
        """Returns the file's part of `prompt` in the form of `PromptSource.messages`."""
        if self.stage:
            return self._convert_turns(prompt.stage(self.stage))
        stages = {name: self._convert_turns(stage) for name, stage in prompt.by_stage.items()}
        return stages if prompt.stages else stages[""]

    def _get_file_turns(self, prompt: Prompt) -> Messages:
        """Returns the messages except the user template and the appended input turn."""
        turns, last_turn = prompt.source_messages, prompt.sections[-1].turn
        is_one_message = len(self.source.texts) == 1 and not prompt.demos
        if is_one_message and all(s.frozen for s in prompt.sections if s.turn > 0):
            return turns[:1]
        if not any(section.is_appended for section in prompt.sections):
            return turns
        is_separate_turn = [s.is_appended for s in prompt.sections if s.turn == last_turn] == [True]
        return turns[:-1] if is_separate_turn else []

    def _convert_turns(self, prompt: Prompt) -> Messages:
        """Returns the file's messages, with roles and placeholders in the file's notation."""
        turns, original_texts = self._get_file_turns(prompt), self.source.texts
        texts = [turn["content"] for turn in turns]
        if self.stage_syntax not in ("", prompt.syntax):
            if any(map(prompt.engine.find_syntax_error, texts)):
                raise UnrepresentableEditError
            texts = [convert_template(text, prompt.syntax, self.stage_syntax) for text in texts]
        elif prompt.syntax == "plain":
            texts = [restore_single_braces(text, original_texts) for text in texts]
        elif prompt.syntax == "percent" and "" in (
            fields := list_field_names("\n".join(original_texts))
        ):
            # The application passes its arguments by position, so their order must stay.
            if list_field_names("\n".join(texts)) != list(prompt.inputs[: len(fields)]):
                raise UnrepresentableEditError
            texts = [rename_fields(text, [""] * len(fields)) for text in texts]
        has_roles = isinstance(self.source.messages, Mapping) or self.source.messages[0]["role"]
        return [
            {"role": turn["role"] if has_roles else "", "content": text}
            for turn, text in zip(turns, texts, strict=True)
        ]


def split_location(location: str | Path) -> tuple[Path, str]:
    """Returns the FILE and the NAME of `location`, which is FILE or FILE:NAME."""
    file_name, _, key = str(location).rpartition(":")
    if is_key_accepted(Path(file_name)) and not Path(location).exists():
        return Path(file_name), key
    return Path(location), ""


def _parse_source(path: Path, key: str, content: str, is_opaque: bool) -> PromptSource:
    file_format, text = get_format(path), normalize_line_endings(content)
    if is_opaque:
        source = (file_format.read_opaque or file_format.read)(str(path), text, key)
        return PromptSource(
            source.messages,
            "verbatim",
            splices=source.splices,
            supports_turns=False,
            is_shared=source.is_shared,
        )
    source = file_format.read(str(path), text, key)
    name = key.rpartition(".")[2]
    has_system_name = SYSTEM_NAME.search(name) if key else "system" in path.stem.lower()
    return replace(source, is_system=True) if has_system_name else source
