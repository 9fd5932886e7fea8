"""A call is priced at its provider's URL and service tier. No test here leaves loopback."""

import genai_prices
import pytest
from aiohttp import web

import strop
from strop.models.spec import ModelSpec
from tests.fakes import ticket_routing


def calculate_listed_cost(vendor, model, **context):
    usage = genai_prices.Usage(input_tokens=1000, output_tokens=100)
    price = genai_prices.calc_price(usage, model, provider_id=vendor, price_context=context)
    return float(price.total_price)


@pytest.mark.parametrize(
    ("model", "base_url", "vendor"),
    [
        ("deepseek-chat", "https://api.deepseek.com/v1", "deepseek"),
        ("openai/gpt-oss-20b", "https://api.groq.com/openai/v1", "groq"),
        ("gpt-6-luna", "http://localhost:4000/v1", "openai"),
    ],
)
def test_price_depends_on_base_url(model, base_url, vendor):
    price = ModelSpec(f"openai/{model}", base_url).get_price()
    assert price(1000, 100) == pytest.approx(calculate_listed_cost(vendor, model))


def test_open_weights_on_unknown_host_have_no_listed_price(server):
    options = {**server.options, "student": "openai/gpt-oss-20b"}
    assert (
        strop.evaluate(
            ticket_routing.PROMPT, ticket_routing.generate_tickets(3), **options
        ).usage.student.cost
        is None
    )
    with pytest.raises(strop.StropError, match="--student-price"):
        strop.evaluate(
            ticket_routing.PROMPT, ticket_routing.generate_tickets(3), budget="$1", **options
        )


@pytest.mark.parametrize(
    ("params", "reported_tier", "billed_tier"),
    [
        ({"service_tier": "priority"}, None, "priority"),
        ({"extra_body": {"service_tier": "flex"}}, None, "flex"),
        ({}, "priority", "priority"),
        ({"service_tier": "priority"}, "default", "default"),
    ],
)
def test_cost_depends_on_service_tier(server, params, reported_tier, billed_tier):
    body = {
        "choices": [{"message": {"content": "billing"}, "finish_reason": "stop"}],
        "usage": {"prompt_tokens": 1000, "completion_tokens": 100},
        "service_tier": reported_tier,
    }
    server.intercept = lambda _: web.json_response(body)
    options = {**server.options, "student": "openai/gpt-6-luna", "student_params": params}
    cost = strop.evaluate(
        ticket_routing.PROMPT, ticket_routing.generate_tickets(3), **options
    ).usage.student.cost
    expected = calculate_listed_cost("openai", "gpt-6-luna", service_tier=billed_tier)
    assert cost == pytest.approx(3 * expected)
    assert (expected == calculate_listed_cost("openai", "gpt-6-luna")) == (billed_tier == "default")
