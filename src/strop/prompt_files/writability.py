"""Checks, before any model call, that a run's result can be written to its prompt file."""

import json
from typing import Any

from strop.base.errors import StropError
from strop.base.options import Options
from strop.prompt_files.prompt_file import PromptFile
from strop.prompt_files.setting_updates import update_settings
from strop.prompt_files.source import MODEL
from strop.prompt_files.source_files import SourceFiles


def check_files_writable(files: SourceFiles) -> None:
    """Raises `StropError` if one of `files` cannot take an edited prompt or its scored settings."""
    for file in files.prompt_files:
        if file.source.is_shared:
            raise StropError(
                f"The prompt in {file.path} is shared through a YAML alias or merge key, so an "
                "edit would change every key that uses it. Give this prompt its own text."
            )
        update_settings(file, file.scored_settings)


def get_scored_settings(file: PromptFile, options: Options) -> dict[str, Any]:
    """Returns the model and parameters of `options` that belong in `file`, as JSON values."""
    params = (options.student_params or {}).items()
    settings = {name.replace("max_completion", "max"): value for name, value in params}
    if options.max_tokens:
        settings["max_tokens"] = options.max_tokens
    if isinstance(options.student, str) and (options.current or MODEL in file.source.settings):
        settings[MODEL] = options.student
    return dict(json.loads(json.dumps(settings, default=repr)))
