"""A plain function from messages to text, as a model."""

import functools
import inspect
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from strop.base.concurrency import call_function, wrap_user_error
from strop.base.errors import StropError
from strop.models.model import Provider, Request, Response


class FunctionProvider(Provider):
    identity: str | None = None  # it is never cached, since its code can change

    def __init__(self, function: Callable[..., Any], thread_count: int) -> None:
        self._function = function
        self._pool = ThreadPoolExecutor(thread_count)

    async def complete_request(self, request: Request) -> Response:
        """Returns the function's output for `request`. Raises `StropError` if it fails."""
        function, tools = self._function, request.params.get("tools")
        if tools and "tools" in inspect.signature(function).parameters:
            function = functools.partial(function, tools=tools)
        with wrap_user_error("The model function"):
            result = await call_function(function, request.messages, pool=self._pool)
        if not isinstance(result, str | None):
            raise StropError(f"A model function must return str, got {type(result).__name__}.")
        return Response(result or "")

    async def close(self) -> None:
        self._pool.shutdown(wait=False, cancel_futures=True)
