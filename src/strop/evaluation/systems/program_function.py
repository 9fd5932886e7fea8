"""Calls the user's `program(row, run)`, in this process or on an executor."""

import asyncio
import contextvars
import inspect
import json
import traceback
from collections.abc import Callable, Collection
from concurrent.futures import Executor
from dataclasses import dataclass, field
from typing import Any, Self

from strop.base import limits
from strop.base.concurrency import call_blocking_function, is_async, wrap_user_error
from strop.base.errors import StropError, UserCodeError
from strop.base.text import to_text
from strop.candidates.prompt import Prompt
from strop.datasets.examples import Example
from strop.datasets.table import Row
from strop.evaluation.systems.base import SystemEnvironment
from strop.evaluation.systems.program_run import (
    ProgramRun,
    RequestSender,
    Suspended,
    compute_request_key,
)
from strop.evaluation.systems.prompt_lock import PromptLock
from strop.metrics.response_errors import is_environment_error

_WorkerResult = tuple[Any, ProgramRun, Exception | None]  # the output, the state, the exception


@dataclass(frozen=True)
class ProgramFunction:
    """The user's function. Hold `lock` while it runs, since it may use globals."""

    function: Callable[..., Any]
    hidden_columns: Collection[str]
    thread_pool: Executor
    executor: Executor | None
    lock: PromptLock = field(default_factory=PromptLock)

    @classmethod
    def from_reference(cls, reference: Any, environment: SystemEnvironment) -> Self:
        """Returns the function at `reference`, to be run in `environment`.

        Raises `StropError` if `reference` is neither a function nor the `file.py:name` of one.
        """
        function = environment.load_function(reference, "program")
        return cls(
            function, environment.hidden_columns, environment.thread_pool, environment.executor
        )

    async def call_function(
        self, candidate: Prompt, example: Example, send_request: RequestSender
    ) -> tuple[str, ProgramRun, UserCodeError | None]:
        """Calls the function with `candidate` on `example`. `send_request` serves `run.call`.

        Returns its output, its `ProgramRun`, and the exception that it raised, if any. Raises
        `StropError` if the executor fails.
        """
        cells = {name: v for name, v in example.row.items() if name not in self.hidden_columns}
        # A deep copy, so that a program that mutates its row cannot affect the next rollout.
        run = ProgramRun(candidate, Row(json.loads(json.dumps(cells))), is_async(self.function))
        try:
            with wrap_user_error(f"The program, on row {example.number},"):
                if self.executor:
                    output, run, error = await self._run_on_executor(
                        self.executor, run, send_request
                    )
                    if error:
                        raise error
                else:
                    output = await self._run_in_process(run, send_request)
                return str(to_text(output)), run, None
        except UserCodeError as user_error:
            return "", run, user_error

    async def _run_in_process(self, run: ProgramRun, send_request: RequestSender) -> Any:
        if run._is_async:
            run._send_request = send_request
            return await self.function(run._row, run)
        loop = asyncio.get_running_loop()
        run._send_request = lambda request: asyncio.run_coroutine_threadsafe(
            send_request(request), loop
        ).result()
        context = contextvars.copy_context()
        output = await self._submit_call(
            self.thread_pool, context.run, self.function, run._row, run
        )
        return await output if inspect.isawaitable(output) else output

    async def _run_on_executor(
        self, executor: Executor, run: ProgramRun, send_request: RequestSender
    ) -> _WorkerResult:
        """Sends requests from this process, which holds the budget, the store and the API keys."""
        for _ in range(limits.MAX_STEPS_PER_ROLLOUT + 1):
            try:
                output, run, program_error = await self._submit_call(
                    executor, _run_coroutine_until_suspended, self.function, run
                )
            except Exception as error:  # the executor or the program's environment failed
                raise StropError(
                    f"The program, on the executor, raised {type(error).__name__}: {error}"
                ) from error
            if not (request := run._pending_request):
                return output, run, program_error
            run._responses[compute_request_key(request)] = await send_request(request)
        raise StropError("The program's requests change each time it restarts on the executor.")

    async def _submit_call(
        self, executor: Executor, function: Callable[..., Any], *args: Any
    ) -> Any:
        future = executor.submit(function, *args)
        self.lock.retain_lock_until_done(future)
        return await asyncio.wrap_future(future)


def _run_coroutine_until_suspended(function: Callable[..., Any], run: ProgramRun) -> _WorkerResult:
    """On a worker: restarts `function`, and stops it at the first request with no response."""
    run._pending_request, run.steps, run.usage = None, [], []
    try:
        return call_blocking_function(function, Row(run._row), run), run, None
    except (Suspended, BaseExceptionGroup, Exception) as error:
        if run._pending_request:
            return None, run, None
        if not isinstance(error, Exception) or is_environment_error(error):
            raise
        # Returned, so that the steps and the usage are returned too. Pickling drops the traceback.
        error.add_note("".join(traceback.format_tb(error.__traceback__)))
        return None, run, error
