"""Python's `str.format` and f-strings. A dotted name is a nested field, and never an attribute."""

import re
import string
from collections.abc import Collection, Iterator

from strop.base.errors import StropError
from strop.base.text import parse_number
from strop.candidates.templates.base import NAME, Syntax, Values, convert_to_dotted_name
from strop.chat.images import is_image
from strop.chat.messages import format_cell, parse_chat_history

_FORMATTER = string.Formatter()


class Format(Syntax):
    CODE = re.compile(r"\{\{|\}\}|(\{[^{}]*\})")
    description = "It is a Python format string: {name} is filled in, and other braces are doubled."

    def render_text(self, text: str, values: Values) -> str:
        return "".join(self._render_segments(text, values))

    def _render_segments(self, text: str, values: Values) -> Iterator[str]:
        for literal, field, spec, conversion in _FORMATTER.parse(text):
            yield literal
            if field is None:
                continue
            value = values[convert_to_dotted_name(field)]
            if is_image(value) or parse_chat_history(value) or value is None:
                value = format_cell(value)
            elif isinstance(value, str) and re.search("[,_bdeEfFgGnoxX%]$", spec or ""):
                value = int(value) if re.fullmatch(r"-?\d{1,99}", value) else parse_number(value)
            try:
                yield format(_FORMATTER.convert_field(value, conversion), spec or "")
            except (ValueError, TypeError) as error:
                raise StropError(f"Cannot format {field} as {spec!r}: {error}.") from None

    def find_variables(self, text: str) -> dict[str, bool]:
        return {
            convert_to_dotted_name(field): True
            for _, field, _, _ in _FORMATTER.parse(text)
            if field
        }

    def escape_text(self, text: str) -> str:
        return text.replace("{", "{{").replace("}", "}}")

    def format_placeholder(self, name: str) -> str:
        return f"{{{name}}}"

    def find_syntax_error(self, text: str) -> str | None:
        try:
            fields = [part[1:] for part in _FORMATTER.parse(text) if part[1] is not None]
        except ValueError as error:
            return str(error)
        for name, spec, _ in fields:
            if not re.fullmatch(NAME, convert_to_dotted_name(name or "")):
                return f"{{{name}}} does not name a value"
            if re.search(r"\{|\d{5}", spec or ""):
                return f"the format of {{{name}}} is nested or too wide"
        return None

    def is_substitution_only(self, text: str) -> bool:
        return not any(spec or conversion for *_, spec, conversion in _FORMATTER.parse(text))

    def escape_edit(self, text: str, inputs: Collection[str]) -> str:
        if not self.find_syntax_error(text) and self.find_variables(text).keys() <= {*inputs}:
            return text
        return re.sub(
            r"\{[^{}]*\}|[{}]",
            lambda m: (
                m[0]
                if not self.find_syntax_error(m[0]) and self.find_inputs(m[0], inputs)
                else self.escape_text(m[0])
            ),
            text,
        )
