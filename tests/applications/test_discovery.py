import json
import subprocess

from strop.applications.discovery import RecordedRollout, discover_prompts

from .repositories import write_files

SYSTEM = "You route support tickets to the right team."
TICKET = "My invoice was charged twice last month."
DOCUMENT = "Refunds take five business days to arrive."


def test_discovery_finds_origins_and_skips_other_copies(tmp_path):
    files = {
        ".gitignore": "dist/\n",
        "src/agent.ts": f"const system = `{SYSTEM}\\nToday is ${{today}}.`;\n"
        "const unused = 'You route support tickets to a human being, always.';\n"
        "const role = 'system', excerpt = 'support tickets to the right';",
        "src/agent.test.ts": f"const expected = `{SYSTEM}\\nToday is ${{day}}.`;",
        "schema.py": "class A:\n    city: str = Field(description='The city')\n"
        f"EXAMPLE = {TICKET!r}",
        "prompts/user.md": "Classify the following\n  ticket: {{ ticket }}\n",
        "tools.yaml": "tools:\n- description: Looks up an order by its number.\n",
        "ja.json": json.dumps(
            {"style": "丁寧な日本語で簡潔に回答してください。推測は避けてください。"}
        ),
        "knowledge/refunds.md": DOCUMENT,
        "cases.json": json.dumps([SYSTEM]),
        "broken.js": f"const a = ('{SYSTEM}'",
        "dist/agent.js": f"const system = `{SYSTEM}\\nToday is ${{today}}.`;",
        "node_modules/a/index.js": "const d = 'The city'",
    }
    write_files(tmp_path, files)
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    texts = [
        f"{SYSTEM}\nToday is Monday.",
        f"Classify the following ticket: {TICKET}",
        "Looks up an order by its number.",
        "The city",
        json.loads(files["ja.json"])["style"],
    ]
    rollouts = [RecordedRollout(texts, [TICKET]), RecordedRollout([*texts, DOCUMENT], [TICKET])]

    prompts = discover_prompts(tmp_path, rollouts, [tmp_path / "cases.json"])

    assert {p.location: (p.rollout_count, p.alternative_locations) for p in prompts} == {
        "src/agent.ts:system": (2, ["src/agent.test.ts:expected"]),
        "schema.py:A.city.description": (2, []),
        "prompts/user.md": (2, []),
        "tools.yaml:tools.0.description": (2, []),
        "ja.json:style": (2, []),
        "knowledge/refunds.md": (1, []),
    }


def test_discovery_does_not_require_git_and_skips_excluded_files(tmp_path):
    write_files(tmp_path, {"a.txt": SYSTEM, "runs/b.txt": SYSTEM})
    [prompt] = discover_prompts(tmp_path, [RecordedRollout([SYSTEM])], [tmp_path / "runs"])
    assert (prompt.location, prompt.alternative_locations) == ("a.txt", [])


def test_list_item_is_retrieved_unless_most_of_the_list_is_sent(tmp_path):
    articles = [f"Article {name} explains one part of the handbook." for name in "ABCDE"]
    tools = ["Looks up the state of an order.", "Sends a message to the customer."]
    write_files(tmp_path, {"articles.json": json.dumps(articles), "tools.json": json.dumps(tools)})
    prompts = discover_prompts(tmp_path, [RecordedRollout([articles[0], *tools])] * 2)
    assert {prompt.location: prompt.is_retrieved for prompt in prompts} == {
        "articles.json:0": True,
        "tools.json:0": False,
        "tools.json:1": False,
    }
