"""The review through a CSV file."""

from pathlib import Path

import pytest

import strop
from tests.fakes import review_runs
from tests.fakes.review_runs import (
    choose_output,
    fill_review_sheet,
    read_sheet,
    run_optimization_with_files,
)

pytestmark = pytest.mark.filterwarnings("ignore:The candidate no longer ships")


@pytest.fixture
def exported_run(optimize):
    run = run_optimization_with_files(optimize).run
    assert strop.review(run, export="sheet.csv").verdict == "improved"
    return run


def test_export_contains_differing_rows_blinded_and_shuffled(exported_run):
    rows = read_sheet("sheet.csv")
    assert list(rows[0]) == ["id", "text", "output_a", "output_b", "choice"]
    numbers = [int(row["text"]) for row in rows]
    assert numbers != sorted(numbers) == list(range(review_runs.DIFFERING_COUNT))
    assert {(row["output_a"], row["choice"]) for row in rows} == {("yes", ""), ("no", "")}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_import_reads_spreadsheet_dialects(exported_run, cli, encoding):
    fill_review_sheet(
        "sheet.csv", lambda row: f" {choose_output(row, 'no').upper()}", delimiter=";"
    )
    header, *lines = Path("sheet.csv").read_text().splitlines()
    Path("sheet.csv").write_text("\n".join([header, *sorted(f"{x};né" for x in lines)]), encoding)
    result = cli("review", exported_run, "--import", "sheet.csv", "--json").json
    assert (result["verdict"], result["test"]["broken"]) == ("worse", 30)


def test_rows_selected_by_content_yield_unproven_verdict(exported_run):
    ids = [row["id"] for row in read_sheet("sheet.csv")][1::2]
    fill_review_sheet("sheet.csv", lambda row: choose_output(row, "yes") * (row["id"] in ids))
    reviewed = strop.review(exported_run, import_="sheet.csv")
    assert (reviewed.review.choices, reviewed.verdict) == (15, "unproven")
    assert reviewed.shipped == "original"
    strop.review(exported_run, export="sheet.csv")
    fill_review_sheet("sheet.csv", lambda row: choose_output(row, "yes"))
    assert strop.review(exported_run, import_="sheet.csv").test.fixed == 30


def test_export_overwrites_neither_unsaved_choices_nor_data(exported_run):
    fill_review_sheet("sheet.csv", lambda row: "a")
    for name in ("sheet.csv", "data.csv"):
        content = Path(name).read_bytes()
        with pytest.raises(strop.StropError, match=name):
            strop.review(exported_run, export=name)
        assert Path(name).read_bytes() == content


@pytest.mark.parametrize(
    ("line", "message"),
    [("{id},,,,c", "choice must be"), ("r1,,,,a", "id"), ("{id},,,,b", "earlier")],
)
def test_invalid_row_aborts_import(exported_run, line, message):
    fill_review_sheet("sheet.csv", lambda row: "a")
    line = line.format(id=read_sheet("sheet.csv")[0]["id"])
    Path("sheet.csv").write_text(Path("sheet.csv").read_text() + line)
    with pytest.raises(strop.StropError, match=f"row 32: .*{message}"):
        strop.review(exported_run, import_="sheet.csv")
    assert strop.review(exported_run).review.choices == 0


def test_formula_is_exported_as_text(optimize):
    def generate_formula_response(messages):
        return "=1+1" if review_runs.classify_number(messages) == "no" else "yes"

    strop.review(
        run_optimization_with_files(optimize, student=generate_formula_response).run,
        export="sheet.csv",
    )
    assert {row["output_a"] for row in read_sheet("sheet.csv")} == {"'=1+1", "yes"}
