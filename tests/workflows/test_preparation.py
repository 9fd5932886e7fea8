"""Registered steps replace the task before the search."""

from dataclasses import dataclass, replace

import pytest

import strop
from strop.storage.run_directory import RunDirectory
from strop.tasks.preparation.step import RunPausedError
from strop.workflows import pipeline


@dataclass
class TrainTruncation:
    train_size: int

    def is_applicable(self, context):
        return len(context.task.splits.train) > self.train_size

    async def prepare_task(self, context):
        if context.budget_tracker.budget.calls < 200:
            raise RunPausedError("The step requires 200 calls.")
        splits = context.task.splits
        return replace(context.task, splits=replace(splits, train=splits.train[: self.train_size]))


@pytest.fixture(autouse=True)
def register_steps(monkeypatch):
    steps = [TrainTruncation(7), TrainTruncation(9)]
    monkeypatch.setattr(pipeline, "create_steps", lambda *_: steps)


def test_search_and_run_directory_receive_prepared_task(optimize):
    train_sizes = []

    async def record_train_size(search):
        train_sizes.append(len(search.train))

    result = optimize(strategy=record_train_size, budget=200)
    assert train_sizes == [len(RunDirectory(result.run).read_splits().train)] == [7]


def test_paused_step_resumes_in_same_segment_with_new_budget(server, tickets):
    with pytest.raises(RunPausedError):
        strop.optimize(
            "Route it.", tickets, **server.options, teacher="openai/t", budget=100, out="run"
        )
    assert RunDirectory("run").read_manifest()["legs"][0]["paused"]
    strop.resume("run", budget=200)
    [segment] = RunDirectory("run").read_manifest()["legs"]
    assert (segment["budget"], segment["finished"], "paused" in segment) == (200, True, False)
