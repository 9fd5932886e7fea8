import asyncio
import contextlib
import time
from dataclasses import replace

import pytest

import strop
from strop.base.events import EventEmitter
from strop.datasets.splits import Splits
from strop.models.budget import Budget
from strop.models.budget_tracker import BudgetTracker
from strop.models.store import ResponseStore
from strop.tasks.context import RunContext
from strop.tasks.loader import load_task
from strop.tasks.options_loader import load_options
from tests.fakes import ticket_routing


@pytest.fixture
def context():
    arguments = {
        "prompt": ticket_routing.PROMPT,
        "data": ticket_routing.generate_tickets(3),
        "student": ticket_routing.route_ticket,
        "teacher": "openai/gpt-4.1-mini",  # with no API key
    }
    task = load_task(load_options(arguments), EventEmitter())
    with asyncio.Runner() as runner, contextlib.closing(ResponseStore()) as store:
        budget_tracker = BudgetTracker(Budget.parse_budget(100), store, 0, time.monotonic())
        manager = RunContext.open(task, budget_tracker, EventEmitter())
        yield runner.run(manager.__aenter__())
        runner.run(manager.__aexit__(None, None, None))


def test_new_splits_share_evaluator(context):
    task = replace(context.task, splits=Splits(context.task.examples[:1], [], []))
    derived = context.with_task(task)
    assert derived.evaluator is context.evaluator
    assert (len(derived.task.examples), len(context.task.examples)) == (1, 3)


def test_new_options_rebuild_metric_and_share_models(context):
    options = replace(context.task.options, metric="similarity")
    derived = context.with_task(replace(context.task, options=options))
    assert derived.evaluator.metric.name == "similarity" != context.evaluator.metric.name
    assert derived.system.options is options
    assert derived.models["student"] is context.models["student"]


def test_role_connects_on_first_lookup(context):
    with pytest.raises(strop.StropError, match="OPENAI_API_KEY"):
        context.models["teacher"]
