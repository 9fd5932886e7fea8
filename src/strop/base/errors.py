"""Strop's exception types."""

import difflib
import importlib
from collections.abc import Iterable
from types import ModuleType


class StropError(Exception):
    """A problem that the user can fix. The message names the cause."""


class UserCodeError(StropError):
    """The user's own function raised. Its exception is the `__cause__`."""


class UnrecoverableError(StropError):
    """The run cannot be resumed, because its cached responses would cause the same error."""


class BudgetExceededError(StropError):
    """The next call would exceed the budget."""


class UnaffordableCallError(BudgetExceededError):
    """This call's maximum cost would exceed the budget, though a smaller call might not."""


def build_unknown_name_error(kind: str, name: str, valid_names: Iterable[str]) -> StropError:
    """Returns an error for the unknown `name` of a `kind`, with the closest of `valid_names`."""
    names = list(valid_names)
    close_matches = difflib.get_close_matches(name, names, n=1)
    hint = f" Did you mean {close_matches[0]!r}?" if close_matches else ""
    return StropError(f"Unknown {kind} {name!r}.{hint} Choose from: {', '.join(names)}.")


def import_extra(module: str, extra: str) -> ModuleType:
    """Returns the imported `module`. Raises `StropError` if its `extra` is not installed."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise StropError(
            f"This needs {error.name}, from the extra {extra!r}: "
            f"run pip install '.[{extra}]' in Strop's source directory."
        ) from error
