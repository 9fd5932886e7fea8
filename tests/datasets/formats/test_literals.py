"""Python literals in text cells are decoded."""

import json

import numpy as np
import pandas as pd
import pytest

from tests.fakes import ticket_routing
from tests.fakes.data_files import (
    assert_input_rejected,
    build_rows,
    evaluate_scripted_outputs,
)

ROW_COUNT = 12


TEXTS = [f"The parcel with item {n} has not arrived" for n in range(ROW_COUNT)]


@pytest.mark.parametrize("container", [list, np.array, lambda items: list(np.array(items))])
def test_list_in_pandas_csv_is_iterated_by_item(container):
    pd.DataFrame({"items": [container(["a", "b's"])], "label": ["x"]}).to_csv("a.csv", index=False)
    prompt = "{% for item in items %}- {{ item }}\n{% endfor %}"
    _, [request_text] = evaluate_scripted_outputs("a.csv", ["x"], prompt, template="jinja")
    assert request_text.splitlines() == ["- a", "- b's"]


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("['town', 'city']", ["town", "city"]),
        ("['town' 'city']", ["town", "city"]),
        ("{'town', 'city'}", ["town", "city"]),
        ("{'open': True}", {"open": True}),
        ("{'a': None, 'b': -1.5, 'c': ('x', 2)}", {"a": None, "b": -1.5, "c": ["x", 2]}),
        ("{'a': array(['x', 'y'], dtype=object), 'b': nan}", {"a": ["x", "y"], "b": None}),
        ("[{'a': 'x y'}\n {'a': 'it\\'s \"z\"'}]", [{"a": "x y"}, {"a": 'it\'s "z"'}]),
    ],
)
def test_python_literal_is_scored_and_sent_as_json(cell, value):
    data = ticket_routing.write_csv("a.csv", [{"text": cell, "label": cell}])
    assert evaluate_scripted_outputs(data, [json.dumps(value)]) == (1, [json.dumps(value)])


@pytest.mark.parametrize(
    "cell",
    [
        "[URGENT] it's late",
        "{1, 2}",
        "[0, 1)",
        '{"a": 1,}',
        '["a","b"]',
        "['a'] + ['b']",
        "[open('f')]",
    ],
)
def test_non_literal_text_is_unchanged(cell):
    assert evaluate_scripted_outputs([{"text": cell, "label": "a"}], ["a"]) == (1, [cell])


def test_truncated_literal_is_rejected():
    cells = ["['a']", "['b']", "['c', 'd', ...]"]
    assert_input_rejected(
        build_rows({"text": TEXTS[:3], "label": cells}), "row 3: column label contains"
    )
