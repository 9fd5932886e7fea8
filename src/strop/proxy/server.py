"""The HTTP server on loopback, and the tokens that it accepts."""

import asyncio
import contextlib
import secrets
from collections.abc import AsyncIterator, Iterator
from typing import Self
from urllib.parse import unquote

from aiohttp import web

from strop.models.spec import ModelSpec
from strop.proxy.backend import MeteredBackend, RolloutContext
from strop.proxy.exchange import RawRequest, RawResponse, create_error_response, parse_request
from strop.proxy.markers import remove_markers
from strop.proxy.session import DEFAULT_MAX_CALLS, Session
from strop.proxy.upstreams import APIS, KEY_HEADERS, create_environment

MAX_REQUEST_BYTES = 100 << 20
_STOP_PATH = "/strop/stop"

_DROPPED_HEADERS = frozenset(
    (
        *KEY_HEADERS,
        *("accept-encoding", "content-encoding", "content-length", "cookie", "expect", "host"),
        *("connection", "keep-alive", "proxy-authorization", "proxy-connection"),
        *("te", "trailer", "transfer-encoding", "upgrade"),
    )
)
_UNAUTHORIZED = create_error_response(
    401,
    "authentication_error",
    "Strop's proxy requires the token that it set in the API key's environment variable. "
    "Set the real key in Strop's environment, and do not override it in the application.",
)
_NO_SESSION = create_error_response(403, "strop_no_session", "No rollout is in progress.")
_UNKNOWN_PATH = create_error_response(404, "not_found_error", "The path is not under a base URL.")
_NO_WEBSOCKETS = create_error_response(400, "strop_unsupported", "WebSockets are not supported.")


class ProcessToken:
    """The credential of one process, whose calls belong to the session that is open on it."""

    def __init__(self, backend: MeteredBackend, value: str, environment: dict[str, str]) -> None:
        self.value = value
        self.environment = environment  # the variables to set in the application's process
        self.session: Session | None = None
        self._backend, self._lock = backend, asyncio.Lock()

    @contextlib.asynccontextmanager
    async def open_session(
        self, rollout: RolloutContext, *, max_calls: int = DEFAULT_MAX_CALLS
    ) -> AsyncIterator[Session]:
        """Waits until no other session is open on this token, and opens one.

        On exit it raises the session's error. That takes precedence over an `Exception` from the
        block, which is usually the application's resulting crash.
        """
        async with self._lock:
            session = Session(self._backend, self.environment, rollout, max_calls)
            self.session = session
            is_interrupted = False
            try:
                yield session
            except BaseException as error:
                is_interrupted = not isinstance(error, Exception)
                raise
            finally:
                self.session = None
                await session.close(cancels_calls=is_interrupted)
                if session.error and not is_interrupted:
                    raise session.error


class RecordingProxy:
    """Use it as an async context manager. It listens on an ephemeral port of 127.0.0.1."""

    def __init__(self, backend: MeteredBackend) -> None:
        self._backend = backend
        self._tokens: dict[str, ProcessToken] = {}

    async def __aenter__(self) -> Self:
        application = web.Application(client_max_size=MAX_REQUEST_BYTES)
        application.router.add_get(_STOP_PATH, self._wait_for_stop_request)
        application.router.add_route("*", "/{path:.*}", self._handle_request)
        self._runner = web.AppRunner(
            application, access_log=None, handler_cancellation=True, shutdown_timeout=0.1
        )
        await self._runner.setup()
        await web.TCPSite(self._runner, "127.0.0.1", 0, backlog=1024).start()
        self.origin = f"http://127.0.0.1:{self._runner.addresses[0][1]}"
        return self

    async def __aexit__(self, *exception_info: object) -> None:
        await self._runner.cleanup()

    def build_stop_url(self, token: ProcessToken, timeout_seconds: float) -> str:
        """Returns a URL that responds when `Session.wait_for_stop_signal` returns for `token`.

        An executor's worker requests it to learn of a stop, or that Strop has exited.
        """
        return f"{self.origin}{_STOP_PATH}?key={token.value}&timeout={timeout_seconds:f}"

    @contextlib.contextmanager
    def issue_token(self, student: ModelSpec | None = None) -> Iterator[ProcessToken]:
        """Issues a token for a process whose calls go to `student`, and revokes it on exit."""
        value, backend = f"strop-{secrets.token_hex(24)}", self._backend
        served_apis = backend.list_served_apis(student)
        variables = create_environment(self.origin, value, backend.environment, served_apis)
        self._tokens[value] = ProcessToken(backend, value, variables)
        try:
            yield self._tokens[value]
        finally:
            del self._tokens[value]

    @contextlib.asynccontextmanager
    async def open_session(
        self, rollout: RolloutContext, *, max_calls: int = DEFAULT_MAX_CALLS
    ) -> AsyncIterator[Session]:
        """Opens a session on a token of its own. See `ProcessToken.open_session`."""
        with self.issue_token(rollout.student) as token:
            async with token.open_session(rollout, max_calls=max_calls) as session:
                yield session

    async def _wait_for_stop_request(self, request: web.Request) -> web.Response:
        if not (token := self._find_token(request)):
            return web.Response(status=401)
        if token.session:
            await token.session.wait_for_stop_signal(float(request.query["timeout"]))
        return web.Response(status=204)

    async def _handle_request(self, request: web.Request) -> web.Response:
        response = await self._route_request(request)
        headers = {"content-type": response.content_type}
        if response.status >= 400:
            headers["x-should-retry"] = "false"
        return web.Response(status=response.status, body=response.body, headers=headers)

    async def _route_request(self, request: web.Request) -> RawResponse:
        if not (token := self._find_token(request)):
            return _UNAUTHORIZED
        if not (session := token.session):
            return _NO_SESSION
        if not (target := _split_path(request.rel_url.raw_path)):
            return _UNKNOWN_PATH
        if request.headers.get("upgrade", "").lower() == "websocket":
            return _NO_WEBSOCKETS
        fields = request.rel_url.raw_query_string.split("&")
        query = "&".join(field for field in fields if unquote(field).partition("=")[0] != "key")
        headers = {
            name.lower(): value
            for name, value in request.headers.items()
            if name.lower() not in _DROPPED_HEADERS
        }
        api_name, path = target
        body, marker_indexes = remove_markers(await request.read())
        session.marker_indexes |= marker_indexes
        raw = RawRequest(api_name, request.method, path, query, headers, body)
        return await session.handle_request(parse_request(raw))

    def _find_token(self, request: web.Request) -> ProcessToken | None:
        values = [request.headers.get(name, "").rpartition(" ")[2] for name in KEY_HEADERS]
        values.append(request.query.get("key", ""))  # Gemini's REST API accepts this too
        return next(filter(None, map(self._tokens.get, values)), None)


def _split_path(raw_path: str) -> tuple[str, str] | None:
    """Returns the API's name and the relative path, or None if it is outside every base URL."""
    if ".." in unquote(raw_path).replace("\\", "/").split("/"):
        return None
    for name, api in APIS.items():
        if raw_path.startswith(f"{api.mount_path}/"):
            return name, raw_path.removeprefix(api.mount_path).lstrip("/")
    return None
