"""Durations that do not start when people come under observation, as when age is the time scale.

Nobody could have had the event before they entered. A model that counts that time as survived gives
risks that are wrong, and with the entry as a predictor it seems to discriminate very well.
"""

import re

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.special import pdtr

from misscvae_lite.data.names import words_of
from misscvae_lite.data.outcomes import DAYS, LIFETIME
from misscvae_lite.refusals import Refusal

YOUNGEST, ADULT, MIDDLE_AGED, OLD = 15, 18, 50, 60  # years
FEWEST_EVENTS, P_VALUE = 30, 1e-6
#: Of the rows that chance would put before their entry, the share that errors may put there. A
#: strong predictor leaves few there too, so a column that looks like no entry is allowed fewer.
STRAYS, FEW_STRAYS = 0.05, 0.002
_ENTRY_NAME = re.compile(r"\b(age(?!nt)|t?start|entry|enter|begin|trunc)|^(t|time) (0|1|in)$")
#: How many of the duration's units may make one of the entry's. The largest comes first, since
#: durations that start from 12 times an age also lie above 7 times that age.
_SCALES = sorted({a / b for a in DAYS.values() for b in DAYS.values()}, reverse=True)


def refuse_entry(column: pd.Series, duration: NDArray, name: str) -> None:
    """Stop on a column that looks like a time of entry, if the duration `name` starts from it."""
    entry, end = _as_times(column, duration)
    if not len(entry):
        return
    is_age = bool(np.quantile(entry, 0.01) >= YOUNGEST and entry.max() <= LIFETIME)
    if is_age or _ENTRY_NAME.search(" ".join(words_of(column.name))):
        for scale in _SCALES:
            if _bounds_from_below(entry, end, scale, STRAYS, is_age):
                raise _delayed_entry(str(column.name), name, scale, sure=True)


def refuse_lower_bound(column: pd.Series, duration: NDArray, name: str) -> None:
    """Stop on any other predictor that the duration starts from. It may also be a later time."""
    entry, end = _as_times(column, duration)
    if len(entry) and _bounds_from_below(entry, end, 1.0, FEW_STRAYS, is_age=False):
        raise _delayed_entry(str(column.name), name, 1.0, sure=False)


def _as_times(column: pd.Series, duration: NDArray) -> tuple[NDArray, NDArray]:
    """Return a column's values with their durations, or none if it cannot hold times of entry."""
    if column.dtype.kind in "iuf":
        values = column.to_numpy(float, na_value=np.nan)
        recorded = ~np.isnan(values)
        entry = values[recorded]
        if recorded.mean() >= 0.9 and 0 <= entry.min() < entry.max():
            return entry, duration[recorded]
    return duration[:0], duration[:0]


def _bounds_from_below(
    entry: NDArray, end: NDArray, scale: float, strays: float, is_age: bool
) -> bool:
    """Whether next to nobody ends before their own entry, though many do before another's."""
    start = scale * entry
    rounding = 0.5 * scale * (is_age and _are_whole(entry))
    rounding += _are_whole(end) and not _are_whole(start)
    earliest = start * (1 - (1e-6 if scale == 1 else 2e-3)) - rounding  # a year may be 365 days
    before = int((end < earliest).sum())
    if before > strays * len(end) / 2 or earliest.max() <= end.min():
        return False
    # A time to another event equals the duration in all who did not have that event.
    if (np.abs(end - start) <= 1e-6 * start).mean() > (0.5 if is_age else 0.05):
        return False
    by_chance = np.sort(end).searchsorted(np.sort(earliest)).sum() / len(end)
    return bool(before <= strays * by_chance and pdtr(before, by_chance) < P_VALUE)


def _are_whole(values: NDArray) -> bool:
    return not (values[:: 1 + len(values) // 200] % 1).any()


def _delayed_entry(entry: str, duration: str, scale: float, sure: bool) -> Refusal:
    difference = f"{duration} - {entry}" if scale == 1 else f"{duration} - {scale:.5g} * {entry}"
    return Refusal(
        lambda say: (
            f"Column {duration!r} starts where {entry!r} ends, as an age at exit does from an age "
            "at entry, or a stop from a start. That is delayed entry, which these models do not "
            f"allow for. Make the duration the time since entry ({difference}), and keep the age "
            "at entry as a predictor. If a person has several intervals, give one row, with the "
            "first one's predictors and the last one's end. "
            + f"If {entry!r} is a time to something during follow-up, {say.drop}. " * (not sure)
            + f"If everyone really was followed from time 0, vouch for {entry!r}: {say.vouch}."
        )
    )


def refuse_ages(duration: NDArray, event: NDArray, name: str, unit: str | None) -> None:
    """Stop on durations that are ages, though no column says at what age people entered.

    Without a unit, they must run as ages do, in years or in days.
    """
    if (event > 0).sum() < FEWEST_EVENTS:
        return
    times = np.array([duration.min(), np.median(duration[event > 0]), duration.max()])
    for own in [unit] if unit else ["years", "days"]:
        first, middle, last = times * DAYS[own] / DAYS["years"]
        if first >= ADULT and (unit or (middle >= MIDDLE_AGED and OLD <= last <= LIFETIME)):
            raise Refusal(
                lambda say: (
                    f"Column {name!r} looks like an age: no follow-up ends before {times[0]:g}"
                    f"{f' {unit}' if unit else ''}, and the last ends at {times[2]:g}. Make the "
                    "duration the time since entry, and keep the age at entry as a predictor. If "
                    f"everyone really was followed from time 0, vouch for {name!r}: {say.vouch}."
                )
            )
