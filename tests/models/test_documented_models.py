"""The models that the documentation names exist, and accept its parameters."""

import re
from pathlib import Path

import openai.types.shared.chat_model as openai_models

import strop

ROOT = Path(__file__).parents[2]


def test_docs_and_help_reference_no_deprecated_model():
    listing, _, retired = Path(openai_models.__file__).read_text().partition("Deprecated values")
    files = [ROOT / "README.md", *ROOT.glob("docs/*.md"), *ROOT.glob("src/**/*.py")]
    files += [*ROOT.glob("examples/**/*.toml"), *ROOT.glob("examples/**/*.py")]
    named = {name for f in files for name in re.findall(r"gpt-[\w.-]*\w", f.read_text("utf-8"))}
    assert named
    assert {name for name in named if f'"{name}"' in retired or f'"{name}"' not in listing} == set()


def test_examples_disable_reasoning_when_setting_temperature_or_token_limit():
    """The documented student reasons by default. It then rejects one, and exhausts the other."""
    files = [*ROOT.glob("examples/**/*.toml"), *ROOT.glob("examples/**/*.yaml")]
    snippets = [file.read_text("utf-8") for file in files]
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        blocks = re.findall(r"^```.*?^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)
        snippets += [command for block in blocks for command in block.split("\n$ ")]
    limited = [text for text in snippets if re.search("temperature|max.tokens", text)]
    assert limited
    assert [text for text in limited if not re.search(r"reasoning_effort\W+none", text)] == []


def test_init_writes_models_with_listed_prices(cli, tickets):
    cli("init", tickets)
    plan = strop.plan("task.toml", budget="$5")
    assert (plan.student, plan.teacher) == ("openai/gpt-6-luna", "openai/gpt-6.2-sol")
