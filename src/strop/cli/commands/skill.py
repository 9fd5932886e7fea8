"""`strop skill`."""

import typer

import strop
from strop.cli.invocation import JsonFlag, print_json


def print_skill(as_json: JsonFlag = False) -> None:
    """Print SKILL.md, which teaches a coding agent to use Strop."""
    skill = strop.skill()
    if not as_json:
        typer.echo(skill["text"], nl=False)
    print_json(skill, as_json)
