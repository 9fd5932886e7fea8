"""The input of every method: a task, an initial prompt, and the same two models."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import openai

from benchmarks.harness.tasks import Task
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.models.model import build_response_format

Messages = list[dict[str, Any]]
RenderMessages = Callable[[Example], Messages]

MAX_TEACHER_TOKENS = 8000


@dataclass(frozen=True)
class Model:
    name: str
    url: str

    @property
    def api_key(self) -> str:
        return os.environ.get("BENCHMARK_API_KEY", "none")

    def complete_chats(self, chats: Sequence[Messages], **params: Any) -> list[str]:
        with openai.OpenAI(base_url=self.url, api_key=self.api_key, timeout=3600) as client:

            def complete_chat(messages: Any) -> str:
                response = client.chat.completions.create(
                    model=self.name, messages=messages, **params
                )
                return response.choices[0].message.content or ""

            with ThreadPoolExecutor(32) as pool:
                return list(pool.map(complete_chat, chats))


@dataclass(frozen=True)
class Trial:
    task: Task
    initial_prompt: Prompt
    student: Model
    teacher: Model
    call_budget: int  # student calls for the search, excluding the test
    seed: int

    def call_student(self, chats: Sequence[Messages]) -> list[str]:
        rubric = self.task.rubric
        params = {"response_format": build_response_format(rubric.build_schema())} if rubric else {}
        return self.student.complete_chats(
            chats, temperature=0, max_tokens=self.task.max_tokens, **params
        )

    def call_teacher(self, chats: Sequence[Messages]) -> list[str]:
        return self.teacher.complete_chats(
            chats, temperature=0.7, max_tokens=MAX_TEACHER_TOKENS, seed=self.seed
        )

    def score_output(self, output: str, example: Example) -> float:
        return self.task.metric.score(output, example).value

    def score_prompts(self, pairs: Sequence[tuple[Prompt, Example]]) -> list[float]:
        outputs = self.call_student([prompt.messages(example.row) for prompt, example in pairs])
        return [self.score_output(output, e) for output, (_, e) in zip(outputs, pairs, strict=True)]

    def build_prompt(self, text: str) -> Prompt:
        return self.initial_prompt.rewrite("instructions", text)
