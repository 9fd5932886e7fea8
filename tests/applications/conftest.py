import pytest

import strop
from tests.applications import fakes


@pytest.fixture
def upstream(server, tmp_path, monkeypatch):
    """The server that an application's environment names."""
    monkeypatch.setenv("OPENAI_BASE_URL", server.url)
    monkeypatch.setenv("OPENAI_API_KEY", "the-real-key")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user-cache"))
    monkeypatch.setenv("START_LOG", str(tmp_path / "starts.log"))
    server.model = fakes.generate_role_response
    return server


@pytest.fixture
def application(upstream, tmp_path, monkeypatch):
    """The current directory, in which a test writes the application."""
    (directory := tmp_path / "application").mkdir()
    monkeypatch.chdir(directory)
    return directory


@pytest.fixture
def evaluate(application):
    """Evaluates the application with `statement` before each row."""

    def evaluate_application(statement="pass", row_count=6, **options):
        fakes.write_application(application, row_count, statement)
        defaults = {"prompt_file": fakes.PROMPT_FILES, "on_event": lambda event: None}
        defaults |= {} if "serve" in options else {"command": fakes.COMMAND}
        return strop.evaluate(data="cases.csv", **defaults | options)

    return evaluate_application
