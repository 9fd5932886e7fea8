"""Fields inside a cell are addressed by name, as in Langfuse's exports."""

import json

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.data_files import build_messages, record_evaluation, write_json_lines

ROWS, OLD = ticket_routing.generate_tickets(12), "You are the old prompt."


EXPECTED_REQUESTS = [
    build_messages(("system", ticket_routing.PROMPT), ("user", row["text"])) for row in ROWS
]


def build_langfuse_item(row):
    item = {"id": row["text"][-4:], "status": "ACTIVE", "metadata": {"region": row["region"]}}
    return item | {"input": {"question": row["text"]}, "expectedOutput": row["label"]}


@pytest.mark.parametrize("name", ["input.question", "question"])
@pytest.mark.parametrize("form", ["lines", "csv", "page"])
def test_nested_field_is_resolved_by_path_or_name(form, name):
    items = list(map(build_langfuse_item, ROWS))
    flat = [{k: v if isinstance(v, str) else json.dumps(v) for k, v in i.items()} for i in items]
    data = {
        "lines": lambda: write_json_lines(items),
        "csv": lambda: ticket_routing.write_csv("items.csv", flat),
        "page": lambda: write_json_lines([{"data": items, "meta": {"page": 1}}], "items.json"),
    }[form]()
    result = record_evaluation(
        data, build_messages(("system", ticket_routing.PROMPT), ("user", f"{{{{{name}}}}}"))
    )
    assert (result.score, result.requests) == (pytest.approx(2 / 3), EXPECTED_REQUESTS)


def test_archived_items_are_skipped():
    archived_items = [
        build_langfuse_item(row) | {"status": "ARCHIVED"}
        for row in ticket_routing.generate_tickets(14)[12:]
    ]
    prompt = build_messages(("system", ticket_routing.PROMPT), ("user", "{{question}}"))
    with pytest.warns(UserWarning, match="skipped rows 13, 14 with the status ARCHIVED"):
        assert (
            record_evaluation(
                write_json_lines([*map(build_langfuse_item, ROWS), *archived_items]), prompt
            ).requests
            == EXPECTED_REQUESTS
        )
    with pytest.raises(strop.StropError, match="every item is archived"):
        record_evaluation(write_json_lines(archived_items), prompt)
    tickets = [row | {"id": n, "status": "ARCHIVED"} for n, row in enumerate(ROWS)]
    assert record_evaluation(tickets, input="text").requests == EXPECTED_REQUESTS


def test_cell_containing_target_is_never_sent():
    items = [{"item": {"ticket": row["text"], "label": row["label"]}} for row in ROWS]
    prompt = build_messages(("system", ticket_routing.PROMPT), ("user", "{{item.ticket}}"))
    assert (
        record_evaluation(items, prompt).requests
        == record_evaluation(items, prompt, target="item.label").requests
        == EXPECTED_REQUESTS
    )
    with pytest.raises(strop.StropError, match="contains right answers"):
        record_evaluation(items, "Route {{item}}", target="item.label")
