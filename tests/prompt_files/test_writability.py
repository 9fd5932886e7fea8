"""A file that cannot take the result is rejected before any request, also in a dry run."""

from pathlib import Path

import pytest

import strop
from tests.fakes.prompt_files import ROWS, capture_requests, write_prompt_file


@pytest.mark.parametrize(
    ("key", "text"),
    [
        ("router.prompt", "base: &base Route it.\nrouter: {prompt: *base}"),
        ("router.prompt", "base: &base {prompt: Route it.}\nrouter: {<<: *base}"),
        ("router.prompt", "base: &base {prompt: Route it.}\nrouter: {<<: [*base]}"),
        ("base", "base: &base Route it.\nrouter: {prompt: *base}"),
    ],
)
def test_prompt_shared_by_yaml_alias_is_evaluated_but_not_optimized(key, text, server):
    write_prompt_file("bots.yaml", text)
    assert capture_requests(f"bots.yaml:{key}")[0][0]["content"] == "Route it."
    with pytest.raises(strop.StropError, match="shared through a YAML alias"):
        strop.optimize(Path(f"bots.yaml:{key}"), ROWS, **server.options)
    assert server.requests == []


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("base: &base Route it.\nprompt: *base", "shared through a YAML alias"),
        ("base: &base old\nmodel: *base\nprompt: Route it.", "sets model to 'old'"),
    ],
)
def test_dry_run_rejects_value_shared_by_yaml_alias(text, expected_error, cli, server, tickets):
    write_prompt_file("p.yaml", text)
    result = cli("optimize", tickets, "--prompt-file", "p.yaml", *server.flags, "--dry-run")
    assert result.exit_code == 2
    assert expected_error in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("report", "expected_error"),
    [
        ("tickets.csv", "is the data file"),
        ("app.py", "is the prompt file"),
        ("locked.html", "read-only"),
        ("missing/report.html", "does not exist"),
        (".", "is a directory"),
    ],
)
def test_report_path_is_validated_before_any_request(report, expected_error, server, tickets):
    Path("app.py").write_text("P = 'Route it.'")
    Path("locked.html").touch(0o444)
    with pytest.raises(strop.StropError, match=expected_error):
        strop.diagnose(Path("app.py:P"), tickets, report=report, **server.options)
    with pytest.raises(strop.StropError, match=expected_error.replace("prompt", "input")):
        strop.compare("Hi.", Path("app.py:P"), tickets, report=report, **server.options)
    assert server.requests == []
