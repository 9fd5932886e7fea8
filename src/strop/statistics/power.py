"""Power analysis: required sample sizes and minimum detectable gains."""

import math
from statistics import NormalDist

from strop.statistics.bootstrap import ALPHA

POWER = 0.8


def count_rows_for_margin(margin: float, alpha: float = ALPHA) -> int:
    """Returns the fewest rows that rule out a loss of `margin` at `alpha`, if no row changes."""
    return math.ceil(math.log(alpha / 2) / math.log(1 - min(margin, 0.5)))


def compute_detectable_gain(group_count: int, alpha: float = ALPHA) -> float | None:
    """Returns the gain in accuracy that `group_count` groups detect at `alpha` with 80% power.

    It assumes that an edit also breaks 5% of the rows. None if no gain can be significant.
    """
    if group_count <= 1 - math.log2(alpha):  # the smallest p-value is 2 ** (1 - group_count)
        return None
    z_alpha, z_power = map(NormalDist().inv_cdf, (1 - alpha / 2, POWER))
    for gain in (step / 200 for step in range(1, 201)):
        discordance = min(1.0, gain + 0.1)
        required = z_alpha * math.sqrt(discordance) + z_power * math.sqrt(discordance - gain**2)
        if gain * math.sqrt(group_count) - 1 / math.sqrt(group_count) >= required:
            return gain
    return None
