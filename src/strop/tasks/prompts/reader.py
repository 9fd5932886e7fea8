"""Reads the prompts that the options name: texts, messages, `Prompt` objects and files."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from strop.base.errors import StropError
from strop.base.options import Options
from strop.candidates.export import export_messages, is_plain_template
from strop.candidates.parse import convert_to_messages
from strop.candidates.prompt import Prompt
from strop.evaluation.systems.registry import select_system
from strop.prompt_files.prompt_file import PromptFile
from strop.prompt_files.source import PromptSource, Setting
from strop.prompt_files.stages import assign_stages, join_stages

# The only stage of an application whose editable text is all in its tools or its schema.
EMPTY_STAGE = "application"


def read_prompts(
    options: Options, prompts: Sequence[Any]
) -> tuple[list[PromptSource], list[PromptFile]]:
    """Returns a source for each of `prompts`, or else one for `options`, and the first's files.

    Raises `StropError` if there is no prompt, or its shape does not fit the system.
    """
    system = select_system(options)
    sources, files = (
        _read_compared_prompts(options, prompts) if prompts else _read_option_prompts(options)
    )
    if any(isinstance(source.messages, Mapping) != system.has_stages for source in sources):
        raise StropError("Named prompts and --program go together: each needs the other.")
    if options.user_prompt_file and system.has_stages:
        raise StropError("--user-prompt-file needs a single prompt. Give it as --prompt-file.")
    if options.user_prompt_file:
        user_template = _convert_to_source(_read_file(options.user_prompt_file, options))
        sources = [replace(source, user_template=user_template) for source in sources]
    return sources, [replace(file, is_syntax_explicit=bool(options.template)) for file in files]


def _read_option_prompts(options: Options) -> tuple[list[PromptSource], list[PromptFile]]:
    system, files = select_system(options), _read_option_files(options)
    if system.reads_prompt_files:
        if options.prompt is not None or not (files or options.schema or options.tools):
            raise StropError(
                "An application reads its prompts from its own files. Name them with "
                "--prompt-file FILE[:NAME] or --schema, or find them with strop init."
            )
        if not files:
            source = PromptSource({EMPTY_STAGE: ""}, "verbatim", is_syntax_resolved=True)
            return [_convert_to_source(source)], []
    if (options.prompt is None) == (not files):
        raise StropError("Give the prompt with --prompt or with --prompt-file, and not both.")
    if len(files) > 1 and not system.has_stages:
        raise StropError(
            f"--prompt-file is given {len(files)} times, which needs --command, --serve or "
            "--program. For a system prompt and a user template, use --user-prompt-file."
        )
    if len(files) > 1 or (files and _is_one_stage(files[0], options)):
        files = assign_stages(files, options.template)
        return [_convert_to_source(join_stages(files))], files
    return [_convert_to_source(files[0] if files else options.prompt)], files


def _read_compared_prompts(
    options: Options, prompts: Sequence[Any]
) -> tuple[list[PromptSource], list[PromptFile]]:
    """Under a system with stages, single prompts are versions of the same stage."""
    prompts = [_read_file(p, options) if isinstance(p, os.PathLike) else p for p in prompts]
    files = [prompt for prompt in prompts if isinstance(prompt, PromptFile)]
    if len(files) == len(prompts) and all(_is_one_stage(file, options) for file in files):
        [target] = assign_stages([_select_replaced_file(files, options)], options.template)
        versions = (assign_stages([file], options.template)[0] for file in files)
        sources = [join_stages([replace(version, stage=target.stage)]) for version in versions]
        return list(map(_convert_to_source, sources)), [target]
    if select_system(options).reads_prompt_files:
        raise StropError("With --command or --serve, each prompt to compare must be a Path.")
    return list(map(_convert_to_source, prompts)), files[: isinstance(prompts[0], PromptFile)]


def _select_replaced_file(versions: Sequence[PromptFile], options: Options) -> PromptFile:
    """Returns the application's file, into which each of the compared `versions` is written."""
    option_files = [file for file in _read_option_files(options) if _is_one_stage(file, options)]
    if len(option_files) == 1:
        return option_files[0]
    locations = {(file.path.resolve(), file.key) for file in option_files}
    return next((v for v in versions if (v.path.resolve(), v.key) in locations), versions[0])


def _is_one_stage(file: PromptFile, options: Options) -> bool:
    has_named_prompts = isinstance(file.source.messages, Mapping)
    return file.is_opaque or (select_system(options).has_stages and not has_named_prompts)


def _read_option_files(options: Options) -> list[PromptFile]:
    value = options.prompt_file or ()
    locations = [value] if isinstance(value, str | os.PathLike) else value
    return [_read_file(location, options) for location in locations]


def _read_file(location: str | os.PathLike[str], options: Options) -> PromptFile:
    is_opaque = select_system(options).reads_prompt_files
    return PromptFile.read_file(os.fspath(location), is_opaque)


def _convert_to_source(prompt: Any) -> PromptSource:
    if isinstance(prompt, PromptFile):
        source = prompt.source
    elif isinstance(prompt, Prompt):
        syntax = "plain" if is_plain_template(prompt) else prompt.syntax
        settings = {name: Setting(value) for name, value in prompt.params.items()}
        source = PromptSource(export_messages(prompt), syntax, settings, dict(prompt.defaults))
    else:
        source = prompt if isinstance(prompt, PromptSource) else PromptSource(prompt)
    if isinstance(source.messages, Mapping):
        stages = {k: convert_to_messages(v, may_be_empty=True) for k, v in source.messages.items()}
        return replace(source, messages=stages)
    return replace(source, messages=convert_to_messages(source.messages))
