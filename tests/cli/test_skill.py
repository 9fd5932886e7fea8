"""The skill file ships in the package, and names only commands and options that exist."""

import re
import shlex
from pathlib import Path

import pytest
import typer
import yaml

import strop
from strop.cli.app import app

SKILL = strop.skill()
COMMANDS = typer.main.get_command(app).commands


def test_skill_is_printed_from_package_with_front_matter(cli):
    assert Path(SKILL.path).parent == Path(strop.__file__).parent
    assert cli("skill").stdout == SKILL.text
    assert cli("skill", "--json").json == SKILL
    front_matter = yaml.safe_load(SKILL.text.split("---\n")[1])
    assert front_matter["name"] == "strop"
    assert 0 < len(front_matter["description"]) <= 1024


@pytest.mark.parametrize("line", re.findall(r"^strop (.*)", SKILL.text, re.MULTILINE))
def test_command_line_parses(line):
    name, *arguments = shlex.split(line, comments=True)
    assert COMMANDS[name].make_context(name, arguments).params


def test_options_in_prose_exist():
    flags = {flag for c in COMMANDS.values() for param in c.params for flag in param.opts}
    assert set(re.findall(r"--\w[\w-]*", SKILL.text)) <= {*flags, "--help"}
