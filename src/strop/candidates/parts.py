"""The sections and demonstrations of a prompt, and their stored form."""

from dataclasses import dataclass, replace
from typing import Any, Self

from strop.chat.messages import format_cell
from strop.schemas.prompt import StoredDemo, StoredSection

TOOL = "tool"  # the role of a section that describes a tool or a tool's parameter


@dataclass(frozen=True)
class Section:
    """A named text. The concatenation of a turn's sections equals that message."""

    name: str
    body: str
    role: str  # a message role, or the role of a component
    turn: int
    heading: str = ""  # a Markdown heading, or an opening XML tag
    stage: str = ""  # the name of a program's prompt that contains it
    frozen: bool = False
    closing: str = ""  # the closing XML tag
    tags: tuple[str, ...] = ()  # the enclosing XML tags
    example: bool = False  # a turn of example dialogue, which may be deleted but never edited
    is_appended: bool = False  # a turn that Strop appends for inputs without a placeholder

    @property
    def text(self) -> str:
        return self.heading + self.body + self.closing

    def replace_trailing_whitespace(self, whitespace: str) -> Section:
        """Returns a copy whose text ends in `whitespace`."""
        if self.closing:
            return replace(self, closing=self.closing.rstrip() + whitespace)
        return replace(self, body=self.body.rstrip() + whitespace)

    def to_json(self) -> StoredSection:
        """Returns the stored form. Its keys are a file format, independent of the field names."""
        return {
            "name": self.name,
            "body": self.body,
            "role": self.role,
            "turn": self.turn,
            "heading": self.heading,
            "stage": self.stage,
            "frozen": self.frozen,
            "closing": self.closing,
            "tags": self.tags,
            "example": self.example,
            "added": self.is_appended,
        }

    @classmethod
    def from_json(cls, data: StoredSection) -> Self:
        """Returns the section whose stored form is `data`."""
        return cls(
            data["name"],
            data["body"],
            data["role"],
            data["turn"],
            data["heading"],
            data["stage"],
            data["frozen"],
            data["closing"],
            tuple(data["tags"]),
            data["example"],
            data["added"],
        )


@dataclass(frozen=True)
class Demo:
    """An input and its output, sent as a pair of chat turns before the real input."""

    values: tuple[tuple[str, Any], ...]  # the value of each placeholder
    answer: str
    stage: str = ""
    # The row number and the group of the training example that it copies, if any.
    row: int | None = None
    group: int | None = None

    @property
    def text(self) -> str:
        return "\n".join([*(format_cell(value) for _, value in self.values), self.answer])

    def to_json(self) -> StoredDemo:
        """Returns the stored form. Its keys are a file format, independent of the field names."""
        return {
            "values": self.values,
            "answer": self.answer,
            "stage": self.stage,
            "row": self.row,
            "group": self.group,
        }

    @classmethod
    def from_json(cls, data: StoredDemo) -> Self:
        """Returns the demonstration whose stored form is `data`."""
        values = tuple((name, value) for name, value in data["values"])
        return cls(values, data["answer"], data["stage"], data["row"], data["group"])
