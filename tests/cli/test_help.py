import re

from strop.search.strategies import STRATEGIES


def parse_help_sections(text):
    segments = re.split(r"^(\S.*):\n", text, flags=re.MULTILINE)
    return dict(zip(segments[1::2], segments[2::2], strict=True))


def test_help_groups_options_under_headings(cli):
    sections = parse_help_sections(cli("optimize", "--help").output)
    assert "--tools" in sections["The prompt"]
    assert "--teacher MODEL" in sections["The models"]
    assert "--teacher-key-env" in sections["Servers, keys and prices"]
    assert "--rows" in parse_help_sections(cli("eval", "--help").output)["Output"]


def test_help_lists_every_strategy(cli):
    section = parse_help_sections(cli("optimize", "--help").output)["Strategies"]
    names = re.findall(r"^  (\S.*?)(?:  |$)", section, re.MULTILINE)
    assert sorted(", ".join(names).split(", ")) == sorted(STRATEGIES)
    assert "Strategies" not in parse_help_sections(cli("eval", "--help").output)
