"""Uses one extra, or `base`, in an environment that has no other optional package."""

import json
import os
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from aiohttp import web

import strop
from tests.fakes import ticket_routing
from tests.fakes.http_server import ScriptedServer, build_error_response

ROWS, PROMPT = ticket_routing.generate_tickets(6), f"{ticket_routing.PROMPT} {ticket_routing.RULE}"


def check_base():
    """The documented student takes tools only through OpenAI's Responses protocol."""
    call = {"type": "function_call", "call_id": "c", "name": "refund", "arguments": "{}"}
    response = {"id": "r", "object": "response", "created_at": 1, "model": "gpt-6-luna"}
    response |= {"status": "completed", "output": [call]}
    server = ScriptedServer(path="/v1/responses")
    server.generate_other_path_response = lambda: build_error_response(
        400, "Function tools are not supported. Use /v1/responses."
    )
    server.intercept = lambda body: web.json_response(response)
    rows = [{"text": "Refund me.", "label": json.dumps({"name": "refund", "arguments": {}})}]
    options = {"student": "openai/gpt-6-luna", "base_url": server.url}
    assert strop.evaluate("Help.", rows, tools=[{"name": "refund"}], **options).score == 1


def check_dspy():
    import dspy

    from strop.integrations.dspy import StropOptimizer

    optimizer = StropOptimizer(lambda example, prediction: example.label == prediction.label)
    assert isinstance(optimizer, dspy.teleprompt.Teleprompter)


def check_local():
    student = "hf/HuggingFaceTB/SmolLM2-135M-Instruct"
    result = strop.evaluate(PROMPT, ROWS[:2], student=student, max_tokens=2)
    assert result.usage.student.output_tokens > 0


def check_mlflow():
    import mlflow

    from strop.integrations.mlflow import MLflowLogger

    models = {"student": ticket_routing.route_ticket, "teacher": ticket_routing.teacher}
    strop.optimize(
        ticket_routing.PROMPT,
        ticket_routing.generate_tickets(),
        budget=200,
        on_event=MLflowLogger(),
        **models,
    )
    run = mlflow.last_active_run()
    artifacts = mlflow.MlflowClient().list_artifacts(run.info.run_id)
    assert "report.html" in {artifact.path for artifact in artifacts}


def check_providers():
    """Each SDK sends a request, and maps the server's 404 to Strop's error."""
    os.environ.update(TEST_KEY="none", AWS_REGION="us-east-1", GOOGLE_CLOUD_PROJECT="p")
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
    options = {"student_base_url": ScriptedServer().url, "student_key_env": "TEST_KEY"}
    for student in (
        "anthropic-messages/claude-haiku-5-5",
        "bedrock/global.anthropic.claude-haiku-4-5-20251001-v1:0",
        "google/gemini-3.5-flash-lite",
        "vertex/gemini-3.5-flash-lite",
        "vertex/claude-haiku-5-5",
    ):
        message = ""
        try:
            strop.evaluate(PROMPT, ROWS[:1], student=student, **options)
        except strop.StropError as error:
            message = str(error)
        assert "(404)" in message, f"{student}: expected a 404, got {message!r}"


def check_text():
    for metric in ("meteor", "rouge-l"):
        assert (
            strop.evaluate(PROMPT, ROWS, student=ticket_routing.route_ticket, metric=metric).score
            >= 0.5
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ.update(STROP_CACHE_DIR=directory, XDG_STATE_HOME=directory)
        globals()[f"check_{sys.argv[1]}"]()
    print(f"{sys.argv[1]}: passed")
