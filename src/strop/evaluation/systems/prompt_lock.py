"""Keeps two candidates from running at once in a program that has global state."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from concurrent.futures import Future
from typing import Any


class PromptLock:
    """A lock that any number of rollouts share, if they all run the same prompt.

    Prompts acquire it in the order of their first waiter, so that none starves.
    """

    def __init__(self) -> None:
        self._prompt_id: str | None = None
        self._holder_count = 0
        self._waiters: dict[str, list[asyncio.Future[None]]] = {}

    @contextlib.asynccontextmanager
    async def acquire_prompt_lock(self, prompt_id: str) -> AsyncIterator[None]:
        """Waits until no rollout of a prompt other than `prompt_id` is running."""
        if self._holder_count == 0 or (prompt_id == self._prompt_id and not self._waiters):
            self._prompt_id = prompt_id
            self._holder_count += 1
        else:
            waiter: asyncio.Future[None] = asyncio.get_running_loop().create_future()
            self._waiters.setdefault(prompt_id, []).append(waiter)
            try:
                await waiter
            except asyncio.CancelledError:
                if not waiter.cancelled():  # cancelled after it acquired the lock
                    self._release_lock()
                raise
        try:
            yield
        finally:
            self._release_lock()

    def retain_lock_until_done(self, future: Future[Any]) -> None:
        """Extends the caller's hold until `future` is done: cancellation stops no thread."""
        loop = asyncio.get_running_loop()

        def schedule_release(_: Future[Any]) -> None:
            with contextlib.suppress(RuntimeError):  # the event loop has closed
                loop.call_soon_threadsafe(self._release_lock)

        self._holder_count += 1
        future.add_done_callback(schedule_release)

    def _release_lock(self) -> None:
        self._holder_count -= 1
        while self._holder_count == 0 and self._waiters:
            self._prompt_id = next(iter(self._waiters))
            for waiter in self._waiters.pop(self._prompt_id):
                if not waiter.cancelled():
                    self._holder_count += 1
                    waiter.set_result(None)
