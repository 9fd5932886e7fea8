"""Loads a task of tasks.toml from a data directory, split the same way for every method."""

import random
import tomllib
from dataclasses import dataclass
from pathlib import Path

import pydantic

from examples.hotpotqa.retrieval import retrieve_paragraphs
from strop.candidates.parse import convert_to_messages, parse_prompt
from strop.candidates.prompt import Prompt
from strop.datasets.columns import Columns
from strop.datasets.examples import Example, build_examples
from strop.datasets.reader import read_table
from strop.datasets.splits import Splits
from strop.evaluation.judges.rubric import Rubric
from strop.metrics.registry import build_builtin_metric
from strop.metrics.score import Metric

TASKS = tomllib.loads(Path(__file__).with_name("tasks.toml").read_text())
TEST_SHARE = 0.45
PARAGRAPH_COUNT = 4  # retrieved for each question, as in the paper


@dataclass(frozen=True)
class Task:
    name: str
    instruction: str
    columns: Columns
    splits: Splits
    metric: Metric  # the search's objective
    accuracy: Metric | None
    extract: str | None
    max_tokens: int
    rubric: Rubric | None

    @property
    def prompt(self) -> Prompt:
        messages = convert_to_messages(self.instruction)
        extended = self.rubric.extend_messages(messages, str) if self.rubric else messages
        return parse_prompt(extended, self.columns.inputs)

    def get_reference_output(self, example: Example) -> str:
        return (self.rubric and self.rubric.build_reference_output(example)) or example.target


def load_task(
    name: str, data_directory: Path, sizes: list[int], seed: int, by_accuracy: bool
) -> Task:
    """`by_accuracy` selects the accuracy metric, if any, since peers require per-row scores."""
    spec = TASKS[name]
    table = read_table(data_directory / spec["file"], "utf-8", (), print)
    for _, row in table.rows if spec.get("retrieve") else ():
        row["context"] = retrieve_paragraphs(row["question"], row["context"], PARAGRAPH_COUNT)
    columns = Columns(tuple(spec["inputs"]), spec["target"])
    [examples] = build_examples([table], columns, print)
    examples = [e for e in examples if len(e.text) <= spec.get("longest_input", len(e.text))]
    rubric = spec.get("rubric") and pydantic.TypeAdapter(Rubric).validate_python(spec["rubric"])
    extract = spec.get("extract")
    metric = build_builtin_metric(spec["metric"], examples, extract)
    metric = rubric.build_metric(spec["metric"], examples) if rubric else metric
    accuracy = (
        build_builtin_metric(spec["accuracy"], examples, extract) if "accuracy" in spec else None
    )
    return Task(
        name,
        spec["prompt"],
        columns,
        _split_examples(examples, sizes, seed),
        accuracy if by_accuracy and accuracy else metric,
        accuracy,
        extract,
        spec["max_tokens"],
        rubric,
    )


def _sample_examples(
    pool: list[Example], share: float, size: int, rng: random.Random
) -> tuple[list[Example], list[Example]]:
    """Up to `size` examples from a random `share` of the groups, and those of unsampled groups."""
    groups = list(dict.fromkeys(example.group for example in pool))
    eligible_groups = set(rng.sample(groups, round(share * len(groups))))
    eligible = [example for example in pool if example.group in eligible_groups]
    sample = rng.sample(eligible, min(size, len(eligible)))
    sampled_groups = {example.group for example in sample}
    return sample, [example for example in pool if example.group not in sampled_groups]


def _split_examples(examples: list[Example], sizes: list[int], seed: int) -> Splits:
    """Every seed draws its test rows from one pool, so no seed trains on another's test row."""
    test_pool, rest = _sample_examples(examples, TEST_SHARE, len(examples), random.Random(0))
    rng, (train, val, test) = random.Random(seed), sizes
    validation, rest = _sample_examples(rest, 1, val, rng)
    return Splits(
        _sample_examples(rest, 1, train, rng)[0],
        validation,
        _sample_examples(test_pool, 1, test, rng)[0],
    )
