"""The Python interface. Each function takes the options of its command as keywords."""

import asyncio
import functools
import inspect
import os
import warnings
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from strop.base.concurrency import BlockingRunner
from strop.base.events import Event, EventEmitter, Listener
from strop.base.options import FilePath, KeywordOptions, Options
from strop.tasks.options_loader import load_options, split_options_by_student
from strop.workflows.outputs.paths import check_output_paths
from strop.workflows.outputs.result import Record, Result
lazy from strop.planning.plan import describe_plan, estimate_initial_cost
lazy from strop.reporting import pages
lazy from strop.reporting.run_history import RunHistory
lazy from strop.storage.run_directory import RunDirectory
lazy from strop.workflows.apply import apply_run
lazy from strop.workflows.compare import compare_arms
lazy from strop.workflows.diagnose import diagnose_prompt
lazy from strop.workflows.evaluate import evaluate_prompt
lazy from strop.workflows.init import create_task_file
lazy from strop.workflows.labeling.generate import generate_dataset
lazy from strop.workflows.labeling.label import label_dataset
lazy from strop.workflows.memory.run_list import list_runs
lazy from strop.workflows.optimize import load_split_task, resume_run, start_run
lazy from strop.workflows.review.command import Reviewer, review_run


@dataclass(frozen=True)
class _CompareParameters(KeywordOptions):
    first: Any
    second: Any
    data: Any = None


@dataclass(frozen=True)
class _GenerateParameters(KeywordOptions):
    prompt: Any = None


@dataclass(frozen=True)
class _ResumeParameters(KeywordOptions):
    run: FilePath
    trust: bool = field(default=False, kw_only=True)


@dataclass(frozen=True)
class _InitParameters(KeywordOptions):
    data: FilePath


def _declare_parameters[**P, T](
    fields: Callable[P, object],
) -> Callable[[Callable[..., T]], Callable[P, T]]:
    """Declares a dataclass's fields as a function's parameters, for editors, mypy and `help`."""

    def set_signature(function: Callable[..., T]) -> Callable[P, T]:
        parameters = list(inspect.signature(fields).parameters.values())
        vars(function)["__signature__"] = inspect.signature(function).replace(parameters=parameters)
        return function

    return set_signature


@_declare_parameters(Options)
async def aoptimize(prompt: Any = None, data: Any = None, **options: Any) -> Result:
    """Search for a better `prompt` on `data`, test it on held-out rows, and return the `Result`.

    Raises `StropError` for invalid input, or if the run fails.
    """
    loaded_options = _load_arguments(prompt, data, options)
    return await _await_run_and_write_report(
        start_run(loaded_options), EventEmitter(loaded_options.on_event)
    )


@_declare_parameters(_ResumeParameters)
async def aresume(run: str | Path, *, trust: bool = False, **options: Any) -> Result:
    """Resume the directory `run`, or give a finished run a larger `budget`. Returns the `Result`.

    `trust` allows a run that was made elsewhere. Raises `StropError` if it cannot be resumed.
    """
    overrides = {name: value for name, value in options.items() if value is not None}
    overrides.setdefault("on_event", _forward_warning)
    return await _await_run_and_write_report(
        resume_run(RunDirectory(run), overrides, trust), EventEmitter(overrides["on_event"])
    )


async def _await_run_and_write_report(
    pending_result: Awaitable[Result], events: EventEmitter
) -> Result:
    try:
        result = await pending_result
        write_report(result.run)
    except BaseException as error:
        events.emit({"kind": "end", "run": "", "error": str(error) or type(error).__name__})
        raise
    events.emit({"kind": "end", "run": str(result.run), "error": None})
    return result


@_declare_parameters(Options)
async def aevaluate(prompt: Any = None, data: Any = None, **options: Any) -> Record:
    """Score `prompt` on every row of `data`. Returns `score`, `n`, `ci`, `usage` and `rows`.

    With `fail_under`, `passed` is whether the score is at least as good as that.
    Raises `StropError` for invalid input, or if a model call fails.
    """
    return await evaluate_prompt(_load_arguments(prompt, data, options))


@_declare_parameters(Options)
async def adiagnose(prompt: Any = None, data: Any = None, **options: Any) -> Record:
    """Find where `prompt` fails on `data`. Returns `slices`, worst first, and `suspect_labels`.

    Raises `StropError` for invalid input, or if a model call fails.
    """
    loaded_options, history = _load_arguments(prompt, data, options), RunHistory()
    diagnosis, traces = await diagnose_prompt(_attach_history(history, loaded_options))
    if loaded_options.report:
        pages.write_diagnosis_report(Path(loaded_options.report), diagnosis, history, traces)
    return Record(Record.from_json(diagnosis))


@_declare_parameters(_CompareParameters)
async def acompare(first: Any, second: Any, data: Any = None, **options: Any) -> Record:
    """Run a paired test on `data` of the prompts `first` and `second`, of students, or of both.

    A `Path` is a prompt file. With one prompt, the data may come second. Returns `passed`, `test`
    and `table`. Raises `StropError` for invalid input, or if a model call fails.
    """
    second, data = (None, second) if data is None else (second, data)
    students = [
        _load_arguments(None, None, student_options, (first, second, data))
        for student_options in split_options_by_student({"data": data, **options})
    ]
    history = RunHistory()
    outcome, detail = await compare_arms(
        [_attach_history(history, student_options) for student_options in students],
        [prompt for prompt in (first, second) if prompt is not None],
    )
    if students[0].report:
        pages.write_comparison_report(Path(students[0].report), outcome, history, **detail)
    return Record(Record.from_json(outcome))


@_declare_parameters(Options)
async def alabel(prompt: Any = None, data: Any = None, **options: Any) -> Record:
    """Have the teacher label the unlabelled rows of `data` for `prompt`, and write them to `out`.

    Returns `rows`, `labeled`, `disagreements`, `questions` and `usage`. Raises `StropError` for
    invalid input, or if a model call fails.
    """
    loaded_options = _load_arguments(prompt, data, options)
    check_output_paths(loaded_options, [data], ["out"])
    return await label_dataset(loaded_options)


@_declare_parameters(_GenerateParameters)
async def agenerate(prompt: Any = None, **options: Any) -> Record:
    """Have the teacher write and label `count` inputs for `prompt`, and write them to `out`.

    Returns `rows`, `dimensions`, `questions` and `usage`. Raises `StropError` for invalid input, or
    if a model call fails.
    """
    loaded_options = _load_arguments(prompt, [], options)
    check_output_paths(loaded_options, [], ["out"])
    return await generate_dataset(loaded_options)


@_declare_parameters(Options)
def plan(prompt: Any = None, data: Any = None, **options: Any) -> Record:
    """Return the plan and the estimated cost of optimizing `prompt` on `data`. Calls no model.

    Raises `StropError` for invalid input.
    """
    loaded_options = _load_arguments(prompt, data, options)
    task = load_split_task(loaded_options, EventEmitter(loaded_options.on_event))
    return Record(Record.from_json(describe_plan(task, estimate_initial_cost(task))))


def apply(run: str | Path, *, trust: bool = False) -> Record:
    """Write the prompt of the directory `run` to its file. Returns `file`, `changed` and `patch`.

    `trust` allows a run that was made elsewhere. Raises `StropError` if the run is unfinished or
    untrusted, or the file has changed.
    """
    return Record(apply_run(RunDirectory(run), trust))


def review(
    run: str | Path,
    *,
    export: FilePath | None = None,
    import_: FilePath | None = None,
    reviewer: Reviewer | None = None,
    on_event: Listener | None = None,
) -> Record:
    """Have a person judge the differing outputs of the directory `run`, and replace its verdict.

    `export` writes the rows to a CSV file, `import_` reads its choices, and `reviewer` is called
    with each row. `on_event` receives warnings. Returns the fields of result.json, and `review`.
    Raises `StropError` if the run is unfinished, or a file or a choice is invalid.
    """
    outcome = review_run(
        RunDirectory(run),
        export_file=export,
        import_file=import_,
        reviewer=reviewer,
        warn=EventEmitter(on_event or _forward_warning).warn,
        write_report=write_report,
    )
    return Record(Record.from_json(outcome))


async def areview(
    run: str | Path,
    *,
    export: FilePath | None = None,
    import_: FilePath | None = None,
    reviewer: Reviewer | None = None,
    on_event: Listener | None = None,
) -> Record:
    """Call `review` in a thread. It has the same parameters, result and errors."""
    return await asyncio.to_thread(
        review, run, export=export, import_=import_, reviewer=reviewer, on_event=on_event
    )


def runs() -> list[Record]:
    """Return a summary of each run of this project, newest first, including damaged ones."""
    return list_runs()


async def aruns() -> list[Record]:
    """Return what `runs` returns, without blocking the event loop."""
    return await asyncio.to_thread(runs)


def skill() -> Record:
    """Return the `path` and the `text` of SKILL.md, which teaches a coding agent to use Strop."""
    path = Path(__file__).with_name("SKILL.md")
    return Record(path=str(path), text=path.read_text(encoding="utf-8"))


@_declare_parameters(_InitParameters)
async def ainit(data: FilePath, **options: Any) -> Record:
    """Write a task file for `data` at `out`, by default task.toml. Returns `task` and `prompts`.

    With `command` or `serve`, the application runs on a few rows, to find its prompts. Raises
    `StropError` if `out` exists, the data is invalid, or no prompt is found.
    """
    listener = options.get("on_event") or _forward_warning
    loaded_options = load_options({**options, "data": data, "on_event": listener})
    return Record(await create_task_file(loaded_options))


def write_report(run: str | Path) -> Path:
    """Write report.html and summary.md in `run`, finished or not, and return the report's path.

    Raises `StropError` if `run` is not a run directory.
    """
    return pages.write_run_report(RunDirectory(run))


def _load_arguments(
    prompt: Any, data: Any, arguments: dict[str, Any], other_inputs: Sequence[Any] = ()
) -> Options:
    if data is None and str(prompt).lower().endswith(".toml"):
        prompt, data = None, prompt
    key = "prompt_file" if isinstance(prompt, os.PathLike) else "prompt"
    options = load_options({key: prompt, "data": data, **arguments})
    check_output_paths(options, [data, *other_inputs])
    return replace(options, on_event=options.on_event or _forward_warning)


def _attach_history(history: RunHistory, options: Options) -> Options:
    """Returns `options` with `history` as a listener, for a command with no run directory."""
    return replace(options, on_event=EventEmitter(history.add_event, options.on_event).emit)


def _forward_warning(event: Event) -> None:
    """The default listener: issues a warning `event` through the `warnings` module."""
    if event["kind"] == "warning":
        warnings.warn(event["text"], stacklevel=2)


def _create_blocking_wrapper[**P, T](
    function: Callable[P, Coroutine[Any, Any, T]],
) -> Callable[P, T]:
    @functools.wraps(function, assigned=("__doc__", "__module__", "__annotations__"))
    def run_coroutine_blocking(*args: P.args, **kwargs: P.kwargs) -> T:
        runner = BlockingRunner()
        if callable(listener := kwargs.get("on_event")):
            kwargs["on_event"] = runner.bind_listener(listener)
        return runner.run(function(*args, **kwargs))

    run_coroutine_blocking.__name__ = run_coroutine_blocking.__qualname__ = function.__name__[1:]
    return run_coroutine_blocking


init = _create_blocking_wrapper(ainit)
optimize = _create_blocking_wrapper(aoptimize)
resume = _create_blocking_wrapper(aresume)
evaluate = _create_blocking_wrapper(aevaluate)
diagnose = _create_blocking_wrapper(adiagnose)
compare = _create_blocking_wrapper(acompare)
label = _create_blocking_wrapper(alabel)
generate = _create_blocking_wrapper(agenerate)
