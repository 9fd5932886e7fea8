"""Turns a model's name into its provider. An API key is sent only to the host that it is for."""

import os
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from strop.base.errors import StropError, import_extra
from strop.chat.images import iter_images
from strop.models.model import TIMEOUT_SECONDS, Provider, Request, Response
from strop.models.pricing import Price, build_price_per_million, find_listed_price, find_vendor
from strop.models.providers.capabilities import (
    IMAGE_URL_SCHEMES,
    check_function_tools,
    check_image_url,
)
from strop.models.providers.service import ResponsesRequiredError, Service
lazy from strop.models.providers.chat_completions import ChatCompletionsProvider
lazy from strop.models.providers.function import FunctionProvider
lazy from strop.models.providers.local import LocalProvider
lazy from strop.models.providers.native.provider import NativeProvider


class _Host(NamedTuple):
    url: str  # empty for a cloud, whose SDK finds the address and can authenticate without a key
    key_variable: str
    vendor: str  # its name in the list of prices; empty if it is free
    is_native: bool = False  # it has its own protocol instead of Chat Completions


_OPENAI_URL, _GOOGLE_URL = "https://api.openai.com/v1", "https://generativelanguage.googleapis.com"
_HOSTS = {
    "openai": _Host(_OPENAI_URL, "OPENAI_API_KEY", "openai"),
    "anthropic": _Host("https://api.anthropic.com/v1", "ANTHROPIC_API_KEY", "anthropic"),
    "gemini": _Host(f"{_GOOGLE_URL}/v1beta/openai", "GEMINI_API_KEY", "google"),
    "openrouter": _Host("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY", "openrouter"),
    "ollama": _Host("http://localhost:11434/v1", "", ""),
    "openai-responses": _Host(_OPENAI_URL, "OPENAI_API_KEY", "openai", True),
    "anthropic-messages": _Host(
        "https://api.anthropic.com", "ANTHROPIC_API_KEY", "anthropic", True
    ),
    "google": _Host(_GOOGLE_URL, "GEMINI_API_KEY", "google", True),
    "vertex": _Host("", "", "google", True),
    "bedrock": _Host("", "AWS_BEARER_TOKEN_BEDROCK", "aws", True),
    "hf": _Host("", "", ""),
}
# The SDKs that only the extra `providers` installs.
_SDK_MODULES = {
    "anthropic-messages": "anthropic",
    "google": "google.genai",
    "vertex": "google.genai",
    "bedrock": "boto3",
}
OPENAI_PREFIXES = ("openai/", "openai-responses/")
_SNAPSHOT_DATE = re.compile(r"[-@]20\d\d-?[01]\d-?[0-3]\d(?!\d)")
_OPEN_WEIGHTS = re.compile(r"\boss\b|gemma", re.IGNORECASE)
_RESERVED_PARAMS = ("model", "messages", "stream", "n", "api_key", "headers", "extra_headers")


@dataclass(frozen=True)
class ModelSpec:
    """One role's model, as the user configured it."""

    model: str | Callable[..., Any]
    base_url: str | None = None
    key_env: str | None = None
    params: Mapping[str, Any] = field(default_factory=dict)
    prices: tuple[float, ...] | None = None  # USD per million input, output, cached tokens
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)

    @property
    def name(self) -> str:
        model = self.model
        return model if isinstance(model, str) else getattr(model, "__name__", "a function")

    @property
    def has_custom_endpoint(self) -> bool:
        return bool(self._custom_url)

    @property
    def is_in_process(self) -> bool:
        return not isinstance(self.model, str) or self.model.startswith("hf/")

    @property
    def is_pinned(self) -> bool:
        """False if the name may be an alias, which its server can move to another model."""
        return self.is_in_process or bool(_SNAPSHOT_DATE.search(self.name))

    @property
    def reserves_token_limit(self) -> bool:
        """Bedrock deducts `max_tokens` from the quota at the start of each call to Claude."""
        return self.name.startswith("bedrock/") and "anthropic." in self.name

    @property
    def _custom_url(self) -> str | None:
        is_openai = self.name.startswith(OPENAI_PREFIXES)
        return self.base_url or (os.environ.get("OPENAI_BASE_URL") if is_openai else None)

    def get_price(self, is_required: bool = False) -> Price | None:
        """Returns the price, or None if unknown. Then raises `StropError` if `is_required`."""
        price = self._find_listed_price() if isinstance(self.model, str) else None
        if self.prices:
            return build_price_per_million(*self.prices, listed_price=price)
        if is_required and not price:
            raise StropError(
                f"A cost limit needs the price of {self.name}, which is unknown. Give it with "
                "--student-price, --teacher-price or --judge-price, or limit calls instead."
            )
        return price

    def _find_listed_price(self) -> Price | None:
        """Returns the price at the provider named in the URL, or else in the model's name.

        An unknown host can only proxy a proprietary model, but may serve open weights at any price.
        """
        prefix, model = self._split_name()
        url = self._custom_url
        if url and (vendor := find_vendor(url)):
            return find_listed_price(vendor, model, self.params)
        if not (vendor := _HOSTS[prefix].vendor):
            return build_price_per_million(0, 0)
        if url and _OPEN_WEIGHTS.search(model):
            return None
        return find_listed_price(vendor, model, self.params)

    def check_inputs(self, tools: Iterable[Mapping[str, Any]], cells: Iterable[Any]) -> None:
        """Raises `StropError` if the protocol cannot send one of `tools` or an image in `cells`."""
        if self.is_in_process or not _HOSTS[prefix := self._split_name()[0]].is_native:
            return
        check_function_tools(tools)
        for cell in cells if prefix in IMAGE_URL_SCHEMES else ():
            for image in iter_images(cell):
                if "image_url" in image:
                    check_image_url(prefix, str(image["image_url"].get("url")))

    def connect_model(self, thread_count: int, timeout: float = TIMEOUT_SECONDS) -> Provider:
        """Returns the provider. A function gets `thread_count` threads, and a server a `timeout`.

        Raises `StropError` if the name, a parameter, the URL, the key or a header is invalid.
        """
        if not isinstance(self.model, str):
            return FunctionProvider(self.model, thread_count)
        for name in self.params.keys() & set(_RESERVED_PARAMS):
            hint = " Use --student-headers or --teacher-headers." * ("headers" in name)
            raise StropError(f"{name!r} cannot be a request parameter.{hint}")
        prefix, model = self._split_name()
        if prefix == "hf":
            return LocalProvider(model, self.params)
        service = self.build_service(timeout)
        if _HOSTS[prefix].is_native:
            return _create_native_provider(service, self.params)
        chat = ChatCompletionsProvider(service, set(self.params))
        return (
            _ResponsesFallbackProvider(chat, service, self.params) if prefix == "openai" else chat
        )

    def build_service(self, timeout: float = TIMEOUT_SECONDS) -> Service:
        """Returns the model's server, with `timeout`. Raises `StropError` as `connect` does."""
        prefix, model = self._split_name()
        host = _HOSTS[prefix]
        if url := self._custom_url or host.url:
            check_url(url)
        variable = self.key_env or host.key_variable
        if not re.fullmatch(r"([A-Za-z_][A-Za-z0-9_]*)?", variable):
            raise StropError(
                "A *_key_env option takes the name of an environment variable, not a key."
            )
        key = os.environ.get(variable, "").strip()
        if not key and variable and ((url and url == host.url) or self.key_env):
            raise StropError(f"{self.model} needs an API key: set {variable}.")
        if not (key.isascii() and key.isprintable()):
            raise StropError(f"{variable} contains characters that no API key has.")
        for name, value in self.headers.items():
            if not (re.fullmatch(r"[\w.-]+", name, re.ASCII) and re.fullmatch(r"[ -~]*", value)):
                raise StropError(
                    f"The header {name!r} contains characters that HTTP does not allow."
                )
        headers = {name: value.strip() for name, value in self.headers.items()}
        return Service(prefix, model, url, key, headers, timeout)

    def _split_name(self) -> tuple[str, str]:
        prefix, _, model = self.name.partition("/")
        if not model or prefix not in _HOSTS:
            raise StropError(
                f"Unknown model {self.name!r}. Write PROVIDER/NAME, such as openai/gpt-6-luna. "
                f"The providers are: {', '.join(_HOSTS)}."
            )
        return prefix, model


class _ResponsesFallbackProvider:
    """Chat Completions, until the server says that the model or its tools need Responses."""

    def __init__(self, chat: Provider, service: Service, params: Mapping[str, Any]) -> None:
        self.identity = chat.identity
        self._chat = self._active = chat
        self._service, self._params = replace(service, provider="openai-responses"), params

    def get_accepted_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        return self._active.get_accepted_params(params)

    async def complete_request(self, request: Request) -> Response:
        # A stored turn that came through Responses can only be sent back through it.
        if not any("pydantic_ai_turn" in message for message in request.messages):
            try:
                return await self._active.complete_request(request)
            except ResponsesRequiredError:
                pass
        if self._active is self._chat:
            self._active = _create_native_provider(self._service, self._params)
        return await self._active.complete_request(request)

    async def close(self) -> None:
        for provider in {self._chat, self._active}:
            await provider.close()


def _create_native_provider(service: Service, params: Mapping[str, Any]) -> Provider:
    if sdk := _SDK_MODULES.get(service.provider):
        import_extra(sdk, "providers")
    return NativeProvider(service, params)


def check_url(url: str) -> None:
    """Raises `StropError` if `url` is not an HTTP base URL, or contains a credential."""
    try:
        url_parts = urlsplit(url)
        is_valid = (
            url_parts.scheme in ("http", "https") and url_parts.hostname and url_parts.port != 0
        )
    except ValueError:
        is_valid = False
    if not is_valid:
        raise StropError("The base URL must look like http://localhost:8000/v1.")
    if url_parts.username or re.search("key|token|secret", url_parts.query, re.IGNORECASE):
        raise StropError(
            "The base URL contains a credential, and run directories record URLs. "
            "Put the key in an environment variable."
        )
