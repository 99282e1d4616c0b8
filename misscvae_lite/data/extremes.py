"""The ends of a measurement's range and of follow-up, as a model may keep them.

Pooling protects counts. The highest value is one person's own, so it is rounded outwards.
"""

import math

import numpy as np

TAIL, STRAY = 25, 20  # the people in a tail, and the lengths of it beyond which a value is a stray


def _round_step(least: float) -> float:
    """The smallest of ..., 0.5, 1, 2, 5, 10, ... that is at least this."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(times * power for times in (1, 2, 5, 10) if times * power >= least * (1 - 1e-9))


def median_of_sorted(ordered: np.ndarray) -> float:
    """The median of values that are in order already."""
    return float(ordered[(len(ordered) - 1) // 2] + ordered[len(ordered) // 2]) / 2


def upper_end(ordered: np.ndarray, threshold: int) -> float:
    """Return a bound just above these sorted values that is no one person's, and no slip's.

    It is the highest value if `threshold` people share it. Otherwise it is the next round number,
    in steps so coarse that so many people lie within three of them.
    """
    several, tail = ordered[-threshold], ordered[-min(max(TAIL, threshold), len(ordered) // 2)]
    kept = ordered[-threshold:]
    length = max(several - tail, (several - ordered[threshold - 1]) / 100)  # ties may leave it none
    highest = kept[kept <= several + STRAY * length][-1]
    if highest - several <= 1e-9 * abs(highest):
        return float(highest)
    step = _round_step(max((highest - several) / 2, 1.5 * _gap(ordered)))
    bound = round(math.ceil(highest / step - 1e-9) * step, -math.floor(math.log10(step)))
    return float(max(bound, highest))


def _gap(values: np.ndarray) -> float:
    """Return the smallest gap between values, or 0 if they lie on no grid."""
    distinct = np.unique(np.r_[values[:: 1 + len(values) // 5000], values.min(), values.max()])
    if len(distinct) < 2 or len(distinct) > 0.98 * min(len(values), 2500):
        return 0.0
    return float(np.diff(distinct).min())


def last_time(duration: np.ndarray, threshold: int) -> float:
    """Return the longest follow-up if enough people share it, or else a round time just past."""
    longest = float(duration.max())
    if longest <= 0 or np.count_nonzero(duration == longest) >= threshold:
        return longest
    decimals = 2 - math.floor(math.log10(longest))
    return round(math.ceil(longest * 10.0**decimals) / 10.0**decimals, decimals)
