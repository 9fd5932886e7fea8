"""Serves a request from the run's store or the shared cache, if either has its response."""

import asyncio
import functools
import hashlib
import json
from dataclasses import dataclass, field, replace

from strop.base.errors import UnaffordableCallError
from strop.models.budget_tracker import BudgetTracker
from strop.models.model import Model, Request, Response, Usage
from strop.models.roles import Role
from strop.models.store import SharedCache


@dataclass(kw_only=True)
class ResponseRepository:
    """One role's responses, in the run's store and in the shared cache."""

    role: Role
    budget_tracker: BudgetTracker
    shared_cache: SharedCache | None
    provider_identity: str | None
    reads_shared_cache: bool  # False: responses are written to it, but never served from it
    has_user_token_limit: bool

    def find_response(self, key: str) -> Response | None:
        """Returns the response for `key`, or None. A cache hit is added to the run's store."""
        tracker = self.budget_tracker
        if response := tracker.find_response(key, self.role):
            return response
        if not (self.shared_cache and self.reads_shared_cache) or tracker.requires_new_responses:
            return None
        response = self.shared_cache.get_response(self._compute_cache_key(key))
        if not (response and response.text.strip()):
            return None
        response = replace(response, usage=replace(response.usage, cost=0.0, seconds=None))
        tracker.record_response(key, self.role, response, is_cached=True)
        return response

    def save_response(self, key: str, response: Response) -> None:
        """Stores the new `response` under `key`. Raises `StropError` on a write error."""
        try:
            self.budget_tracker.record_response(key, self.role, response)
        finally:  # if one disk is full, the other may still save the response
            if self.shared_cache and self._is_cacheable(response):
                self.shared_cache.put_response(self._compute_cache_key(key), response)

    def _is_cacheable(self, response: Response) -> bool:
        """An empty response is often transient, and a truncated one may get a higher limit."""
        is_final = response.finish == "stop" or self.has_user_token_limit
        return is_final and bool(response.text.strip())

    def _compute_cache_key(self, key: str) -> str:
        """Returns `compute_hash([provider_identity, key])`, without serializing the list.

        The run's store omits the provider, so that a run can resume at another URL.
        """
        return hashlib.sha256(f'[{self._identity_json}, "{key}"]'.encode()).hexdigest()

    @functools.cached_property
    def _identity_json(self) -> str:
        return json.dumps(self.provider_identity)


@dataclass
class CachingModel:
    """Calls `model` on a miss, once for concurrent equal requests. `model` saves the response."""

    model: Model
    repository: ResponseRepository
    _in_flight: dict[str, asyncio.Event] = field(default_factory=dict)

    async def complete_request(self, request: Request) -> Response:
        """Returns the stored or new response to `request`. Raises what `model` raises."""
        key = request.key
        while key in self._in_flight:
            await self._in_flight[key].wait()
        if response := self.repository.find_response(key):
            return response
        self._in_flight[key] = asyncio.Event()
        try:
            return await self.model.complete_request(request)
        except UnaffordableCallError:
            if not self.repository.role.can_shrink_request:
                raise
            # The caller can send a smaller request. This is stored, so a replay does the same.
            response = Response("", "unaffordable", Usage(cost=0.0))
            self.repository.save_response(key, response)
            return response
        finally:
            self._in_flight.pop(key).set()
