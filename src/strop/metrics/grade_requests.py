"""Requests one grade from a judge. An output that gets no grade is missing data."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from strop.base.errors import StropError
from strop.base.text import truncate_middle
from strop.chat.messages import Message
from strop.metrics.score import Score
from strop.models.client import ModelClient

MAX_ATTEMPTS = 3
MAX_INITIAL_FAILURES = 20  # a judge that fails this often before its first grade stops the run
NO_GRADE = "the judge gave no grade"


@dataclass
class GradeRequester:
    client: ModelClient
    _has_graded: bool = False
    _failure_count: int = 0

    async def request_score(
        self, messages: list[Message], parse_score: Callable[[str], Score | None], **params: Any
    ) -> Score:
        """The first score that `parse_score` finds in the judge's responses, or a missing score.

        Raises `StropError` if the judge has never given a grade in `MAX_INITIAL_FAILURES` requests.
        """
        for attempt in range(MAX_ATTEMPTS):
            temperature = 0.5 if attempt else 0
            response = await self.client.complete_request(
                messages, attempt, temperature=temperature, **params
            )
            if response.finish != "capped" and (score := parse_score(response.text)):
                self._has_graded = True
                return score
        self._failure_count += 1
        if not self._has_graded and self._failure_count >= MAX_INITIAL_FAILURES:
            raise StropError(
                f"The judge gives no grades: {MAX_ATTEMPTS} attempts gave no grade for each of "
                f"{self._failure_count} outputs. Its last response was "
                f"{truncate_middle(response.text, 200)!r} (finish reason: {response.finish})."
            )
        return Score(0.0, missing=NO_GRADE)
