"""`StropOptimizer` tunes DSPy programs."""

import json

import dspy
import pytest

from strop.integrations.dspy import StropOptimizer
from tests.fakes import ticket_routing
from tests.fakes.http_server import build_error_response


@pytest.fixture(autouse=True)
def disable_metadata_download(monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "true")


def test_compile_returns_tuned_copy(server):
    def generate_response(messages):
        if ticket_routing.find_requested_fields(messages):
            return ticket_routing.teacher(messages)
        return f"<label>{ticket_routing.route_ticket(messages)}</label>"

    server.model = generate_response
    lm = dspy.LM("openai/m", model_type="chat", api_base=server.url, api_key="none", cache=False)
    program = dspy.Predict(dspy.Signature("text -> label", ticket_routing.PROMPT))
    rows = [
        dspy.Example(text=r["text"], label=r["label"]).with_inputs("text")
        for r in ticket_routing.generate_tickets(120)
    ]
    optimizer = StropOptimizer(lambda gold, pred: gold.label == pred.label, budget=200)
    with dspy.context(lm=lm):
        tuned = optimizer.compile(program, trainset=rows[:100], valset=rows[100:])
        assert (program(text=rows[2].text).label, tuned(text=rows[2].text).label) == (
            "shipping",
            "billing",
        )
    assert tuned.signature.instructions == f"{ticket_routing.PROMPT}\n{ticket_routing.RULE}"
    assert optimizer.result.verdict == "improved"


@pytest.fixture
def routing_program(server):
    """A DSPy program with two LMs, and its examples. One of them overflows the context."""

    def generate_response(messages):
        if ticket_routing.find_requested_fields(messages):
            return ticket_routing.teacher(messages)
        return f"<label>{ticket_routing.route_ticket(messages)}</label>"

    def build_lm(name):
        return dspy.LM(name, model_type="chat", api_base=server.url, api_key="none", cache=False)

    class Router(dspy.Module):
        def __init__(self):
            self.first = dspy.Predict(
                dspy.Signature("text -> label", ticket_routing.PROMPT + " {text}")
            )
            self.unused = dspy.Predict("text -> label")
            self.first.lm, self.unused.lm = build_lm("openai/a"), build_lm("openai/b")

        def forward(self, text):
            return self.first(text=text)

    def reject_long_request(body):
        if " t3x" in body["messages"][-1]["content"] and not ticket_routing.find_requested_fields(
            body["messages"]
        ):
            return build_error_response(
                400, "The maximum context length is 8.", "context_length_exceeded"
            )
        return None

    server.model, server.intercept = generate_response, reject_long_request
    rows = ticket_routing.generate_tickets(60)
    return Router(), [
        dspy.Example(text=r["text"], label=r["label"]).with_inputs("text") for r in rows
    ]


def score_with_feedback(gold, pred, trace, pred_name, pred_trace):
    return dspy.Prediction(score=float(gold.label == pred.label), feedback="Mind the voucher.")


async def score_output_async(gold, pred, *, trace):
    return {"score": gold.label == pred.label}


def test_compile_preserves_predictor_lms_and_handles_context_overflow(routing_program, server):
    program, rows = routing_program
    optimizer = StropOptimizer(score_with_feedback, budget=120)
    tuned = optimizer.compile(program, trainset=rows[12:], valset=rows[:12])
    assert (
        tuned.first.signature.instructions
        == f"{ticket_routing.PROMPT} {{text}}\n{ticket_routing.RULE}"
    )
    assert (tuned.first.lm.model, tuned.unused.lm.model) == ("openai/a", "openai/b")
    assert "Mind the voucher." in json.dumps(server.requests)


def test_dspy_better_together_runs_optimizer_with_async_metric(routing_program):
    program, rows = routing_program

    def score_label(gold, pred, trace=None):
        return gold.label == pred.label

    together = dspy.BetterTogether(score_label, p=StropOptimizer(score_output_async, budget=120))
    tuned = together.compile(program, trainset=rows[16:], valset=rows[4:16], strategy="p")
    assert ticket_routing.RULE in tuned.first.signature.instructions
