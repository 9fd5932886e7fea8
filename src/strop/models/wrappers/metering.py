"""Completes a provider's response: separates its reasoning, and adds its usage and cost."""

import math
import time
from dataclasses import dataclass

from strop.base import limits
from strop.base.reasoning import strip_reasoning
from strop.base.text import count_tokens, replace_surrogates
from strop.chat.messages import get_message_text
from strop.models.model import UNREPORTED_USAGE, Model, Request, Response, Usage
from strop.models.pricing import Price


@dataclass
class MeteredModel:
    model: Model
    price: Price | None

    async def complete_request(self, request: Request) -> Response:
        """Returns the response to `request`, with estimates for any usage that is not reported."""
        start_time = time.monotonic()
        response = await self.model.complete_request(request)
        latency = time.monotonic() - start_time
        full_text = replace_surrogates(response.text)
        usage, finish, turn = response.usage, response.finish, response.turn
        if usage is UNREPORTED_USAGE:
            usage = _estimate_usage(request, response)
        if len(full_text) > limits.MAX_RESPONSE_CHARS:
            full_text, finish, turn = "", "malformed", None
        text, reasoning_tokens, cost = (
            strip_reasoning(full_text),
            usage.reasoning_tokens,
            usage.cost,
        )
        if text != full_text and not reasoning_tokens:
            reasoning_tokens = round(usage.output_tokens * (1 - len(text) / len(full_text)))
        if cost is None and self.price:
            cost = self.price.compute_cost(usage, response.service_tier)
        # The constructors are several times faster than `dataclasses.replace`.
        usage = Usage(
            usage.input_tokens,
            usage.output_tokens,
            cost,
            usage.cached_tokens,
            reasoning_tokens,
            usage.cache_write_tokens,
            latency,
        )
        return Response(text, finish, usage, turn, response.service_tier)


def _estimate_usage(request: Request, response: Response) -> Usage:
    input_tokens = sum(count_tokens(get_message_text(message)) for message in request.messages)
    limit = request.params.get("max_tokens", math.inf)
    is_truncated = response.finish == "length" and limit < math.inf
    return Usage(input_tokens, limit if is_truncated else min(count_tokens(response.text), limit))
