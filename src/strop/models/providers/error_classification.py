"""Classifies a server's error, in any protocol."""

import contextlib
import email.utils
import json
import re
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from strop.base.errors import StropError
from strop.base.text import parse_number, truncate_middle
from strop.models.model import Response, TokenLimitError, TransientProviderError, Usage

_LIMIT = r"max_?(completion_?|output_?)?tokens"
_TRUNCATED = re.compile(rf"output limit was reached|{_LIMIT}\W* must be greater than")
# The server could not parse what its model generated.
_MALFORMED = re.compile(
    r"tool_use_failed|json_validate_failed|output_parse_failed|malformed_function_call"
    r"|error parsing tool call|failed to parse tool call|invalid sequence as part of tooluse"
)
_MALFORMED_AT_LIMIT = "max completion tokens reached"
_CREDIT_LIMIT = re.compile(r"fewer max_tokens(?:.*?can only afford (\d+))?")
_QUOTA_LIMIT = re.compile(r"request too large for(?:.*?limit (\d+), requested (\d+))?")
_OVERFLOW = re.compile(
    r"context.(length|window|size|limit)|(prompt|input) is too long|input tokens? (count|exceeded)"
    rf"|maximum model length|{_LIMIT}\W* is too large|{_LIMIT}: \d+ >|maximum tokens you requested"
    rf"|reduce the length of the messages|number of tokens allowed|{_LIMIT}\W* must be less than"
)
_FILTERED = re.compile(
    r"content_filter|content.(management |filtering )?policy|invalid_prompt|flagged"
    r"|\w_policy\b|prohibited_content|blocked by (a |the )?guardrail"
)
NO_CREDIT = re.compile(
    r"insufficient_quota|credit.balance|perday|(spend|usage|hard|budget|key).limit.(exceeded|reached)"
    r"|reached your specified .{0,20}usage limit|budget_exceeded"
)
_RETRY_DELAY = re.compile(r"retrydelay\W+(\d+(?:\.\d+)?)s")
_UNBILLED_STATUSES = (402, 409, 429, 503, 529)  # rejected before any work, so never billed
_CAUSES = {401: "refused the API key", 403: "refused the API key", 404: "was not found"}


@dataclass(frozen=True)
class ErrorClassifier:
    endpoint_name: str  # the model and its host, for messages
    secrets: Collection[str]
    timeout: float

    def classify_example_failure(self, status: int, body: str) -> Response | None:
        """Returns an empty response if `status` and `body` reject only this request, or None."""
        lowercase_body = body.lower()
        # This comes first, since such a body quotes the model, whose output can match any pattern.
        if status in (400, 422, 424, 500, 502) and _MALFORMED.search(lowercase_body):
            return Response("", "length" if _MALFORMED_AT_LIMIT in lowercase_body else "malformed")
        if status not in (400, 403, 413, 422) or NO_CREDIT.search(lowercase_body):
            return None
        if _QUOTA_LIMIT.search(lowercase_body):
            return None
        if _TRUNCATED.search(lowercase_body):
            return Response("", "length")
        if status == 413 or _OVERFLOW.search(lowercase_body):
            return Response("", "overflow", Usage())
        # A 403 is usually about the key, so it must name moderation to be about the example.
        is_filtered = _FILTERED.search(lowercase_body) and (
            status != 403 or "flagged" in lowercase_body
        )
        return Response("", "filtered", Usage()) if is_filtered else None

    def classify_status(self, status: int, body: str, headers: Mapping[str, str]) -> Exception:
        """Returns the error for an HTTP response: `TransientProviderError` or `StropError`."""
        message, retry_after = (
            self.redact_text(_extract_error_message(body)),
            _parse_retry_after(headers, body),
        )
        if status == 402 and not retry_after and (match := _CREDIT_LIMIT.search(body.lower())):
            return TokenLimitError(
                f"The credit for {self.endpoint_name} cannot cover the request's max_tokens. "
                f"Add credit, or lower --max-tokens: {message}",
                is_credit=True,
                max_tokens=int(match[1]) if match[1] else None,
            )
        if status in (413, 429) and (match := _QUOTA_LIMIT.search(body.lower())):
            excess_tokens = int(match[2]) - int(match[1]) if match[1] else None
            return TokenLimitError(message, is_credit=False, excess_tokens=excess_tokens)
        if (status == 402 and not retry_after) or (
            status != 402 and NO_CREDIT.search(body.lower())
        ):
            return StropError(f"The quota or credit for {self.endpoint_name} is spent: {message}")
        if status in (*_UNBILLED_STATUSES, 408, 424) or status >= 500:
            return TransientProviderError(
                f"{self.endpoint_name} answered {status}: {message}",
                retry_after=retry_after,
                is_overloaded=status in _UNBILLED_STATUSES and status != 409,
                is_rate_limited=status in (402, 429),
                is_possibly_billed=status not in _UNBILLED_STATUSES,
            )
        cause = _CAUSES.get(status, "rejected the request")
        return StropError(f"The model {self.endpoint_name} {cause} ({status}): {message}")

    def classify_connection_error(
        self, detail: str, *, is_connected: bool, is_timeout: bool
    ) -> TransientProviderError:
        """Returns the error for a connection that failed with the message `detail`."""
        if is_connected and is_timeout:
            message = f"{self.endpoint_name} timed out after {self.timeout:g} seconds"
            return TransientProviderError(
                message, is_overloaded=True, is_possibly_billed=True, is_timeout=True
            )
        prefix = "Lost the connection to" if is_connected else "Cannot connect to"
        return TransientProviderError(
            f"{prefix} {self.endpoint_name}: {self.redact_text(detail) or 'it timed out'}",
            is_unreachable=not is_connected,
            is_possibly_billed=is_connected,
        )

    def redact_text(self, text: str) -> str:
        """Returns `text`, truncated, without any key or header value that the server echoed."""
        for secret in self.secrets:
            # A short secret is a placeholder, such as "x". Redacting it would corrupt the text.
            text = text.replace(secret, "[key]") if len(secret) >= 8 else text
        return truncate_middle(" ".join(text.split()), 400)


def _extract_error_message(body: str) -> str:
    match = re.search(r'"[mM]essage":\s*"((?:[^"\\]|\\.)*)"', body)
    message = match[1] if match else body
    # OpenRouter's own message is "Provider returned error", and the cause is in its metadata.
    with contextlib.suppress(ValueError, LookupError, TypeError, RecursionError):
        raw = json.loads(body)["error"]["metadata"]["raw"]
        return (
            f"{message}: {_extract_error_message(raw if isinstance(raw, str) else json.dumps(raw))}"
        )
    return message


def _parse_retry_after(headers: Mapping[str, str], body: str) -> float:
    if milliseconds := parse_number(headers.get("retry-after-ms")):
        return milliseconds / 1000
    value = headers.get("retry-after", "")
    if date := email.utils.parsedate_tz(value):
        return email.utils.mktime_tz(date) - time.time()
    delay_match = _RETRY_DELAY.search(body.lower())
    return parse_number(value) or (float(delay_match[1]) if delay_match else 0.0)
