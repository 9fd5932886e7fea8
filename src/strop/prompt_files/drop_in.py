"""Checks that the application will render an edited template as Strop does."""

import functools
from collections.abc import Callable, Sequence

from strop.base.errors import StropError
from strop.candidates.templates import SYNTAXES
from strop.candidates.templates.base import Syntax, Values
from strop.candidates.templates.plain import double_braces, find_placeholders

_SPECIAL_CHARACTERS = {"dollar": "a dollar sign", "percent": "a percent sign"}


def find_placeholder_change(
    original_texts: Sequence[str], texts: Sequence[str], inputs: Sequence[str]
) -> str | None:
    """Returns a rejection reason if `texts` changes a placeholder of `inputs`, or None.

    The application searches for the exact token in `original_texts`, a plain template.
    """

    def find_placeholder_tokens(text: str) -> set[str]:
        codes = (match[0] for match in SYNTAXES["plain"].CODE.finditer(text))
        return {code for code in codes if {*find_placeholders(code, inputs)} & {*inputs}}

    original = find_placeholder_tokens(double_braces("\n".join(original_texts), inputs))
    text = "\n".join(texts)
    if double_braces(text, inputs) != text or not find_placeholder_tokens(text) <= original:
        return "it changes the spelling of a placeholder"
    return None


def find_ambiguous_escape(
    original_texts: Sequence[str], texts: Sequence[str], syntax: str, inputs: Sequence[str]
) -> str | None:
    """Returns a rejection reason if `texts` depends on the inferred `syntax`, or None.

    The application may substitute `inputs` by any method that renders `original_texts` as Strop
    does: `{text}` suits `str.format` and `str.replace`. Each must also agree on `texts`.
    """
    engine = SYNTAXES[syntax]
    if not any(engine.find_template_code(text, inputs) for text in original_texts):
        return None
    if syntax == "jinja" or not all(map(engine.is_substitution_only, original_texts)):
        return None
    names = [*inputs, *(name for text in original_texts for name in engine.find_variables(text))]
    values = {name: f"\0{index}\0" for index, name in enumerate(names)}

    def render_scored_text(text: str) -> str | None:
        return _render_substitutions(
            engine, values, double_braces(text, inputs) if syntax == "plain" else text
        )

    renderers: list[Callable[[str], str | None]] = [
        functools.partial(_render_substitutions, SYNTAXES[name], values)
        for name in ("format", "nunjucks")
    ]
    if syntax != "plain":  # which is `str.replace` already
        renderers.append(functools.partial(_replace_placeholders, engine, values))
    for render in renderers:
        is_plausible = all(render(text) == render_scored_text(text) for text in original_texts)
        if is_plausible and any(render(text) != render_scored_text(text) for text in texts):
            return (
                f"it adds {_SPECIAL_CHARACTERS.get(syntax, 'braces')}, and the file does not show "
                "how the application escapes that (--template settles it)"
            )
    return None


def _render_substitutions(engine: Syntax, values: Values, text: str) -> str | None:
    """Returns None if `engine` cannot render `text` by substitution alone."""
    try:
        is_renderable = not engine.find_syntax_error(text) and engine.is_substitution_only(text)
        return engine.render_text(text, values) if is_renderable else None
    except StropError, KeyError:
        return None


def _replace_placeholders(engine: Syntax, values: Values, text: str) -> str:
    """Fills each placeholder as `str.replace` does, which leaves an escape as it is."""
    return engine.CODE.sub(
        lambda m: (m.lastindex and _render_substitutions(engine, values, m[0])) or m[0], text
    )
