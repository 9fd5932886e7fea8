"""Builders of data files, and evaluations that record what the student receives."""

import json
from pathlib import Path

import pytest

import strop
from tests.fakes import ticket_routing


def build_messages(*pairs):
    return [{"role": role, "content": content} for role, content in pairs]


def build_rows(columns):
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*columns.values(), strict=True)]


def write_json_lines(records, name="log.jsonl"):
    Path(name).write_text("".join(json.dumps(record) + "\n" for record in records))
    return name


def record_evaluation(
    data, prompt=ticket_routing.PROMPT, student=ticket_routing.route_ticket, **options
):
    """Returns the result of `strop.evaluate`, with the messages of each request in `requests`."""
    requests = []

    def record_request(messages):
        requests.append(messages)
        return student(messages)

    result = strop.evaluate(prompt, data, student=record_request, concurrency=1, **options)
    result["requests"] = requests
    return result


def evaluate_constant_output(data, output, prompt=ticket_routing.PROMPT, **options):
    """Returns the score of a constant `output`, and the messages of each request."""
    result = record_evaluation(data, prompt, lambda _: output, **options)
    return result.score, result.requests


def evaluate_scripted_outputs(data, outputs, prompt=ticket_routing.PROMPT, **options):
    """Returns the score of `outputs`, in row order, and the last message of each request."""
    remaining_outputs = iter(outputs)
    result = record_evaluation(data, prompt, lambda _: next(remaining_outputs), **options)
    return result.score, [messages[-1]["content"] for messages in result.requests]


def assert_input_rejected(data, message, prompt=ticket_routing.PROMPT, **options):
    """Asserts that an error matches `message`, and is raised before any model call."""
    with pytest.raises(strop.StropError, match=message):
        strop.evaluate(prompt, data, student=lambda _: pytest.fail("called"), **options)
