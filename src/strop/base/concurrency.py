"""Concurrent execution, and calls to code that may be sync or async."""

import asyncio
import contextlib
import contextvars
import functools
import inspect
import queue
import threading
from collections.abc import Awaitable, Callable, Coroutine, Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any

from strop.base.errors import StropError, UserCodeError


async def map_concurrently[T, R](
    function: Callable[[T], Awaitable[R]], items: Sequence[T], limit: int
) -> list[R]:
    """Returns `function` of each of `items`, in order, with at most `limit` calls in flight.

    After an exception no call starts. Calls in flight are paid for, so they finish before the first
    exception is raised.
    """
    results: list[Any] = [None] * len(items)
    errors: list[Exception] = []
    pending_items = enumerate(items)

    async def run_worker() -> None:
        for index, item in pending_items:
            if errors:
                return
            try:
                results[index] = await function(item)
            except Exception as error:
                errors.append(error)
            if index % 256 == 0:
                await asyncio.sleep(0)  # cache hits never yield, which would delay Ctrl-C

    await asyncio.gather(*(run_worker() for _ in range(min(limit, len(items)))))
    if errors:
        raise errors[0]
    return results


def is_async(function: Callable[..., Any]) -> bool:
    """Returns whether `function`, or its `__call__`, is a coroutine function."""
    return any(map(inspect.iscoroutinefunction, (function, type(function).__call__)))


def call_blocking_function(function: Callable[..., Any], *args: Any) -> Any:
    """Returns `function(*args)`. If that is a coroutine, runs it to completion."""
    result = function(*args)
    return BlockingRunner().run(result) if inspect.iscoroutine(result) else result


async def call_function(function: Callable[..., Any], *args: Any, pool: Executor) -> Any:
    """Returns `function(*args)`. A sync `function` runs on `pool`, to keep the loop free."""
    if not is_async(function):
        call_in_context = functools.partial(contextvars.copy_context().run, function, *args)
        result = await asyncio.get_running_loop().run_in_executor(pool, call_in_context)
    else:
        result = function(*args)
    return await result if inspect.isawaitable(result) else result


async def call_on_executor(executor: Executor, function: Callable[..., Any], *args: Any) -> Any:
    """Returns the result of the sync or async `function(*args)`, run on `executor`."""
    return await asyncio.wrap_future(executor.submit(call_blocking_function, function, *args))


@contextlib.contextmanager
def wrap_user_error(description: str) -> Iterator[None]:
    """Re-raises an exception as a `UserCodeError` whose message starts with `description`."""
    try:
        yield
    except StropError:
        raise
    except Exception as error:
        raise UserCodeError(f"{description} raised {type(error).__name__}: {error}") from error


class BlockingRunner:
    """Runs a coroutine to completion, also where an event loop is running, as in a notebook.

    In that case the coroutine runs on another thread. Listeners still run on the caller's thread,
    where tools such as MLflow keep their state.
    """

    def __init__(self) -> None:
        self._thread = threading.current_thread()
        self._pending_calls: queue.SimpleQueue[Callable[[], None] | None] = queue.SimpleQueue()

    def bind_listener(self, listener: Callable[[Any], object]) -> Callable[[Any], object]:
        """Returns a wrapper that calls `listener` on the thread that created this runner."""

        def call_listener(event: Any) -> object:
            if threading.current_thread() is self._thread:
                return listener(event)
            future: Future[object] = Future()

            def run_listener() -> None:
                try:
                    future.set_result(listener(event))
                except BaseException as error:
                    future.set_exception(error)

            self._pending_calls.put(run_listener)
            return future.result()

        return call_listener

    def run[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        """Returns the result of `coroutine`, or raises its exception."""
        try:
            asyncio.get_running_loop()
        except RuntimeError:
            pass
        else:
            return self._run_in_thread(coroutine)
        return asyncio.run(coroutine)

    def _run_in_thread[T](self, coroutine: Coroutine[Any, Any, T]) -> T:
        loop = asyncio.new_event_loop()
        task = loop.create_task(coroutine)
        with contextlib.closing(loop), ThreadPoolExecutor(1) as executor:
            future = executor.submit(loop.run_until_complete, task)
            future.add_done_callback(lambda _: self._pending_calls.put(None))
            try:
                self._run_pending_calls()
            except KeyboardInterrupt:
                loop.call_soon_threadsafe(task.cancel)  # otherwise it would keep spending
                self._run_pending_calls()
                raise
            return future.result()

    def _run_pending_calls(self) -> None:
        """Runs the listeners' calls that the other thread sends, until the coroutine ends."""
        while pending_call := self._pending_calls.get():
            pending_call()
