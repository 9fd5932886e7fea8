"""`apply` writes the scored prompt and settings to the right file, and nothing else."""

import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.prompt_files import ROWS, write_case


def route_ticket_with_demos(messages):
    """A student that applies the voucher rule only if a demonstration mentions a voucher."""
    has_demo = any("voucher" in message["content"] for message in messages[1:-1])
    return ticket_routing.route_ticket([{"content": ticket_routing.RULE * has_demo}, *messages])


def run_git(*arguments):
    command = ["git", "-c", "user.name=a", "-c", "user.email=a@example.com", *arguments]
    return subprocess.run(command, check=True, capture_output=True).stdout.decode()


@pytest.mark.parametrize("case", ["GitHub's", "Python's format"])
def test_optimize_and_apply_commands_change_one_line(case, cli, server, tickets):
    name, path, render = write_case(case)
    original_content = path.read_text("utf-8")
    edit = {"old": "to billing or", "new": f"({ticket_routing.RULE}) to billing or"}
    teacher = ticket_routing.build_patch_teacher([edit])
    server.model = lambda m: (
        teacher(m) if ticket_routing.find_requested_fields(m) else ticket_routing.route_ticket(m)
    )
    run_git("init", "-q")
    run_git("add", path)
    run_git("commit", "-qm", "First")
    run = cli(
        "optimize", tickets, "--prompt-file", name, *server.flags, "--out", "run", "--budget", 150
    )
    assert "strop apply run" in run.output
    assert "a secret test" not in json.dumps(server.requests) + Path("run/run.json").read_text()
    run_git("apply", "run/prompt.patch")
    assert path.read_text("utf-8") == edit["new"].join(original_content.rsplit(edit["old"], 1))
    run_git("checkout", path)
    assert cli("apply", "run").exit_code == 0
    assert run_git("diff", "--numstat").split()[:2] == ["1", "1"]
    assert render(ROWS[0]) == strop.load_prompt("run/prompt.json").messages(ROWS[0])
    assert any(render(row) == body["messages"] for row in ROWS for body in server.requests[-60:])


@pytest.mark.parametrize(("case", "expects_demos"), [("a YAML list", True), ("Markdown", False)])
def test_search_adds_demos_only_if_file_supports_turns(case, expects_demos, optimize):
    _, path, render = write_case(case)
    teacher = ticket_routing.build_rule_teacher("Hm.")
    result = optimize(
        path, student=route_ticket_with_demos, teacher=teacher, budget=300, allow_row_demos=True
    )
    assert bool(result.prompt.demos) == expects_demos
    assert strop.apply(result.run).changed == (result.shipped == "candidate")
    assert render(ROWS[0]) == result.prompt.messages(ROWS[0])


def test_apply_writes_changed_layout(optimize):
    def route_ticket_with_trailing_instructions(messages):
        has_trailing_instructions = (
            ticket_routing.PROMPT in messages[-1]["content"].partition("x\n")[2]
        )
        return ticket_routing.route_ticket(
            [{"content": ticket_routing.RULE * has_trailing_instructions}, *messages[-1:]]
        )

    name, _, render = write_case("a YAML list")
    result = optimize(
        Path(name),
        student=route_ticket_with_trailing_instructions,
        teacher=lambda m: "",
        no_demos=True,
    )
    assert strop.apply(result.run).changed
    assert render(ROWS[2]) == result.prompt.messages(ROWS[2])
    assert route_ticket_with_trailing_instructions(render(ROWS[2])) == "billing"


def test_apply_writes_scored_model_and_params(server):
    Path("p.yaml").write_text(
        f"model: old\ntop_p: 1\nmax_tokens: '200'\nprompt: {ticket_routing.PROMPT}\n"
    )
    options = {
        **server.options,
        "teacher": ticket_routing.teacher,
        "student_params": {"top_p": 0.5},
    }
    result = strop.optimize(
        Path("p.yaml"), ticket_routing.generate_tickets(), budget=150, **options
    )
    assert {(body["max_tokens"], body["top_p"]) for body in server.requests} == {(200, 0.5)}
    outcome = strop.apply(result.run)
    assert outcome.patch == (result.run / "prompt.patch").read_text()
    assert (
        Path("p.yaml").read_text().startswith("model: gpt-4.1-mini\ntop_p: 0.5\nmax_tokens: '200'")
    )


def test_modified_file_blocks_apply_but_not_resume(optimize):
    name, path, _ = write_case("a YAML list")
    result = optimize(Path(name), budget=150)
    path.write_text(path.read_text() + "# Mine.\n")
    with pytest.raises(strop.StropError, match=r"p\.yaml has changed"):
        strop.apply(result.run)
    assert path.read_text().endswith("# Mine.\n")
    with pytest.warns(UserWarning, match="no patch"):
        strop.resume(
            result.run,
            budget=400,
            student=ticket_routing.route_ticket,
            teacher=ticket_routing.teacher,
        )
    with pytest.raises(strop.StropError, match="no prompt file"):
        strop.apply(optimize(budget=150).run)


def test_untrusted_run_requires_trust_and_writes_only_inside_repository(
    optimize, cli, tmp_path, monkeypatch
):
    Path("theirs/my prompts").mkdir(parents=True)
    monkeypatch.chdir("theirs")
    run_git("init", "-q")
    Path("my prompts/é.txt").write_text(ticket_routing.PROMPT)
    optimize(Path("my prompts/é.txt"), out="run", budget=150)
    run_git("apply", "--check", "run/prompt.patch")
    shutil.copytree(".", tmp_path / "mine")
    monkeypatch.chdir(tmp_path / "mine")
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "my state"))
    output = cli("apply", "run")
    assert (
        output.exit_code,
        "mine/my prompts/é.txt" in output.stderr,
        ticket_routing.RULE in output.stderr,
    ) == (2, True, True)
    assert Path("my prompts/é.txt").read_text() == ticket_routing.PROMPT
    assert cli("apply", "run", "--trust").exit_code == 0
    assert ticket_routing.RULE in Path("my prompts/é.txt").read_text()

    manifest = json.loads(Path("run/run.json").read_text())
    manifest["source"]["relative_path"] = "../theirs/my prompts/é.txt"
    Path("run/run.json").write_text(json.dumps(manifest))
    assert "outside" in cli("apply", "run", "--trust").stderr
    assert (tmp_path / "theirs/my prompts/é.txt").read_text() == ticket_routing.PROMPT


def test_resume_does_not_mark_untrusted_run_as_trusted(optimize, tmp_path, monkeypatch):
    Path("p.txt").write_text(ticket_routing.PROMPT)
    run = optimize(Path("p.txt"), budget=150).run
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "other user"))
    optimize(Path("p.txt"), budget=150)  # trust is per run, not per file
    strop.resume(
        run, budget=600, student=ticket_routing.route_ticket, teacher=ticket_routing.teacher
    )
    with pytest.raises(strop.StropError, match="--trust"):
        strop.apply(run)
    assert strop.apply(run, trust=True).changed


@pytest.mark.parametrize("is_git", [True, False])
def test_apply_writes_to_current_checkout(is_git, optimize, tmp_path, monkeypatch):
    Path("main/app").mkdir(parents=True)
    monkeypatch.chdir("main")
    if is_git:
        subprocess.run(["git", "init", "-q"], check=True)
    Path("app/p.txt").write_text(ticket_routing.PROMPT)
    optimize(Path("app/p.txt"), out="run", budget=150)
    shutil.copytree(".", tmp_path / "trial")
    monkeypatch.chdir(tmp_path / "trial/app")
    assert strop.apply("../run").files == [str(tmp_path / "trial/app/p.txt")]
    assert (tmp_path / "main/app/p.txt").read_text() == ticket_routing.PROMPT
    monkeypatch.chdir((tmp_path / "main").rename(tmp_path / "renamed"))
    assert strop.apply("run").files == [str(tmp_path / "renamed/app/p.txt")]


def test_apply_preserves_links_rejects_read_only_file_and_is_idempotent(optimize):
    target = Path("prompt.data")
    target.write_text(f"prompt: {ticket_routing.PROMPT}\n")
    Path("p.yaml").symlink_to(target)
    os.link(target, "hard-link")
    run = optimize(Path("p.yaml"), budget=150).run
    target.chmod(0o444)
    with pytest.raises(strop.StropError, match="read-only"):
        strop.apply(run)
    assert ticket_routing.RULE not in target.read_text()
    target.chmod(0o644)
    first, second = strop.apply(run), strop.apply(run)
    assert (first.changed, first.already_applied) == (True, False)
    assert (second.changed, second.already_applied) == (False, True)
    assert Path("p.yaml").is_symlink()
    assert target.samefile("hard-link")
    assert ticket_routing.RULE in target.read_text()
