"""`${name}` and `$name`, as in Python's `string.Template`."""

import re
import string
from collections.abc import Collection

from strop.candidates.templates.base import Syntax, Values
from strop.chat.messages import format_cell

_NAME = r"[A-Za-z_]\w*"


class _Template(string.Template):
    braceidpattern = rf"(?a:{_NAME}(?:\.\w+)*)"


class Dollar(Syntax):
    CODE = re.compile(rf"\$\$|\$\{{({_NAME}(?:\.\w+)*)\}}|\$({_NAME})", re.ASCII)
    description = "It is a template: ${name} is filled in, and any other dollar sign is doubled."

    def render_text(self, text: str, values: Values) -> str:
        return _Template(text).safe_substitute({k: format_cell(v) for k, v in values.items()})

    def find_variables(self, text: str) -> dict[str, bool]:
        return dict.fromkeys(_Template(text).get_identifiers(), True)

    def escape_text(self, text: str) -> str:
        return text.replace("$", "$$")

    def format_placeholder(self, name: str) -> str:
        return f"${{{name}}}"

    def find_template_code(self, text: str, inputs: Collection[str] = ()) -> list[str]:
        """Returns the placeholders, and each lone `$`, for which `Template.substitute` raises."""
        return super().find_template_code(text) + ["$"] * self.CODE.sub("", text).count("$")

    def escape_edit(self, text: str, inputs: Collection[str]) -> str:
        def escape_non_placeholder(match: re.Match[str]) -> str:
            is_placeholder = match[0] == "$$" or self.find_inputs(match[0], inputs)
            return match[0] if is_placeholder else self.escape_text(match[0])

        return re.sub(rf"{self.CODE.pattern}|\$", escape_non_placeholder, text)
