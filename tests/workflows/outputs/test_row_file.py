"""`eval` gives each row's output and score."""

import csv
import json
import pickle
from pathlib import Path

import polars
import pytest

import strop
from tests.fakes import ticket_routing

PROMPT = ["--prompt", ticket_routing.PROMPT]
SPECIAL_CELLS = [
    "=1+1",
    "+cmd",
    "-x",
    "@SUM(A1)",
    "\t=1",
    " =1",
    'a;=1,"b"\n=2',
    "Zo\u00eb \u65e5\u672c",
    "-3",
]


def echo_input(messages):
    return messages[-1]["content"]


def read_csv(path):
    with open(path, encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_rows_are_accessible_but_excluded_from_json():
    data = ticket_routing.generate_tickets(6)
    result = strop.evaluate(ticket_routing.PROMPT, data, student=ticket_routing.route_ticket)
    assert [row.score for row in result.rows] == [1, 1, 0, 1, 1, 0]
    assert result["rows"][2] == {
        "row": 3,
        "inputs": {"text": data[2]["text"]},
        "target": "billing",
        "reply": "shipping",
        "score": 0,
        "feedback": "",
        "dimensions": {},
    }
    assert "rows" not in json.loads(json.dumps(result))
    assert pickle.loads(pickle.dumps(result)).rows == result.rows


@pytest.mark.parametrize("name", ["out.csv", "out.jsonl", "out.PARQUET"])
def test_rows_flag_writes_each_format(cli, server, name):
    tickets = ticket_routing.write_csv("rows.csv", ticket_routing.generate_tickets(6))
    Path(name).write_text("old")
    run = cli("eval", tickets, *PROMPT, *server.flags, "--rows", name, "--json")
    assert "rows" not in run.json
    read = {"csv": polars.read_csv, "jsonl": polars.read_ndjson, "PARQUET": polars.read_parquet}
    frame = read[name.partition(".")[2]](name)
    assert frame["row"].to_list() == list(range(2, 8))
    assert frame["score"].mean() == pytest.approx(run.json["score"])
    assert frame["reply"][:3].to_list() == ["billing", "shipping", "shipping"]
    assert not list(Path().glob("*.partial"))


def test_formulas_are_escaped_only_in_csv():
    data = [{"=in": text, "label": "=x"} for text in SPECIAL_CELLS]
    for name in ("out.csv", "out.jsonl", "out.parquet"):
        strop.evaluate("Echo.", data, student=echo_input, rows=name)
    assert Path("out.csv").read_bytes().startswith(b'\xef\xbb\xbf"row","\'=in"')
    rows = read_csv("out.csv")
    assert [row["'=in"] for row in rows] == [
        f"'{text}" for text in SPECIAL_CELLS[:6]
    ] + SPECIAL_CELLS[6:]
    assert (rows[0]["reply"], rows[0]["target"]) == ("'=1+1", "'=x")
    assert polars.read_parquet("out.parquet")["=in"].to_list() == SPECIAL_CELLS
    assert polars.read_ndjson("out.jsonl")["inputs"].struct.field("=in").to_list() == SPECIAL_CELLS


@pytest.mark.parametrize("name", ["out.csv", "out.parquet"])
def test_colliding_column_names_are_prefixed(name):
    def score_output(output, row):
        dimensions = {"score": 0.25} if row["reply"] == "b" else {}
        return {"value": 0.5, "feedback": "Half \ud83d.", "dimensions": dimensions}

    data = [{"reply": "a"}, {"reply": "b"}]
    strop.evaluate("Echo.", data, student=lambda _: "ok", metric=score_output, rows=name)
    frame = polars.read_csv(name, null_values="") if "csv" in name else polars.read_parquet(name)
    assert frame.drop("target").row(1, named=True) == {
        "row": 2,
        "inputs.reply": "b",
        "reply": "ok",
        "score": 0.5,
        "feedback": "Half ?.",
        "dimensions.score": 0.25,
    }


@pytest.mark.parametrize(
    ("name", "error"),
    [
        ("out.xlsx", ".csv, .jsonl or .parquet"),
        ("nowhere/out.csv", "nowhere of --rows does not exist"),
        ("directory.csv", "is a directory"),
        ("tickets.csv", "is the data file"),
        ("link.csv", "is the data file"),
        ("prompt.md", "is the prompt file"),
        ("x" * 300 + ".csv", "Cannot write"),
    ],
)
def test_invalid_path_is_rejected_before_any_call(cli, server, tickets, name, error):
    Path("directory.csv").mkdir()
    Path("link.csv").symlink_to(tickets)
    Path("prompt.md").write_text(ticket_routing.PROMPT)
    run = cli("eval", tickets, "--prompt-file", "prompt.md", *server.flags, "--rows", name)
    assert (run.exit_code, server.requests) == (2, [])
    assert error in " ".join(run.output.split())


def test_failed_write_preserves_existing_file(monkeypatch):
    def raise_disk_full(frame, file):
        file.write(b"PAR1")
        raise OSError(28, "No space left on device")

    Path("out.parquet").write_text("old")
    monkeypatch.setattr(polars.DataFrame, "write_parquet", raise_disk_full)
    with pytest.raises(strop.StropError, match="No space left"):
        strop.evaluate(
            ticket_routing.PROMPT,
            ticket_routing.generate_tickets(6),
            student=ticket_routing.route_ticket,
            rows="out.parquet",
        )
    assert {path.name: path.read_text() for path in Path().glob("out*")} == {"out.parquet": "old"}
