"""An application that runs as an HTTP service on a loopback port."""

import asyncio
import contextlib
import socket
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

lazy import aiohttp

from strop.applications.process import (
    OutputBuffer,
    RunningProcess,
    StopCondition,
    run_process_until_stopped,
    start_process,
)
from strop.base import limits
from strop.base.errors import StropError

_POLL_INTERVAL_SECONDS = 0.02
_MAX_LOG_BYTES = 8_000
_LOOPBACK_HOSTS = ("localhost", "127.0.0.1", "::1")


class ServiceStartError(StropError):
    """The service exited or timed out before it listened. The message has its standard error."""


@dataclass(frozen=True)
class ServiceResponse:
    status: int | None  # None after a connection error
    body: str
    is_body_truncated: bool = False


@dataclass(frozen=True)
class Service:
    url: str
    process: RunningProcess
    session: aiohttp.ClientSession

    async def post_row(self, row: object) -> ServiceResponse:
        """POSTs `row` as JSON, with no timeout. A connection error is reported in the response."""
        body = OutputBuffer(limits.MAX_RESPONSE_CHARS)
        try:
            async with self.session.post(self.url, json=row, allow_redirects=False) as response:
                async for chunk in response.content.iter_any():
                    body.append(chunk)
        except aiohttp.ClientError:
            return ServiceResponse(None, body.get_text())
        return ServiceResponse(response.status, body.get_text(), body.omitted_byte_count > 0)


@contextlib.asynccontextmanager
async def start_service(
    command: str,
    url: str,
    *,
    directory: Path,
    environment: Mapping[str, str],
    wait_for_stop_signal: StopCondition,
) -> AsyncIterator[Service]:
    """Yields the service that `command` starts in `directory`, once it listens at `url`.

    A free port fills `{port}` in both, and is added to `environment` as PORT. The process group is
    killed on exit. Raises StropError for an invalid `url`, and ServiceStartError if the service
    exits, or does not listen before `wait_for_stop_signal` returns.
    """
    host, port = parse_service_host(url), _find_free_port()
    command, url = (text.replace("{port}", str(port)) for text in (command, url))
    environment = {**environment, "PORT": str(port)}
    async with start_process(command, directory, environment, b"", _MAX_LOG_BYTES) as process:
        is_listening = await run_process_until_stopped(
            _wait_for_port(process, host, port), wait_for_stop_signal
        )
        if is_listening:
            async with aiohttp.ClientSession(
                connector=aiohttp.TCPConnector(limit=0, force_close=True),
                cookie_jar=aiohttp.DummyCookieJar(),
                timeout=aiohttp.ClientTimeout(),
            ) as session:
                yield Service(url, process, session)
            return
    cause = "timed out" if is_listening is None else f"exited with code {process.exit_code}"
    stderr = process.stderr.get_text()
    raise ServiceStartError(f"The service {cause} before it listened.\n{stderr}".rstrip())


def parse_service_host(url: str) -> str:
    """The host of `url`. Raises StropError unless it is a loopback HTTP URL with `{port}`."""
    with contextlib.suppress(ValueError):
        parts = urlsplit(url)
        has_port_field = parts.netloc.endswith(":{port}")
        if parts.scheme == "http" and has_port_field and parts.hostname in _LOOPBACK_HOSTS:
            return parts.hostname
    raise StropError(f"url must have the form http://localhost:{{port}}/PATH, got {url!r}.")


def _find_free_port() -> int:
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return int(listener.getsockname()[1])


async def _wait_for_port(process: RunningProcess, host: str, port: int) -> bool:
    """Returns True once `port` accepts a connection, or False if `process` exits first."""
    while not process.exited.is_set():
        with contextlib.suppress(OSError):
            _, writer = await asyncio.open_connection(host, port)
            writer.close()
            return True
        await asyncio.sleep(_POLL_INTERVAL_SECONDS)
    return False
