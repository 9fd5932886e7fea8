"""A provider that pydantic-ai calls. Retries, the cache and the budget stay with Strop."""

import json
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, cast

from pydantic_ai import exceptions as errors
from pydantic_ai.settings import ModelSettings

from strop.base.errors import StropError
from strop.models.model import Request, Response, TransientProviderError
from strop.models.providers.native.clients import MODEL_FACTORIES, create_http_client
from strop.models.providers.native.messages import convert_messages, convert_response
from strop.models.providers.native.params import convert_settings, convert_tools_and_schema
from strop.models.providers.optional_params import OptionalParams
from strop.models.providers.prompt_cache import find_cache_breakpoint
from strop.models.providers.service import Service

_MID_RESPONSE_ERRORS = (
    errors.UnexpectedModelBehavior | errors.ModelServerError | errors.ModelUnavailableError
)


class NativeProvider:
    def __init__(self, service: Service, params: Mapping[str, Any]) -> None:
        """Raises `StropError` if the user's `params` are invalid, or the SDK cannot be set up."""
        self.identity: str | None = f"{service.provider} {service.identity}"
        self._service, self._error_classifier = service, service.create_error_classifier()
        self._optional_params, self._http = (
            OptionalParams(set(params)),
            create_http_client(service.timeout),
        )
        try:
            convert_settings(params), convert_tools_and_schema(params)
        except (LookupError, TypeError) as error:
            raise StropError(f"The parameters of {service.model} are malformed: {error}.") from None
        try:
            self._model = MODEL_FACTORIES[service.provider](service, self._http)
        except ImportError:
            raise
        except Exception as error:  # each SDK has its own errors for a missing region or login
            raise StropError(
                f"Cannot use {self._error_classifier.endpoint_name}: {error}"
            ) from None
        if "temperature" not in params and not _is_temperature_supported(
            self._model.profile, params
        ):
            self._optional_params.rejected_names.add("temperature")

    def get_accepted_params(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """Returns `params` without those that the server has rejected."""
        return self._optional_params.remove_rejected_params(params)

    async def complete_request(self, request: Request) -> Response:
        """Returns the response to `request`. Raises as `Model.complete_request` does."""
        params = self.get_accepted_params(request.params)
        settings = convert_settings(params) | {"extra_headers": dict(self._service.headers)}
        # These settings cache the instructions and the tools. A user's turn has its own breakpoint.
        if find_cache_breakpoint(request):
            settings |= {"cache": {"messages": False}, "openai_cache_instructions": True}
        try:
            # Not through `model_request`, which adds notes of its own to some messages.
            sdk_response = await self._model.request(
                convert_messages(request, self._service.provider),
                cast(ModelSettings, settings),
                convert_tools_and_schema(params),
            )
        except errors.ModelFeatureUnsupportedError as error:
            failure = self._classify_rejection(400, str(error), {}, params)
        except errors.ModelHTTPError as error:
            body = (
                error.body if isinstance(error.body, str) else json.dumps(error.body, default=str)
            )
            failure = self._classify_rejection(error.status_code, body, error.headers or {}, params)
        except errors.ModelConnectionError as error:
            failure = self._error_classifier.classify_connection_error(
                str(error),
                is_connected=error.phase not in ("pool", "connect"),
                is_timeout=isinstance(error, errors.ModelTimeoutError),
            )
        except errors.ContentFilterError:
            return Response("", "filtered")
        except (errors.AgentRunError, errors.UserError) as error:
            detail = self._error_classifier.redact_text(str(error))
            message = f"{self._error_classifier.endpoint_name} failed: {detail}"
            failure = (
                TransientProviderError(message, is_possibly_billed=True)
                if isinstance(error, _MID_RESPONSE_ERRORS)
                else StropError(message)
            )
        else:
            response = convert_response(sdk_response, "tools" in params)
            # Claude's protocol requires a limit, so its client has a default that is Strop's own.
            has_default = "max_tokens" in (self._model.settings or {})
            is_capped = response.finish == "length" and has_default and "max_tokens" not in params
            return replace(response, finish="capped") if is_capped else response
        # Raised outside the handlers, since an SDK's error contains the request and its key.
        if isinstance(failure, Exception):
            raise failure
        return failure or await self.complete_request(request)

    async def close(self) -> None:
        await self._http.aclose()

    def _classify_rejection(
        self, status: int, body: str, headers: Mapping[str, str], sent_params: Mapping[str, Any]
    ) -> Response | Exception | None:
        """Returns the response or error, or None if an optional parameter was dropped."""
        if response := self._error_classifier.classify_example_failure(status, body):
            return response
        if status in (400, 422) and self._optional_params.record_rejection(sent_params, body):
            return None
        return self._error_classifier.classify_status(status, body, headers)


def _is_temperature_supported(profile: Mapping[str, Any], params: Mapping[str, Any]) -> bool:
    is_reasoning = (
        profile.get("openai_supports_reasoning") and params.get("reasoning_effort") != "none"
    )
    return not (is_reasoning or profile.get("anthropic_disallows_sampling_settings"))
