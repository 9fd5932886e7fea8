"""Joins prompt files into one source, in which each is a stage."""

import itertools
import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from strop.base.errors import StropError
from strop.candidates.templates import SYNTAXES, convert_template
from strop.candidates.templates.plain import find_single_braced_names
from strop.prompt_files.load import find_template_variables
from strop.prompt_files.patch import find_repository_root
from strop.prompt_files.prompt_file import PromptFile
from strop.prompt_files.source import Messages, PromptSource, Setting
from strop.prompt_files.source_file import SourceFile
from strop.prompt_files.syntax_inference import infer_template_syntax


def get_repository_location(file: SourceFile) -> str:
    """Returns the FILE[:NAME] of `file`, from its repository root or the working directory."""
    path = file.path.parent.resolve() / file.path.name
    relative_path = os.path.relpath(path, find_repository_root(path.parent).resolve())
    return ":".join(filter(None, (relative_path.replace(os.sep, "/"), file.key)))


def assign_stages(files: Sequence[PromptFile], template: str | None) -> list[PromptFile]:
    """Returns `files`, each with its stage's name and syntax. `template` overrides the syntax.

    An opaque file's stage is named by its location, and any other by its NAME or its stem. Raises
    `StropError` if two have the same name or text, or one contains several prompts.
    """
    staged_files = [
        replace(
            file,
            stage=get_repository_location(file) if file.is_opaque else file.key or file.path.stem,
            stage_syntax=_resolve_syntax(file, template),
        )
        for file in files
    ]
    for first, second in itertools.combinations(staged_files, 2):
        if _is_same_string(first, second):
            raise StropError(f"{first.location} and {second.location} are the same prompt.")
        if first.stage == second.stage:
            raise StropError(
                f"{first.location} and {second.location} are both named {first.stage!r}, by their "
                "NAME or their stem. Rename one."
            )
    return staged_files


def join_stages(files: Sequence[PromptFile]) -> PromptSource:
    """Returns one source with a stage for each of `files`, from `assign_stages`.

    Raises `StropError` if their template syntaxes cannot be unified, or their values conflict.
    """
    sources = [replace(file.source, syntax=file.stage_syntax) for file in files]
    variables = [name for source in sources for name in find_template_variables(source)]
    syntax = min(
        files, key=lambda file: (_is_substitution_only(file), file.stage_syntax == "plain")
    ).stage_syntax
    defaults = _merge_values(files, [_get_used_defaults(source) for source in sources])
    params = _merge_values(files, [source.params for source in sources])
    names = (name.partition(".")[0] if syntax == "jinja" else name for name in variables)
    return PromptSource(
        {file.stage: _convert_messages(file, syntax) for file in files},
        syntax,
        {name: Setting(value) for name, value in params.items()},
        defaults,
        [name for name in dict.fromkeys(names) if name not in defaults],
        is_syntax_resolved=True,
    )


def _resolve_syntax(file: PromptFile, template: str | None) -> str:
    if isinstance(file.source.messages, Mapping):
        raise StropError(
            f"{file.location} has several named prompts. Give each as {file.path}:NAME."
        )
    if file.source.syntax and (file.is_opaque or template in (None, "jinja")):
        return file.source.syntax
    # The program supplies values that are not columns, so any placeholder is evidence.
    source = replace(file.source, is_free_text=False)
    return template or infer_template_syntax(source, lambda _: False, lambda _: None)


def _is_same_string(first: PromptFile, second: PromptFile) -> bool:
    """A NAME may omit the start of a dotted name, or be omitted for a file's default prompt."""
    shorter, longer = sorted((first.key, second.key), key=len)
    is_same_name = not shorter or f".{longer}".endswith(f".{shorter}")
    is_same_path = first.path.resolve() == second.path.resolve()
    return is_same_path and is_same_name and first.source.texts == second.source.texts


def _is_substitution_only(file: PromptFile) -> bool:
    return all(map(SYNTAXES[file.stage_syntax].is_substitution_only, file.source.texts))


def _get_used_defaults(source: PromptSource) -> dict[str, Any]:
    names = {name.partition(".")[0] for name in find_template_variables(source)}
    return {name: value for name, value in source.defaults.items() if name in names}


def _merge_values(
    files: Sequence[PromptFile], mappings: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for file, mapping in zip(files, mappings, strict=True):
        for name, value in mapping.items():
            if merged.setdefault(name, value) != value:
                raise StropError(
                    f"The prompt files differ in {name}: {merged[name]!r}, and {value!r} in "
                    f"{file.location}. A program's prompts share it. Use one value, or --command."
                )
    return merged


def _convert_messages(file: PromptFile, syntax: str) -> Messages:
    """Returns the messages of `file` in `syntax`, if that conversion can be inverted."""
    messages: Messages = file.source.messages
    if file.stage_syntax == syntax:
        return messages
    # In a plain template, whether `{name}` is a placeholder depends on the data.
    has_single_braces = file.stage_syntax == "plain" and any(
        name.isidentifier() for text in file.source.texts for name in find_single_braced_names(text)
    )
    if _is_substitution_only(file) and not has_single_braces:
        texts = [convert_template(text, file.stage_syntax, syntax) for text in file.source.texts]
        if [convert_template(t, syntax, file.stage_syntax) for t in texts] == file.source.texts:
            return [m | {"content": text} for m, text in zip(messages, texts, strict=True)]
    raise StropError(
        f"{file.location} is a {file.stage_syntax} template, and another prompt file is a {syntax} "
        "template. Write them in one syntax, or pass --template if one is inferred wrongly."
    )
