"""Validates and completes the options of an application: `--command`, `--serve` and `--check`."""

import os
from dataclasses import replace
from pathlib import Path

from strop.base.errors import StropError
from strop.base.options import Options
from strop.metrics.custom import SELF_SCORED
lazy from strop.applications.service import parse_service_host

_DEPENDENT_OPTIONS = ("url", "check", "directory", "exclude")
_REQUEST_OPTIONS = ("program", "max_tokens", "student_params", "current_params", "user_prompt_file")
_STUDENT_SERVER_OPTIONS = ("student_base_url", "student_key_env", "student_headers")
_TARGET_FILE_OPTIONS = ("data", "val", "test", "out", "report", "rows")  # these contain targets


def resolve_application_options(options: Options) -> Options:
    """Returns `options` with an application's directory, exclusions and metric filled in.

    Raises `StropError` if its options conflict, or one is given without an application.
    """
    if not (options.command or options.serve):
        _reject_options(options, _DEPENDENT_OPTIONS, "needs --command or --serve")
        return options
    _check_combination(options)
    directory = Path(options.directory or ".").resolve()
    if not directory.is_dir():
        raise StropError(f"directory must be an existing directory, got {options.directory!r}.")
    values = (getattr(options, name) for name in _TARGET_FILE_OPTIONS)
    paths = [*options.exclude, *(v for v in values if isinstance(v, str | os.PathLike))]
    return replace(
        options,
        directory=str(directory),
        exclude=list(dict.fromkeys(str(Path(path).resolve()) for path in paths)),
        metric=SELF_SCORED.name if options.check else options.metric,
    )


def _check_combination(options: Options) -> None:
    if options.command and options.serve:
        raise StropError("Give --command or --serve, and not both.")
    if bool(options.serve) != bool(options.url):
        raise StropError("--serve and --url go together: each needs the other.")
    if options.url:
        parse_service_host(options.url)
    if bool(options.check) != (options.metric == SELF_SCORED.name) and options.metric:
        raise StropError(
            f"Got metric={options.metric!r} and check={options.check!r}. "
            f"--check is the metric {SELF_SCORED.name!r}: give either --check or another --metric."
        )
    _reject_options(
        options, _REQUEST_OPTIONS, "does not apply to an application, which builds its own requests"
    )
    if not options.student:
        _reject_options(
            options,
            _STUDENT_SERVER_OPTIONS,
            "needs --student. Without one, calls go to the server in the application's "
            "environment, such as OPENAI_BASE_URL",
        )


def _reject_options(options: Options, names: tuple[str, ...], reason: str) -> None:
    for name in names:
        if getattr(options, name):
            raise StropError(f"--{name.replace('_', '-')} {reason}.")
