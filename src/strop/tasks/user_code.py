"""Loads a function from the user's `file.py:name`."""

import importlib.util
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

from strop.base.concurrency import wrap_user_error
from strop.base.errors import StropError
from strop.base.text import compute_hash
from strop.tasks.options_loader import is_code_reference


def load_function(reference: Any, option_name: str) -> Callable[..., Any]:
    """Returns `reference` if it is callable, or else the function at its `file.py:name`.

    Raises `StropError`, which names `option_name`, if there is no such function, and
    `UserCodeError` if importing its file raises.
    """
    if callable(reference):
        return reference  # type: ignore[no-any-return]
    if not is_code_reference(reference):
        raise StropError(
            f"The {option_name} must be a function or file.py:function, got {reference!r}."
        )
    file, _, function_name = reference.rpartition(":")
    function = getattr(_import_file(Path(file).resolve()), function_name, None)
    if not callable(function):
        raise StropError(f"{file} has no function named {function_name!r}.")
    return function  # type: ignore[no-any-return]


def _import_file(path: Path) -> ModuleType:
    if not path.is_file():
        raise StropError(f"There is no file {path}.")
    # The file's stem is preferred as the module name, so that a worker process can import it too.
    for module_name in (path.stem, f"{path.stem}_{compute_hash(str(path))[:8]}"):
        if module_name not in sys.modules:
            break
        if getattr(sys.modules[module_name], "__file__", None) == str(path):
            return sys.modules[module_name]
    spec: Any = importlib.util.spec_from_file_location(module_name, path)
    sys.path.append(str(path.parent))  # for its sibling modules
    sys.modules[module_name] = module = importlib.util.module_from_spec(spec)
    try:
        with wrap_user_error(f"Loading {path.name}"):
            spec.loader.exec_module(module)
    except BaseException:
        del sys.modules[module_name]
        raise
    return module
