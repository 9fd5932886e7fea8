"""Runs under a cost cap against a simulated provider that computes its own bill.

Both models reason for a random length. The provider caches the prefixes that requests share, and
bills some calls that it then drops or answers with a 504.
"""

import argparse
import asyncio
import contextlib
import random
import statistics
import tempfile
from collections import Counter
from collections.abc import AsyncIterator
from dataclasses import dataclass, field
from typing import Any

from aiohttp import web

import strop
from benchmarks.harness.project import create_temporary_project
from benchmarks.simulations import models

PRICES = {"student": (0.5, 2.0, 0.05), "teacher": (2.0, 10.0, 0.2)}  # in, out, cached
CACHE_WRITE_FACTOR = 1.25
POLICY = " Be brief and polite, and keep to the company's policy." * 20


@dataclass
class Provider:
    seed: int
    median_reasoning_tokens: dict[str, float]  # the median tokens, by model
    failure_rate: float = 0.25
    bill: float = 0
    _cached_prefixes: set[str] = field(default_factory=set)
    _attempt_counts: Counter[str] = field(default_factory=Counter)

    async def handle_chat(self, request: web.Request) -> web.Response:
        body = await request.json()
        model, messages = body["model"], body["messages"]
        # Each attempt has its own generator, so that the order of arrival changes no draw.
        key = f"{self.seed} {model} {messages}"
        self._attempt_counts[key] += 1
        rng = random.Random(f"{key} {self._attempt_counts[key]}")
        generate_response = (
            models.propose_rules if "response_format" in body else models.classify_request
        )
        text = "OK" if messages[-1]["content"] == "Say OK." else await generate_response(messages)
        reasoning = int(self.median_reasoning_tokens[model] * rng.lognormvariate(0, 0.6))
        required_tokens = reasoning + len(text) // 4 + 1
        output_tokens = min(required_tokens, body.get("max_tokens", required_tokens))
        input_tokens = sum(len(message["content"]) for message in messages) // 4
        prefix = "".join(message["content"] for message in messages[:-1])
        cached_tokens = len(prefix) // 4 if prefix in self._cached_prefixes else 0
        cache_write_tokens = len(prefix) // 4 - cached_tokens
        self._cached_prefixes.add(prefix)
        input_price, output_price, cached_price = PRICES[model]
        self.bill += (
            (input_tokens - cached_tokens + (CACHE_WRITE_FACTOR - 1) * cache_write_tokens)
            * input_price
            + cached_tokens * cached_price
            + output_tokens * output_price
        ) / 1e6
        if rng.random() < self.failure_rate:
            if rng.random() < 0.5:
                request.transport.abort()
            return web.Response(status=504)
        message = {"role": "assistant", "content": text[: 4 * max(0, output_tokens - reasoning)]}
        usage = {
            "prompt_tokens": input_tokens,
            "completion_tokens": output_tokens,
            "prompt_tokens_details": {
                "cached_tokens": cached_tokens,
                "cache_write_tokens": cache_write_tokens,
            },
            "completion_tokens_details": {"reasoning_tokens": min(output_tokens, reasoning)},
        }
        choice = {
            "message": message,
            "finish_reason": "stop" if output_tokens == required_tokens else "length",
        }
        return web.json_response({"choices": [choice], "usage": usage})

    @contextlib.asynccontextmanager
    async def start_server(self) -> AsyncIterator[str]:
        app = web.Application(client_max_size=2**24)
        app.router.add_post("/v1/chat/completions", self.handle_chat)
        runner = web.AppRunner(app, access_log=None)
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", 0).start()
        try:
            yield f"http://127.0.0.1:{runner.addresses[0][1]}/v1"
        finally:
            await runner.cleanup()


async def simulate_run(seed: int) -> dict[str, Any]:
    rng, plans = random.Random(seed), []
    cap = round(rng.uniform(1, 3), 2)
    provider = Provider(seed, {"student": rng.uniform(100, 900), "teacher": rng.uniform(500, 4000)})
    outcome: dict[str, Any] = {"cap": cap}
    async with provider.start_server() as url:
        with tempfile.TemporaryDirectory() as output_directory:
            try:
                result = await strop.aoptimize(
                    models.PROMPT + POLICY,
                    models.generate_rows(1500, seed, rule_count=20),
                    student="openai/student",
                    teacher="openai/teacher",
                    student_price=PRICES["student"],
                    teacher_price=PRICES["teacher"],
                    base_url=url,
                    budget=f"${cap}",
                    seed=seed,
                    no_cache=True,
                    allow_row_demos=True,
                    out=output_directory,
                    on_event=lambda event: "estimated_cost" in event and plans.append(event),
                )
            except strop.StropError as error:
                return outcome | {"bill": provider.bill, "refused": str(error)}
    return outcome | {
        "bill": provider.bill,
        "initial": plans[0]["estimated_cost"],
        "revised": plans[-1]["estimated_cost"],
        "reported": sum(use["cost"] for use in result.usage.values()),
        "is_test_complete": result.test.complete,
        "stopped_early": result.test.stopped_early,
        "verdict": result.verdict,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=0)
    args = parser.parse_args()

    async def simulate_runs() -> list[dict[str, Any]]:
        seeds, runs = range(args.first_seed, args.first_seed + args.runs), []
        for offset in range(0, len(seeds), 10):  # most of a run's time is retry delay
            with create_temporary_project():
                runs += await asyncio.gather(*map(simulate_run, seeds[offset : offset + 10]))
        return runs

    runs = asyncio.run(simulate_runs())
    completed = [outcome for outcome in runs if "refused" not in outcome]
    print(f"{len(runs)} runs; {len(runs) - len(completed)} refused the budget after a probe")
    print(f"the bill exceeded the cap in {sum(r['bill'] > r['cap'] for r in runs)}")
    print(
        f"the median bill is "
        f"{statistics.median(r['bill'] / r['cap'] for r in completed):.0%} of the cap"
    )
    print(f"the test was complete in {sum(r['is_test_complete'] for r in completed)}")
    print(f"the verdict was improved in {sum(r['verdict'] == 'improved' for r in completed)}")
    for name in ("initial", "revised", "reported"):
        ratios = sorted(r[name] / r["bill"] for r in completed)
        accurate_count = sum(abs(ratio - 1) <= 0.25 for ratio in ratios)
        quantiles = f"{ratios[0]:.2f}, {statistics.median(ratios):.2f}, {ratios[-1]:.2f}"
        print(
            f"the {name} cost is within 25% of the bill in {accurate_count} "
            f"(min, median, max: {quantiles})"
        )


if __name__ == "__main__":
    main()
