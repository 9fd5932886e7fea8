"""Responses in SQLite. The shared cache and each run's store have this one format."""

import asyncio
import contextlib
import itertools
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from strop.base.errors import StropError
from strop.models.model import Response, Usage
from strop.models.roles import ROLES
from strop.schemas.migrations import STORE_MIGRATIONS

FORMAT_VERSION = len(STORE_MIGRATIONS)

_USAGE_AGGREGATES = {
    "calls": "count(*)",
    "test_calls": "sum(in_test)",
    "cached_calls": "sum(cached)",
    "input_tokens": "sum(input_tokens)",
    "cached_tokens": "sum(cached_tokens)",
    "cache_write_tokens": "sum(cache_write_tokens)",
    "output_tokens": "sum(output_tokens)",
    "reasoning_tokens": "sum(reasoning_tokens)",
    "cost": "iif(count(cost) = count(*), round(total(cost), 8), null)",
}
# The stored columns `likely`, `most` and `leg` are the expected cost, the maximum and the segment.
_EXPECTED_LOSS, _MAX_LOSS = "total(coalesce(likely, most))", "total(coalesce(most, likely))"
_INSERT_RESPONSE = "insert or ignore into replies values (?,?,?,?,?,?,?,?,?,?,?,?,?,?,?)"


class ResponseStore:
    """Commits each write to a file immediately, so a kill loses only the calls in flight.

    Every method raises `StropError` if SQLite fails.
    """

    def __init__(self, path: Path | None = None) -> None:
        """Opens or creates the file at `path`. Without one, the store is temporary."""
        self.path = path
        self._buffered_records: list[tuple[Any, ...]] = []
        try:
            self._db = sqlite3.connect(path or "", isolation_level=None, timeout=60)
            if self._format_version > FORMAT_VERSION:
                raise StropError(f"{path} was written by a newer Strop. Upgrade to read it.")
            if path:
                self._enable_wal()
            self._db.execute(f"pragma synchronous = {'normal' if path else 'off'}")
            if self._format_version < FORMAT_VERSION:
                self._migrate_format()
            if not path:
                self._db.execute("begin")  # no other connection can read it, so it needs no commit
        except sqlite3.Error as error:
            raise self._build_error(error) from error

    def get_response(self, key: str, role_name: str = "") -> Response | None:
        """Returns the response stored under `key` and `role_name`, or None."""
        records = self._execute_query(
            "select text, finish, turn, input_tokens, output_tokens, cost, cached_tokens, "
            "reasoning_tokens, cache_write_tokens from replies where key = ? and role = ?",
            (key, role_name),
        )
        if not records:
            return None
        text, finish, turn, *usage = records[0]
        return Response(text, finish, Usage(*usage), turn and json.loads(turn))

    def put_response(
        self,
        key: str,
        response: Response,
        role_name: str,
        *,
        is_cached: bool,
        is_test: bool,
        segment_index: int,
        elapsed_seconds: float,
    ) -> None:
        """Stores `response` under `key` and `role_name`, with the state of the run on arrival."""
        run_state = (is_cached, is_test, segment_index, elapsed_seconds)
        record = _build_record(key, response, role_name, run_state)
        if self.path:
            self._execute_query(_INSERT_RESPONSE, record)
        else:  # a temporary store does not outlive a kill, so it inserts in bulk before a query
            self._buffered_records.append(record)

    def put_responses(self, responses: Mapping[str, Response]) -> None:
        """Stores `responses` by key in one transaction, with no role."""
        records = itertools.starmap(_build_record, responses.items())
        try:
            with self._db:
                self._db.execute("begin immediate")
                self._db.executemany(_INSERT_RESPONSE, records)
        except sqlite3.Error as error:
            raise self._build_error(error) from error

    def add_loss(
        self,
        key: str,
        role_name: str,
        segment_index: int,
        max_usd: float | None,
        expected_usd: float | None = None,
    ) -> int:
        """Stores a lost call for `key`, and returns its id. An unknown cost is None."""
        [(loss_id,)] = self._execute_query(
            "insert into losses values (?, ?, ?, ?, ?) returning rowid",
            (key, role_name, segment_index, max_usd, expected_usd),
        )
        return int(loss_id)

    def delete_loss(self, loss_id: int) -> None:
        """Deletes the lost call for which `add_loss` returned `loss_id`."""
        self._execute_query("delete from losses where rowid = ?", (loss_id,))

    def reconcile_losses(
        self, key: str, role_name: str, expected_usd: float, overestimate_usd: float
    ) -> int:
        """Sets `expected_usd` on the unsettled losses for `key`, and lowers their maximum.

        Returns how many had a maximum to lower by `overestimate_usd`.
        """
        records = self._execute_query(
            "update losses set likely = ?, most = most - ? "
            "where key = ? and role = ? and likely is null returning most",
            (expected_usd, overestimate_usd, key, role_name),
        )
        return sum(max_usd is not None for (max_usd,) in records)

    def list_losses(self, key: str, role_name: str) -> list[tuple[float, float]]:
        """Returns the expected and maximum cost of each lost call for `key` and `role_name`."""
        return self._execute_query(
            "select coalesce(likely, most, 0), coalesce(most, likely, 0) "
            "from losses where key = ? and role = ?",
            (key, role_name),
        )

    def list_lost_keys(self) -> set[tuple[str, str]]:
        """Returns the key and role name of each request that has a lost call."""
        return set(self._execute_query("select key, role from losses"))

    def list_keys_before_segment(self, segment_index: int) -> set[tuple[str, str]]:
        """Returns the key and role name of each response before `segment_index`."""
        query = "select key, role from replies where leg < ?"
        return set(self._execute_query(query, (segment_index,)))

    def compute_totals_before_segment(
        self, segment_index: int
    ) -> dict[str, tuple[int, int, float, float]]:
        """Returns each role's paid calls, tokens, expected and maximum cost before the segment."""
        losses = "from losses where role = replies.role and leg < :segment"
        records = self._execute_query(
            "select role, count(*), sum(input_tokens + output_tokens), "
            f"total(cost) + (select {_EXPECTED_LOSS} {losses}), "
            f"total(cost) + (select {_MAX_LOSS} {losses}) "
            "from replies where leg < :segment and not cached group by role",
            {"segment": segment_index},
        )
        return {record[0]: record[1:] for record in records}

    def get_spending(self) -> tuple[float, float]:
        """Returns the maximum USD that can have been billed so far, and the elapsed seconds."""
        [(max_usd, elapsed_seconds)] = self._execute_query(
            f"select total(cost) + (select {_MAX_LOSS} from losses), coalesce(max(seconds), 0) "
            "from replies"
        )
        return max_usd, elapsed_seconds

    def summarize_usage(self) -> dict[str, dict[str, Any]]:
        """Returns each role's calls, tokens and cost, including the expected cost of lost calls."""
        zero_usage: dict[str, Any] = dict.fromkeys([*_USAGE_AGGREGATES, "lost_calls"], 0)
        usage_by_role = defaultdict(
            zero_usage.copy,
            {role.name: zero_usage.copy() for role in ROLES.values() if role.is_always_reported},
        )
        for role_name, *totals in self._execute_query(
            f"select role, {', '.join(_USAGE_AGGREGATES.values())} "
            "from replies where finish != 'unaffordable' group by role"
        ):
            usage_by_role[role_name].update(zip(_USAGE_AGGREGATES, totals, strict=True))
        for role_name, lost_count, lost_usd in self._execute_query(
            f"select role, count(*), {_EXPECTED_LOSS} from losses group by role"
        ):
            cost = usage_by_role[role_name]["cost"]
            usage_by_role[role_name].update(
                lost_calls=lost_count, cost=None if cost is None else round(cost + lost_usd, 8)
            )
        return dict(usage_by_role)

    def close(self) -> None:
        """Closes the connection."""
        self._db.close()

    @property
    def _format_version(self) -> int:
        return int(self._db.execute("pragma user_version").fetchone()[0])

    def _migrate_format(self) -> None:
        """Migrates in one transaction, since another process may open the same file."""
        with self._db:
            self._db.execute("begin immediate")
            for statement in itertools.chain(*STORE_MIGRATIONS[self._format_version :]):
                self._db.execute(statement)
            self._db.execute(f"pragma user_version = {FORMAT_VERSION}")

    def _enable_wal(self) -> None:
        # Switching modes ignores the busy timeout, so two processes that start together can fail.
        for _ in range(100):
            with contextlib.suppress(sqlite3.OperationalError):
                self._db.execute("pragma journal_mode = wal")
                return
            time.sleep(0.02)

    def _execute_query(self, query: str, parameters: Any = ()) -> list[Any]:
        try:
            if self._buffered_records:
                self._db.executemany(_INSERT_RESPONSE, self._buffered_records)
                self._buffered_records.clear()
            return self._db.execute(query, parameters).fetchall()
        except sqlite3.Error as error:
            raise self._build_error(error) from error

    def _build_error(self, error: sqlite3.Error) -> StropError:
        return StropError(f"Cannot use {self.path or 'a temporary file'}: {error}.")


class SharedCache:
    """The responses that all runs share, with group commit.

    The responses of one event loop iteration are committed together in the next iteration.
    """

    def __init__(self, path: Path) -> None:
        """Opens or creates the file at `path`. Raises `StropError` if SQLite fails."""
        self._store = ResponseStore(path)
        self._pending: dict[str, Response] = {}
        self._has_failed_commit = False

    def get_response(self, key: str) -> Response | None:
        """Returns the response cached under `key`, or None."""
        return self._pending.get(key) or self._store.get_response(key)

    def put_response(self, key: str, response: Response) -> None:
        """Caches `response` under `key`. Raises `StropError` if a failed commit fails again."""
        if not self._pending:
            asyncio.get_running_loop().call_soon(self._try_commit_writes)
        self._pending.setdefault(key, response)
        if self._has_failed_commit:
            self._commit_pending_writes()

    def close(self) -> None:
        """Commits the pending responses and closes the file. Raises `StropError` on failure."""
        with contextlib.closing(self._store):
            self._commit_pending_writes()

    def _try_commit_writes(self) -> None:
        """A callback has no caller to raise to, so the next write or `close` reports a failure."""
        try:
            self._commit_pending_writes()
        except StropError:
            self._has_failed_commit = True

    def _commit_pending_writes(self) -> None:
        if self._pending:
            self._store.put_responses(self._pending)
            self._pending, self._has_failed_commit = {}, False


def _build_record(
    key: str, response: Response, role_name: str = "", run_state: tuple[float, ...] = (0, 0, 0, 0)
) -> tuple[Any, ...]:
    """Returns the columns of the `replies` table, in order."""
    usage = response.usage
    return (
        key,
        role_name,
        response.text,
        response.finish,
        usage.input_tokens,
        usage.output_tokens,
        usage.cost,
        *run_state,
        usage.cached_tokens,
        usage.reasoning_tokens,
        usage.cache_write_tokens,
        json.dumps(response.turn) if response.turn else None,
    )
