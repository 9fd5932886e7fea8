"""The shared cache commits in groups, and loses no response."""

import asyncio
import contextlib
import sqlite3

import pytest

from strop.base.errors import StropError
from strop.models.model import Response, Usage
from strop.models.store import ResponseStore, SharedCache

RESPONSE = Response("billing", "stop", Usage(40, 4, 0.5))


def read_committed_response(path, key):
    with contextlib.closing(ResponseStore(path)) as store:
        return store.get_response(key)


def test_response_is_committed_in_next_loop_iteration_or_on_close(tmp_path):
    path = tmp_path / "cache.sqlite"

    async def write_responses():
        with contextlib.closing(SharedCache(path)) as cache:
            cache.put_response("first", RESPONSE)
            assert cache.get_response("first") == RESPONSE
            await asyncio.sleep(0)
            assert read_committed_response(path, "first") == RESPONSE
            cache.put_response("second", RESPONSE)
        assert read_committed_response(path, "second") == RESPONSE

    asyncio.run(write_responses())


def test_failed_commit_raises_on_next_write_and_is_retried(tmp_path):
    path = tmp_path / "cache.sqlite"

    async def write_responses(database):
        with contextlib.closing(SharedCache(path)) as cache:
            database.execute("alter table replies rename to unavailable")
            cache.put_response("first", RESPONSE)
            await asyncio.sleep(0)
            with pytest.raises(StropError, match="Cannot use"):
                cache.put_response("second", RESPONSE)
            database.execute("alter table unavailable rename to replies")

    with contextlib.closing(sqlite3.connect(path, isolation_level=None)) as database:
        asyncio.run(write_responses(database))
    assert [read_committed_response(path, key) for key in ("first", "second")] == [RESPONSE] * 2
