"""A rough count of the patients that would show a score to be under a limit."""

import math
from bisect import bisect_left

from candor_registry.metric.bounds import bounds

# The normal quantile of 0.8. A count at which the bound just clears would fail every other time.
_FOUR_IN_FIVE = 0.8416
_MOST = 1_000_000


def positive_patients_needed(
    score: float, se: float, positives: int, negatives: int, confidence: float, limit: float
) -> int | None:
    """In all, to two digits. None where a million would not do.

    It takes today's score to be the true one, and the negative patients to grow in proportion.
    """

    def is_enough(count: int) -> bool:
        later_se = se * math.sqrt(positives / count)
        unlucky = score + _FOUR_IN_FIVE * later_se
        patients = count, count * negatives // positives
        return bounds(unlucky, later_se, *patients, confidence)[1] < limit

    counts = range(positives + 1, _MOST + 1)
    found = bisect_left(counts, True, key=is_enough)
    if found == len(counts):
        return None
    step: int = 10 ** max(len(str(counts[found])) - 2, 0)
    return math.ceil(counts[found] / step) * step
