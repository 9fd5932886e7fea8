"""Shell commands, each in a process group that ends with its caller."""

import asyncio
import contextlib
import json
import os
import signal
import subprocess
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from strop.base import limits

# Leads the process group. Its standard input closes when Strop exits, even on SIGKILL.
_WATCHDOG_SCRIPT = "trap '' HUP INT TERM TSTP TTIN TTOU; read _; kill -s KILL 0"
_DRAIN_TIMEOUT_SECONDS = 2  # a process that left the group can keep the pipes open

StopCondition = Callable[[], Awaitable[object]]  # returns when the work must be stopped


class OutputBuffer:
    """The first and last bytes of a stream, at most `max_bytes` in total."""

    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._content = bytearray()
        self.omitted_byte_count = 0

    def append(self, data: bytes) -> None:
        self._content += data
        if (excess := len(self._content) - self._max_bytes) > 0:
            middle = self._max_bytes // 2
            del self._content[middle : middle + excess]
            self.omitted_byte_count += excess

    def clear(self) -> None:
        self._content.clear()
        self.omitted_byte_count = 0

    def get_text(self) -> str:
        middle = self._max_bytes // 2
        marker = f"\n[{self.omitted_byte_count} bytes omitted]\n" if self.omitted_byte_count else ""
        content = self._content[:middle] + marker.encode() + self._content[middle:]
        return content.decode(errors="replace")


class RunningProcess(asyncio.SubprocessProtocol):
    """The output of a command so far, and its exit code once `exited` is set."""

    transport: asyncio.SubprocessTransport

    def __init__(self, max_output_bytes: int) -> None:
        self.stdout, self.stderr = OutputBuffer(max_output_bytes), OutputBuffer(max_output_bytes)
        self.exited, self.drained = asyncio.Event(), asyncio.Event()

    @property
    def exit_code(self) -> int | None:
        return self.transport.get_returncode()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        (self.stdout if fd == 1 else self.stderr).append(data)

    def process_exited(self) -> None:
        self.exited.set()

    def connection_lost(self, exc: Exception | None) -> None:
        self.drained.set()


@dataclass(frozen=True)
class CommandResult:
    exit_code: int | None  # None if it was stopped; negative for a signal
    stdout: str
    stderr: str
    is_stdout_truncated: bool

    @property
    def is_stopped(self) -> bool:
        return self.exit_code is None


async def run_process_until_stopped[T](
    work: Awaitable[T], wait_for_stop_signal: StopCondition
) -> T | None:
    """Returns the result of `work`, or cancels it and returns None after `wait_for_stop_signal`.

    Raises what the first of them to end raises.
    """
    work_task, stop_task = (
        asyncio.ensure_future(work),
        asyncio.ensure_future(wait_for_stop_signal()),
    )
    try:
        done, _ = await asyncio.wait([work_task, stop_task], return_when=asyncio.FIRST_COMPLETED)
    finally:
        work_task.cancel()
        stop_task.cancel()
        await asyncio.gather(work_task, stop_task, return_exceptions=True)
    if work_task in done:
        return work_task.result()
    stop_task.result()
    return None


async def run_command(
    command: str,
    input_value: object,
    *,
    directory: Path,
    environment: Mapping[str, str],
    wait_for_stop_signal: StopCondition,
    max_output_bytes: int = limits.MAX_RESPONSE_CHARS,
) -> CommandResult:
    """Runs the shell `command` in `directory`, with `input_value` as JSON on standard input.

    `environment` is the complete environment. Each output stream keeps `max_output_bytes`. A crash,
    or a stop by `wait_for_stop_signal`, is in the result. No process of the group survives.
    """
    stdin = f"{json.dumps(input_value)}\n".encode()
    async with start_process(command, directory, environment, stdin, max_output_bytes) as process:
        await run_process_until_stopped(process.exited.wait(), wait_for_stop_signal)
        exit_code = process.exit_code
    is_truncated = process.stdout.omitted_byte_count > 0
    return CommandResult(
        exit_code, process.stdout.get_text(), process.stderr.get_text(), is_truncated
    )


@contextlib.asynccontextmanager
async def start_process(
    command: str,
    directory: Path,
    environment: Mapping[str, str],
    stdin: bytes = b"",
    max_output_bytes: int = limits.MAX_RESPONSE_CHARS,
) -> AsyncIterator[RunningProcess]:
    """Yields the running shell `command`, and kills its process group on exit.

    It reads `stdin`. The other parameters are those of `run_command`.
    """
    process = RunningProcess(max_output_bytes)
    async with contextlib.AsyncExitStack() as cleanup:
        with _create_process_group() as group_id:
            process.transport, _ = await asyncio.get_running_loop().subprocess_shell(
                lambda: process, command, cwd=directory, env=environment, process_group=group_id
            )
            cleanup.push_async_callback(_close_process, process)
            pipe = process.transport.get_pipe_transport(0)
            assert isinstance(pipe, asyncio.WriteTransport)
            pipe.write(stdin)
            pipe.write_eof()
            yield process


async def _close_process(process: RunningProcess) -> None:
    with contextlib.closing(process.transport), contextlib.suppress(TimeoutError):
        await asyncio.wait_for(process.drained.wait(), _DRAIN_TIMEOUT_SECONDS)


@contextlib.contextmanager
def _create_process_group() -> Iterator[int]:
    """Yields a new group's id. Its leader is reaped last, so that the id cannot be reused."""
    with subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG_SCRIPT],
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        process_group=0,
    ) as watchdog:
        try:
            yield watchdog.pid
        finally:
            # macOS raises PermissionError for a group that has only zombies.
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(watchdog.pid, signal.SIGKILL)
