"""The manual's Python, TOML and `$` lines run, page by page."""

import csv
import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tests.fakes import support_logs, ticket_routing, tool_calling

ROOT = Path(__file__).parents[1]
TUTORIAL = ROOT / "docs/tutorial.md"
BLOCK = re.compile(r"^```(python|toml|yaml|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if BLOCK.search(page.read_text("utf-8"))
]
TEAMS = dict(csv.reader((ROOT / "src/strop/demo/tickets.csv").read_text("utf-8").splitlines()))
FAULTY_RULE = ", and anything about passwords or signing in"


def handle_request(messages):
    text = ticket_routing.join_messages(messages)
    if ticket_routing.find_requested_fields(messages) or text == "Say OK.":
        return ticket_routing.generate_role_response(messages)
    if "## Reply format" in text:
        return json.dumps({"tone": 2, "facts": 3, "overall": 4})
    answer = ticket_routing.route_ticket(messages)
    return f"<label>{answer}</label>" if "<label>" in text else answer


def handle_judge_request(messages):
    is_about_logs = re.search(r"q\d+x", ticket_routing.join_messages(messages))
    return (
        support_logs.generate_role_response(messages) if is_about_logs else handle_request(messages)
    )


def handle_tutorial_request(messages):
    """It follows the prompt's faulty rule until the teacher has deleted that."""
    if messages[0]["role"] != "system":
        return json.dumps({"edits": [{"section": "Teams", "old": FAULTY_RULE, "new": ""}]})
    team = TEAMS[messages[-1]["content"]]
    return "technical" if team == "account" and FAULTY_RULE in messages[0]["content"] else team


@pytest.fixture
def run_doc_page(cli, server, monkeypatch, tmp_path):
    """Runs a page's blocks in order, with every model on the server."""
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_BASE", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "none")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path / 'mlflow.db'}")

    def run_command(program, *arguments):
        if program == "strop":
            run = cli(*arguments)
            assert run.exit_code == 0, run.output
        elif program == "cd":
            monkeypatch.chdir(*arguments)
        else:
            subprocess.run([program, *arguments], check=True)

    def run_page(page):
        names = {}
        for language, code in BLOCK.findall(page.read_text("utf-8")):
            if named := re.match(r"# (\S+\.(?:py|toml|yaml))\n", code):
                Path(named[1]).write_text(code)
            elif language == "python":
                exec(code, names)
            else:
                for line in code.splitlines():
                    run_command(*shlex.split(line.removeprefix("$ ")))
        return names

    return run_page


@pytest.mark.parametrize("page", [p for p in PAGES if p != TUTORIAL], ids=lambda page: page.name)
def test_code_blocks_run(page, run_doc_page, server, tickets):
    server.model = handle_judge_request if page.name == "judges.md" else handle_request
    if page.name == "agents.md":
        server.generate_response = tool_calling.generate_role_response
    ticket_routing.write_csv("replies.csv", support_logs.generate_graded_outputs())
    ticket_routing.write_csv("logs.csv", support_logs.generate_logs())
    ticket_routing.write_csv("orders.csv", tool_calling.generate_orders())
    Path("tools.json").write_text(json.dumps(tool_calling.TOOLS))
    Path("old.md").write_text(ticket_routing.PROMPT)
    run_doc_page(page)
    assert server.requests


def test_tutorial_fixes_prompt_file(run_doc_page, server):
    server.model = handle_tutorial_request
    for directory in ("examples/tutorial", "src/strop/demo"):
        shutil.copytree(ROOT / directory, directory)
    names = run_doc_page(TUTORIAL)
    original = (ROOT / "examples/tutorial/router.yaml").read_text("utf-8")
    assert Path("router.yaml").read_text("utf-8") == original.replace(FAULTY_RULE, "") != original
    assert names["scored"].score == 1


@pytest.mark.parametrize(("is_worse", "code"), [(False, 0), (True, 1)])
def test_example_workflow_fails_only_for_worse_prompt(server, tickets, is_worse, code):
    def commit_prompt(text):
        Path("router.yaml").write_text(json.dumps([{"role": "system", "content": text}]))
        subprocess.run(["git", "add", "."], check=True)
        subprocess.run(
            ["git", "-c", "user.name=T", "-c", "user.email=t@example.com", "commit", "-qm."],
            check=True,
        )

    subprocess.run(["git", "init", "-q"], check=True)
    commit_prompt(f"{ticket_routing.PROMPT} {ticket_routing.RULE}")
    commit_prompt(
        ticket_routing.PROMPT if is_worse else f"{ticket_routing.RULE} {ticket_routing.PROMPT}"
    )
    workflow = yaml.safe_load((ROOT / "examples/pull-request/prompt-check.yml").read_text())
    [script] = (
        s["run"] for s in workflow["jobs"]["compare"]["steps"] if "git show" in s.get("run", "")
    )
    script = script.replace("strop ", f"{shlex.quote(sys.executable)} -m strop ")
    env = {**os.environ, "OPENAI_BASE_URL": server.url}
    assert subprocess.run(["bash", "-ec", script], env=env).returncode == code
    assert Path("comparison.html").exists()


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *ROOT.glob("docs/*.md")], ids=lambda page: page.name
)
def test_links_resolve(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
