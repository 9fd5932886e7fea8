"""Programs at module level, so that worker processes can import them."""

import os

from tests.fakes import ticket_routing

PROMPTS = {
    "classify": f"{ticket_routing.PROMPT}\n{{{{text}}}}",
    "escalate": "Escalate.\n{{text}}",
    "format": "Repeat the team.\nTeam: {{team}}",
}


def generate_stage_response(messages):
    text = ticket_routing.join_messages(messages)
    return text.split()[-1] if "\nTeam: " in text else ticket_routing.route_ticket(messages)


def route_ticket(row, run):
    assert "label" not in row
    team = run.call("classify")
    run.record("lookup", found=run.once("lookup", len, team) > 7)
    return run.call("format", team=team)


async def route_ticket_async(row, run):
    return await run.call("format", team=await run.call("classify"))


def call_external_client(row, run):
    run.report_usage(100, 10)
    return generate_stage_response(run.prompt("classify").messages(row))


def score_output(output, row):
    return {"value": output == row["label"], "dimensions": {"process": os.getpid()}}
