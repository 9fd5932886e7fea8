"""Blocking calls work where an event loop is running."""

import asyncio

import strop
from tests.fakes import ticket_routing


def test_blocking_api_runs_inside_running_loop():
    async def evaluate_prompt_in_event_loop():
        blocking = strop.evaluate(
            "Route.", ticket_routing.generate_tickets(30), student=ticket_routing.route_ticket
        )
        return blocking, await strop.aevaluate(
            "Route.", ticket_routing.generate_tickets(30), student=ticket_routing.route_ticket
        )

    blocking, awaited = asyncio.run(evaluate_prompt_in_event_loop())
    assert blocking == awaited
