"""The interface of a component."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, Self

from strop.base.text import count_tokens
from strop.candidates.parts import Section


@dataclass(frozen=True)
class Component(ABC):
    """A constant JSON definition, and the sections that replace text inside it.

    A kind sets the three class variables, implements `params`, and is listed in `COMPONENTS`.
    Its sections are not templates, so they are sent verbatim.
    """

    role: ClassVar[str]  # of each of its sections; it must differ from every message role
    definition_key: ClassVar[str]  # the key of `definition` in a stored prompt
    sections_key: ClassVar[str]  # the key of `sections` in a stored prompt

    definition: str  # JSON text, before any edit
    sections: tuple[Section, ...] = ()

    @property
    @abstractmethod
    def params(self) -> dict[str, Any]:
        """The request parameters: `definition` with the text of `sections` in it."""

    @property
    def payloads(self) -> list[Any]:
        """The JSON values that the prompt's id and token count include."""
        return [params] if (params := self.params) else []

    @property
    def token_count(self) -> int:
        """The estimated number of tokens that the component adds to each request."""
        return sum(count_tokens(json.dumps(payload)) for payload in self.payloads)

    @property
    def editable_sections(self) -> list[Section]:
        """The sections that are offered to the search."""
        return [section for section in self.sections if not section.frozen]

    @property
    def text(self) -> str:
        """One labelled line for each non-empty section."""
        return "".join(f"[{s.name}] {s.body}\n" for s in self.sections if s.body)

    def format_header(self, section: Section) -> str:
        """Returns the line that introduces `section` and those with its tags to the teacher."""
        return f"[{self.role}]"

    def to_json(self) -> dict[str, Any]:
        """Returns the entries that the component adds to a stored prompt."""
        sections = tuple(section.to_json() for section in self.sections)
        return {self.definition_key: self.definition, self.sections_key: sections}

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> Self | None:
        """Returns the component of the stored prompt `data`, or None if it has none."""
        if cls.definition_key not in data:
            return None
        return cls(data[cls.definition_key], tuple(map(Section.from_json, data[cls.sections_key])))
