"""With --json, any failure prints one JSON error object on standard output."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any

import typer
from typer.core import TyperGroup

from strop.base.errors import BudgetExceededError, StropError, UserCodeError

# The first matching class gives an error's `type`. Any other exception is "internal".
_ERROR_TYPES = {
    typer.TyperException: "usage",
    KeyboardInterrupt: "interrupted",
    UserCodeError: "user_code",
    BudgetExceededError: "budget",
    StropError: "strop",
    OSError: "os",
}


class CommandFailure(typer.Exit):
    """Exits after `error` has been shown. `run` is the directory to resume, if there is one."""

    def __init__(self, error: BaseException, run: str | None) -> None:
        super().__init__(130 if isinstance(error, KeyboardInterrupt) else 2)
        self.error, self.run = error, run


class JsonErrorGroup(TyperGroup):
    """Reads --json from the raw arguments, because a usage error leaves them unparsed."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        ctx.meta["as_json"] = "--json" in args
        with _print_json_errors(ctx.meta["as_json"]):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: Any) -> Any:
        with _print_json_errors(ctx.meta["as_json"]):
            return super().invoke(ctx)


@contextlib.contextmanager
def _print_json_errors(as_json: bool) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        if as_json and isinstance(error, CommandFailure):
            typer.echo(_serialize_error(error.error, error.run))
        elif as_json and not isinstance(error, typer.Exit):
            typer.echo(_serialize_error(error, None))
        raise


def _serialize_error(error: BaseException, run: str | None) -> str:
    matches = (name for kind, name in _ERROR_TYPES.items() if isinstance(error, kind))
    error_type, message = next(matches, "internal"), str(error)
    if isinstance(error, typer.TyperException):
        message = error.format_message()
    elif error_type == "interrupted":
        message = "Interrupted by the user."
    elif error_type == "internal":
        message = f"{type(error).__name__}: {error}"
    return json.dumps({"error": {"type": error_type, "message": message, "run": run}})
