"""A new system needs only its class and its registration."""

import contextlib
from dataclasses import dataclass

import pytest

import strop
from strop.base.options import Options
from strop.evaluation.systems import registry
from strop.evaluation.systems.base import System
from strop.evaluation.systems.external_client import ExternalClientSystem
from strop.evaluation.systems.single_prompt import SinglePromptSystem
from strop.evaluation.systems.student_program import StudentProgramSystem
from strop.evaluation.trace import Rollout, Step
from tests.fakes import ticket_routing


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"student": str}, SinglePromptSystem),
        ({"student": str, "program": print}, StudentProgramSystem),
        ({"program": print}, ExternalClientSystem),
    ],
)
def test_options_select_system(options, expected):
    assert registry.select_system(Options(data=[], **options)) is expected


@pytest.fixture
def lifecycle_events(monkeypatch):
    """Registers a system that takes named prompts with no `program`, and returns its events."""
    events = []

    @dataclass(frozen=True)
    class ServiceSystem(System):
        has_stages = fills_templates = uses_student = records_steps = True
        supports_message_edits = has_variable_call_count = False

        stage_name: str

        @classmethod
        def matches_options(cls, options):
            return True

        @classmethod
        @contextlib.asynccontextmanager
        async def open(cls, options, environment):
            events.append("start")
            try:
                yield cls(options, stage_name="route")
            finally:
                events.append("stop")

        async def run(self, candidate, example, models, sample_index):
            events.append("run")
            messages = candidate.stage(self.stage_name).messages(example.row)
            response = await models["student"].complete_request(messages, sample_index)
            step = Step(self.stage_name, response.text)
            return Rollout(response.text, steps=(step,), usage=response.usage)

    monkeypatch.setattr(registry, "SYSTEMS", [ServiceSystem, *registry.SYSTEMS])
    return events


PROMPTS = {"route": f"{ticket_routing.PROMPT}\n{{{{text}}}}"}


def test_registered_system_is_optimized_within_one_lifetime(optimize, lifecycle_events):
    result = optimize(PROMPTS, ticket_routing.generate_tickets(120), budget=300)
    assert result.verdict == "improved"
    assert ticket_routing.RULE in result.messages["route"][0]["content"]
    assert lifecycle_events == ["start", *["run"] * (len(lifecycle_events) - 2), "stop"]
    assert not any(event["prompt"]["demos"] for event in result.events("candidate"))


def test_system_is_closed_after_error(lifecycle_events):
    with pytest.raises(strop.StropError, match="ZeroDivisionError"):
        strop.evaluate(PROMPTS, ticket_routing.generate_tickets(1), student=lambda messages: 1 / 0)
    assert lifecycle_events == ["start", "run", "stop"]


def test_missing_student_is_rejected():
    with pytest.raises(strop.StropError, match="--student"):
        strop.evaluate("Route.", ticket_routing.generate_tickets(3))
