"""`strop runs`."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

import strop
from strop.cli.invocation import JsonFlag, open_terminal, print_json


def list_runs(as_json: JsonFlag = False) -> None:
    """List this project's runs, newest first."""
    with open_terminal(as_json) as terminal:
        runs = strop.runs()
        if not runs:
            terminal.print_line("This project has no runs. Start one with: strop optimize")
        elif not as_json:
            terminal.print_table([_format_run(run) for run in runs])
            for run in runs:
                if run["error"]:
                    terminal.print_warning(run["error"])
    print_json({"runs": runs}, as_json)


def _format_run(run: Mapping[str, Any]) -> dict[str, str]:
    started = run["started"] and datetime.fromisoformat(run["started"]).astimezone()
    has_scores = None not in (run["before"], run["after"])
    cells = {
        "Run": run["run"],
        "Started": started and f"{started:%Y-%m-%d %H:%M}",
        "Result": run["verdict"] if run["status"] == "finished" else run["status"],
        "Test": f"{run['before']:.3g} to {run['after']:.3g}" if has_scores else "",
        "Cost": "" if run["cost"] is None else f"${run['cost']:.2f}",
        "Student": run["student"],
        "Prompt": run["prompt_file"],
        "From": run["from_run"],
    }
    return {heading: (text or "").replace("\n", " ") for heading, text in cells.items()}
