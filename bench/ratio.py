"""One launcher's time over another's, from runs taken in pairs, so that the machine's drift cancels out."""

import math
import statistics
from collections.abc import Sequence
from dataclasses import dataclass

WANTED_MARGIN = 0.03
FEWEST_PAIRS = 6
"""With fewer, not even the smallest and the largest hold the median between them 95 times in 100."""


@dataclass(frozen=True)
class Ratio:
    median: float
    low: float
    high: float
    """With `low`, the median's 95% interval. Under FEWEST_PAIRS they are only the extremes."""
    pairs: int

    @property
    def is_settled(self) -> bool:
        margin = max(self.median - self.low, self.high - self.median)
        return self.pairs >= FEWEST_PAIRS and margin <= WANTED_MARGIN

    def __str__(self) -> str:
        return f"{self.median:.2f} ({self.low:.2f} to {self.high:.2f})"


def _places_to_drop(count: int) -> int:
    """The most that can go from each end of the sorted values. Each value lies below the true median with
    probability one half, whatever their distribution."""
    outside, dropped = 1, 0
    while 40 * (outside + math.comb(count, dropped + 1)) <= 2**count:
        dropped += 1
        outside += math.comb(count, dropped)
    return dropped


def ratio_of(ours: Sequence[float | None], theirs: Sequence[float | None]) -> Ratio | None:
    """The times are by round, with None where a launcher did not finish. None if no round has both."""
    ratios = sorted(one / other for one, other in zip(ours, theirs) if one and other)
    if not ratios:
        return None
    dropped = _places_to_drop(len(ratios))
    return Ratio(statistics.median(ratios), ratios[dropped], ratios[-1 - dropped], len(ratios))
