"""The limit on a run: calls, cost or time."""

import math
import re
from dataclasses import dataclass

from strop.base.errors import StropError

_SECONDS_PER_UNIT = {"s": 1, "m": 60, "h": 3600}


@dataclass(frozen=True)
class Budget:
    calls: float = math.inf
    cost_usd: float = math.inf
    seconds: float = math.inf

    @classmethod
    def parse_budget(cls, value: int | str | None) -> Budget:
        """Returns the budget for a `value` such as 600, "$5" or "20m". None means no limit.

        Raises `StropError` if `value` is not positive or has another form.
        """
        if value is None:
            return cls()
        text = re.sub(r"[_ ]|,(?=\d{3})", "", str(value).lower())
        match = re.fullmatch(r"(\d+)|\$(\d*\.?\d+)|(\d*\.?\d+)([smh])", text)
        if not match or not float(match[1] or match[2] or match[3]):
            raise StropError(
                f"Cannot read the budget {value!r}. Give student calls (600), money ('$5', "
                "in single quotes so that the shell keeps it) or time (20m)."
            )
        if match[1]:
            return cls(calls=int(match[1]))
        if match[2]:
            return cls(cost_usd=float(match[2]))
        return cls(seconds=float(match[3]) * _SECONDS_PER_UNIT[match[4]])

    @property
    def has_cost_limit(self) -> bool:
        return self.cost_usd < math.inf

    def __str__(self) -> str:
        if self.has_cost_limit:
            return f"${self.cost_usd:g}"
        if self.seconds < math.inf:
            return f"{self.seconds:g} seconds"
        return f"{self.calls:,} student calls"
