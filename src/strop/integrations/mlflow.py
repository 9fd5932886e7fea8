"""Logs a run to MLflow, through the public event callback."""

from pathlib import Path

import strop
from strop.base.errors import import_extra
from strop.base.events import AnyEvent

_PARAMS = ("strategy", "metric", "student", "teacher", "budget")
_ARTIFACT_NAMES = (
    "prompt.json",
    "candidate.json",
    "prompt.txt",
    "prompt.patch",
    "summary.md",
    "report.html",
)


class MLflowLogger:
    """An `on_event` listener that logs to the active MLflow run, or starts one if there is none."""

    def __init__(self) -> None:
        self._mlflow = import_extra("mlflow", "mlflow")
        self._run_id, self._owns_run = "", False

    def __call__(self, event: AnyEvent) -> None:
        match event["kind"]:
            case "plan":
                self._start_run(event)
            case "baseline":
                self._mlflow.log_metric("validation", event["score"], event["calls"])
            case "decision" if event["accepted"]:
                self._mlflow.log_metric("validation", event["after"], event["calls"])
            case "result" if self._run_id:
                self._log_result(event)
            case "end" if self._run_id:
                self._end_run(event)

    def _start_run(self, plan: AnyEvent) -> None:
        active_run = self._mlflow.active_run()
        self._run_id, self._owns_run = (
            (active_run or self._mlflow.start_run()).info.run_id,
            not active_run,
        )
        sizes = {f"{split}_rows": count for split, count in plan["rows"].items()}
        params = {name: plan[name] for name in _PARAMS} | sizes
        # MLflow rejects a changed parameter, as from a second search in the same run.
        logged_params = self._mlflow.get_run(self._run_id).data.params
        self._mlflow.log_params({k: v for k, v in params.items() if k not in logged_params})

    def _log_result(self, event: AnyEvent) -> None:
        mlflow, test = self._mlflow, event["test"]
        metrics = {
            f"test_{name}": test[name] for name in ("before", "after", "fixed", "broken", "p")
        }
        metrics |= {
            f"{role}_{k}": v for role, usage in event["usage"].items() for k, v in usage.items()
        }
        mlflow.log_metrics({name: value for name, value in metrics.items() if value is not None})
        mlflow.set_tags({name: event[name] for name in ("verdict", "shipped")})
        mlflow.log_text(strop.Prompt.from_json(event["original"]).text, "original.txt")

    def _end_run(self, event: AnyEvent) -> None:
        files = (Path(event["run"], name) for name in _ARTIFACT_NAMES if not event["error"])
        for file in filter(Path.exists, files):
            self._mlflow.log_artifact(str(file))
        if self._owns_run:
            self._mlflow.end_run("FAILED" if event["error"] else "FINISHED")
        self._run_id = ""
