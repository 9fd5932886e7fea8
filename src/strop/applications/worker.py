"""Runs a command on an executor's worker. The budget and the API keys stay in Strop's process."""

import asyncio
import contextlib
import os
from collections.abc import Mapping
from urllib.parse import urlsplit

lazy import aiohttp

from strop.applications.process import CommandResult, run_command
from strop.applications.workspace import WorkspaceLayout
from strop.base.errors import StropError

_SAME_MACHINE_HINT = "Under --command, an executor's workers must run on Strop's machine."


async def run_command_on_worker(
    command: str, row: object, layout: WorkspaceLayout, variables: Mapping[str, str], stop_url: str
) -> CommandResult:
    """Runs `command` on `row` in the workspace at `layout`, with `variables` in its environment.

    The command is killed when `stop_url` responds, or its connection is lost. Raises `StropError`
    if this worker cannot reach the workspace or the proxy.
    """
    if not await asyncio.to_thread(layout.path.is_dir):
        raise StropError(f"A worker cannot see the workspace {layout.path}. " + _SAME_MACHINE_HINT)
    url = urlsplit(stop_url)
    try:  # before the command starts, or it would crash and be scored
        _, writer = await asyncio.open_connection(url.hostname, url.port)
    except OSError as error:
        raise StropError(
            f"A worker cannot reach Strop's proxy at {url.netloc}: {error}. " + _SAME_MACHINE_HINT
        ) from None
    writer.close()

    async def wait_for_stop_signal() -> None:
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", stop_url, timeout=aiohttp.ClientTimeout()):
                pass

    return await run_command(
        command,
        row,
        directory=layout.path,
        environment=layout.build_environment(os.environ) | dict(variables),
        wait_for_stop_signal=wait_for_stop_signal,
    )
