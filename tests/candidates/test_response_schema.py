"""A pydantic class as a request's `response_format`."""

import json

import pydantic
from openai.lib._parsing import type_to_response_format_param

import strop
from tests.fakes import ticket_routing


class Address(pydantic.BaseModel):
    city: str | None = None


class Routing(pydantic.BaseModel):
    team: str
    address: Address = pydantic.Field(description="Where it goes.")
    stops: list[Address] = []


def test_pydantic_response_format_is_sent_stored_and_resumed(server):
    params = {"response_format": Routing}
    options = {**server.options, "teacher": ticket_routing.teacher, "student_params": params}
    result = strop.optimize(
        ticket_routing.PROMPT, ticket_routing.generate_tickets(), budget=150, **options
    )
    strop.resume(result.run, budget=400, teacher=ticket_routing.teacher, student_params=params)
    expected = type_to_response_format_param(Routing)
    assert all(body["response_format"] == expected for body in server.requests)
    manifest = json.loads((result.run / "run.json").read_text())
    assert manifest["options"]["student_params"] == {"response_format": expected}
