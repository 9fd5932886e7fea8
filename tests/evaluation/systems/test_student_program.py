import contextlib
import os
import zlib
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import pytest
lazy from distributed import Client

import strop
from strop.search.strategies import STRATEGIES
from tests.fakes import programs, ticket_routing
from tests.fakes.http_server import build_error_response
from tests.fakes.programs import PROMPTS

TWO_STAGES = {name: PROMPTS[name] for name in ("classify", "format")}
TICKETS = ticket_routing.generate_tickets(90)
OPTIONS = {"program": programs.route_ticket, "student": programs.generate_stage_response}
ONE_ROUND = {"strategy": "contrastive", "rounds": 1}


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_every_strategy_edits_failing_stage(optimize, strategy):
    async def route_ticket(messages):  # async, so that no call needs a thread
        return programs.generate_stage_response(messages)

    options = {"program": programs.route_ticket_async, "student": route_ticket}
    result = optimize(TWO_STAGES, TICKETS, strategy=strategy, budget=700, **options)
    assert result.verdict == "improved"
    assert ticket_routing.RULE in result.messages["classify"][0]["content"]


def test_edit_targets_stage_of_slice(optimize):
    def generate_noisy_response(messages):
        """Fails on a third of the examples, which no feature of the input identifies."""
        text = ticket_routing.join_messages(messages)
        if text.startswith("Repeat"):
            return text.split()[-1].replace("unsure", "shipping")
        is_hard = zlib.crc32(ticket_routing.find_ticket(messages).encode()) % 3 == 0
        if is_hard and ticket_routing.RULE not in text:
            return "unsure"
        return ticket_routing.route_ticket([{"content": ticket_routing.RULE}, *messages])

    options = OPTIONS | ONE_ROUND | {"student": generate_noisy_response}
    result = optimize(dict(reversed(PROMPTS.items())), budget=2000, **options)
    assert 'step classify\'s output mentions "unsure"' in result.events("slice")[0]["rule"]
    expected_change = f'Add to classify/instructions: "{ticket_routing.RULE}"'
    assert result.events("candidate")[1]["change"] == expected_change


def test_unexecuted_stage_is_not_edited(optimize):
    prompts = {"escalate": PROMPTS["escalate"], **TWO_STAGES}
    result = optimize(prompts, TICKETS, **OPTIONS, **ONE_ROUND)
    assert result.verdict == "improved"
    assert result.messages["escalate"] == [{"role": "user", "content": PROMPTS["escalate"]}]


def test_trace_has_step_inputs_and_cost(optimize):
    result = optimize(TWO_STAGES, TICKETS, **OPTIONS, **ONE_ROUND, student_price=(2, 2))
    trace = result.events("traces")[0]["traces"][0]
    classify_step, _, format_step = trace["steps"]
    assert format_step["inputs"] == {"team": classify_step["output"]}
    usage = trace["usage"]
    assert usage["cost"] == pytest.approx(2e-6 * (usage["input_tokens"] + usage["output_tokens"]))


def test_program_exception_includes_row_number():
    with pytest.raises(strop.StropError, match="on row 1, raised KeyError") as caught:
        strop.evaluate(TWO_STAGES, TICKETS[:1], program=lambda row, run: row["label"], student=str)
    assert isinstance(caught.value.__cause__, KeyError)


def test_provider_error_propagates_although_program_catches_it(server):
    def suppress_errors(row, run):
        with contextlib.suppress(Exception):
            return run.call("classify")
        return "shipping"

    server.intercept = lambda body: build_error_response(401)
    with pytest.raises(strop.StropError, match="API key"):
        strop.evaluate(TWO_STAGES, TICKETS[:3], program=suppress_errors, **server.options)


def assert_matches_in_process_evaluation(executor):
    def evaluate_program_on_executor(executor):
        options = OPTIONS | {"metric": programs.score_output, "executor": executor}
        return strop.evaluate(TWO_STAGES, TICKETS[:3], **options)

    local, remote = evaluate_program_on_executor(None), evaluate_program_on_executor(executor)
    assert [row.score for row in remote.rows] == [row.score for row in local.rows] == [1, 1, 0]
    assert remote.usage == local.usage
    assert remote.dimensions["process"] != local.dimensions["process"] == os.getpid()


def test_dask_executor_matches_in_process_evaluation():
    options = {"n_workers": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with Client(threads_per_worker=1, **options) as client:
        assert_matches_in_process_evaluation(client.get_executor(pure=False))


def test_process_pool_matches_in_process_evaluation():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        assert_matches_in_process_evaluation(pool)


def test_cli_optimizes_and_evaluates_program_from_task_file(cli, server):
    def generate_role_response(messages):
        is_teacher_request = ticket_routing.find_requested_fields(messages)
        return (ticket_routing.teacher if is_teacher_request else programs.generate_stage_response)(
            messages
        )

    server.model = generate_role_response
    ticket_routing.write_csv("tickets.csv", TICKETS)
    stages = "\n".join(f'{name} = """{text}"""' for name, text in TWO_STAGES.items())
    Path("task.toml").write_text(
        f"data = 'tickets.csv'\nprogram = '{programs.__file__}:route_ticket'\n"
        f"strategy = 'contrastive'\nrounds = 1\n[prompt]\n{stages}"
    )
    flags = ["task.toml", *server.flags, "--json"]
    assert cli("optimize", *flags, "--out", "run").json["verdict"] == "improved"
    assert cli("eval", *flags, "--prompt-file", "run/prompt.json").json["score"] == 1
