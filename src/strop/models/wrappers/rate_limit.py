"""Spaces requests to the rate that a server has been seen to accept."""

import asyncio
import collections
import math
import time

MIN_RESPONSES = 8  # fewer give no estimate of a rate, and backoff alone handles the 429s
WINDOW_SECONDS = 60  # providers count requests per second or per minute
HEADROOM = 0.9  # the fraction of the measured rate that is used right after a 429
RECOVERY_SECONDS = 3  # the rate is back at the measured one after this time, and then probes above


class RequestRateLimiter:
    """Does nothing until a 429. After one, the rate grows with the cube of the time since.

    So it stays near a real limit most of the time, and recovers quickly after a spurious 429.
    """

    def __init__(self) -> None:
        self._response_times = collections.deque[float](maxlen=4096)
        self._measured_rate = math.inf
        self._rejection_time = self._send_time = 0.0
        self._lock = asyncio.Lock()

    @property
    def is_active(self) -> bool:
        return self._measured_rate < math.inf

    def get_rate(self, now: float) -> float:
        """Returns the allowed requests per second at the monotonic time `now`."""
        recovery = ((now - self._rejection_time) / RECOVERY_SECONDS) ** 3
        return self._measured_rate * (HEADROOM + (1 - HEADROOM) * recovery)

    def record_response(self, now: float) -> None:
        """Records a response at the monotonic time `now`."""
        self._response_times.append(now)

    def record_rejection(self, now: float) -> None:
        """Sets the rate to the higher of those accepted in the second and minute before `now`."""
        ages = [
            now - timestamp
            for timestamp in self._response_times
            if now - timestamp < WINDOW_SECONDS
        ]
        if len(ages) >= MIN_RESPONSES:
            last_second_count = sum(age < 1 for age in ages)
            self._measured_rate = max(last_second_count, len(ages) / max(1, ages[0]))
            self._rejection_time = now

    async def acquire_permit(self) -> None:
        """Waits until the next request may be sent."""
        async with self._lock:
            now = time.monotonic()
            # A timer's resolution is about 1 ms, so shorter delays accumulate until they reach it.
            self._send_time = max(now, self._send_time + 1 / self.get_rate(now))
            if self._send_time - now > 0.001:
                await asyncio.sleep(self._send_time - now)
