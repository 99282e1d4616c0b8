"""Outcomes and times as an estimator takes them."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import plain
from misscvae_lite.data.outcomes import read_outcome

#: What other libraries, and Stata, call the parts of an outcome that no model here supports.
_UNSUPPORTED = {
    "delayed entry": r"(entry|enter|start|trunc[a-z]*)(time|age)?|(t|time|age)(0|start|entry|in)",
    "sampling weights": r".*weights?|w|wt|wgt|i?p[ct]?w",
    "strata": r"strat(a|um)",
}


def as_outcomes(y: Any, X: Any, meaning: Meaning) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return the durations and event codes of `y`, which describes the rows of `X`.

    `y` is a DataFrame with `duration` and `event`, or scikit-survival's structured array, whose
    first field says whether there was an event and whose second is the time.
    """
    fields = y.dtype.names if isinstance(y, np.ndarray) else None
    if y is None:
        raise ValueError("A survival model requires y to be passed, but the target y is None.")
    if fields and len(fields) == 2 and not {"duration", "event"} <= set(fields):
        if y.dtype[0].kind != "b" and fields[0] != "event":
            raise ValueError("In a structured y, the first field must be True for an event.")
        y, fields = pd.DataFrame({"duration": y[fields[1]], "event": y[fields[0]]}), None
    elif not fields and not (isinstance(y, pd.DataFrame) and {"duration", "event"} <= set(y)):
        raise ValueError(
            "y must be a DataFrame with the columns 'duration' and 'event', or a structured array "
            "of (event, time)."
        )
    elif isinstance(X, pd.DataFrame) and not fields and len(y) == len(X):
        _check_indexes(X.index, y.index)
    if len(y) != len(X):
        raise ValueError(f"X has {len(X):,} rows and y has {len(y):,}. Give one outcome per row.")
    _refuse_unsupported([name for name in fields or y if name not in getattr(X, "columns", [])])
    names = meaning.duration, meaning.event
    return read_outcome(y["duration"], y["event"], names, meaning.time_unit)


def _refuse_unsupported(columns: list[Any]) -> None:
    for what, pattern in _UNSUPPORTED.items():
        for name in (name for name in columns if re.fullmatch(pattern, plain(name))):
            raise ValueError(
                f"y has a column {name!r}, but no model here supports {what}, and ignoring it "
                "would give wrong risks. If it means something else, pass y[['duration', 'event']]."
            )


def _check_indexes(of_X: pd.Index, of_y: pd.Index) -> None:
    if not of_y.equals(of_X):
        how = "the same index in different orders" if of_y.isin(of_X).all() else "different indexes"
        raise ValueError(
            f"X and y have {how}, so outcomes may belong to other patients. Use y.loc[X.index] to "
            "match rows by label, or reset both indexes to match them by position."
        )


def undo_rounding(duration: NDArray[np.float64], event: NDArray[np.int64]) -> NDArray[np.float64]:
    """Spread the events that share a time over the gap since the last time with such an event.

    An event recorded at a yearly visit happened at some time in that year. Taking the recorded
    time as exact would credit the patient with the whole year, and understate the risk. So the
    events of each visit are laid out, in random order, as a constant hazard would bring them.
    Someone who left between two visits was last known to be well at the first, and is moved there.
    Both changes keep Kaplan-Meier's estimate at each visit as it was.
    """
    placed, rng = duration.copy(), np.random.default_rng(0)
    shuffled = rng.permutation(len(duration))
    by_cause = [shuffled[event[shuffled] == cause] for cause in np.unique(event[event > 0])]
    del shuffled
    for rows in by_cause:
        rows = rows[np.argsort(duration[rows], kind="stable")]
        tied, earlier_by = _within_visits(duration[rows], duration, rng.random(len(rows)))
        placed[rows[tied]] -= earlier_by

    times, counts = np.unique(duration[event > 0], return_counts=True)
    if (counts > 1).any():
        censored = np.flatnonzero(event == 0)
        next_visit = np.searchsorted(times, duration[censored], side="right")
        between = np.append(counts > 1, False)[next_visit]
        placed[censored[between]] = np.append(0, times)[next_visit[between]]
    return placed


def _within_visits(
    ordered: NDArray[np.float64], duration: NDArray[np.float64], jitter: NDArray[np.float64]
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Which of one cause's sorted event times are shared, and how much earlier each is put."""
    times, counts = np.unique(ordered, return_counts=True)
    tied = np.flatnonzero((counts > 1).repeat(counts))
    visit = np.searchsorted(times, ordered[tied])
    gap, n_events = np.diff(times, prepend=0)[visit], counts[visit]
    first = (counts.cumsum() - counts)[visit]  # the place of the visit's first event
    at_risk = len(duration) - np.searchsorted(np.sort(duration), ordered[tied]) + 0.5
    # Even steps would let a knot between two of them tell how many events the visit had.
    n_before = tied - first + jitter[tied]
    way_through = np.log1p(-n_before / at_risk) / np.log1p(-n_events / at_risk)
    return tied, gap * (1 - way_through)


def check_times(times: ArrayLike, max_time: float, unit: str | None = None) -> NDArray[np.float64]:
    grid = np.atleast_1d(np.asarray(times, dtype=float))
    if grid.ndim != 1 or not (np.isfinite(grid) & (grid >= 0)).all():
        raise ValueError("Times must be a flat list of finite numbers, none of them negative.")
    if (grid > max_time * (1 + 1e-9)).any():
        raise ValueError(
            f"Time {grid.max():g} is beyond the training follow-up, which ends at {max_time:.10g}"
            f"{f' {unit}' if unit else ''}. Ask for times up to that, in the unit of the "
            "training durations."
        )
    return grid
