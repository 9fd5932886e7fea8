"""A prompt's messages and settings, before they are parsed into sections."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from strop.chat.messages import TextMessage

Messages = list[TextMessage]
Splice = tuple[int, int, str]  # start and end offsets in a file's text, and the replacement
KeyPath = tuple[str | int, ...]  # the keys and indexes that lead to a value in a file

MODEL = "model"  # the one setting that is not a request parameter


class UnrepresentableEditError(Exception):
    """The file's format cannot represent this prompt."""


@dataclass(frozen=True)
class Setting:
    value: Any
    key_path: KeyPath = ()  # empty if the value is derived from other keys


@dataclass(frozen=True)
class PromptSource:
    # A list of messages, or for a program a list for each stage. Bare text has an empty role.
    messages: Any
    syntax: str | None = None  # the template syntax, if the file specifies it
    settings: Mapping[str, Setting] = field(default_factory=dict)  # the model and its parameters
    defaults: Mapping[str, Any] = field(default_factory=dict)  # values for placeholders
    inputs: Sequence[str] = ()  # if the file lists them
    # Returns the splices that write other messages into the file.
    splices: Callable[[Any], list[Splice]] | None = None
    supports_turns: bool = True  # whether the file can take more messages, such as demonstrations
    is_free_text: bool = True  # in prose, braces are template code only if they name a column
    is_system: bool = False  # whether the application sends its bare text as the system message
    is_shared: bool = False  # whether a YAML alias shares its instructions with another key
    is_syntax_resolved: bool = False  # whether `syntax` already accounts for --template
    positional_names: Sequence[str] = ()  # the argument for each %s, if the file passes names
    user_template: PromptSource | None = None  # from --user-prompt-file
    # The file's text with another value at a key path, and the key path for a new parameter.
    set_value: Callable[[KeyPath, Any], str] | None = None
    locate_param: Callable[[str], KeyPath] | None = None

    @property
    def params(self) -> dict[str, Any]:
        return {name: setting.value for name, setting in self.settings.items() if name != MODEL}

    @property
    def needs_user_message(self) -> bool:
        """Whether it is only a system message, so that the row's input must follow it."""
        if isinstance(self.messages, Mapping):
            return False
        roles = {message["role"] or "system" * self.is_system for message in self.messages}
        return roles <= {"system", "developer"}

    @property
    def texts(self) -> list[str]:
        stages = self.messages.values() if isinstance(self.messages, Mapping) else [self.messages]
        return [message["content"] for stage in stages for message in stage]


def apply_splices(text: str, splices: list[Splice]) -> str:
    """Returns `text` with `splices` applied. Raises `UnrepresentableEditError` on overlap."""
    segments, offset = [], 0
    for start, end, new in sorted(splices, key=lambda splice: splice[:2]):
        if start < offset:
            raise UnrepresentableEditError
        segments += [text[offset:start], new]
        offset = end
    return "".join([*segments, text[offset:]])
