"""`strop report`."""

import strop
from strop.cli.invocation import JsonFlag, RunArgument, open_terminal, print_json


def rebuild_report(run: RunArgument, as_json: JsonFlag = False) -> None:
    """Rebuild a run's report.html and summary.md."""
    with open_terminal(as_json) as terminal:
        report_path = str(strop.write_report(run))
        terminal.print_line(report_path)
    print_json({"report": report_path}, as_json)
