"""`hf/…` models: gathers concurrent requests into batches for the engine."""

import asyncio
import functools
import importlib.util
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from strop.base.errors import StropError, build_unknown_name_error, import_extra
from strop.models.model import Provider, Request, Response
lazy from strop.models.providers.local_engine import GenerationRequest

_SUPPORTED_PARAMS = ("temperature", "max_tokens", "seed", "response_format", "dtype")


@functools.lru_cache(maxsize=2)  # a student and a teacher
def _load_engine(name: str, dtype: str | None) -> Any:
    return import_extra("strop.models.providers.local_engine", "local").Engine(name, dtype)


class LocalProvider(Provider):
    max_concurrency = 64  # a batch is always slow, so the concurrency starts at its maximum

    def __init__(self, name: str, params: Mapping[str, Any]) -> None:
        for module in ("torch", "transformers", "llguidance"):
            if not importlib.util.find_spec(module):  # importing takes seconds, so only find it
                import_extra(module, "local")
        for param in params.keys() - set(_SUPPORTED_PARAMS):
            raise build_unknown_name_error("parameter for an hf model", param, _SUPPORTED_PARAMS)
        # A directory's weights can be retrained under the same name.
        modified_time = max(
            (file.stat().st_mtime for file in Path(name).glob("*.safetensors")), default=""
        )
        self.identity: str | None = f"hf {name} {modified_time}"
        self._name, self._dtype = name, params.get("dtype")
        self._pending: list[tuple[Request, asyncio.Future[Response]]] = []
        self._worker: asyncio.Task[None] | None = None

    async def complete_request(self, request: Request) -> Response:
        """Returns the response to `request`. Raises `StropError` if it has tools."""
        if "tools" in request.params:
            raise StropError("An hf/ model takes no tools. Serve it with a server such as vLLM.")
        future: asyncio.Future[Response] = asyncio.get_running_loop().create_future()
        self._pending.append((request, future))
        if not self._worker or self._worker.done():
            self._worker = asyncio.create_task(self._drain_pending_requests())
        response = await future
        is_capped = response.finish == "length" and "max_tokens" not in request.params
        return replace(response, finish="capped") if is_capped else response

    async def close(self) -> None:
        if self._worker:
            await self._worker

    async def _drain_pending_requests(self) -> None:
        while self._pending:
            await asyncio.sleep(0.01)  # let the last batch's callers send their next requests
            batch, self._pending = self._pending, []
            try:
                await asyncio.to_thread(self._run_batch, batch, asyncio.get_running_loop())
            except Exception as error:
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)

    def _run_batch(
        self, batch: list[tuple[Request, asyncio.Future[Response]]], loop: asyncio.AbstractEventLoop
    ) -> None:
        engine = _load_engine(self._name, self._dtype)

        def deliver_response(future: asyncio.Future[Response], response: Response) -> None:
            loop.call_soon_threadsafe(
                lambda: None if future.done() else future.set_result(response)
            )

        engine.generate_responses(
            [
                GenerationRequest(
                    request, functools.partial(deliver_response, future), future.cancelled
                )
                for request, future in batch
            ]
        )
