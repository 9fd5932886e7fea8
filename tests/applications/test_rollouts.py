"""`--command`, `--serve` and `--check`, through `strop.evaluate` and `strop.compare`."""

import json
from pathlib import Path

import pytest
lazy from distributed import Client

import strop
from strop.base.errors import BudgetExceededError
from tests.applications import fakes
from tests.applications.repositories import read_tree
from tests.fakes import ticket_routing
from tests.fakes.http_server import ScriptedServer, build_error_response

BOTH_MODES = pytest.mark.parametrize("mode", [{}, fakes.SERVICE], ids=["command", "serve"])
ON_VOUCHER = "if 'voucher' in row['text']: "


def list_feedback(result):
    return [row["feedback"] for row in result.rows if not row["score"]]


@BOTH_MODES
def test_calls_use_original_upstream_and_model_and_probe_is_unbilled(evaluate, upstream, mode):
    result = evaluate(**mode)
    assert result.score == pytest.approx(4 / 6)
    assert result.usage["student"]["calls"] == len(upstream.requests) == 12
    assert {body["model"] for body in upstream.requests} == {"gpt-4.1-mini"}
    assert {headers["Authorization"] for headers in upstream.headers} == {"Bearer the-real-key"}
    assert "StropProbe" not in json.dumps(upstream.requests)


def test_student_replaces_model_and_upstream(evaluate, upstream):
    other = ScriptedServer()
    other.model = upstream.model
    evaluate(student="openai/other", student_base_url=other.url)
    other.close()
    assert ({body["model"] for body in other.requests}, upstream.requests) == ({"other"}, [])


def test_process_cannot_read_target_key_or_files_of_another_rollout(evaluate, application):
    statement = (
        "assert sorted(row) == ['region', 'text'] and 'real' not in os.environ['OPENAI_API_KEY']; "
        "assert sorted(os.listdir()) == ['app.py', 'route.md', 'service.py']; open('new', 'w')"
    )
    (application / "old-run").mkdir()
    for name in ("run.json", "examples.jsonl"):
        (application / "old-run" / name).touch()
    assert evaluate(statement, concurrency=2).score == pytest.approx(4 / 6)
    assert not (application / "new").exists()


@BOTH_MODES
@pytest.mark.parametrize(
    ("statement", "expected"),
    [
        ("sys.exit('no vouchers')", "no vouchers"),
        ("__import__('time').sleep(600)", "timed out after 3 seconds"),
    ],
    ids=["crash", "timeout"],
)
def test_crash_or_timeout_fails_only_its_rollout(evaluate, mode, statement, expected):
    result = evaluate(ON_VOUCHER + statement, row_count=3, timeout=3, **mode)
    [feedback] = list_feedback(result)
    assert expected in feedback


@BOTH_MODES
def test_original_prompt_that_always_crashes_is_rejected(evaluate, upstream, mode):
    with pytest.raises(strop.StropError, match=r"(?s)failed on all 6 rows.*ZeroDivisionError"):
        evaluate("1 / 0", **mode)
    assert not upstream.requests


def test_service_that_does_not_start_is_rejected(evaluate):
    with pytest.raises(strop.StropError, match=r"code 3 before it listened\.\nmissing"):
        evaluate(serve="echo missing >&2; exit 3", url=fakes.SERVICE["url"])


def test_prompt_that_is_read_from_the_checkout_is_rejected(evaluate, application, upstream):
    with pytest.raises(strop.StropError, match=r"An edit to route\.md never reaches a model"):
        evaluate(f"os.chdir({str(application)!r})")
    assert len(upstream.requests) == 2


def test_unused_prompt_is_rejected(evaluate, application):
    (application / "unused.md").write_text("Nothing reads this file.")
    with pytest.raises(strop.StropError, match=r"unused\.md never reaches a model, on 6 rows"):
        evaluate(prompt_file=["route.md", "unused.md"])


def test_application_that_bypasses_the_proxy_is_rejected(evaluate):
    with pytest.raises(strop.StropError, match="sent no request"):
        evaluate(command="echo billing")


def test_prompt_on_a_rare_path_is_accepted(evaluate, application):
    (application / "rare.md").write_text("Name the topic of this voucher.")
    statement = ON_VOUCHER + "call_model(open('rare.md').read(), row['text'])"
    assert evaluate(statement, prompt_file="rare.md").n == 6


def test_provider_error_is_not_scored(evaluate, upstream):
    upstream.intercept = lambda body: build_error_response(401, "Incorrect API key.")
    with pytest.raises(strop.StropError, match="refused the API key"):
        evaluate()


def test_cost_limit_is_enforced_for_unbounded_calls(evaluate, upstream):
    statement = "[call_model(TOPIC_PROMPT, str(index)) for index in range(10**9)]"
    with pytest.raises(BudgetExceededError):
        evaluate(statement, budget="$0.1", student_price=(20, 20))
    assert 0.05 < len(upstream.requests) * (40 + 4) * 20 / 1e6 <= 0.1


def test_infinite_call_loop_fails_only_its_rollout(evaluate):
    statement = ON_VOUCHER + "[call_model(TOPIC_PROMPT, str(index)) for index in range(10**9)]"
    [feedback] = list_feedback(evaluate(statement, row_count=3))
    assert "more than 200 calls" in feedback


@BOTH_MODES
def test_check_scores_directory_state_after_rollout(evaluate, mode):
    statement = "open('notes.txt', 'a').write(row['text'].split()[0])"
    check = (
        'grep -q label && test -s "$STROP_OUTPUT_FILE" && grep -qxE "invoice|parcel" notes.txt '
        '|| { echo "found $(cat notes.txt)"; exit 1; }'
    )
    result = evaluate(statement, check=check, concurrency=1, **mode)
    assert list_feedback(result) == ["The check exited with code 1.\nfound voucher"] * 2


def test_service_is_started_once_for_all_examples(evaluate, tmp_path):
    assert evaluate(row_count=12, concurrency=1, **fakes.SERVICE).n == 12
    assert (tmp_path / "starts.log").read_text().count("started") == 2  # one is the probe's


@BOTH_MODES
def test_rollouts_run_in_parallel(evaluate, upstream, mode):
    upstream.delay = lambda: 0.5
    evaluate(row_count=8, concurrency=4, **mode)
    assert 1 < upstream.max_in_flight_count <= 4


def test_commands_run_and_time_out_on_dask(evaluate):
    statement = ON_VOUCHER + "__import__('time').sleep(600)"
    with Client(processes=False, n_workers=1, threads_per_worker=3, dashboard_address=None) as dask:
        result = evaluate(statement, row_count=3, timeout=3, executor=dask.get_executor())
        assert dask.cluster.scheduler.n_tasks == 4  # the probe, and three rows
    assert list_feedback(result) == ["The command timed out after 3 seconds."]


def test_compare_runs_each_text_in_the_first_file(application, tmp_path, monkeypatch):
    monkeypatch.setenv("STROP_PROJECT_DIR", str(tmp_path))
    fakes.write_application(application, 30)
    (tmp_path / "new.md").write_text(f"{ticket_routing.PROMPT} {ticket_routing.RULE}\n")
    expected = read_tree(application)
    result = strop.compare(
        Path("route.md"), tmp_path / "new.md", "cases.csv", command=fakes.COMMAND
    )
    assert (result.test["before"], result.test["after"]) == pytest.approx((2 / 3, 1))
    assert read_tree(application) == expected


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"serve": "x"}, "--serve and --url"),
        ({"command": "x", **fakes.SERVICE}, "not both"),
        ({"command": None, "check": "true"}, "--check needs --command"),
        ({"check": "true", "metric": "exact"}, "either --check or another --metric"),
        ({"max_tokens": 5}, "--max-tokens does not apply"),
        ({"student_base_url": "http://127.0.0.1:1"}, "needs --student"),
        ({"student": ticket_routing.route_ticket}, "cannot forward"),
        ({"directory": "absent"}, "existing directory"),
    ],
)
def test_conflicting_options_are_rejected(evaluate, upstream, options, message):
    with pytest.raises(strop.StropError, match=message):
        evaluate(**options)
    assert not upstream.requests
