"""The user's application with everything that runs it: its copies, the proxy and the runner."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator
from concurrent.futures import Executor
from dataclasses import dataclass
from pathlib import Path

from strop.applications.command_runner import CommandRunner
from strop.applications.execution import Execution, ExecutionRequest, Runner
from strop.applications.service_runner import ServiceRunner
from strop.applications.workspace_pool import open_workspace_pool
from strop.base.options import Options
from strop.models.factory import ModelFactory, get_cache_directory
from strop.models.model import TIMEOUT_SECONDS
from strop.proxy.backend import MeteredBackend
from strop.proxy.server import RecordingProxy

# Each rollout in progress is a process and a copy, so the default follows the machine's size.
ROLLOUTS_PER_CPU, MIN_DEFAULT_CONCURRENCY, MAX_DEFAULT_CONCURRENCY = 2, 8, 32


@dataclass(frozen=True)
class Application:
    directory: Path  # the checkout, resolved
    backend: MeteredBackend
    _runner: Runner
    _slots: asyncio.Semaphore

    async def execute_request(self, job: ExecutionRequest) -> Execution:
        """Returns the result of `job`, which starts when a slot is free.

        Raises `BudgetExceededError`, or `StropError` if a provider or the executor fails.
        """
        async with self._slots:
            return await self._runner.execute_request(job)


@contextlib.asynccontextmanager
async def open_application(
    options: Options, factory: ModelFactory, executor: Executor | None = None
) -> AsyncIterator[Application]:
    """Yields the application of `options`, and deletes its copies on exit.

    `factory` creates its model clients, and its commands run on `executor` if there is one.
    Raises `StropError` if an upstream is invalid, or the directory cannot be copied.
    """
    directory = Path(options.directory or ".")
    excluded_paths = [*map(Path, options.exclude), get_cache_directory()]
    concurrency = options.concurrency or _get_default_concurrency()
    async with contextlib.AsyncExitStack() as stack:
        backend = await stack.enter_async_context(MeteredBackend(factory))
        proxy = await stack.enter_async_context(RecordingProxy(backend))
        factory.events.emit_step("Copying the application")
        pool = open_workspace_pool(directory, excluded_paths=excluded_paths)
        workspaces = await asyncio.to_thread(stack.enter_context, pool)
        shared = workspaces, proxy, options.timeout or TIMEOUT_SECONDS, options.check, executor
        runner = (
            ServiceRunner(*shared, options.serve, options.url or "", concurrency)
            if options.serve
            else CommandRunner(*shared, options.command or "")
        )
        stack.push_async_callback(runner.aclose)
        yield Application(directory, backend, runner, asyncio.Semaphore(concurrency))


def _get_default_concurrency() -> int:
    concurrency = ROLLOUTS_PER_CPU * (os.process_cpu_count() or 1)
    return min(MAX_DEFAULT_CONCURRENCY, max(MIN_DEFAULT_CONCURRENCY, concurrency))
