"""Each protocol's client. Its SDK is imported on first use.

No client retries, since Strop does that. None follows a redirect, which could leak the key.
"""

import os
from collections.abc import Callable
from typing import Any

import httpx2
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings
lazy import boto3
lazy import botocore.config
lazy from anthropic import AsyncAnthropic, AsyncAnthropicVertex
lazy from openai import AsyncOpenAI
lazy from pydantic_ai.models.anthropic import AnthropicModel
lazy from pydantic_ai.models.bedrock import BedrockConverseModel
lazy from pydantic_ai.models.google import GoogleModel
lazy from pydantic_ai.models.openai import OpenAIResponsesModel
lazy from pydantic_ai.providers.anthropic import AnthropicProvider
lazy from pydantic_ai.providers.bedrock import BedrockProvider
lazy from pydantic_ai.providers.google import GoogleProvider
lazy from pydantic_ai.providers.google_cloud import GoogleCloudProvider
lazy from pydantic_ai.providers.openai import OpenAIProvider

from strop.models.model import CONNECT_TIMEOUT_SECONDS
from strop.models.providers.service import Service
from strop.models.wrappers.concurrency import MAX_CONCURRENCY

# Claude requires a limit. It is lowered to the model's maximum, if that is less.
_CLAUDE_SETTINGS: ModelSettings = {"max_tokens": 32_000}


def create_http_client(timeout: float) -> httpx2.AsyncClient:
    """Returns an HTTP client whose requests time out after `timeout` seconds."""
    return httpx2.AsyncClient(
        timeout=httpx2.Timeout(timeout, connect=CONNECT_TIMEOUT_SECONDS),
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=MAX_CONCURRENCY),
    )


def _create_responses_model(service: Service, http: httpx2.AsyncClient) -> Model:
    key = service.key or "none"
    client = AsyncOpenAI(api_key=key, base_url=service.url, http_client=http, max_retries=0)
    if client.base_url.host != "api.openai.com":
        client.organization = client.project = None
    # By default OpenAI keeps each response, and caches each whole request for a fee.
    settings: Any = {"openai_store": False}
    model = OpenAIResponsesModel(service.model, provider=OpenAIProvider(openai_client=client))
    if model.profile.get("openai_supports_prompt_cache_breakpoints"):
        settings["openai_prompt_cache_options"] = {"mode": "explicit"}
    provider = OpenAIProvider(openai_client=client)
    return OpenAIResponsesModel(service.model, provider=provider, settings=settings)


def _create_claude_model(service: Service, client: Any) -> Model:
    provider = AnthropicProvider(anthropic_client=client)
    return AnthropicModel(service.model, provider=provider, settings=_CLAUDE_SETTINGS)


def _create_messages_model(service: Service, http: httpx2.AsyncClient) -> Model:
    url, key = service.url.rstrip("/").removesuffix("/v1"), service.key or "none"
    return _create_claude_model(
        service, AsyncAnthropic(api_key=key, base_url=url, http_client=http, max_retries=0)
    )


def _create_gemini_model(service: Service, http: httpx2.AsyncClient) -> Model:
    provider = GoogleProvider(api_key=service.key or "none", base_url=service.url, http_client=http)
    return GoogleModel(service.model, provider=provider)


def _create_vertex_model(service: Service, http: httpx2.AsyncClient) -> Model:
    """With no key, it authenticates with Google's application default credentials."""
    region, project = (
        os.getenv("GOOGLE_CLOUD_LOCATION", "global"),
        os.getenv("GOOGLE_CLOUD_PROJECT"),
    )
    client_options: dict[str, Any] = {"base_url": service.url or None, "http_client": http}
    if service.model.startswith("claude"):
        client_options |= {"region": region, "access_token": service.key or None, "max_retries": 0}
        client_options |= {"project_id": project} if project else {}
        return _create_claude_model(service, AsyncAnthropicVertex(**client_options))
    client_options |= (
        {"api_key": service.key} if service.key else {"location": region, "project": project}
    )
    return GoogleModel(service.model, provider=GoogleCloudProvider(**client_options))


def _create_bedrock_model(service: Service, _: httpx2.AsyncClient) -> Model:
    """With no key, it authenticates with AWS's usual credentials."""
    config = botocore.config.Config(
        retries={"total_max_attempts": 1},
        max_pool_connections=MAX_CONCURRENCY,
        read_timeout=service.timeout,
        connect_timeout=CONNECT_TIMEOUT_SECONDS,
        signature_version=botocore.UNSIGNED if service.key else None,
    )
    session = boto3.Session(region_name=os.getenv("AWS_REGION"))
    client = session.client("bedrock-runtime", endpoint_url=service.url or None, config=config)

    def add_authorization_header(request: Any, **_: Any) -> None:
        request.headers["Authorization"] = f"Bearer {service.key}"

    if service.key:
        client.meta.events.register("before-send", add_authorization_header)
    provider, is_claude = BedrockProvider(bedrock_client=client), "anthropic." in service.model
    return BedrockConverseModel(
        service.model, provider=provider, settings=_CLAUDE_SETTINGS if is_claude else None
    )


MODEL_FACTORIES: dict[str, Callable[[Service, httpx2.AsyncClient], Model]] = {
    "openai-responses": _create_responses_model,
    "anthropic-messages": _create_messages_model,
    "google": _create_gemini_model,
    "vertex": _create_vertex_model,
    "bedrock": _create_bedrock_model,
}
