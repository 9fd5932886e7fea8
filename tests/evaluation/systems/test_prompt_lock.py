"""A program may keep the candidate's prompt in a global, so candidates must not overlap."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import strop
from strop.evaluation.systems.prompt_lock import PromptLock


class Application:
    """Keeps its prompt in shared state, and records which prompts were in use at once."""

    def __init__(self):
        self.prompt, self.active_prompts, self.snapshots = None, [], []

    def acquire_prompt(self, row, run):
        self.prompt = prompt = run.prompt("answer").messages(row)[0]["content"].split()[0]
        self.active_prompts.append(prompt)
        self.snapshots.append(list(self.active_prompts))
        return prompt

    def release_prompt(self, prompt):
        output = self.prompt
        self.active_prompts.remove(prompt)
        return output

    def run_sync(self, row, run):
        prompt = self.acquire_prompt(row, run)
        threading.Event().wait(0.005)
        return self.release_prompt(prompt)

    async def run_async(self, row, run):
        prompt = self.acquire_prompt(row, run)
        await asyncio.sleep(0.005)
        return self.release_prompt(prompt)


@pytest.mark.parametrize("use_executor", [False, True])
@pytest.mark.parametrize("method", ["run_sync", "run_async"])
def test_only_rollouts_of_one_candidate_overlap(method, use_executor):
    application, rows = Application(), [{"text": f"row {n}", "label": "yes"} for n in range(24)]
    prompts = [{"answer": f"{word} {{{{text}}}}"} for word in ("no", "yes")]
    with ThreadPoolExecutor(8) as pool:
        options = {"program": getattr(application, method), "concurrency": 8}
        result = strop.compare(*prompts, rows, executor=pool if use_executor else None, **options)
    assert (result.test.before, result.test.after) == (0, 1)
    assert all(len(set(snapshot)) == 1 for snapshot in application.snapshots)
    assert max(map(len, application.snapshots)) > 1
    # The prompts alternate, so a model that drifts during the test favors neither.
    order = [snapshot[0] for snapshot in application.snapshots]
    assert set(order[:20]) == set(order[-20:]) == {"no", "yes"}


def test_cancelled_rollout_retains_lock_until_thread_exits():
    async def run_scenario(pool):
        lock, may_finish, order = PromptLock(), threading.Event(), []

        async def acquire_lock(prompt_id):
            async with lock.acquire_prompt_lock(prompt_id):
                order.append(prompt_id)

        async with lock.acquire_prompt_lock("first"):
            lock.retain_lock_until_done(pool.submit(may_finish.wait))
        cancelled, waiting = (
            asyncio.create_task(acquire_lock(name)) for name in ("second", "third")
        )
        await asyncio.sleep(0)
        cancelled.cancel()
        await asyncio.sleep(0)
        order.append("thread ends")
        may_finish.set()
        await waiting
        return order

    with ThreadPoolExecutor(1) as pool:
        assert asyncio.run(run_scenario(pool)) == ["thread ends", "third"]
