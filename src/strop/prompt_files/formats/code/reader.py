"""A string expression in a source file, as the prompt file FILE:NAME."""

import functools
import re
import string
from collections.abc import Callable, Sequence
from pathlib import PurePath

from strop.base.errors import StropError
from strop.candidates.templates import SYNTAXES
from strop.prompt_files.formats.code.editing import compute_splices
from strop.prompt_files.formats.code.expression import (
    ExpressionLister,
    StringExpression,
    get_variable_name,
    interleave_texts,
    select_by_name,
)
from strop.prompt_files.formats.code.go import list_go_expressions
from strop.prompt_files.formats.code.javascript import (
    list_javascript_expressions,
    list_tsx_expressions,
    list_typescript_expressions,
)
from strop.prompt_files.formats.python.expressions import list_python_expressions
from strop.prompt_files.source import Messages, PromptSource, Splice, UnrepresentableEditError

LISTERS_BY_SUFFIX: dict[str, ExpressionLister] = {
    ".py": list_python_expressions,
    ".go": list_go_expressions,
    ".tsx": list_tsx_expressions,
    **dict.fromkeys((".ts", ".mts", ".cts"), list_typescript_expressions),
    **dict.fromkeys((".js", ".mjs", ".cjs", ".jsx"), list_javascript_expressions),
}


def read_opaque_code(file_name: str, text: str, key: str) -> PromptSource:
    """Returns the string `key` in `text`, with a `{name}` for each interpolation.

    Raises `StropError`, which names `file_name`, for a syntax error or an unknown `key`.
    """
    expression = _select_expression(file_name, text, key)
    split_text = functools.partial(_split_at_placeholders, expression.placeholders)
    return _build_source(file_name, text, expression, expression.text, split_text)


def read_code(file_name: str, text: str, key: str) -> PromptSource:
    """Returns the string `key` in `text`. With interpolations, it is a format string.

    Raises `StropError`, which names `file_name`, for a syntax error, an unknown `key`, or an
    interpolation that is not a variable.
    """
    expression = _select_expression(file_name, text, key)
    if not expression.interpolations:
        return read_opaque_code(file_name, text, key)
    for code in expression.interpolations:
        if not get_variable_name(code):
            raise StropError(
                f"{file_name}:{key} interpolates {code}, which is not a variable, so Strop cannot "
                "render it. Run the application with --command."
            )
    names = list(map(get_variable_name, expression.interpolations))
    engine = SYNTAXES["format"]
    template = interleave_texts(
        list(map(engine.escape_text, expression.segment_texts)),
        list(map(engine.format_placeholder, names)),
    )
    split_text = functools.partial(_split_format_string, names)
    return _build_source(file_name, text, expression, template, split_text, syntax="format")


def _build_source(
    file_name: str,
    text: str,
    expression: StringExpression,
    content: str,
    split_text: Callable[[str], list[str]],
    syntax: str | None = None,
) -> PromptSource:
    def compute_message_splices(messages: Messages) -> list[Splice]:
        if [message["role"] for message in messages] != [""]:
            raise UnrepresentableEditError
        segment_texts = split_text(messages[0]["content"])
        return compute_splices(text, expression, segment_texts, _get_expression_lister(file_name))

    return PromptSource(
        [{"role": "", "content": content}],
        syntax,
        splices=compute_message_splices,
        supports_turns=False,
        is_free_text=False,
    )


def _split_at_placeholders(placeholders: Sequence[str], text: str) -> list[str]:
    if not placeholders:
        return [text]
    pieces = re.split(f"({'|'.join(map(re.escape, placeholders))})", text)
    if pieces[1::2] != placeholders:
        raise UnrepresentableEditError
    return pieces[::2]


def _split_format_string(expected_names: Sequence[str], text: str) -> list[str]:
    engine = SYNTAXES["format"]
    if engine.find_syntax_error(text) or not engine.is_substitution_only(text):
        raise UnrepresentableEditError
    segment_texts, names = [""], list[str]()
    for literal_text, name, _, _ in string.Formatter().parse(text):
        segment_texts[-1] += literal_text
        if name is not None:
            names.append(name)
            segment_texts.append("")
    if names != expected_names:
        raise UnrepresentableEditError
    return segment_texts


def _get_expression_lister(file_name: str) -> ExpressionLister:
    return functools.partial(_list_expressions, PurePath(file_name).suffix.lower())


@functools.lru_cache(maxsize=8)  # each literal of a file parses the same text
def _list_expressions(suffix: str, text: str) -> list[StringExpression] | None:
    return LISTERS_BY_SUFFIX[suffix](text)


def _select_expression(file_name: str, text: str, key: str) -> StringExpression:
    if (expressions := _get_expression_lister(file_name)(text)) is None:
        raise StropError(f"Cannot parse {file_name}: it has a syntax error, or unsupported syntax.")
    matches = select_by_name([(expression.name, expression) for expression in expressions], key)
    if len(matches) == 1:
        return matches[0]
    if not expressions:
        raise StropError(f"{file_name} has no string literal.")
    longest = sorted(matches or expressions, key=lambda expression: -len(expression.text))[:10]
    problem = f"{file_name} has {len(matches)} strings named {key!r}. " if key else ""
    raise StropError(
        f"{problem}Write {file_name}:NAME, with a NAME such as: "
        f"{', '.join(expression.name for expression in longest)}."
    )
