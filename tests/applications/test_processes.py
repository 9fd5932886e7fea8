import asyncio
import json
import os
import select
import shlex
import subprocess
import sys

import pytest

from strop.applications.process import run_command
from strop.applications.service import ServiceStartError, parse_service_host, start_service
from strop.base.errors import StropError

GRANDCHILD_COMMAND = "(trap '' TERM; (echo started; exec sleep 100) > pipe & wait) & wait"
SERVICE_SCRIPT = """
require('http').createServer((request, response) => {
  if (request.url === '/crash') process.exit(1)
  response.statusCode = request.url === '/echo' ? 200 : 500
  request.pipe(response)
}).listen(process.argv[1], '127.0.0.1')
"""


def execute_command(command, directory, input_value=None, timeout_seconds=60, **options):
    environment = {**os.environ, "EXTRA": "extra"}
    return run_command(
        command,
        input_value,
        directory=directory,
        environment=environment,
        wait_for_stop_signal=lambda: asyncio.sleep(timeout_seconds),
        **options,
    )


@pytest.fixture
def read_pipe(tmp_path):
    """Reads a named pipe. It gives b"" once every process that writes to it has exited."""
    os.mkfifo(tmp_path / "pipe")
    descriptor = os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)

    def read_until_eof():
        assert select.select([descriptor], [], [], 30)[0]
        return os.read(descriptor, 100)

    yield read_until_eof
    os.close(descriptor)


def test_command_receives_json_and_environment(tmp_path):
    row = {"text": "é $(x)\n" * 30_000}
    result = asyncio.run(execute_command("cat; echo $EXTRA >&2; exit 3", tmp_path, row))
    assert (json.loads(result.stdout), result.stderr, result.exit_code) == (row, "extra\n", 3)


def test_output_is_bounded_and_unread_input_is_ignored(tmp_path):
    call = execute_command("seq 100000", tmp_path, "x" * 500_000, max_output_bytes=100)
    result = asyncio.run(call)
    assert result.is_stdout_truncated
    assert len(result.stdout) < 150
    assert (result.stdout[:4], result.stdout[-7:]) == ("1\n2\n", "100000\n")


def test_timeout_kills_grandchildren(tmp_path, read_pipe):
    result = asyncio.run(execute_command(GRANDCHILD_COMMAND, tmp_path, timeout_seconds=1))
    assert result.is_stopped
    assert [read_pipe(), read_pipe()] == [b"started\n", b""]


def test_exit_kills_background_processes(tmp_path, read_pipe):
    result = asyncio.run(execute_command("exec 3> pipe; sleep 100 & echo done", tmp_path))
    assert (result.exit_code, result.stdout, read_pipe()) == (0, "done\n", b"")


def test_cancellation_kills_grandchildren(tmp_path, read_pipe):
    async def cancel_command():
        task = asyncio.create_task(execute_command(GRANDCHILD_COMMAND, tmp_path))
        assert await asyncio.to_thread(read_pipe) == b"started\n"
        task.cancel()
        await asyncio.wait([task])

    asyncio.run(cancel_command())
    assert read_pipe() == b""


def test_sigkill_of_strop_kills_grandchildren(tmp_path, read_pipe):
    script = (
        "import asyncio, os, sys\n"
        "from strop.applications.process import run_command\n"
        "asyncio.run(run_command(sys.argv[1], {}, directory=sys.argv[2], "
        "environment=os.environ, wait_for_stop_signal=asyncio.Event().wait))"
    )
    with subprocess.Popen([sys.executable, "-c", script, GRANDCHILD_COMMAND, tmp_path]) as parent:
        assert read_pipe() == b"started\n"
        parent.kill()
    assert read_pipe() == b""


async def post_row(command, path, directory, timeout_seconds=30):
    url = "http://127.0.0.1:{port}" + path
    async with start_service(
        command,
        url,
        directory=directory,
        environment=os.environ,
        wait_for_stop_signal=lambda: asyncio.sleep(timeout_seconds),
    ) as service:
        return await service.post_row({"id": 1})


@pytest.mark.parametrize(
    ("path", "status", "body"),
    [
        ("/echo", 200, '{"id": 1}'),
        ("/fail", 500, '{"id": 1}'),
        ("/crash", None, ""),
    ],
)
def test_service_response_reports_status_and_errors(tmp_path, path, status, body):
    command = f"node -e {shlex.quote(SERVICE_SCRIPT)} {{port}}"
    response = asyncio.run(post_row(command, path, tmp_path))
    assert (response.status, response.body) == (status, body)


def test_service_startup_failure_reports_its_cause(tmp_path):
    with pytest.raises(ServiceStartError, match=r"code 4 before it listened\.\nmissing"):
        asyncio.run(post_row("echo missing >&2; exit 4", "/", tmp_path))
    with pytest.raises(ServiceStartError, match="timed out"):
        asyncio.run(post_row("sleep 100", "/", tmp_path, timeout_seconds=0.1))


@pytest.mark.parametrize(
    "url", ["http://localhost/", "localhost:{port}", "http://a.invalid:{port}"]
)
def test_service_url_requires_loopback_host_and_port_field(url):
    with pytest.raises(StropError, match="url must"):
        parse_service_host(url)
