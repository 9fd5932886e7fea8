"""`init`, `optimize`, `resume` and `apply` on an application."""

import shutil
import tomllib
from pathlib import Path

import pytest

import strop
from tests.applications import fakes
from tests.applications.crash_recovery import MODES, kill_and_resume_run
from tests.fakes import ticket_routing

TEACHER = "openai/gpt-4.1"


def test_init_finds_prompts_and_comments_out_a_retrieved_document(application, cli):
    statement = "if 'voucher' in row['text']: call_model(TOPIC_PROMPT, open('faq.md').read())"
    fakes.write_application(application, 8, statement)
    (application / "faq.md").write_text("A voucher is valid for twelve months after its purchase.")
    (application / "tasks").mkdir()
    result = cli("init", "cases.csv", "--command", fakes.COMMAND, "--out", "tasks/t.toml", "--json")
    text = Path("tasks/t.toml").read_text()
    expected = ["../app.py:TOPIC_PROMPT", "../route.md"]
    assert result.json["prompts"] == tomllib.loads(text)["prompt_file"] == expected
    assert '# "../faq.md",  # sent on 2 of 8 rows' in text
    assert strop.evaluate("tasks/t.toml").score == pytest.approx(6 / 8)


@pytest.mark.parametrize(
    ("command", "message"),
    [("echo broken >&2; exit 2", r"code 2\.\nbroken"), ("echo billing", "sent no request")],
)
def test_init_reports_an_unusable_application(application, command, message):
    fakes.write_application(application)
    with pytest.raises(strop.StropError, match=message):
        strop.init("cases.csv", command=command)
    assert not Path("task.toml").exists()


def test_teacher_receives_each_step_under_a_cost_limit_and_edit_is_applied(application, upstream):
    fakes.write_application(application, 90, "print('searching', file=sys.stderr)")
    strop.init("cases.csv", command=fakes.COMMAND, teacher=TEACHER)
    code = Path("app.py").read_text()
    result = strop.optimize("task.toml", budget="$0.5", rounds=1)
    texts = (ticket_routing.join_messages(body["messages"]) for body in upstream.requests)
    request = next(text for text in texts if '- "edits":' in text)
    for expected in (
        "Step app.py:TOPIC_PROMPT gave: payments",
        "Step route.md was sent: system: [prompt route.md]",
        f"user: {fakes.RETRIEVED_TEXT} payments",
        "Step standard error gave: searching",
    ):
        assert expected in request
    assert (result.verdict, result.test.after) == ("improved", 1)
    assert 0 < result.usage["student"]["cost"] < 0.5
    strop.apply(result.run)
    assert ticket_routing.RULE in Path("route.md").read_text()
    assert Path("app.py").read_text() == code


def test_untrusted_run_requires_trust_option_to_run_its_command(application, upstream, tmp_path):
    fakes.write_application(application, 60)
    options = {"command": fakes.COMMAND, "prompt_file": "route.md", "teacher": TEACHER}
    result = strop.optimize(data="cases.csv", budget=160, **options)
    shutil.rmtree(tmp_path / "state")
    with pytest.raises(strop.StropError, match=r"the command .*app\.py.*--trust"):
        strop.resume(result.run, budget=400)


@pytest.mark.parametrize("mode", MODES)
def test_killed_run_is_cleaned_up_and_resumes_to_same_result(server, tmp_path, mode):
    kill_and_resume_run(server, tmp_path, mode, kill_count=1)
