"""Numbers that stand for a missing value, such as 999 or -9, where nobody has said so."""

import numpy as np
from numpy.typing import NDArray

_NINES = [10**digits - 1 for digits in range(2, 10)]
#: What surveys and laboratory systems write for "missing", "refused" and "not applicable".
USUAL_CODES = np.array(
    [9, 9.9, 9.99, 99.9, 99.99, 999.9, 999.99, 9999.9, 77, 88, 777, 888, 7777, 8888]
    + [nines - less for nines in _NINES for less in (0, 1, 2)]
    + [-number for number in (*range(1, 10), *_NINES, 77, 88, 98, 888, 998, 9.9, 99.9, 999.9)]
)
_CODES = np.unique(USUAL_CODES)  # in order
PILE = 5  # rows
LONGEST_SCALE = 25  # levels
SMALL_CODE = 100  # one below this may be an ordinary value
NEAR_SHARE, NEAR_UNITS = 0.06, 3  # how near a code its neighbours lie; the units, if it is whole
PILE_RATIO = 3  # times as many as its neighbours, that a pile has
FEW_NEGATIVE_CODES, MANY_VALUES = 3, 10  # so few beside so many suggest a quantity that is positive
WIDEST_STEP, WIDEST_INNER_STEP = 3, 2  # of a score, and between its middle and a code


def piled_codes(values: NDArray[np.float64]) -> dict[float, int]:
    """Return each usual code that piles up apart from the other recorded values, with its count.

    An oxygen saturation of 99 has many neighbours, and is a value. An age of 99 that hundreds
    share, where the next oldest is 89, is not.
    """
    if len(values) <= PILE:
        return {}
    ordered = np.sort(values)
    n_each = ordered.searchsorted(_CODES, "right") - ordered.searchsorted(_CODES, "left")
    if n_each.max() < PILE:
        return {}
    codes, counts = _CODES[n_each > 0], n_each[n_each > 0]
    others, piles = ordered[~np.isin(ordered, codes)], {}
    for code, count in zip(codes[counts >= PILE], counts[counts >= PILE], strict=True):
        if not len(others) or (abs(code) < SMALL_CODE and others[0] < code < others[-1]):
            continue  # a small number among the others is one of them
        width = max(NEAR_SHARE * abs(code), NEAR_UNITS if code % 1 == 0 else 0)
        near = np.abs(others - code) <= width
        few_negative = code < 0 and (codes < 0).sum() <= FEW_NEGATIVE_CODES
        if few_negative and len(np.unique(others)) > MANY_VALUES:
            near &= others < 0  # a quantity that is otherwise never negative
        if count > PILE_RATIO * near.sum() and not _continues_a_scale(code, values):
            piles[float(code)] = int(count)
    return piles


def _continues_a_scale(code: float, values: NDArray[np.float64]) -> bool:
    """Whether a code is one step of a short scale, such as 0, 3, 6, 9 or a score from -5 to 4.

    Nobody may have had some of a score's values, so the steps from its middle may skip one.
    """
    levels = np.unique(values)
    if len(levels) > LONGEST_SCALE or len(levels) == 2:
        return len(levels) == 2 and abs(code) == 1
    low, high = sorted([code, levels[len(levels) // 2]])
    on_the_way = np.diff(levels[(low <= levels) & (levels <= high)])
    evenly_spaced = np.ptp(np.diff(levels)) < 1e-9
    close = np.diff(levels).max() <= WIDEST_STEP and (on_the_way <= WIDEST_INNER_STEP).all()
    is_score = (levels % 1 == 0).all() and close
    return bool(evenly_spaced or (is_score and (code > 0 or (levels < 0).sum() > 1)))
