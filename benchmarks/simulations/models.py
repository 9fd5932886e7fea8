"""A simulated student and teacher, for questions that need many seeds."""

import asyncio
import hashlib
import json
import random
import re
from typing import Any

import strop
from benchmarks.harness.project import create_temporary_project
from strop.tasks.options_loader import load_options
from strop.workflows.optimize import start_run

PROMPT = "Sort the request into alpha, beta or gamma."
LABELS = ("alpha", "beta", "gamma")
TOPICS = [f"topic{letter}" for letter in "abcdefghijkl"]
FILLER = [f"w{n}" for n in range(60)]
RULE = "If the request says {}, answer {}, whatever its topic is and whatever else it may mention."


def hash_to_unit_interval(*keys: object) -> float:
    """Returns a number in [0, 1) that depends only on `keys`, as a response at temperature 0."""
    return int.from_bytes(hashlib.blake2s(repr(keys).encode(), digest_size=4).digest()) / 2**32


def generate_rows(count: int, seed: int, rule_count: int = 12) -> list[dict[str, str]]:
    """Returns `count` rows. Half contain one of `rule_count` keywords that override the topic."""
    rng, rows = random.Random(seed), []
    for index in range(count):
        topic, rule = rng.randrange(len(TOPICS)), rng.randrange(2 * rule_count)
        exception = [f"case{rule}"] * (rule < rule_count)
        words = [TOPICS[topic], *exception, *rng.sample(FILLER, 4 - len(exception))]
        label = LABELS[(rule if exception else topic) % 3]
        rows.append({"text": f"{' '.join(rng.sample(words, 5))} r{seed}x{index}", "label": label})
    return rows


def generate_rare_rule_rows(count: int, seed: int, rate: float) -> list[dict[str, str]]:
    """Returns `count` rows, of which about `rate` contain one keyword that changes their label."""
    rng, rows = random.Random(seed), []
    for index in range(count):
        exception = ["case0"] * (rng.random() < rate)
        topic = rng.choice([n for n in range(len(TOPICS)) if n % 3 or not exception])
        words = [TOPICS[topic], *exception, *rng.sample(FILLER, 4 - len(exception))]
        label = LABELS[0 if exception else topic % 3]
        rows.append({"text": f"{' '.join(rng.sample(words, 5))} r{seed}x{index}", "label": label})
    return rows


def parse_rules(text: str) -> dict[str, str]:
    return dict(re.findall(r"says (case\d+), answer (\w+)", text))


async def classify_request(messages: list[dict[str, str]]) -> str:
    """The student. It learns topics from demonstrations, and exceptions only from stated rules."""
    text = "\n".join(message["content"] for message in messages)
    *demos, request = re.findall(r"(?:\w+ ){5}r\d+x\d+", text)
    words, context, rules = request.split(), text.replace(request, ""), parse_rules(text)
    if matching_rules := rules.keys() & words:
        return rules[matching_rules.pop()]
    topic = next(word for word in words if word in TOPICS)
    accuracy = 0.95 if any(topic in demo.split() for demo in demos) else 0.8
    # The difficulty depends on the request, and for 10% of the requests also on the prompt.
    difficulty = (
        hash_to_unit_interval(request)
        if hash_to_unit_interval(context, request) < 0.9
        else hash_to_unit_interval(request, context)
    )
    return LABELS[(TOPICS.index(topic) + (difficulty > accuracy)) % 3]


def build_regressing_student(prompt: str, loss: float, fixed_share: float) -> Any:
    """Returns a student that outputs "yes" on 80% of the rows, and on `loss` fewer under `prompt`.

    `prompt` also fixes `fixed_share` of the rows, and breaks as many others.
    """

    async def generate_response(messages: list[dict[str, str]]) -> str:
        difficulty, is_changed = (
            hash_to_unit_interval(messages[-1]),
            messages[0]["content"] == prompt,
        )
        is_correct = (
            fixed_share + loss <= difficulty < 0.8 + fixed_share if is_changed else difficulty < 0.8
        )
        return "yes" if is_correct else "no"

    return generate_response


async def propose_rules(messages: list[dict[str, str]]) -> str:
    """The teacher. It proposes a rule for each exception among the errors in `messages`."""
    text = messages[0]["content"]
    errors = re.findall(r"^Input: .*(case\d+).*\n.*\nRight answer: (\w+)", text, re.MULTILINE)
    rules = [RULE.format(*error) for error in dict.fromkeys(errors)]
    if '"edits"' not in text:
        return json.dumps({"instruction": rules[0] if rules else "Take care."})
    return json.dumps({"edits": [{"section": "instructions", "new": rule} for rule in rules]})


def force_candidate(search: strop.Search, instructions: str) -> None:
    """Sends a prompt with `instructions` to the final test, to measure that test in isolation.

    No public interface bypasses validation, so this sets a private attribute of `search`.
    """
    candidate = search.best.rewrite("instructions", instructions)
    search.history.record_candidate(candidate, "forced", [search.best], {})
    search.validator._best = candidate


def run_optimization(data: list[dict[str, str]], **options: Any) -> strop.Result:
    """Returns the result of a run on `data` in a temporary project. It writes no report."""
    with create_temporary_project() as project:
        defaults = {
            "prompt": PROMPT,
            "data": data,
            "student": classify_request,
            "teacher": propose_rules,
        }
        defaults |= {"out": project / "run", "allow_row_demos": True}
        return asyncio.run(start_run(load_options(defaults | options)))
