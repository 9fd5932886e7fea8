"""A prompt contains an example if all of its words occur, however they are escaped."""

import pytest

import strop
from strop.datasets.containment import find_contained_groups
from strop.datasets.examples import Example
from strop.datasets.table import Row

PROMPT = "Route it.\nFor example: Tom and Jerry & co want a café invoice today\nok"


@pytest.mark.parametrize(
    ("cell", "is_contained"),
    [
        ("TOM  and Jerry &amp; co want a café invoice today", True),
        ("assistant: Jerry & co want a caf\\u00e9", True),
        ("want a caf\\u00e9 invoice today", True),
        ("!!!!!!!!!!!!!!!! co want a café", True),
        ("ok", True),
        ("Tom and Jerry & co want a refund", False),
        ("Ann and Jerry & co want a café invoice", False),
    ],
)
def test_containment_ignores_escaping_and_requires_all_words(tmp_path, cell, is_contained):
    (path := tmp_path / "prompt.txt").write_text(PROMPT, encoding="utf-8")
    example = Example(0, 1, Row(text=cell), "billing", cell, 0)
    groups = find_contained_groups([example], [strop.load_prompt(path)], ["text"])
    assert groups == ({0} if is_contained else set())
