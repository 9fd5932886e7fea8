"""The studies of the papers' methods, with scripted models on synthetic data."""

import importlib
import json
import sys
import zlib
from pathlib import Path

import pytest
from scipy.stats import ttest_ind

import strop
from benchmarks.harness.tasks import load_task
from benchmarks.studies import evidence, evolution, judge, label_issues
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_completion, build_error_response
from tests.fakes.noisy_labels import generate_random_rows


@pytest.fixture
def run_study(server, monkeypatch):
    def run_module(name, *flags):
        shared = ["--data", ".", "--out", "results", "--base-url", server.url]
        monkeypatch.setattr(sys, "argv", [name, *shared, *flags])
        importlib.import_module(f"benchmarks.studies.{name}").main()
        return {p.stem: json.loads(p.read_text()) for p in Path("results").glob("*.json")}

    return run_module


def write_rows(name, rows):
    Path(name).write_text("\n".join(map(json.dumps, rows)))


def get_teacher_requests(server):
    conversations = (request["messages"] for request in server.requests)
    return [
        ticket_routing.join_messages(messages)
        for messages in conversations
        if ticket_routing.find_requested_fields(messages)
    ]


def read_results():
    return "".join(path.read_text() for path in Path("results").iterdir())


def test_evidence_study_counts_changes_inside_and_outside_slice(run_study, server):
    def propose_rule(body):
        if "instruction" not in ticket_routing.find_requested_fields(body["messages"]):
            return None
        request = ticket_routing.join_messages(body["messages"])
        rule = ticket_routing.RULE if "Similar input" in request else "Be exact."
        return build_completion(
            json.dumps({"instruction": f"{rule} No. {zlib.crc32(request.encode())}"})
        )

    write_rows("kinds.jsonl", rows := ticket_routing.generate_tickets(400))
    server.intercept = lambda body: (
        build_error_response(401) if len(server.requests) > 300 else propose_rule(body)
    )
    one_task = ("evidence", "--tasks", "kinds", "--seeds", "0")
    with pytest.raises(strop.StropError):
        run_study(*one_task, "--kinds", "failures")
    server.intercept = propose_rule
    assert list(run_study(*one_task, "--kinds", "failures")) == ["kinds.0.failures"]
    summaries = run_study(*one_task)

    holdout = load_task(
        "kinds", Path(), [evidence.TRAIN_SIZE, 1, evidence.HOLDOUT_SIZE], 0, True
    ).splits.test
    vouchers = sum("voucher" in example.text for example in holdout)
    first = summaries["kinds.0.contrastive"]["edits"][0]
    assert first["rule"] == 'the input mentions "voucher"'
    assert (first["inside"]["rows"], first["inside"]["fixed"]) == (vouchers, vouchers)
    assert (first["outside"]["were_right"], first["outside"]["broken"]) == (80 - vouchers, 0)
    assert [edit["all"]["fixed"] for edit in summaries["kinds.0.random"]["edits"]] == [0] * 5
    assert f"| contrastive less failures | {vouchers}.0 [" in read_results()

    assert len(get_teacher_requests(server)) == 15
    assert not any(example.text in "".join(get_teacher_requests(server)) for example in holdout)
    assert not any(row["text"] in read_results() for row in rows)


def test_shared_regressions_require_every_evidence_kind():
    outcomes_by_kind = {
        "contrastive": ["0011", "0111"],
        "failures": ["0101"],
        "random": ["0111", "1111"],
    }
    runs = [
        {"task": "t", "kind": kind, "right": "1111", "edits": [{"right": r} for r in outcomes]}
        for kind, outcomes in outcomes_by_kind.items()
    ]
    assert "4 of the 6 breaks are on 1 of the 4 rows" in evidence.format_shared_regressions(runs)


def test_estimate_interval_matches_welch_test():
    one, other = [9, 4, 7, 12, 3], [1, 2, 4, 2]
    low, high = ttest_ind(one, other, equal_var=False).confidence_interval()
    assert evidence.format_estimate([one], [other]) == f"4.8 [{low:.1f}, {high:.1f}]"
    assert evidence.format_estimate([[1, 1], [9, 9, 9]]) == "5.0 [5.0, 5.0]"


def test_evolution_study_resumes_and_records_hints_and_memory(run_study, server):
    write_rows("questions.jsonl", rows := ticket_routing.generate_tickets(400))
    server.intercept = lambda body: (
        build_error_response(401) if len(server.requests) > 500 else None
    )
    with pytest.raises(strop.StropError):
        run_study("evolution", "--tasks", "questions", "--methods", "reflective")
    server.intercept = lambda body: None
    summaries = run_study("evolution", "--tasks", "questions")

    reflective, genetic = summaries["questions.reflective"], summaries["questions.evoprompt-ga"]
    assert reflective["population"] == {"size": 6, "epochs": 4, "rows": 20}
    assert genetic["population"] == {"size": 10, "epochs": 4, "rows": 21}
    assert reflective["epochs"][0]["hints"] == ["Be exact."] * 6
    assert reflective["epochs"][0]["memory"] == "Be exact."
    assert (reflective["verdict"], reflective["rows"]) == ("improved", " ".join("1" * 160))
    assert "`reflective` less `evoprompt-ga` is +0.0" in read_results()

    test = load_task("questions", Path(), evolution.SIZES, 0, False).splits.test
    assert not any(example.text in "".join(get_teacher_requests(server)) for example in test)
    assert not any(row["text"] in read_results() for row in rows)


def test_judge_study_edits_grade_section_under_constraint(run_study, server):
    rows = [
        {"query_id": n // 12, "query": f"q{n // 12}", "passage": row["text"]}
        | {"grade": [3, 0, 2][n % 3]}
        for n, row in enumerate(ticket_routing.generate_tickets(43 * 12))
    ]
    edits = iter(["Give nothing a 3.", ticket_routing.RULE])

    def generate_completion(body):
        if fields := ticket_routing.find_requested_fields(messages := body["messages"]):
            answer = {"instruction": next(edits)} if "instruction" in fields else {}
            return build_completion(json.dumps(answer))
        if "Passage:" not in (text := ticket_routing.join_messages(messages)):
            return None
        grades = {"invoice": 3, "parcel": 0, "voucher": 2 if ticket_routing.RULE in text else 1}
        if "nothing a 3" in text:
            grades |= {"invoice": 0, "voucher": 2}
        return build_completion(
            json.dumps({"grade": grades[ticket_routing.find_ticket(messages).split()[0]]})
        )

    server.intercept = generate_completion
    write_rows("trec_dl19.jsonl", rows)
    summaries = run_study("judge")["relevance.contrastive"]
    assert (summaries["verdict"], summaries["test"]["n"], summaries["test"]["after"]) == (
        "improved",
        220,
        1,
    )
    assert "breaks the constraint metric:kappa" in summaries["edits"][0]["why"]
    assert f"Score from 0 to 3.\n{ticket_routing.RULE}" in summaries["winner"]
    tested = judge.build_judge_options("relevance", Path())["test"]
    assert not any(row["passage"] in "".join(get_teacher_requests(server)) for row in tested)


def test_label_study_flips_4_percent_and_counts_missing_ranks_as_misses():
    write_rows("set.jsonl", rows := generate_random_rows(500))
    sample, flips = label_issues.sample_noisy_rows(Path("set.jsonl"), 0)
    assert {index for index, row in enumerate(sample) if row not in rows} == flips
    assert (len(sample), len(flips)) == (400, 16)
    assert label_issues.compute_precision(sorted(flips)[:4], flips)["share"] == 0.25
