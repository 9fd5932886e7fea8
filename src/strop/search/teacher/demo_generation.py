"""Has the teacher write synthetic demonstrations, so that no row of the data ships."""

import itertools
from collections.abc import Sequence

from strop.base.text import count_tokens, truncate_middle
from strop.candidates.parts import Demo
from strop.chat.messages import format_cell
from strop.search.context import Search
from strop.search.demos import MAX_DEMO_TOKENS
from strop.search.teacher.requests import FieldsRequest

BATCH_SIZE = 24  # demonstrations per request; a small teacher writes one per request
MAX_CALL_FRACTION = 0.2  # of the teacher's remaining calls, so that edits can still be requested
MAX_FAILURES = 6  # generation stops once this many seeds have failed and none has succeeded
MAX_SEED_CHARS = 1200
OVERHEAD_TOKENS = 60  # output tokens per demonstration, in addition to twice its seed's length


async def get_shippable_demos(search: Search, seeds: Sequence[Demo]) -> list[Demo]:
    """Returns the demonstrations that a candidate may contain in place of `seeds`.

    Under `allow_row_demos` they are the seeds, which are training examples. Otherwise the teacher
    writes one synthetic demonstration per seed, once per search. A seed is omitted if the teacher's
    response is unusable or the guards reject it.
    """
    if search.settings.allow_row_demos:
        return list(seeds)
    cache = search.history.synthetic_demos
    if len(cache) < MAX_FAILURES or any(cache.values()):
        await _generate_demos(search, [seed for seed in seeds if seed.text not in cache])
    return [demo for seed in seeds if (demo := cache.get(seed.text))]


async def _generate_demos(search: Search, seeds: Sequence[Demo]) -> None:
    teacher = search.teacher
    # Demonstrations beyond what a prompt can contain would be paid for and never used.
    totals = itertools.accumulate(map(_estimate_tokens, seeds))
    seeds = seeds[: sum(total <= 2 * MAX_DEMO_TOKENS for total in totals)]
    batches = list(itertools.batched(seeds, 1 if teacher.is_small else BATCH_SIZE, strict=False))
    batches = batches[: int(MAX_CALL_FRACTION * teacher.remaining_calls)]
    requests = [_build_request(search, batch) for batch in batches]
    responses = await teacher.send_requests(requests, is_optional=True)
    for batch, response in zip(batches, responses, strict=True):
        for number, seed in enumerate(batch, 1):
            demo = _parse_demo(search, seed, number, response or {})
            is_usable = demo and not search.guards.check_demo(demo)
            search.history.synthetic_demos[seed.text] = demo if is_usable else None
            if demo:
                search.label_issues.seed_row_numbers[demo.text] = seed.row


def _build_request(search: Search, seeds: Sequence[Demo]) -> FieldsRequest:
    fields, cases = dict[str, str](), []
    for number, seed in enumerate(seeds, 1):
        for name, _ in seed.values:
            fields[_get_input_key(name, number)] = f"the {name} of new example {number}"
        if not _has_label_answer(search, seed):
            fields[_get_output_key(number)] = f"the correct reply to new example {number}"
        values = [
            (name, truncate_middle(format_cell(value), MAX_SEED_CHARS))
            for name, value in seed.values
        ]
        answer = truncate_middle(seed.answer, MAX_SEED_CHARS)
        cases.append({"inputs": values, "answer": answer, "stage": seed.stage})
    variables = {
        "prompt": search.original.replace_demos(()).text,
        "cases": cases,
        "has_labels": all(_has_label_answer(search, seed) for seed in seeds),
    }
    max_tokens = sum(OVERHEAD_TOKENS + 2 * _estimate_tokens(seed) for seed in seeds)
    # A partial response is usable if it contains the first field.
    return FieldsRequest(
        "demonstrations", fields, variables, max_tokens, optional_fields=tuple(fields)[1:]
    )


def _parse_demo(search: Search, seed: Demo, number: int, response: dict[str, str]) -> Demo | None:
    values = tuple(
        (name, response.get(_get_input_key(name, number), "")) for name, _ in seed.values
    )
    is_label = _has_label_answer(search, seed)
    answer = seed.answer if is_label else response.get(_get_output_key(number), "")
    # A template that iterates over a list or reads a mapping's keys cannot render a string.
    has_scalar_inputs = not any(isinstance(value, list | dict) for _, value in seed.values)
    is_renderable = has_scalar_inputs or search.original.is_substitution_only
    is_complete = answer and any(value for _, value in values)
    return Demo(values, answer, seed.stage) if is_complete and is_renderable else None


def _estimate_tokens(seed: Demo) -> int:
    """Returns the length of `seed` as the teacher sees it."""
    texts = [*(format_cell(value) for _, value in seed.values), seed.answer]
    return sum(count_tokens(truncate_middle(text, MAX_SEED_CHARS)) for text in texts)


def _has_label_answer(search: Search, seed: Demo) -> bool:
    """Whether the seed's answer is a label, which its synthetic demonstration then reuses."""
    return seed.answer in search.task.labels


def _get_input_key(name: str, number: int) -> str:
    return f"{name}_{number}"


def _get_output_key(number: int) -> str:
    return f"correct_reply_to_{number}"
