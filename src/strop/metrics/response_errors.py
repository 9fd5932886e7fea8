"""Distinguishes an exception that one model response caused from one that must stop the run."""

from strop.base.errors import UserCodeError

# Parsers raise these on malformed text. JSON's and pydantic's errors are ValueErrors.
_PARSE_ERRORS = (
    ValueError,
    LookupError,
    TypeError,
    AttributeError,
    AssertionError,
    OverflowError,
    RecursionError,
    SyntaxError,
)


class ResponseError(UserCodeError):
    """The user's code raised on one model response. That row is wrong, and the run continues."""


def is_parse_error(error: BaseException | None) -> bool:
    """Whether `error` is of a type that a parser raises, and no environment error caused it."""
    return isinstance(error, _PARSE_ERRORS) and not is_environment_error(error)


def is_environment_error(error: BaseException | None) -> bool:
    """Whether `error` or one of its causes comes from I/O, an HTTP client or the installation."""
    seen_ids = set()
    while error is not None and id(error) not in seen_ids:
        is_http_error = hasattr(error, "status_code") or hasattr(error, "response")
        if is_http_error or isinstance(error, OSError | ImportError | MemoryError):
            return True
        seen_ids.add(id(error))
        error = error.__cause__ or error.__context__
    return False
