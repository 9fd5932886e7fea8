"""Examples with equal inputs or group values share a split."""

import json

from tests.fakes import ticket_routing


def test_equal_inputs_and_groups_share_one_split(optimize):
    rows = [{**row, "customer": n // 4} for n, row in enumerate(ticket_routing.generate_tickets())]
    rows += [
        {**row, "text": row["text"] + " ", "customer": 100 + n} for n, row in enumerate(rows[:40])
    ]
    result = optimize(data=rows, group="customer")
    stored = list(map(json.loads, (result.run / "examples.jsonl").read_text().splitlines()))
    for key in (lambda row: row["text"].strip(), lambda row: row["customer"]):
        assert len({(key(e["row"]), e["split"]) for e in stored}) == len(
            {key(e["row"]) for e in stored}
        )
    assert {example["split"] for example in stored} == {"train", "val", "test"}
    assert result.test.method == "paired permutation test"
