"""A prompt, as run.json and the events store it."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict


class StoredSection(TypedDict):
    name: str
    body: str
    role: str
    turn: int
    heading: str
    stage: str
    frozen: bool
    closing: str
    tags: Sequence[str]
    example: bool
    added: bool


class StoredDemo(TypedDict):
    values: Sequence[Sequence[Any]]  # pairs of a placeholder's name and its value
    answer: str
    stage: str
    row: int | None
    group: int | None


class StoredPrompt(TypedDict):
    sections: Sequence[StoredSection]
    inputs: Sequence[str]
    demos: Sequence[StoredDemo]
    syntax: str
    defaults: Sequence[Sequence[Any]]
    tool_json: str
    descriptions: Sequence[StoredSection]
    stays_a_draft: bool
    schema_json: NotRequired[str]
    schema_descriptions: NotRequired[Sequence[StoredSection]]
