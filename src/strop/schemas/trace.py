"""The stored forms of a trace and of a rubric."""

from collections.abc import Mapping
from typing import Any, TypedDict


class StoredStep(TypedDict):
    name: str
    output: str
    attributes: Mapping[str, Any]
    inputs: Mapping[str, Any]


class StoredUsage(TypedDict):
    input_tokens: int
    output_tokens: int
    cost: float | None
    cached_tokens: int
    reasoning_tokens: int
    cache_write_tokens: int


class StoredTrace(TypedDict):
    example: int  # its id
    output: str
    finish: str
    steps: list[StoredStep]
    usage: StoredUsage
    value: float
    feedback: str
    dimensions: Mapping[str, float]
    answer: str | None
    truth: str
    missing: str | None


class StoredDimension(TypedDict):
    name: str
    scale: tuple[int, int]
    description: str
    weight: float


class StoredRubric(TypedDict):
    grade: StoredDimension
    dimensions: tuple[StoredDimension, ...]
    derive_grade: bool
    rationales: bool
    diagnostic_references: bool
    draft: bool
