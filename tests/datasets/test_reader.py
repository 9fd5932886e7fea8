"""Variants of a file give the clean file's result, or an error that names the cause."""

import csv
import datetime
import gzip
import io
import json
import warnings
from pathlib import Path

import datasets
import openpyxl
import pandas as pd
import polars as pl
import pytest

import strop
from strop.base import limits
from tests.fakes.data_files import (
    build_messages,
    record_evaluation,
)

ROWS = [
    ["007", "spam"],
    ["NA", "ham"],
    ["1.0", "spam"],
    ['He said "no", twice; then left', "ham"],
    ["two\nlines", "spam"],
    ["café {{text}} {label}", "ham"],
]


HEADER = ["text", "label"]


RECORDS = [dict(zip(HEADER, row, strict=True)) for row in ROWS]


def read_inputs(source, prompt="Sort it.", **options):
    """Returns the sorted inputs that the student received, or None if a target was misread."""
    inputs = []

    def record_input(messages):
        inputs.append(messages[-1]["content"])
        return dict(ROWS).get(inputs[-1], "ham")

    return (
        sorted(inputs)
        if strop.evaluate(prompt, source, student=record_input, **options).score == 1
        else None
    )


EXPECTED_INPUTS = sorted(text for text, _ in ROWS)


def format_delimited(grid, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n", **dialect}).writerows(grid)
    return text.getvalue()


GRIDS = {
    "clean": [HEADER, *ROWS],
    "blank rows": [[], HEADER, ["", ""], *ROWS[:2], [], *ROWS[2:], ["", ""]],
    "title": [["Export of May"], [], HEADER, *ROWS],
    "title of two cells": [["Export", "May 2026"], HEADER, *ROWS],
    "empty columns": [["", *row, "", ""] for row in [HEADER, *ROWS]],
    "header case": [[" TEXT", "Label "], *ROWS],
    "label case": [HEADER, *([text, f" {label.upper()} "] for text, label in ROWS[:2]), *ROWS[2:]],
    "header again": [HEADER, *ROWS[:3], HEADER, *ROWS[3:]],
    "columns swapped": [row[::-1] for row in [HEADER, *ROWS]],
}


def test_markdown_fence_is_skipped():
    Path("a.csv").write_text(f"```csv\n{format_delimited([HEADER, *ROWS])}```\n")
    options = {"input": ["text"], "metric": lambda output, row: 1.0}
    assert read_inputs("a.csv", **options) == EXPECTED_INPUTS
    Path("b.csv").write_text(
        f"```\n{format_delimited([['text'], *([text] for text, _ in ROWS)])}```\n"
    )
    assert read_inputs("b.csv", **options) == EXPECTED_INPUTS


@pytest.mark.parametrize("grid", GRIDS)
@pytest.mark.parametrize(
    ("separator", "bom", "ending"),
    [(",", "", "\n"), (";", "\ufeff", "\r\n"), ("\t", "", "\r\n"), ("|", "\ufeff", "\n")],
)
def test_delimited_layout_variants_are_equivalent(grid, separator, bom, ending):
    Path("a.csv").write_bytes(
        (bom + format_delimited(GRIDS[grid], delimiter=separator, lineterminator=ending)).encode()
    )
    assert read_inputs("a.csv") == EXPECTED_INPUTS


@pytest.mark.parametrize("grid", GRIDS)
def test_xlsx_layout_variants_are_equivalent(grid):
    workbook = openpyxl.Workbook()
    for row in GRIDS[grid]:
        workbook.active.append(row)
    workbook.save("a.xlsx")
    assert read_inputs("a.xlsx") == EXPECTED_INPUTS


def test_xlsx_default_formats_render_numbers_and_dates():
    workbook = openpyxl.Workbook()
    for row in [HEADER, [7, "ham"], [2.5, "ham"], [datetime.date(2026, 5, 1), "ham"]]:
        workbook.active.append(row)
    workbook.save("a.xlsx")
    assert read_inputs("a.xlsx") == ["2.5", "2026-05-01", "7"]


def test_identifier_column_is_ignored_in_inference():
    lines = [f"{n:04},Steel pan of size {n},ham" for n in range(6)]
    Path("a.csv").write_text("\n".join(["SKU,Product name,Department", *lines]))
    assert read_inputs("a.csv") == [f"Steel pan of size {n}" for n in range(6)]


def test_record_formats_and_data_frames_are_equivalent():
    lines = "\n\n".join(map(json.dumps, RECORDS))
    Path("a.json").write_text(json.dumps(RECORDS, indent=1))
    Path("wrapped.json").write_text(json.dumps({"data": RECORDS}))
    Path("a.jsonl.gz").write_bytes(gzip.compress(lines.encode()))
    pl.DataFrame(RECORDS).write_parquet("a.parquet")
    files = ["a.json", "wrapped.json", "a.jsonl.gz", Path("a.parquet")]
    frames = [pd.DataFrame(RECORDS), pl.DataFrame(RECORDS), datasets.Dataset.from_list(RECORDS)]
    for source in [*files, *frames, RECORDS]:
        assert read_inputs(source) == EXPECTED_INPUTS


@pytest.mark.parametrize("prompt", ["{{text}}", "{text}", "{{ text }}"])
def test_placeholders_match_header_case_insensitively(prompt):
    Path("a.csv").write_text(format_delimited(GRIDS["header case"]), encoding="utf-8")
    assert read_inputs("a.csv", prompt) == EXPECTED_INPUTS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_non_utf8_file_requires_encoding_option(encoding):
    Path("a.csv").write_bytes(format_delimited(GRIDS["clean"]).encode(encoding))
    with pytest.raises(strop.StropError, match="--encoding"):
        read_inputs("a.csv")
    assert read_inputs("a.csv", encoding=encoding) == EXPECTED_INPUTS


def test_skipped_and_conflicting_rows_warn_with_row_numbers():
    Path("a.csv").write_text("text,label\nfirst,ham\nsecond,\nthird,ham,note\nfirst,spam\n")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert strop.evaluate("Sort it.", "a.csv", student=lambda _: "ham").n == 3
    text = " ".join(str(warning.message) for warning in caught)
    assert "no header above them in row 4" in text
    assert "skipped row 3 with an empty target" in text
    assert "different targets in rows 2, 5" in text


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv", format_delimited(ROWS[3:] + ROWS), "no header"),
        ("a.csv", "text,Text,label\na,b,c\n", "two columns named 'text'"),
        ("a.csv", 'text,label\na,b\n"open,c\nd,e\n', "row 3: a quote"),
        ("a.csv", "a,b,c\none,two,three\n", "Name it with --target. Its columns are: a, b, c"),
        ("a.csv", "p,q,label\nthe first one,the second one,x\n", "Name each with --input"),
        ("a.csv", "text,label\n" + "x" * (limits.MAX_CELL_CHARS + 1) + ",a\n", "cell over"),
        ("a.csv", "text;label\nhalf;0,5\n", "'0,5' in row 2 seems to have a decimal comma"),
        ("a.json", "[" * 100_000, "nests deeper"),
        ("a.json", '[{"text": ' + "[" * 40 + "]" * 40 + "}]", "nests deeper"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', "line 3"),
        ("a.json", "[1, 2]", "row 1 is not an object"),
        ("a.xlsx", "text", "not a valid xlsx"),
        ("a.parquet", "text", "not a valid Parquet"),
        ("a.csv.gz", "text", "Cannot read"),
        ("a.pdf", "text", "is not a CSV"),
    ],
    ids=lambda value: value[:20],
)
def test_unreadable_file_error_reports_cause(name, content, cause):
    Path(name).write_text(content, encoding="utf-8")
    with pytest.raises(strop.StropError, match=cause):
        read_inputs(name)


@pytest.mark.parametrize(
    ("limit", "cause"), [("MAX_ROWS", "more than 3 rows"), ("MAX_FILE_BYTES", "3 bytes")]
)
def test_size_limits_are_enforced(monkeypatch, limit, cause):
    monkeypatch.setattr(limits, limit, 3)
    Path("a.csv").write_text(format_delimited(GRIDS["clean"]), encoding="utf-8")
    with pytest.raises(strop.StropError, match=cause):
        read_inputs("a.csv")


def test_chat_history_column_is_sent_as_messages():
    history = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Yes?"}]
    for cell in (history, json.dumps(history)):
        requests = []
        rows = [{"messages": cell, "label": "a"}]
        strop.evaluate(
            "Be kind.",
            rows,
            student=lambda messages, requests=requests: requests.append(messages) or "a",
        )
        assert requests == [[{"role": "system", "content": "Be kind."}, *history]]


def test_unquoted_tsv_preserves_literal_quotes():
    texts = ['"Hello, it broke', "It is late", 'The screen is 5"', '"Hi" he said']
    Path("a.tsv").write_text("text\tlabel\n" + "".join(f"{text}\ta\n" for text in texts))
    assert [
        m[0]["content"] for m in record_evaluation("a.tsv", "{{text}}", lambda m: "a").requests
    ] == texts
    Path("b.tsv").write_text('text\tlabel\n"Two\nlines, ""quoted"""\ta\n')
    assert record_evaluation("b.tsv", "{{text}}", lambda m: "a").requests == [
        build_messages(("user", 'Two\nlines, "quoted"'))
    ]


def test_git_lfs_pointer_is_rejected():
    Path("rows.jsonl").write_text("version https://git-lfs.github.com/spec/v1\nsize 1\n")
    with pytest.raises(strop.StropError, match="git lfs pull"):
        record_evaluation("rows.jsonl")


def test_unnamed_index_column_is_ignored():
    Path("frame.csv").write_text(",text,label\n0,invoice a t0x,billing\n1,parcel b t1x,shipping\n")
    with warnings.catch_warnings(action="error"):
        result = record_evaluation("frame.csv")
    assert (result.score, result.n) == (1, 2)
