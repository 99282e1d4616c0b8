"""What a valid outcome is: a duration, and 0 for censoring or the number of a cause."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from misscvae_lite.data.checks.missing_codes import USUAL_CODES
from misscvae_lite.refusals import Refusal

MAX_CAUSES = 20
#: The units of time, and the days in each.
DAYS = {"days": 1, "weeks": 7, "months": 365.25 / 12, "years": 365.25}
LIFETIME, LONG_STUDY = 120, 50  # years


def read_outcome(
    duration: ArrayLike,
    event: ArrayLike,
    names: tuple[str, str] = ("duration", "event"),
    unit: str | None = None,
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return checked durations and event codes. `names` are what a message calls them."""
    times, codes = _numbers(duration, names[0]), _numbers(event, names[1])
    if len(times) != len(codes):
        raise ValueError(
            f"{names[0]!r} has {len(times):,} rows and {names[1]!r} has {len(codes):,}. "
            "Give one of each for every patient."
        )
    if (times < 0).any():
        raise ValueError(
            f"Column {names[0]!r} is negative in {(times < 0).sum():,} of {len(times):,} rows. "
            "Correct or drop the rows whose follow-up ends before it starts."
        )
    refuse_placeholders(pd.Series(times, getattr(duration, "axes", [None])[0], name=names[0]), unit)
    check_event_codes(codes, names[1])
    return join_ties(times), codes.astype(np.int64)


def refuse_placeholders(duration: pd.Series, unit: str | None) -> None:
    """Stop on a duration that nobody was followed for: a code such as 9999, or an open end date."""
    times = np.unique(duration.to_numpy())
    times = times[times > 0]
    years = times * DAYS[unit] / DAYS["years"] if unit else np.zeros(len(times))
    leap = times / np.r_[times[:1], times[:-1]]  # from each duration to the next
    well_founded = np.arange(len(times)) >= 10  # among fewer durations, any leap may be chance
    # A code tells only if nothing but other codes lies beyond it.
    is_code = np.isin(times, USUAL_CODES) & (times >= 99)
    among_the_last = np.logical_and.accumulate(is_code[::-1])[::-1]
    wrong = (
        (years > LIFETIME)
        | (among_the_last & (times >= 9999) & (leap > 1.25))
        | (among_the_last & well_founded & (leap > np.where(times >= 777, 1.25, 2)))
        | (well_founded & (leap > np.where(years > LONG_STUDY, 3, 100)))
    )
    if wrong.any():
        rows = duration[duration >= times[wrong][0]]
        rest = duration[duration < times[wrong][0]]
        beside = f", where the others end by {rest.max():g}" if len(rest) else ""
        raise ValueError(
            f"Column {duration.name!r}, {rows.index.name or 'row'} {rows.index[0]}"
            f"{f' and {len(rows) - 1:,} more' if len(rows) > 1 else ''}: {rows.iloc[0]:.10g}"
            f"{f' {unit}' if unit else ''} is no real length of follow-up{beside}. It may be a "
            "code for an unknown time, or come from an end date such as 9999-12-31"
            f"{', or be in another unit' if unit else ''}. Give the time that each person was "
            "followed, or remove such rows."
        )


def check_event_codes(codes: ArrayLike, name: str) -> None:
    """Refuse anything but 0 and the numbers of causes."""
    if not np.isin(codes, np.arange(MAX_CAUSES + 1)).all():
        raise ValueError(
            f"Column {name!r} must be 0 for censoring, or a cause from 1 to {MAX_CAUSES}. "
            "Recode it."
        )


def check_causes(event: ArrayLike, name: str, causes: Sequence[str]) -> None:
    """Stop unless the codes say who is censored, and each stands for a cause that is known.

    Causes that are not named must be numbered 1, 2, ... with no gap. The outcome must occur.
    """
    codes = [int(code) for code in np.unique(event)]
    found = [code for code in codes if code > 0]
    in_order = {code: place for place, code in enumerate(codes, start=int(0 not in codes))}
    if codes == [1, 2] and len(causes) < 2:
        raise Refusal(
            lambda say: (
                f"Column {name!r} holds only 1 and 2. If 1 means censored, as it often "
                f"does in R, subtract 1: {say.recoding({1: 0, 2: 1})}. If they are two causes and "
                f"nobody is censored, {say.causes}."
            )
        )
    if found and found[0] != 1:
        raise Refusal(
            lambda say: (
                f"Column {name!r} holds only {codes}, so cause 1, the outcome, never "
                f"occurs. If {found[0]} is the outcome, {say.recoding(in_order)}."
            )
        )
    known = len(causes) or next(k for k in range(MAX_CAUSES + 1) if k + 1 not in found)
    if unknown := [code for code in found if code > known]:
        why = f"the causes are only: {', '.join(causes)}" if causes else f"no {known + 1}"
        raise Refusal(
            lambda say: (
                f"Column {name!r} holds {unknown[0]}, but {why}. If it stands for an "
                "unknown outcome, remove those rows. If it is a competing event, number the causes "
                f"in order: {say.recoding(in_order)}. Or, with a name for every number up to "
                f"{unknown[-1]}, {say.causes}."
            )
        )


def _numbers(values: ArrayLike, name: str) -> NDArray[np.float64]:
    if np.ndim(values) != 1:
        raise ValueError(f"{name!r} must hold one value per patient, not shape {np.shape(values)}.")
    column = pd.Series(values)
    if column.dtype.kind in "mM":
        raise ValueError(f"Column {name!r} holds dates or times. Make it a number, such as days.")
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if bad := int((~np.isfinite(numbers)).sum()):
        raise ValueError(
            f"Column {name!r} is missing, infinite or not a number in {bad:,} of {len(column):,} "
            "rows. Correct or drop those rows."
        )
    return numbers


def join_ties(times: NDArray[np.float64]) -> NDArray[np.float64]:
    """Give one value to times that differ only by rounding error, as differences of ages do.

    Error in double precision is always far below any real difference. Error in single precision,
    which Stata uses, is known by a step: many tiny differences, then none for a long way. Both are
    judged against a usual time, and never the longest, so that no odd row can move another.
    """
    distinct = np.unique(times)
    if len(distinct) < 3:
        return times.copy()
    usual = distinct[int(0.9 * (len(distinct) - 2))] or distinct[1]
    apart = np.diff(distinct)
    sizes = np.sort(apart[distinct[1:] <= usual])[4:]
    steps = sizes[:-1][(sizes[:-1] < 2e-5 * usual) & (sizes[1:] > 50 * sizes[:-1])]
    tolerance = steps.max(initial=0) * 2 or 1e-11 * usual
    is_close = apart <= tolerance  # each time, to the next
    in_a_tie = np.append(is_close, False) | np.append(False, is_close)
    if not in_a_tie.any():
        return times.copy()
    tied, begins_a_tie = distinct[in_a_tie], np.append(True, ~is_close)[in_a_tie]
    tie = begins_a_tie.cumsum() - 1
    centre = (np.bincount(tie, tied) / np.bincount(tie)).round(int(-np.log10(2 * tolerance)))
    place = pd.Index(tied).get_indexer(pd.Index(times))
    return np.where(place < 0, times, centre[tie][place])
