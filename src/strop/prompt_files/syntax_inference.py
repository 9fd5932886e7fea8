"""Infers a prompt's template syntax if its file does not specify it."""

import re
from collections.abc import Callable

from strop.base.errors import StropError
from strop.candidates.templates import SYNTAXES
from strop.candidates.templates.base import NAME
from strop.candidates.templates.plain import find_placeholders
from strop.prompt_files.source import PromptSource

_SYNTAX_PATTERNS = {
    "jinja": re.compile(
        rf"\{{%[-+]?\s*(?:if|for|set|raw|macro|include|extends|import|filter|with)\b[^\n]{{0,300}}?%\}}"
        rf"|\{{\{{-?\s*{NAME}\s*(?:[|\[(~]|\s(?:if|or)\s|-\}})[^\n]{{0,300}}?\}}"
    ),
    "dollar": re.compile(rf"\$\{{{NAME}\}}"),
    "percent": re.compile(rf"(?<!%)%\({NAME}\)[-+0#]*\d*(?:\.\d+)?[sdfr]"),
    "format": re.compile(rf"(?<![{{$])\{{{NAME}(?:\[\w+\])*(?:![rsa])?(?::[^{{}}\s]*)?\}}"),
}
_POSITIONAL_FIELD = re.compile(r"(?<![%\w])%s\b")
_UNSUPPORTED_CODE = re.compile(r"\{\{[-~ ]*(?:[#/>^$]|\.\w|role )[^\n]{0,100}?\}\}")


def infer_template_syntax(
    source: PromptSource, is_column: Callable[[str], bool], warn: Callable[[str], None]
) -> str:
    """Returns the syntax that the template code in `source` indicates.

    In prose, only code with a name that satisfies `is_column` is evidence. `warn` is called for
    code that is sent as text. Raises `StropError` for an ambiguous or unsupported syntax.
    """
    text = "\n".join(source.texts)

    def is_syntax_evidence(code: str) -> bool:
        return not source.is_free_text or any(map(is_column, re.findall(NAME, code)))

    if unsupported_code := next(filter(is_syntax_evidence, _UNSUPPORTED_CODE.findall(text)), None):
        raise StropError(
            f"The prompt contains {unsupported_code}, from a template syntax that Strop cannot "
            "render. If that is plain text, pass --template plain."
        )
    matches_by_syntax = {
        syntax: pattern.findall(text) for syntax, pattern in _SYNTAX_PATTERNS.items()
    }
    evidence = {
        syntax: code
        for syntax, matches in matches_by_syntax.items()
        if (code := next(filter(is_syntax_evidence, matches), None))
    }
    if unbraced := next(
        (m for m in re.finditer(r"\$([A-Za-z_]\w*)", text) if is_column(m[1])), None
    ):
        evidence.setdefault("dollar", unbraced[0])
    if "jinja" in evidence and "dollar" not in evidence:
        return "jinja"
    if doubled := next(iter(find_placeholders(text)), None):
        evidence["plain"] = f"{{{{{doubled}}}}}"
    if "format" in evidence and ("plain" in evidence or not _is_format_string(source, is_column)):
        evidence["plain"] = evidence.pop("format")
    if len(evidence) > 1:
        choices = " or ".join(
            f"--template {syntax} for {code}" for syntax, code in evidence.items()
        )
        raise StropError(f"The prompt matches more than one template syntax. Pass {choices}.")
    if (
        not evidence
        and _POSITIONAL_FIELD.search(text)
        and not SYNTAXES["percent"].find_syntax_error(text)
    ):
        raise StropError(
            "The prompt contains %s, which may be a placeholder or text. "
            "Pass --template percent or --template plain."
        )
    for syntax in ("jinja", "dollar", "percent"):
        if matches_by_syntax[syntax] and syntax not in evidence:
            code = matches_by_syntax[syntax][0]
            warn(f"{code} is sent as text. To fill it in, pass --template {syntax}.")
    return next(iter(evidence), "plain")


def _is_format_string(source: PromptSource, is_column: Callable[[str], bool]) -> bool:
    """Returns whether `source` is a format string, not prose with `{column}` and other braces."""
    syntax, texts = SYNTAXES["format"], source.texts
    if any(map(syntax.find_syntax_error, texts)):
        return False
    names = (name for text in texts for name in syntax.find_variables(text))
    return not source.is_free_text or all(map(is_column, names))
