"""POSTs each row to a service that is started once for many rows.

A process has one token, so it serves one row at a time: that attributes its calls to the rollout.
Concurrency comes from further instances.
"""

import asyncio
import contextlib
import functools
import os
import time
from collections.abc import Sequence, Set
from dataclasses import dataclass, field, replace
from typing import override

from strop.applications.execution import OVERSIZED_OUTPUT_ERROR, Execution, ExecutionRequest, Runner
from strop.applications.process import run_process_until_stopped
from strop.applications.service import Service, ServiceResponse, ServiceStartError, start_service
from strop.applications.workspace import WorkspaceLayout
from strop.base.text import compute_hash
from strop.proxy.backend import RecordedCall
from strop.proxy.server import ProcessToken
from strop.proxy.session import CallLimitError

# A row waits this multiple of the start-up time for a busy instance before another is started.
STARTUP_WAIT_FACTOR = 2
MIN_CAPACITY = 4  # instances, so that alternating candidates do not evict each other
_EXIT_TIMEOUT_SECONDS = 1  # for a crashed service to finish writing its standard error


@dataclass(eq=False)
class _Instance:
    key: str  # identifies its files and its role
    resources: contextlib.AsyncExitStack = field(default_factory=contextlib.AsyncExitStack)
    is_busy: bool = True
    is_started: bool = False
    startup_calls: Sequence[RecordedCall] = ()
    startup_marker_indexes: Set[int] = frozenset()
    service: Service = field(init=False)
    token: ProcessToken = field(init=False)
    layout: WorkspaceLayout = field(init=False)


@dataclass
class ServiceRunner(Runner):
    """At most `concurrency` jobs may be in progress."""

    command: str
    url: str
    concurrency: int
    _instances: list[_Instance] = field(default_factory=list)  # least recently used first
    _has_changed: asyncio.Event = field(default_factory=asyncio.Event)
    _startup_seconds: float = 0

    @override
    async def execute_request(self, job: ExecutionRequest) -> Execution:
        instance = await self._reserve_instance(
            compute_hash([job.replacements, job.rollout.role.name])
        )
        is_reusable = False
        try:
            if not instance.is_started and (error := await self._start_instance(instance, job)):
                return Execution(error=error, startup_calls=instance.startup_calls)
            execution, is_responsive = await self._send_row(instance, job)
            is_reusable = is_responsive and not self.check_command  # a check needs a fresh copy
            return execution
        finally:
            self._instances.remove(instance)
            self._has_changed.set()
            if is_reusable:
                instance.is_busy = False
                self._instances.append(instance)
            else:
                await instance.resources.aclose()

    @override
    async def aclose(self) -> None:
        while self._instances:
            await self._instances.pop().resources.aclose()

    async def _reserve_instance(self, key: str) -> _Instance:
        """Returns an idle instance for `key`, or a new one that is yet to be started."""
        arrival_time = time.monotonic()
        while instances := [instance for instance in self._instances if instance.key == key]:
            if idle := next((instance for instance in instances if not instance.is_busy), None):
                idle.is_busy = True
                return idle
            deadline = arrival_time + STARTUP_WAIT_FACTOR * self._startup_seconds
            is_starting = not all(instance.is_started for instance in instances)
            if not is_starting and time.monotonic() >= deadline:
                break
            self._has_changed.clear()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(None if is_starting else deadline - time.monotonic()):
                    await self._has_changed.wait()
        self._instances.append(_Instance(key))
        return self._instances[-1]

    async def _start_instance(self, instance: _Instance, job: ExecutionRequest) -> str:
        """Returns why the service did not start, or an empty string."""
        if len(self._instances) > max(MIN_CAPACITY, self.concurrency):
            evicted = next(other for other in self._instances if not other.is_busy)
            self._instances.remove(evicted)
            await evicted.resources.aclose()
        start_time, resources = time.monotonic(), instance.resources
        workspace = await resources.enter_async_context(
            self.workspaces.acquire_workspace(job.replacements)
        )
        instance.layout = layout = workspace.layout
        instance.token = resources.enter_context(self.proxy.issue_token(job.rollout.student))
        startup = replace(job.rollout, rollout_id=instance.key, sample_index=0)
        error = ""
        try:
            async with instance.token.open_session(startup) as session:
                service = start_service(
                    self.command,
                    self.url,
                    directory=layout.path,
                    environment=layout.build_environment(os.environ) | session.environment,
                    wait_for_stop_signal=functools.partial(
                        session.wait_for_stop_signal, self.timeout_seconds
                    ),
                )
                instance.service = await resources.enter_async_context(service)
        except (ServiceStartError, CallLimitError) as startup_error:
            error = layout.relativize_paths(str(startup_error))
        instance.startup_calls = session.calls
        instance.startup_marker_indexes = session.marker_indexes
        instance.is_started, self._startup_seconds = True, time.monotonic() - start_time
        self._has_changed.set()
        return error

    async def _send_row(self, instance: _Instance, job: ExecutionRequest) -> tuple[Execution, bool]:
        """Returns the result of `job`, and whether the service responded and is still running."""
        execution, is_responsive, process = Execution(), False, instance.service.process
        process.stderr.clear()
        try:
            async with instance.token.open_session(job.rollout) as session:
                wait_for_stop_signal = functools.partial(
                    session.wait_for_stop_signal, self.timeout_seconds
                )
                response = await run_process_until_stopped(
                    instance.service.post_row(job.row), wait_for_stop_signal
                )
                if response and not response.status:
                    with contextlib.suppress(TimeoutError):
                        await asyncio.wait_for(process.drained.wait(), _EXIT_TIMEOUT_SECONDS)
                error = self._describe_response_failure(response)
                # After a success it is an access log, whose timestamps would defeat the cache.
                stderr = process.stderr.get_text() if error else ""
                execution = Execution(
                    response.body if response else "",
                    error,
                    instance.layout.relativize_paths(stderr),
                )
                execution = await self._run_check(job, execution, instance.layout, instance.token)
            is_responsive = bool(response and response.status) and not process.exited.is_set()
        except CallLimitError as limit_error:
            execution = replace(execution, error=str(limit_error))
        return replace(
            execution,
            calls=session.calls,
            startup_calls=instance.startup_calls,
            marker_indexes=session.marker_indexes | instance.startup_marker_indexes,
        ), is_responsive

    def _describe_response_failure(self, response: ServiceResponse | None) -> str:
        if not response:
            return f"The service timed out after {self.timeout_seconds:g} seconds."
        if not response.status:
            return "The service closed the connection without a response."
        if not 200 <= response.status < 300:
            return f"The service responded with HTTP {response.status}."
        return OVERSIZED_OUTPUT_ERROR if response.is_body_truncated else ""
