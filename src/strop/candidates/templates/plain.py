"""The `{{column}}` syntax, which is substituted and never evaluated."""

import re
from collections.abc import Collection

from strop.candidates.templates.base import Syntax, Values
from strop.chat.messages import format_cell

_DOUBLE = re.compile(r"\{\{([^{}\n]{1,200})\}\}")
_SINGLE = re.compile(r"\{\{[^{}\n]{1,200}\}\}|\{([^{}\n]{1,200})\}")
_NAME = re.compile(r"[^\W\d][\w .-]*")
_FOREIGN = re.compile(r"\{%[^\n]{0,200}?%\}|\$\{\w+\}|\{\{[^{}\n|]{1,200}\|[^{}\n]{1,200}\}\}")


def find_placeholders(text: str, columns: Collection[str] = ()) -> list[str]:
    """Returns the name of each `{{name}}` in `text` that is in `columns` or is name-like."""
    names = (inner.strip() for inner in _DOUBLE.findall(text))
    return [name for name in names if name in columns or _NAME.fullmatch(name)]


def find_single_braced_names(text: str) -> list[str]:
    """Returns the content of each `{name}` in `text`."""
    return [name for name in _SINGLE.findall(text) if name]


def double_braces(text: str, columns: Collection[str]) -> str:
    """Returns `text` with `{column}` rewritten as `{{column}}` for each of `columns`."""
    return _SINGLE.sub(lambda m: "{" + m[0] + "}" if m[1] in columns else m[0], text)


def restore_single_braces(text: str, originals: list[str]) -> str:
    """Inverts `double_braces` on `text`, for names that are only single-braced in `originals`."""
    single = {name for original in originals for name in find_single_braced_names(original)}
    single -= {name for original in originals for name in find_placeholders(original, single)}
    return _DOUBLE.sub(lambda m: m[0][1:-1] if m[1] in single else m[0], text)


class Plain(Syntax):
    CODE = _DOUBLE

    def render_text(self, text: str, values: Values) -> str:
        return _DOUBLE.sub(
            lambda m: format_cell(values[name]) if (name := m[1].strip()) in values else m[0], text
        )

    def find_variables(self, text: str) -> dict[str, bool]:
        return dict.fromkeys(find_placeholders(text), True)

    def find_template_code(self, text: str, inputs: Collection[str] = ()) -> list[str]:
        """Returns the placeholders and other engines' code, which the application may render."""
        names = find_placeholders(double_braces(text, inputs), inputs)
        return [*(f"{{{{{name}}}}}" for name in names), *_FOREIGN.findall(text)]

    def find_inputs(self, text: str, inputs: Collection[str]) -> list[str]:
        return find_placeholders(text, inputs)


class Verbatim(Syntax):
    """Text that another system renders. Anything that may be a placeholder is protected."""

    CODE = re.compile(
        rf"({_FOREIGN.pattern}|\{{\{{[^{{}}\n]{{1,200}}\}}\}}"
        r"|\{\w[\w.\[\]]*(?:![rsa])?(?::[^{}\s\"']{1,20})?\}"  # str.format
        r"|(?<![%\w])%(?:\(\w+\))?[sd]\b)"
    )
    description = "Another system fills its placeholders, so add and drop none."

    def render_text(self, text: str, values: Values) -> str:
        return text

    def find_variables(self, text: str) -> dict[str, bool]:
        return {}

    def find_inputs(self, text: str, inputs: Collection[str]) -> list[str]:
        return []
