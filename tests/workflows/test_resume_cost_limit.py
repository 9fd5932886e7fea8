"""Calls with tools, with images and to a judge survive SIGKILL, and count against a money cap."""

import base64
import json
from collections import Counter
from pathlib import Path

import pytest

import strop
from tests.crash_recovery import CONCURRENCY, kill_optimization
from tests.fakes import support_logs, ticket_routing, tool_calling
from tests.fakes.http_server import build_completion

COST_LIMIT_USD = 1.0
IMAGE_TOKENS = 800
NEGLIGIBLE_PRICE = "0.0001,0.0001"


def create_tool_task(server):
    ticket_routing.write_csv("rows.csv", tool_calling.generate_orders(400))
    Path("tools.json").write_text(json.dumps(tool_calling.TOOLS))
    Path("task.toml").write_text(
        f"data = 'rows.csv'\ntools = 'tools.json'\nprogram = '{tool_calling.__file__}:run_agent'\n"
        "prompt.agent = '{{text}}'"
    )
    return (
        tool_calling.generate_role_response,
        ["task.toml", "--student-price", "10,10"],
        "gpt-4.1-mini",
    )


def create_image_task(server):
    labels, rule = {"white": "light", "black": "dark", "grey": "dark"}, "Grey counts as dark."

    def classify_image(body):
        if body["model"] == "teacher":
            return build_completion(json.dumps({"edits": [{"new": rule}]}))
        request = json.dumps(body["messages"])
        shade = base64.b64decode(request.partition("base64,")[2].partition('"')[0]).split()[0]
        is_wrong = shade == b"grey" and rule not in request
        return build_completion("light" if is_wrong else labels[shade.decode()])

    rows = []
    for number, shade in enumerate([*labels] * 130):
        Path(f"{number}.png").write_text(f"{shade} {number}")
        rows.append({"input": f"{number}.png", "label": labels[shade]})
    ticket_routing.write_csv("rows.csv", rows)
    flags = ["--prompt", "Say whether the picture is light or dark.", "--student-price", "4,4"]
    return classify_image, ["rows.csv", *flags], "gpt-4.1-mini"


def create_judge_task(server):
    server.model = support_logs.generate_role_response
    options = {**server.options, "student": "openai/judge", "out": "judge", "budget": 100}
    strop.optimize(data=support_logs.generate_logs(), feedback="comment", **options)
    ticket_routing.write_csv("rows.csv", support_logs.generate_logs(400, seed=1))
    flags = ["--prompt", support_logs.PROMPT, "--metric", "judge:judge", "--judge-price", "15,15"]
    return (
        server.generate_response,
        ["rows.csv", *flags, "--student-price", NEGLIGIBLE_PRICE],
        "judge",
    )


def count_request_tokens(body):
    text = json.dumps([body["messages"], body.get("tools")])
    return len(text) // 4 + IMAGE_TOKENS * text.count('"image_url": {')


@pytest.mark.parametrize("create_task", [create_tool_task, create_image_task, create_judge_task])
def test_killed_run_resumes_within_cost_limit(server, create_task):
    generate_response, arguments, expensive_model = create_task(server)

    def generate_response_with_usage(body):
        message = json.loads(generate_response(body).body)["choices"][0]["message"]
        return build_completion(
            message.pop("content"), usage=(count_request_tokens(body), 10), **message
        )

    server.generate_response = generate_response_with_usage
    arguments += [
        "--teacher",
        "openai/teacher",
        "--teacher-price",
        NEGLIGIBLE_PRICE,
        "--budget",
        f"${COST_LIMIT_USD}",
    ]
    arguments += [*server.flags, "--concurrency", str(CONCURRENCY), "--no-cache", "--out", "run"]
    kill_optimization(server, arguments, request_count=70)
    result = strop.resume("run")
    assert result.verdict == "improved"
    request_counts = Counter(
        json.dumps([body["messages"], body.get("tools")]) for body in server.requests
    )
    assert (
        sum(request_counts.values()) - len(request_counts) <= CONCURRENCY + 1
    )  # two access checks are equal
    price = {create_tool_task: 10, create_image_task: 4, create_judge_task: 15}[create_task]
    expensive_requests = [body for body in server.requests if body["model"] == expensive_model]
    bill = sum(count_request_tokens(body) + 10 for body in expensive_requests) * price / 1e6
    assert COST_LIMIT_USD / 4 < bill <= COST_LIMIT_USD
    reported = sum(use["cost"] for use in result.usage.values())
    assert bill * 0.9 <= reported <= COST_LIMIT_USD
