import json

import pytest
from hypothesis import HealthCheck, settings
from typer.testing import CliRunner

import strop
from strop.cli.app import app
from tests.fakes import ticket_routing
from tests.fakes.http_server import ScriptedServer

UNSET_VARIABLES = (
    "STROP_PROJECT_DIR",
    "OPENAI_API_KEY",
    "OPENAI_BASE_URL",
    "ANTHROPIC_API_KEY",
    "GEMINI_API_KEY",
    "OPENROUTER_API_KEY",
)

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def isolate_environment(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("STROP_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "true")  # DSPy would download its prices
    for name in UNSET_VARIABLES:
        monkeypatch.delenv(name, raising=False)


@pytest.fixture
def server():
    server = ScriptedServer()
    yield server
    server.close()


@pytest.fixture
def tickets(tmp_path):
    return str(
        ticket_routing.write_csv(tmp_path / "tickets.csv", ticket_routing.generate_tickets())
    )


@pytest.fixture
def cli():
    def invoke_cli(*args):
        result = CliRunner().invoke(app, list(map(str, args)), catch_exceptions=False)
        result.json = json.loads(result.stdout) if "--json" in args and result.stdout else None
        return result

    return invoke_cli


@pytest.fixture
def optimize():
    """`strop.optimize` with the simulated models. The result has `events(kind)`."""

    def run_optimization(prompt=ticket_routing.PROMPT, data=None, **options):
        events = []
        options = {
            "student": ticket_routing.route_ticket,
            "teacher": ticket_routing.teacher,
            **options,
        }
        result = strop.optimize(
            prompt, data or ticket_routing.generate_tickets(), on_event=events.append, **options
        )
        vars(result)["events"] = lambda kind: [event for event in events if event["kind"] == kind]
        return result

    return run_optimization
