"""Several prompt files are the stages of one prompt, and are all written back."""

import json
import subprocess
from pathlib import Path

import pytest

import strop
from strop.base.files import replace_content
from strop.storage.manifest import restore_task
from strop.storage.run_directory import RunDirectory
from tests.fakes import ticket_routing
from tests.fakes.prompt_files import ROWS, capture_requests
from tests.fakes.source_files import (
    load_file_task,
    render_files_by_path,
    replace_section_text,
    select_in_process_application,
    write_files,
)

FILES = {
    "agent.py": '\ufeffSYSTEM = "Be brief. " + suffix\r\n'
    'ask(user=f"Be brief, {len(rows)} {{x}}")\r\n',
    "src/route.ts": "export const ROUTE = `Be brief: ${user.name} ${pick(1)}`; // Be brief\n",
    "SKILL.md": "---\nname: route\ndescription: Be brief\ntools: Read\n---\n\n# A\nBe brief.\n",
}
LOCATIONS = [
    *("agent.py:SYSTEM", "agent.py:user", "src/route.ts:ROUTE"),
    *("SKILL.md", "SKILL.md:description"),
]


@pytest.fixture
def application(monkeypatch):
    select_in_process_application(monkeypatch)
    write_files(FILES)


def run_two_stages(row, run):
    return run.call("route", topic=str(run.call("TOPIC")))


def test_application_files_are_opaque_stages(application):
    task = load_file_task(prompt_file=LOCATIONS, template="jinja")
    [prompt] = task.prompts
    assert [file.location for file in task.prompt_files] == prompt.stages == LOCATIONS
    assert [stage.instructions for stage in prompt.by_stage.values()] == [
        "Be brief. {suffix}",
        "Be brief, {len_rows} {x}",
        "Be brief: {user.name} {pick}",
        "# A\nBe brief.",
        "Be brief",
    ]
    assert (prompt.inputs, task.options.no_demos, task.options.keep_layout) == ((), True, True)
    assert render_files_by_path(task, prompt) == FILES


def test_render_files_changes_only_prompt_text(application):
    task = load_file_task(prompt_file=LOCATIONS)
    candidate = replace_section_text(task.prompts[0], "brief", 'a "{ }" `b`')
    assert task.files.find_rejection_reason(candidate) is None
    assert render_files_by_path(task, candidate) == {
        "agent.py": '\ufeffSYSTEM = "Be a \\"{ }\\" `b`. " + suffix\r\n'
        'ask(user=f"Be a \\"{{ }}\\" `b`, {len(rows)} {{x}}")\r\n',
        "src/route.ts": FILES["src/route.ts"].replace("brief", 'a "{ }" \\`b\\`', 1),
        "SKILL.md": FILES["SKILL.md"].replace("brief", 'a "{ }" `b`'),
    }


@pytest.mark.parametrize(
    ("old", "new"), [("{user.name} {pick}", "{pick} {user.name}"), ("{suffix}", "{suffix} More.")]
)
def test_edit_that_requires_other_code_is_rejected(application, old, new):
    task = load_file_task(prompt_file=LOCATIONS)
    candidate = replace_section_text(task.prompts[0], old, new)
    assert "cannot hold it" in task.files.find_rejection_reason(candidate)
    with pytest.raises(strop.StropError, match="cannot hold"):
        task.render_files(candidate)


def test_markdown_body_is_read_without_parsing_front_matter(application):
    write_files({"SKILL.md": "---\ndescription: Use it: always\n---\nGo.\n", "AGENTS.md": ""})
    task = load_file_task(prompt_file=["SKILL.md", "AGENTS.md"])
    candidate = task.prompts[0].rewrite("AGENTS.md/instructions", "Run the tests.")
    assert render_files_by_path(task, replace_section_text(candidate, "Go.", "Stop.")) == {
        "SKILL.md": "---\ndescription: Use it: always\n---\nStop.\n",
        "AGENTS.md": "Run the tests.",
    }


@pytest.mark.parametrize(
    ("options", "expected_error"),
    [
        ({"prompt": "Be brief."}, "reads its prompts from its own files"),
        ({"prompt_file": ["SKILL.md", "./SKILL.md"]}, "the same prompt"),
        ({"prompt_file": "agent.py:MISSING"}, "such as: .*SYSTEM"),
    ],
)
def test_invalid_application_prompts_raise(application, options, expected_error):
    with pytest.raises(strop.StropError, match=expected_error):
        load_file_task(**options)


@pytest.mark.parametrize(
    ("prompt_file", "expected_name"), [(None, "old.md"), ("SKILL.md", "SKILL.md")]
)
def test_compared_files_are_written_into_one_file(application, prompt_file, expected_name):
    write_files({"old.md": "Old.\n", "new.md": "New.\n"})
    task = load_file_task([Path("old.md"), Path("new.md")], prompt_file=prompt_file)
    contents = [render_files_by_path(task, prompt) for prompt in task.prompts]
    assert [list(content) for content in contents] == [[expected_name]] * 2
    assert [content[expected_name][-5:] for content in contents] == ["Old.\n", "New.\n"]


def test_apply_is_atomic_across_files(application, optimize, monkeypatch):
    edits = [
        {"section": f"{stage}/instructions", "old": "Be brief", "new": ticket_routing.RULE}
        for stage in LOCATIONS[:3]
    ]
    teacher = ticket_routing.build_patch_teacher(edits)
    result = optimize(None, prompt_file=LOCATIONS, teacher=teacher, budget=200, strategy="auto")
    expected = render_files_by_path(load_file_task(prompt_file=LOCATIONS), result.prompt)
    changed_names = [name for name in FILES if expected[name] != FILES[name]]
    assert changed_names == ["agent.py", "src/route.ts"]

    def read_files():
        return {name: Path(name).read_bytes().decode() for name in FILES}

    def fail_on_second_file(path, content):
        if path.suffix == ".ts":
            raise strop.StropError("Disk full.")
        replace_content(path, content)

    with monkeypatch.context() as patch:
        patch.setattr("strop.workflows.apply.replace_content", fail_on_second_file)
        with pytest.raises(strop.StropError, match="Disk full"):
            strop.apply(result.run)
    assert read_files() == FILES

    overrides = {"student": ticket_routing.route_ticket, "teacher": teacher}
    resumed_task = restore_task(RunDirectory(result.run), overrides, trust=False)
    assert render_files_by_path(resumed_task, result.prompt) == expected
    write_files({"SKILL.md": FILES["SKILL.md"] + "More.\n"})
    with pytest.raises(strop.StropError, match=r"SKILL\.md has changed"):
        strop.apply(result.run)
    with pytest.raises(strop.StropError, match=r"SKILL\.md has changed"):
        restore_task(RunDirectory(result.run), overrides, trust=False).render_files(result.prompt)

    write_files(FILES)
    subprocess.run(["git", "apply", Path(result.run, "prompt.patch")], check=True)
    assert read_files() == expected
    write_files(FILES)
    assert len(strop.apply(result.run)["files"]) == 2
    assert read_files() == expected
    assert strop.apply(result.run)["already_applied"]


def test_program_reads_files_in_different_syntaxes_and_writes_them_back(optimize):
    files = {
        "prompts.py": 'TOPIC = "Name the topic of {text}"\nTOPIC.format(text=1)\n',
        "route.txt": 'Route as {"team": 1}. Topic: {{topic}}\n{{text}}\n',
    }
    write_files(files)
    edit = {"section": "route/input", "old": "Route", "new": f"{ticket_routing.RULE} Route"}
    result = optimize(
        None,
        prompt_file=["prompts.py:TOPIC", Path("route.txt")],
        program=run_two_stages,
        teacher=ticket_routing.build_patch_teacher([edit]),
        budget=400,
    )
    assert result.prompt.stages == ["TOPIC", "route"]
    strop.apply(result.run)
    assert Path("prompts.py").read_text() == files["prompts.py"]
    assert Path("route.txt").read_text().startswith(f"{ticket_routing.RULE} {files['route.txt']}")
    [message] = result.prompt.stage("route").messages(topic="a", text="b")
    template = Path("route.txt").read_text().strip()
    assert message["content"] == template.replace("{{topic}}", "a").replace("{{text}}", "b")


@pytest.mark.parametrize(
    ("files", "program", "expected_error"),
    [
        ({"a.txt": "A", "b.txt": "B"}, None, "needs --command, --serve or --program"),
        ({"a/p.txt": "A", "b/p.txt": "B"}, run_two_stages, "both named 'p'"),
        ({"a.j2": "{{ a | upper }}", "b.txt": "{b:.2f}"}, run_two_stages, "in one syntax"),
    ],
)
def test_incompatible_files_raise(files, program, expected_error):
    write_files(files)
    with pytest.raises(strop.StropError, match=expected_error):
        load_file_task(prompt_file=list(files), program=program)


def test_task_file_lists_prompt_files_relative_to_itself():
    write_files(
        {
            "app/TOPIC.txt": "Topic of {{text}}",
            "app/route.txt": "{{topic}} {{text}}",
            "app/task.toml": 'data = "rows.csv"\nprompt_file = ["TOPIC.txt", "route.txt"]\n',
        }
    )
    ticket_routing.write_csv("app/rows.csv", ROWS[:3])
    task = load_file_task(data="app/task.toml", program=run_two_stages)
    assert task.prompts[0].stages == ["TOPIC", "route"]


@pytest.mark.parametrize(
    ("location", "text"),
    [
        ("app.ts:PROMPT", "const PROMPT = `Reply {} to ${text}`;"),
        ("app.go:p", 'package a\nvar p = fmt.Sprintf("Reply {} to %s", text)\n'),
    ],
)
def test_code_literal_is_rendered_without_a_command(location, text):
    name = location.partition(":")[0]
    write_files({name: text})
    expected = [{"role": "user", "content": f"Reply {{}} to {ROWS[0]['text']}"}]
    assert expected in capture_requests(location)
    task = load_file_task(prompt_file=location)
    candidate = replace_section_text(task.prompts[0], "{{}}", "{{1}}")
    assert render_files_by_path(task, candidate) == {name: text.replace("{}", "{1}")}


def test_computed_interpolation_requires_a_command():
    write_files({"app.js": "const P = `Route ${text + 1}`;"})
    with pytest.raises(strop.StropError, match="not a variable"):
        load_file_task(prompt_file="app.js:P")


def test_untrusted_run_requires_trust_option_for_its_command(application, optimize):
    teacher = ticket_routing.build_patch_teacher([ticket_routing.RULE])
    run = Path(optimize(None, prompt_file="SKILL.md", teacher=teacher, budget=150).run)
    manifest = json.loads((run / "run.json").read_text())
    manifest["options"]["command"] = "node route.js"
    (run / "run.json").write_text(json.dumps(manifest))
    overrides = {"student": ticket_routing.route_ticket, "teacher": teacher}
    with pytest.raises(strop.StropError, match=r"`node route\.js`.*--trust"):
        restore_task(RunDirectory(run), overrides, trust=False)
    assert restore_task(RunDirectory(run), overrides, trust=True).options.command == "node route.js"
