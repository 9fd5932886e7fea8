"""`MLflowLogger` logs a run's parameters, metrics and artifacts."""

import asyncio

import mlflow
import pytest

import strop
from strop.integrations.mlflow import MLflowLogger
from strop.reporting import pages
from tests.fakes import ticket_routing


@pytest.fixture(scope="module", autouse=True)
def create_tracking_store(tmp_path_factory):
    """One store serves the module, since creating its schema takes seconds."""
    directory = tmp_path_factory.mktemp("mlflow")
    mlflow.set_tracking_uri(f"sqlite:///{directory / 'mlflow.db'}")
    mlflow.set_experiment(experiment_id=mlflow.create_experiment("strop", directory.as_uri()))


def test_logger_starts_and_finishes_run():
    options = {
        "student": ticket_routing.route_ticket,
        "teacher": ticket_routing.teacher,
        "on_event": MLflowLogger(),
    }
    strop.optimize(ticket_routing.PROMPT, ticket_routing.generate_tickets(90), **options)
    run = mlflow.last_active_run()
    assert (run.info.status, run.data.params["strategy"]) == ("FINISHED", "auto")
    assert (run.data.metrics["test_after"], run.data.tags["verdict"]) == (1, "improved")
    files = {file.path for file in mlflow.MlflowClient().list_artifacts(run.info.run_id)}
    assert {"prompt.json", "original.txt", "report.html"} <= files


def test_logger_ends_failed_run_and_reuses_active_run_in_event_loop(monkeypatch):
    logger, report_directories = MLflowLogger(), []
    options = {"teacher": ticket_routing.teacher, "on_event": logger, "budget": 150}
    with pytest.raises(strop.StropError, match="ZeroDivision"):
        strop.optimize(
            ticket_routing.PROMPT,
            ticket_routing.generate_tickets(90),
            student=lambda m: 1 / 0,
            **options,
        )
    assert (mlflow.active_run(), mlflow.last_active_run().info.status) == (None, "FAILED")

    async def optimize_prompt_in_event_loop():
        with mlflow.start_run() as run:
            strop.optimize(
                ticket_routing.PROMPT,
                ticket_routing.generate_tickets(90),
                student=ticket_routing.route_ticket,
                **options,
            )
            assert mlflow.active_run().info.run_id == run.info.run_id
        return mlflow.get_run(run.info.run_id)

    write_report = pages.write_run_report
    monkeypatch.setattr(
        pages,
        "write_run_report",
        lambda directory: report_directories.append(directory) or write_report(directory),
    )
    run = asyncio.run(optimize_prompt_in_event_loop())
    assert (run.data.metrics["test_after"], len(report_directories)) == (1, 1)
    assert "report.html" in {f.path for f in mlflow.MlflowClient().list_artifacts(run.info.run_id)}
