import pytest

import strop
from tests.fakes import ticket_routing
from tests.fakes.protocols import Chat, ProtocolServer, ScriptedOutput

CHAT = Chat()


@pytest.fixture
def billing_server(monkeypatch):
    """A server that bills at `prices`, and on which each role uses its `reasoning` tokens."""
    monkeypatch.setenv("TEST_KEY", "none")
    server = ProtocolServer(CHAT)
    server.reasoning, server.prices = (
        {"student": 0, "teacher": 0},
        {"student": (2, 8), "teacher": (2, 8)},
    )
    server.bill, server.truncated_requests = 0, []

    def generate_reasoning_response(messages, body):
        role, text = body["model"], ticket_routing.generate_role_response(messages)
        reasoning, input_tokens = (
            server.reasoning[role],
            len(ticket_routing.join_messages(messages)) // 4,
        )
        required_tokens = reasoning + len(text) // 4 + 1
        output_tokens = min(required_tokens, CHAT.get_token_limit(body) or required_tokens)
        server.bill += (
            input_tokens * server.prices[role][0] + output_tokens * server.prices[role][1]
        ) / 1e6
        server.truncated_requests += [body] * (output_tokens < required_tokens)
        text, finish = (
            text[: 4 * max(0, output_tokens - reasoning)],
            "length" if output_tokens < required_tokens else "stop",
        )
        return ScriptedOutput(
            text,
            finish,
            None,
            input_tokens,
            output_tokens,
            reasoning_tokens=min(output_tokens, reasoning),
        )

    def run_optimization(**options):
        server.events = []
        models = {role: f"openai/{role}" for role in server.prices}
        models |= {f"{role}_price": price for role, price in server.prices.items()}
        options = {"base_url": server.url, "out": "run", "no_cache": True, **models, **options}
        options["on_event"] = server.events.append
        return strop.optimize(
            ticket_routing.PROMPT, ticket_routing.generate_tickets(900), **options
        )

    server.answer, server.optimize = generate_reasoning_response, run_optimization
    yield server
    server.close()
