"""Any server that implements the Chat Completions protocol."""

import functools
import os
import re
import ssl
import urllib.request
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any
from urllib.parse import urlsplit

import aiohttp
import truststore

from strop.models.model import CONNECT_TIMEOUT_SECONDS, UNREPORTED_USAGE, Request, Response
from strop.models.providers.chat_response import parse_response
from strop.models.providers.optional_params import OptionalParams
from strop.models.providers.prompt_cache import add_cache_marker
from strop.models.providers.service import ResponsesRequiredError, Service
from strop.models.providers.truncation import is_prompt_truncated

OPENAI_HOSTS = ("api.openai.com", ".openai.azure.com")

_OPENAI_ACCOUNT_VARIABLES = {
    "OpenAI-Organization": "OPENAI_ORG_ID",
    "OpenAI-Project": "OPENAI_PROJECT_ID",
}
_TOKEN_LIMIT = re.compile("max_(completion_)?tokens")
_RESPONSES_ONLY = re.compile("v1/responses|responses api|not a chat model")
_OLLAMA_FINGERPRINT = b'"fp_ollama"'
# OpenRouter's models that cache a prompt only when asked.
_EXPLICIT_CACHE_PREFIXES = ("anthropic/", "google/", "openai/", "qwen/")


class ChatCompletionsProvider:
    def __init__(self, service: Service, user_param_names: Collection[str]) -> None:
        self.identity: str | None = service.identity
        self._service, self._error_classifier = service, service.create_error_classifier()
        self._optional_params = OptionalParams(user_param_names)
        url_parts = urlsplit(service.url)
        self._url = url_parts._replace(
            path=f"{url_parts.path.rstrip('/')}/chat/completions"
        ).geturl()
        self._is_openai_host = (url_parts.hostname or "").endswith(OPENAI_HOSTS)
        default_headers = {
            "Authorization": f"Bearer {service.key or 'none'}",
            "Accept": "application/json",
        }
        if url_parts.hostname == "api.openai.com":
            self._optional_params.rejected_names.add("max_tokens")
            default_headers |= {
                name: os.environ[variable]
                for name, variable in _OPENAI_ACCOUNT_VARIABLES.items()
                if os.getenv(variable)
            }
        self._headers = {
            name.title(): value
            for name, value in (*default_headers.items(), *service.headers.items())
        }

    @functools.cached_property
    def _session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            ),
            proxy=find_http_proxy(self._url),
            timeout=aiohttp.ClientTimeout(
                self._service.timeout, sock_connect=CONNECT_TIMEOUT_SECONDS
            ),
        )

    def get_accepted_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Returns `params` in the form that this server accepts."""
        accepted_params = self._optional_params.remove_rejected_params(params)
        if "max_tokens" in params and "max_tokens" not in accepted_params:
            accepted_params["max_completion_tokens"] = params["max_tokens"]
        return accepted_params

    async def complete_request(self, request: Request) -> Response:
        """Returns the response to `request`. Raises as `Model.complete_request` does."""
        body = {"model": self._service.model, **self._build_message_fields(request)}
        body |= self.get_accepted_params(request.params)
        try:
            async with self._session.post(
                self._url, json=body, headers=self._headers, allow_redirects=False
            ) as http_response:
                content = await http_response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            is_connected = not isinstance(
                error, aiohttp.ClientConnectorError | aiohttp.ConnectionTimeoutError
            )
            raise self._error_classifier.classify_connection_error(
                str(error), is_connected=is_connected, is_timeout=isinstance(error, TimeoutError)
            ) from None
        outcome = (
            parse_response(content, "tools" in body)
            if http_response.status < 300
            else http_response.status
        )
        if isinstance(outcome, Response):
            is_ollama = self._service.provider == "ollama" or _OLLAMA_FINGERPRINT in content
            return _reject_truncated_prompt(request, outcome) if is_ollama else outcome
        status, text = outcome, content.decode(errors="replace")
        if response := self._error_classifier.classify_example_failure(status, text):
            return response
        if status in (400, 404) and _RESPONSES_ONLY.search(text.lower()):
            raise ResponsesRequiredError(
                str(self._error_classifier.classify_status(status, text, {}))
            )
        if status in (400, 422, 500) and self._drop_rejected_params(body, text):
            return await self.complete_request(request)
        raise self._error_classifier.classify_status(status, text, http_response.headers)

    async def close(self) -> None:
        await self._session.close()

    def _build_message_fields(self, request: Request) -> dict[str, Any]:
        """Returns the body's messages, with a cache marker for the servers that support one."""
        service = self._service
        if service.provider == "openrouter" and service.model.startswith(_EXPLICIT_CACHE_PREFIXES):
            return {"messages": add_cache_marker(request, {"cache_control": {"type": "ephemeral"}})}
        if (
            not self._is_openai_host
            or "prompt_cache_options" in self._optional_params.rejected_names
        ):
            return {"messages": request.messages}
        # By default OpenAI stores each whole request, for a fee, though its end never recurs.
        marker = {"prompt_cache_breakpoint": {"mode": "explicit"}}
        return {
            "messages": add_cache_marker(request, marker),
            "prompt_cache_options": {"mode": "explicit"},
        }

    def _drop_rejected_params(self, body: Mapping[str, Any], error_text: str) -> bool:
        """Drops the optional parameters that `error_text` rejects. Returns whether any was."""
        rejects_max_tokens = (
            "max_tokens" in body and "support" in error_text and _TOKEN_LIMIT.search(error_text)
        )
        if rejects_max_tokens:
            self._optional_params.rejected_names.add("max_tokens")
        return self._optional_params.record_rejection(body, error_text) or bool(rejects_max_tokens)


def _reject_truncated_prompt(request: Request, response: Response) -> Response:
    """Ollama truncates a prompt to its context with no error. That becomes an overflow."""
    usage = response.usage
    if usage is UNREPORTED_USAGE or not is_prompt_truncated(request.messages, usage.input_tokens):
        return response
    return replace(response, text="", finish="overflow", turn=None)


def find_http_proxy(url: str) -> str | None:
    """Returns the proxy that the environment names for `url`, or None.

    aiohttp's `trust_env` would look it up again, on a thread, for every request.
    """
    url_parts, proxies = urlsplit(url), urllib.request.getproxies()
    proxy = proxies.get(url_parts.scheme) or proxies.get("all")
    if not proxy or urllib.request.proxy_bypass(url_parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"
