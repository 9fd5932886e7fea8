"""Checks stored JSON against its schema."""

import functools
from pathlib import Path
from typing import Any, cast

lazy import pydantic

from strop.base.errors import StropError


def validate_stored_record[T](schema: type[T], value: object, path: Path) -> T:
    """Returns `value` unchanged. Raises `StropError`, naming `path`, if it violates `schema`."""
    try:
        _build_adapter(cast(Any, schema)).validate_python(value)
    except pydantic.ValidationError as error:
        problem = error.errors()[0]
        key_path = ".".join(map(str, problem["loc"]))
        raise StropError(f"{path} is damaged: {key_path}: {problem['msg']}.") from None
    return cast(T, value)


@functools.cache
def _build_adapter(schema: Any) -> pydantic.TypeAdapter[Any]:
    return pydantic.TypeAdapter(schema)
