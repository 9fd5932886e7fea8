"""One execution of an application on a row, and what its command and its service share."""

import asyncio
import functools
import os
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence, Set
from concurrent.futures import Executor
from dataclasses import dataclass, replace
from typing import Any

from strop.applications.process import CommandResult, run_command
from strop.applications.worker import run_command_on_worker
from strop.applications.workspace import WorkspaceLayout
from strop.applications.workspace_pool import WorkspacePool
from strop.base import limits
from strop.base.concurrency import call_on_executor
from strop.base.errors import StropError
from strop.proxy.backend import RecordedCall, RolloutContext
from strop.proxy.server import ProcessToken, RecordingProxy

OUTPUT_FILE_VARIABLE = "STROP_OUTPUT_FILE"
OVERSIZED_OUTPUT_ERROR = f"The output is over {limits.MAX_RESPONSE_CHARS:,} bytes."


@dataclass(frozen=True)
class ExecutionRequest:
    """What to execute."""

    rollout: RolloutContext
    replacements: Mapping[str, str]  # each file's text, by its path relative to the checkout
    row: Mapping[str, Any]  # without the references
    full_row: Mapping[str, Any]  # with them, for the check


@dataclass(frozen=True)
class Execution:
    """The result of a job."""

    output: str = ""
    error: str = ""  # the cause of a crash or a timeout; empty after a success
    stderr: str = ""
    check_score: tuple[float, str] | None = None  # the value and the feedback
    calls: Sequence[RecordedCall] = ()
    startup_calls: Sequence[RecordedCall] = ()  # those of a service, before its first request
    marker_indexes: Set[int] = frozenset()


@dataclass
class Runner(ABC):
    """Executes jobs in `workspaces`, with their model calls routed through `proxy`."""

    workspaces: WorkspacePool
    proxy: RecordingProxy
    timeout_seconds: float
    check_command: str | None
    executor: Executor | None

    @abstractmethod
    async def execute_request(self, job: ExecutionRequest) -> Execution:
        """Returns the result of `job`, including a crash or a timeout.

        Raises `BudgetExceededError`, or `StropError` if a provider or the executor fails.
        """

    async def aclose(self) -> None:  # noqa: B027
        """Stops the processes that outlive a job."""

    async def _run_command(
        self,
        command: str,
        row: Mapping[str, Any],
        layout: WorkspaceLayout,
        token: ProcessToken,
        **variables: str,
    ) -> CommandResult:
        """Runs `command` within the session that is open on `token`."""
        variables |= token.environment
        if not self.executor:
            assert token.session
            return await run_command(
                command,
                row,
                directory=layout.path,
                environment=layout.build_environment(os.environ) | variables,
                wait_for_stop_signal=functools.partial(
                    token.session.wait_for_stop_signal, self.timeout_seconds
                ),
            )
        stop_url = self.proxy.build_stop_url(token, self.timeout_seconds)
        try:
            result: CommandResult = await call_on_executor(
                self.executor, run_command_on_worker, command, row, layout, variables, stop_url
            )
        except StropError:
            raise
        except Exception as error:
            raise StropError(f"The executor raised {type(error).__name__}: {error}") from error
        return result

    async def _run_check(
        self,
        job: ExecutionRequest,
        execution: Execution,
        layout: WorkspaceLayout,
        token: ProcessToken,
    ) -> Execution:
        """Returns `execution` with the check's score, if there is a check and no error."""
        if not self.check_command or execution.error:
            return execution
        output_file = layout.path.with_suffix(".output")
        await asyncio.to_thread(output_file.write_text, execution.output, encoding="utf-8")
        variables = {OUTPUT_FILE_VARIABLE: str(output_file)}
        result = await self._run_command(
            self.check_command, job.full_row, layout, token, **variables
        )
        texts = (self._describe_failure("check", result), result.stdout, result.stderr)
        feedback = layout.relativize_paths("\n".join(filter(None, map(str.strip, texts))))
        return replace(execution, check_score=(float(result.exit_code == 0), feedback))

    def _describe_failure(self, name: str, result: CommandResult) -> str:
        """Returns why the process `name` failed, or an empty string."""
        if result.is_stopped:
            return f"The {name} timed out after {self.timeout_seconds:g} seconds."
        return f"The {name} exited with code {result.exit_code}." if result.exit_code else ""
