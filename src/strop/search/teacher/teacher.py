"""Sends requests to the teacher, and adapts their size to its context window and the budget."""

import re
from collections import Counter
from collections.abc import Sequence

from strop.base.concurrency import map_concurrently
from strop.base.errors import BudgetExceededError
from strop.base.text import truncate_middle
from strop.chat.images import Images, build_message_with_images
from strop.models.client import ModelClient
from strop.models.model import Response, build_response_format
from strop.models.pricing import Price
from strop.search.teacher.requests import Request

TEMPERATURE = 0.7
MAX_REQUESTS_WITHOUT_ANSWER = 6  # after which a teacher with no usable answer is not called again

# The context token budget covers examples, cases and history. The prompt is never truncated.
FULL_CONTEXT_TOKENS, SMALL_CONTEXT_TOKENS = 16_000, 2_000
OUTPUT_TOKEN_FRACTION = 0.25  # of the context token budget
SMALL_MODEL_PARAMETERS = 8e9
MIN_AFFORDABLE_REQUESTS = 10  # full-size requests that a cost limit must pay for


def compute_context_token_budget(name: str, price: Price | None, max_cost_usd: float) -> int:
    """Returns the initial context token budget of the model `name`.

    It is lower if `name` states a small size, or if `max_cost_usd` buys few requests at `price`.
    """
    sizes = re.findall(r"(?<![a-z\d.])(\d+(?:\.\d+)?)([bm])(?![a-z\d])", name.lower())
    # A size in millions under 100 is more likely a context length, as in "qwen-long-1m".
    parameter_counts = [
        float(number) * (1e9 if unit == "b" else 1e6)
        for number, unit in sizes
        if unit == "b" or len(number) > 2
    ]
    if parameter_counts and max(parameter_counts) <= SMALL_MODEL_PARAMETERS:
        return SMALL_CONTEXT_TOKENS
    output_tokens = int(OUTPUT_TOKEN_FRACTION * FULL_CONTEXT_TOKENS)
    request_cost = price(FULL_CONTEXT_TOKENS, output_tokens) if price else 0
    fraction = min(1, max_cost_usd / MIN_AFFORDABLE_REQUESTS / request_cost) if request_cost else 1
    return max(SMALL_CONTEXT_TOKENS, int(fraction * FULL_CONTEXT_TOKENS))


class Teacher:
    def __init__(
        self,
        client: ModelClient,
        max_calls: int,
        context_token_budget: int = FULL_CONTEXT_TOKENS,
        images: Images | None = None,
    ) -> None:
        """Each of the `images` is sent with any request that names it."""
        self.images = images or {}
        self.remaining_calls = max_calls
        self.context_token_budget = context_token_budget
        self.request_count = self.answer_count = 0
        self.last_failure = ""
        self._client = client
        self._sample_counts: Counter[str] = Counter()  # by request text
        if not self.is_small:  # a small model fills any output limit
            client.expect_reasoning()

    @property
    def is_small(self) -> bool:
        """Whether the teacher can only write one sentence per request."""
        return self.context_token_budget <= SMALL_CONTEXT_TOKENS

    def mark_as_small_model(self) -> None:
        """Lowers the context token budget to that of a small model."""
        self.context_token_budget = min(self.context_token_budget, SMALL_CONTEXT_TOKENS)

    async def send_requests[T](
        self, requests: Sequence[Request[T]], *, is_optional: bool = False
    ) -> list[T | None]:
        """Sends `requests` concurrently, and returns each parsed answer or None.

        A truncated or unparsable response is retried once, with twice the output limit. A request
        that overflows the context window or the budget halves the context token budget. With
        `is_optional`, a failure has no effect. Raises BudgetExceededError if no calls remain.
        """
        answers: list[T | None] = [None] * len(requests)
        has_failed = self.request_count >= MAX_REQUESTS_WITHOUT_ANSWER and not self.answer_count
        if has_failed and not is_optional:
            return answers
        pending, overflowed = list(range(len(requests))), set()
        for token_multiplier in (1, 2):
            responses = await self._send_batch([requests[i] for i in pending], token_multiplier)
            for index, response in zip(pending, responses, strict=True):
                if response.finish == "stop":
                    answers[index] = requests[index].parse_response(response.text)
                if answers[index] is None and not is_optional:
                    excerpt = truncate_middle(response.text, 160)
                    self.last_failure = f"{excerpt!r} (finish reason: {response.finish})"
                if response.finish in ("overflow", "unaffordable"):
                    overflowed.add(index)
            pending = [i for i in pending if answers[i] is None and i not in overflowed]
        if is_optional:
            return answers
        if overflowed:
            self.context_token_budget //= 2
        self.request_count += len(requests)
        self.answer_count += sum(answer is not None for answer in answers)
        return answers

    async def _send_batch[T](
        self, requests: Sequence[Request[T]], token_multiplier: int
    ) -> list[Response]:
        if len(requests) > self.remaining_calls:
            raise BudgetExceededError("The teacher's calls are used up.")
        self.remaining_calls -= len(requests)
        # Sample indices are assigned before sending, so the order of responses cannot matter.
        samples = []
        for request in requests:
            samples.append((request, self._sample_counts[request.message.text]))
            self._sample_counts[request.message.text] += 1

        async def send_request(sample: tuple[Request[T], int]) -> Response:
            request, sample_index = sample
            message = request.message
            return await self._client.complete_request(
                [build_message_with_images("user", message.text, self.images, keep_names=True)],
                sample_index,
                shared_chars=message.cached_prefix_length,
                temperature=TEMPERATURE,
                max_tokens=request.max_output_tokens * token_multiplier,
                response_format=build_response_format(request.schema),
            )

        return await map_concurrently(send_request, samples, self._client.max_concurrency)
