"""Round a model's constants before it is fitted, so that the saved model tells no exact count.

The mean of a flag, or the mean and SD of a count, give away how many people have each value. The
model is fitted with the rounded constants, so it stays exact.
"""

import math

import numpy as np
from numpy.typing import ArrayLike

from misscvae_lite.data.kinds import FEWEST

PEOPLE = 10  # one step of a rounded constant stands for at least this many
TAIL, STRAY = 25, 20  # the people in a tail, and the lengths of it beyond which a value is a stray


def blurred(statistic: ArrayLike, n: int, gap: float = 1.0) -> np.ndarray:
    """Round a mean or SD of `n` values that lie at least `gap` apart. A share has a gap of 1."""
    values = np.asarray(statistic, dtype=float)
    if not gap:
        return values
    step = _round_step(PEOPLE * gap / max(n, 2 * PEOPLE))
    return (np.round(values / step) * step).round(12 - math.floor(math.log10(step))) + 0.0


def _round_step(least: float) -> float:
    """The smallest of ..., 0.5, 1, 2, 5, 10, ... that is at least this."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(times * power for times in (1, 2, 5, 10) if times * power >= least * (1 - 1e-9))


def upper_end(ordered: np.ndarray) -> float:
    """Return a bound just above these sorted values that is no one person's, and no slip's.

    It is the highest value if several people share it. Otherwise it is the next round number, in
    steps so coarse that several people lie within three of them.
    """
    several, tail = ordered[-FEWEST], ordered[-min(TAIL, len(ordered) // 2)]
    kept = ordered[-FEWEST:]
    length = max(several - tail, (several - ordered[FEWEST - 1]) / 100)  # ties may leave it none
    highest = kept[kept <= several + STRAY * length][-1]
    if highest - several <= 1e-9 * abs(highest):
        return float(highest)
    step = _round_step(max((highest - several) / 2, 1.5 * gap_of(ordered)))
    bound = round(math.ceil(highest / step - 1e-9) * step, -math.floor(math.log10(step)))
    return float(max(bound, highest))


def gap_of(values: np.ndarray) -> float:
    """Return the smallest gap between values, or 0 if they are too fine for a mean to tell."""
    distinct = np.unique(np.r_[values[:: 1 + len(values) // 5000], values.min(), values.max()])
    if len(distinct) < 2 or len(distinct) > 0.98 * min(len(values), 2500):
        return 0.0
    return float(np.diff(distinct).min())


def last_time(duration: np.ndarray) -> float:
    """Return the longest follow-up if several people share it, or else a round time just past."""
    longest = float(duration.max())
    if longest <= 0 or np.count_nonzero(duration == longest) >= FEWEST:
        return longest
    decimals = 2 - math.floor(math.log10(longest))
    return round(math.ceil(longest * 10.0**decimals) / 10.0**decimals, decimals)
