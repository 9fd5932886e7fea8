"""The interface of a template syntax."""

import re
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import Any, ClassVar

from strop.chat.images import build_message_with_images, index_images_by_name
from strop.chat.messages import Message, parse_chat_history

Values = Mapping[str, Any]  # by name; a nested field's name has dots

NAME = r"[^\W\d]\w*(?:\.\w+)*"


def convert_to_dotted_name(code: str) -> str:
    """Returns `code` with `a[b]` and `a["b"]` rewritten as `a.b`."""
    return re.sub(r"""\[['"]?(\w+)['"]?\]""", r".\1", code)


class Syntax(ABC):
    CODE: ClassVar[re.Pattern[str]]  # finds template code; a match with no group is only an escape
    description: ClassVar[str] = ""  # describes the syntax to the teacher

    @abstractmethod
    def render_text(self, text: str, values: Values) -> str:
        """Returns `text` with `values` substituted. Template code in a value is not evaluated."""

    def find_variables(self, text: str) -> dict[str, bool]:
        """Returns each variable of `text`, and whether it requires a value."""
        return dict.fromkeys(self.find_template_code(text), True)

    def escape_text(self, text: str) -> str:
        """Returns a template that renders as `text`."""
        return text

    def format_placeholder(self, name: str) -> str:
        """Returns a template that renders as the value of `name`."""
        return f"{{{{{name}}}}}"

    def find_syntax_error(self, text: str) -> str | None:
        """Returns the reason that the application could not render `text`, or None."""
        return None

    def is_substitution_only(self, text: str) -> bool:
        """Returns whether `text` only substitutes values, without logic or formatting."""
        return True

    def find_template_code(self, text: str, inputs: Collection[str] = ()) -> list[str]:
        """Returns the template code in the fragment `text`. No edit may change or add any."""
        return [match[match.lastindex] for match in self.CODE.finditer(text) if match.lastindex]

    def find_inputs(self, text: str, inputs: Collection[str]) -> list[str]:
        """Returns those of `inputs` that the template fragment `text` references."""
        paths = re.findall(
            NAME,
            " ".join(
                f"{convert_to_dotted_name(code)} {code}" for code in self.find_template_code(text)
            ),
        )
        return [name for path in paths for name in inputs if f"{path}.".startswith(f"{name}.")]

    def escape_edit(self, text: str, inputs: Collection[str]) -> str:
        """Returns an edit's `text` with all code escaped, except the placeholders of `inputs`."""
        return text

    def render_messages(self, role: str, text: str, values: Values) -> list[Message]:
        """Returns `text` rendered with `values`, as a message with `role`.

        A `text` that is only the placeholder of a chat history expands to that history.
        """
        placeholder = self.CODE.fullmatch(text.strip())
        name = (
            placeholder
            and placeholder.lastindex
            and placeholder[placeholder.lastindex].strip("{} ")
        )
        if name and (history := parse_chat_history(values.get(name))):
            return history
        return [
            build_message_with_images(
                role, self.render_text(text, values), index_images_by_name(values.values())
            )
        ]
