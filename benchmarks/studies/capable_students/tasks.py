"""The five evaluation tasks, which were fixed before any run, and two tasks for tuning."""

import contextlib
import csv
import gzip
import json
import random
import re
import sqlite3
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import strop

Row = dict[str, Any]  # `input` and `target`

LABELLED_COUNT, LARGE_LABELLED_COUNT, TEST_COUNT = 160, 1000, 120
SQL_STEP_LIMIT = 10**7


@dataclass(frozen=True)
class StudyTask:
    instruction: str
    labelled: list[Row]
    test: list[Row]
    metric: Any
    tools: list[Row] = field(default_factory=list)
    agent_calls: int = 200
    # How an example's input appears in the prompt of the all-examples peer.
    format_input: Callable[[Any], str] = str

    def build_messages(self, instruction: str) -> list[Row]:
        """Returns the prompt template with `instruction` as its system message."""
        return [
            {"role": "system", "content": instruction},
            {"role": "user", "content": "{{input}}"},
        ]

    @property
    def options(self) -> dict[str, Any]:
        return {
            "metric": self.metric,
            "target": "target",
            "template": "plain",
            "tools": self.tools or None,
        }


def load_geography(data: Path) -> StudyTask:
    database_uri = f"file:{data / 'geography.sqlite'}?mode=ro"

    def execute_query(query: str) -> set[tuple[Any, ...]]:
        with contextlib.closing(sqlite3.connect(database_uri, uri=True)) as database:
            database.set_progress_handler(lambda: True, SQL_STEP_LIMIT)
            return set(database.execute(query))

    def score_execution(output: str, row: Row) -> strop.Score:
        """The query must return the same set of rows as the reference query in SQLite."""
        expected = execute_query(row["target"])
        try:
            actual = execute_query(re.sub(r"```(?:sql)?", "", output))
        except sqlite3.Error as error:
            return strop.Score(0, f"SQLite raised: {error}")
        rows, expected_rows = (sorted(map(str, result))[:5] for result in (actual, expected))
        feedback = "" if actual == expected else f"Returned {rows}, expected {expected_rows}."
        return strop.Score(actual == expected, feedback)

    def describe_table(name: str) -> str:
        columns = sorted(execute_query(f"pragma table_info({name})"))
        return f"{name}({', '.join(column[1] for column in columns)})"

    tables = sorted(execute_query("select name from sqlite_master where type = 'table'"))
    schema = "; ".join(describe_table(name) for (name,) in tables)
    rows = [
        {"input": row["question"], "target": row["sql"], "group": row["template"]}
        for row in _read_json_lines(data / "geography.jsonl")
    ]
    instruction = f"Write one SQLite query for the question. Reply with SQL only. Tables: {schema}"
    return StudyTask(instruction, *_split_rows(rows), score_execution)


def load_dialogues(data: Path) -> StudyTask:
    rows = [
        {"input": row["messages"], "target": json.dumps(row["calls"]), "group": row["dialogue_id"]}
        for row in _read_json_lines(data / "sgd.jsonl")
    ]
    return StudyTask(
        "Call the tool that serves the user's last turn.",
        *_split_rows(rows),
        "tool-calls",
        json.loads((data / "sgd_tools.json").read_text("utf-8")),
        format_input=lambda turns: " | ".join(f"{t['role']}: {t['content']}" for t in turns),
    )


def load_hotpotqa(data: Path) -> StudyTask:
    def format_question(row: Row) -> str:
        paragraphs = (f"{p['title']}: {''.join(p['sentences'])}" for p in row["context"])
        return "\n".join([*paragraphs, f"Question: {row['question']}"])

    rows = [
        {"input": format_question(row), "target": row["answer"]}
        for row in _read_json_lines(data / "hotpotqa.jsonl.gz")
    ]
    return StudyTask(
        "Answer the question from the context. Give a short answer.",
        *_split_rows(rows),
        "qa-exact",
        format_input=lambda text: text.rpartition("\n")[2],  # 160 contexts are 200,000 tokens
    )


def load_banking(data: Path) -> StudyTask:
    rows = _read_json_lines(data / "banking77.jsonl")
    return _build_classification("intent", [(row["text"], row["label"]) for row in rows])


def load_tickets(data: Path) -> StudyTask:
    with (data / "raw/latest_ticket_data.csv").open(encoding="utf-8-sig", newline="") as file:
        pairs = [
            (" ".join(row["Description"].split()[:30]), row["Category"])
            for row in csv.DictReader(file)
        ]
    return _build_classification("category", pairs, LARGE_LABELLED_COUNT, agent_calls=600)


def load_restaurants(data: Path) -> StudyTask:
    rows = [
        {"input": row["text"], "target": json.dumps(row["slots"])}
        for row in _read_json_lines(data / "restaurant8k.jsonl")
    ]
    slots = ", ".join(sorted({name for row in rows for name in json.loads(row["target"])}))
    return StudyTask(f"Extract the slots ({slots}) as a JSON object.", *_split_rows(rows), "json")


def load_questions(data: Path) -> StudyTask:
    rows = _read_json_lines(data / "trec.jsonl")
    return _build_classification("answer type", [(row["text"], row["fine_label"]) for row in rows])


EVALUATION_TASKS = {
    "sql": load_geography,
    "tools": load_dialogues,
    "long": load_hotpotqa,
    "banking": load_banking,
    "tickets": load_tickets,
}
TASKS = EVALUATION_TASKS | {"restaurants": load_restaurants, "questions": load_questions}


def _build_classification(
    noun: str,
    pairs: list[tuple[str, str]],
    labelled_count: int = LABELLED_COUNT,
    agent_calls: int = 200,
) -> StudyTask:
    labels = ", ".join(sorted({label for _, label in pairs}))
    rows = [{"input": text, "target": label} for text, label in dict(pairs).items()]
    instruction = f"Reply with the {noun} only, one of: {labels}."
    labelled, test = _split_rows(rows, labelled_count)
    return StudyTask(instruction, labelled, test, "exact", agent_calls=agent_calls)


def _split_rows(rows: list[Row], labelled_count: int = LABELLED_COUNT) -> tuple[list[Row], ...]:
    """Returns labelled and test rows that share no `group`, without that key."""
    rng = random.Random(0)
    groups = [row.pop("group", index) for index, row in enumerate(rows)]
    distinct_groups = sorted(set(groups))
    test_groups = set(rng.sample(distinct_groups, len(distinct_groups) * 2 // 5))
    pools: dict[bool, list[Row]] = {False: [], True: []}
    for row, group in zip(rows, groups, strict=True):
        pools[group in test_groups].append(row)
    return rng.sample(pools[False], labelled_count), rng.sample(pools[True], TEST_COUNT)


def _read_json_lines(path: Path) -> list[Row]:
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]
