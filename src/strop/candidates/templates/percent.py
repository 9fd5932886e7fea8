"""Python's `%` operator. A positional `%s` is given a name before the prompt is built."""

import re
from collections.abc import Collection, Sequence

from strop.base.errors import StropError
from strop.base.text import parse_number
from strop.candidates.templates.base import Syntax, Values
from strop.chat.messages import format_cell

# The space flag is excluded, so that "10% off" is an error and not an octal field.
_FIELD = re.compile(
    r"%%|%(?:\((?P<name>[^()\n]+)\))?(?P<spec>[-+0#]*\d{0,4}(?:\.\d{1,3})?[sradifFeEgG])"
)


class Percent(Syntax):
    CODE = re.compile(rf"%%|({re.sub(r'\?P<\w+>', '?:', _FIELD.pattern)})")
    description = (
        "It is a Python % string: %(name)s is filled in, and any other percent sign is doubled."
    )

    def render_text(self, text: str, values: Values) -> str:
        def render_field(field: re.Match[str]) -> str:
            name, spec = field["name"], field["spec"]
            if not name:
                return field[0] if spec else "%"
            value = values[name]
            if spec[-1] == "s":
                value = format_cell(value)
            elif spec[-1] not in "ra" and isinstance(value, str):
                value = int(value) if re.fullmatch(r"-?\d{1,99}", value) else parse_number(value)
            try:
                return f"%{spec}" % (value,)
            except (ValueError, TypeError, OverflowError) as error:
                raise StropError(f"Cannot format {name} as %{spec}: {error}.") from None

        return _FIELD.sub(render_field, text)

    def find_variables(self, text: str) -> dict[str, bool]:
        return dict.fromkeys(filter(None, list_field_names(text)), True)

    def escape_text(self, text: str) -> str:
        return text.replace("%", "%%")

    def format_placeholder(self, name: str) -> str:
        return f"%({name})s"

    def find_syntax_error(self, text: str) -> str | None:
        if "%" in _FIELD.sub("", text):
            return "a percent sign is neither doubled nor a field"
        if len({bool(name) for name in list_field_names(text)}) > 1:
            return "it has both named and positional fields"
        return None

    def is_substitution_only(self, text: str) -> bool:
        return all(field["spec"] in (None, "s") for field in _FIELD.finditer(text))

    def find_inputs(self, text: str, inputs: Collection[str]) -> list[str]:
        return [name for name in list_field_names(text) if name in inputs]

    def escape_edit(self, text: str, inputs: Collection[str]) -> str:
        def escape_non_field(match: re.Match[str]) -> str:
            is_field = match[0] == "%%" or match["name"] in inputs
            return match[0] if is_field else self.escape_text(match[0])

        return re.sub(f"{_FIELD.pattern}|%", escape_non_field, text)


def list_field_names(text: str) -> list[str]:
    """Returns the name of each field in `text`, in order. A positional field's is empty."""
    return [field["name"] or "" for field in _FIELD.finditer(text) if field["spec"]]


def rename_fields(text: str, names: Sequence[str]) -> str:
    """Returns `text` with its fields renamed to `names`. An empty name makes one positional."""
    keys = (f"({name})" if name else "" for name in names)
    return _FIELD.sub(lambda m: f"%{next(keys)}{m['spec']}" if m["spec"] else m[0], text)
