"""One module for each command or group. To add a command, list its handler in `COMMANDS`.

A handler's docstring is its help text. `strop --help` imports every module of this package, so
they use `lazy import` for anything that is slow to load.
"""

from collections.abc import Callable

from strop.cli.commands import (
    apply,
    compare,
    diagnose,
    evaluate,
    init,
    label,
    optimize,
    report,
    review,
    runs,
    skill,
)

COMMANDS: dict[str, Callable[..., None]] = {
    "optimize": optimize.optimize_prompt,
    "demo": optimize.run_demo,
    "eval": evaluate.evaluate_prompt,
    "diagnose": diagnose.diagnose_prompt,
    "compare": compare.compare_prompts,
    "generate": label.generate_dataset,
    "label": label.label_dataset,
    "resume": optimize.resume_run,
    "review": review.review_run,
    "apply": apply.apply_run,
    "report": report.rebuild_report,
    "runs": runs.list_runs,
    "init": init.create_task_file,
    "skill": skill.print_skill,
}
