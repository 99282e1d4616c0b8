"""Outcomes and times as an estimator takes them."""

import re
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import plain
from misscvae_lite.data.outcomes import read_outcome
from misscvae_lite.data.weights import Weights

_WEIGHTS = r".*weights?|w|wt|wgt|i?p[ct]?w"
#: What other libraries, and Stata, call the further parts of an outcome, and what to do instead.
_REMEDIES = {
    r"(entry|enter|start|trunc[a-z]*)(time|age)?|(t|time|age)(0|start|entry|in)": (
        "No model here supports delayed entry. Give the time since entry as the duration, with "
        "age at entry as a predictor."
    ),
    _WEIGHTS: "Sampling weights are not read from y. Pass them as sample_weight=.",
    r"strat(a|um)": "No model here supports strata. Make it a predictor, or fit a model to each.",
}


def as_outcomes(
    y: Any, X: Any, meaning: Meaning, has_weights: bool = False
) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return the durations and event codes of `y`, which describes the rows of `X`.

    `y` is a DataFrame with `duration` and `event`, or scikit-survival's structured array, whose
    first field says whether there was an event and whose second is the time. It may have a
    column of weights only if the caller `has_weights`.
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
    elif isinstance(X, pd.DataFrame) and not fields:
        check_index(X, y, "y", "outcomes")
    if len(y) != len(X):
        raise ValueError(f"X has {len(X):,} rows and y has {len(y):,}. Give one outcome per row.")
    others = [name for name in fields or y if name not in getattr(X, "columns", [])]
    _refuse_unsupported(others, has_weights)
    names = meaning.duration, meaning.event
    return read_outcome(y["duration"], y["event"], names, meaning.time_unit)


def _refuse_unsupported(columns: list[Any], has_weights: bool) -> None:
    for pattern, remedy in _REMEDIES.items():
        found = [name for name in columns if re.fullmatch(pattern, plain(name))]
        if found and not (has_weights and pattern == _WEIGHTS):
            raise ValueError(
                f"y has a column {found[0]!r}, and ignoring it would give wrong risks. {remedy} "
                "If it means something else, pass y[['duration', 'event']]."
            )


def check_index(X: pd.DataFrame, other: pd.DataFrame | pd.Series, name: str, what: str) -> None:
    """Stop unless `other`, which is called `name` and holds `what`, has the rows of `X`."""
    if len(other) == len(X) and not other.index.equals(X.index):
        is_shuffled = other.index.isin(X.index).all()
        how = "the same index in different orders" if is_shuffled else "different indexes"
        raise ValueError(
            f"X and {name} have {how}, so {what} may belong to other patients. Use "
            f"{name}.loc[X.index] to match rows by label, or reset both indexes to match them by "
            "position."
        )


def undo_rounding(
    duration: NDArray[np.float64], event: NDArray[np.int64], weights: Weights | None = None
) -> NDArray[np.float64]:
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
        tied, earlier_by = _within_visits(rows, duration, weights, rng.random(len(rows)))
        placed[rows[tied]] -= earlier_by

    times, counts = np.unique(duration[event > 0], return_counts=True)
    if (counts > 1).any():
        censored = np.flatnonzero(event == 0)
        next_visit = np.searchsorted(times, duration[censored], side="right")
        between = np.append(counts > 1, False)[next_visit]
        placed[censored[between]] = np.append(0, times)[next_visit[between]]
    return placed


def _within_visits(
    rows: NDArray[np.intp],
    duration: NDArray[np.float64],
    weights: Weights | None,
    jitter: NDArray[np.float64],
) -> tuple[NDArray[np.intp], NDArray[np.float64]]:
    """Which of one cause's `rows`, in order of time, are tied, and how much earlier each goes."""
    ordered = duration[rows]
    times, counts = np.unique(ordered, return_counts=True)
    tied = np.flatnonzero((counts > 1).repeat(counts))
    visit = np.searchsorted(times, ordered[tied])
    first = (counts.cumsum() - counts)[visit]  # the place of the visit's first event
    n_left = np.searchsorted(np.sort(duration), ordered[tied])
    if weights is None:
        own, at_risk = np.ones(len(rows)), len(duration) - n_left + 0.5
    else:  # which are counted in average events
        weights = weights / weights[rows].mean()
        own, at_risk = weights[rows], weights[np.argsort(-duration)].cumsum()[-1 - n_left] + 0.5
    earlier = np.append(0, own.cumsum())  # the events before each place
    gap, n_events = (
        np.diff(times, prepend=0)[visit],
        earlier[first + counts[visit]] - earlier[first],
    )
    # Even steps would let a knot between two of them tell how many events the visit had.
    n_before = earlier[tied] - earlier[first] + jitter[tied] * own[tied]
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
