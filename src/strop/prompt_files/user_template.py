"""Joins a system prompt with the template of the user's message, which is in another string."""

from collections.abc import Callable
from dataclasses import replace

from strop.base.errors import StropError
from strop.candidates.templates import SYNTAXES, convert_template
from strop.candidates.templates.percent import list_field_names
from strop.candidates.templates.plain import double_braces, find_single_braced_names
from strop.prompt_files.load import find_template_variables
from strop.prompt_files.source import PromptSource


def join_user_template(
    system: PromptSource, user: PromptSource, is_column: Callable[[str], bool]
) -> PromptSource:
    """Returns one source with the messages of `system` and `user`, in the syntax of `system`.

    Both must have a resolved syntax. `is_column` tests a placeholder's name. Raises `StropError`
    if they cannot be joined.
    """
    for option, source, role in (("prompt", system, "system"), ("user prompt", user, "user")):
        if len(source.texts) != 1 or not isinstance(source.messages, list):
            raise StropError(f"With --user-prompt-file, the {option} must be one {role} message.")
        find_template_variables(source)  # raises for an invalid template
        if source.syntax == "percent" and "" in list_field_names(source.texts[0]):
            raise StropError(
                f"With --user-prompt-file, a %s in the {option} needs the name of a column: "
                "write it as %(column)s."
            )
    [text], syntax, user_syntax = user.texts, system.syntax or "plain", user.syntax or "plain"
    if user_syntax == "plain":
        text = double_braces(
            text, [name for name in find_single_braced_names(text) if is_column(name)]
        )
    if user_syntax != syntax:
        if not SYNTAXES[user_syntax].is_substitution_only(text):
            raise StropError(
                f"--user-prompt-file is a {user_syntax} template with logic or formatting, and the "
                f"prompt is a {syntax} template. Put both messages in one file."
            )
        text = convert_template(text, user_syntax, syntax)
    role = system.messages[0]["role"] or "system"
    return replace(
        system,
        messages=[{"role": role, "content": system.texts[0]}, {"role": "user", "content": text}],
        defaults={**user.defaults, **system.defaults},
        user_template=user,
    )
