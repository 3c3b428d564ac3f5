"""Whether a target is met, from one ratio for each round."""

import statistics
from math import comb
from typing import NamedTuple

LEAST_ROUNDS = 5
RISK = 0.05  # Of a verdict that is wrong by chance


class Estimate(NamedTuple):
    """`low` and `high` each bound the true median. They are `None` if there are too few rounds."""

    median: float
    low: float | None
    high: float | None

    def verdict(self, target, *, at_most=False):
        if self.low is None:
            return "too few rounds"
        if self.high <= target if at_most else self.low >= target:
            return "met"
        if self.low > target if at_most else self.high < target:
            return "**missed**"
        return "**unclear**"


def estimate(over, under):
    """From the ratios of samples that were taken side by side: their median, and a sign test's bounds."""
    ratios = sorted(one / other for one, other in zip(over, under, strict=False))
    median = statistics.median(ratios)
    if len(ratios) < LEAST_ROUNDS:
        return Estimate(median, None, None)
    spare = outliers_among(len(ratios))
    return Estimate(median, ratios[spare], ratios[-1 - spare])


def outliers_among(rounds):
    """How many rounds may fall on the wrong side of the target: none of 5 to 7, one of 8 to 10, three of 15."""
    spare = 0
    while sum(comb(rounds, count) for count in range(spare + 2)) / 2**rounds <= RISK:
        spare += 1
    return spare
