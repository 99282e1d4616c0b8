"""Checks that turn what a user passes into arrays the metrics can trust."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from misscvae_lite.data.outcomes import check_event_codes, read_outcome

_ROUNDING = 1e-5  # single-precision curves stray this far outside [0, 1]
_MOST_SKIPPED, _MANY_EVENTS = 2, 10


def as_numbers(values: ArrayLike, name: str) -> np.ndarray:
    """Return floating-point numbers, without copying any."""
    array = np.asarray(values)
    if array.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or time spans. Give numbers, such as days.")
    try:
        return array if array.dtype.kind == "f" else array.astype(float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers only, with none missing.") from None


def as_times(times: ArrayLike, name: str = "times") -> np.ndarray:
    """Return one or more finite times, none negative, as a vector."""
    array = np.atleast_1d(as_numbers(times, name)).astype(float)
    if array.ndim != 1 or not array.size:
        raise ValueError(f"{name} must be a non-empty list of numbers, not of shape {array.shape}.")
    if not (np.isfinite(array) & (array >= 0)).all():
        raise ValueError(f"{name} has missing, infinite or negative values. Mend or drop them.")
    return array


def as_grid(times: ArrayLike, at_least: int = 2) -> np.ndarray:
    """Return the increasing times at which curves were predicted."""
    grid = as_times(times)
    if len(grid) < at_least or (np.diff(grid) <= 0).any():
        raise ValueError(
            f"times must be {at_least} or more increasing numbers, with none repeated, "
            "such as numpy.linspace(0, horizon, 100)."
        )
    return grid


def as_outcome(
    duration: ArrayLike, event: ArrayLike, cause: int | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Return durations, and event codes as `as_codes` does."""
    if not np.size(duration):
        raise ValueError("duration must be a non-empty list of numbers, one for each patient.")
    durations, events = read_outcome(duration, event)
    codes = as_codes(events)
    if cause is not None:
        check_cause(cause, codes)
    return durations, codes


def as_codes(event: ArrayLike) -> np.ndarray:
    """Return event codes as small integers: 0 for censoring, 1..K for a cause.

    A small group may lack a cause or two by chance. Codes that leap, as from 1 to 9, are a slip.
    """
    codes = np.asarray(event)
    codes = codes if codes.dtype.kind in "biu" else as_numbers(codes, "event")
    found = np.sort(pd.unique(codes))
    check_event_codes(found, "event")
    found = found.astype(int)
    for code in found[np.diff(found, prepend=0) > _MOST_SKIPPED + 1]:
        raise ValueError(
            f"event holds {code}, far from its other codes. If that stands for an unknown outcome, "
            "remove those rows. If it is a competing event, number the causes 1, 2, ... in order."
        )
    return codes.astype(np.int8)


def as_single_outcome(
    duration: ArrayLike, event: ArrayLike, instead: str
) -> tuple[np.ndarray, np.ndarray]:
    """As `as_outcome`, with `check_single_cause`."""
    durations, codes = as_outcome(duration, event)
    check_single_cause(codes, instead)
    return durations, codes


def check_single_cause(event: np.ndarray, instead: str) -> None:
    """Refuse competing causes, and name the function to use `instead`."""
    if event.max() > 1:
        raise ValueError(
            f"event has codes up to {event.max()}, so there are competing risks. Use {instead} "
            "for one cause, or pass event > 0 for an event of any cause."
        )


def check_cause(cause: int, event: np.ndarray) -> None:
    """Refuse anything but an event code, and one that none of many events has."""
    if not isinstance(cause, int | np.integer) or cause < 1:
        raise ValueError(f"cause must be an event code, 1 or above, not {cause!r}.")
    if cause not in event and np.count_nonzero(event) >= _MANY_EVENTS:
        raise ValueError(
            f"Cause {cause} never occurs: event holds only {np.unique(event).tolist()}. Give the "
            "outcome's code as `cause`, or recode it."
        )


def as_curves(curves: ArrayLike, name: str, rows: int | None, grid: np.ndarray) -> np.ndarray:
    """Return probabilities of shape (rows, times), without copying a floating-point array.

    Curves named "survival" must not be rising ones, nor those named "incidence" falling ones.
    """
    array = as_numbers(curves, name)
    if array.ndim != 2 or not array.size or array.shape != (rows or len(array), len(grid)):
        raise ValueError(
            f"{name} has shape {array.shape}, but needs one row for each patient and one column "
            f"for each time: ({rows or 'rows'}, {len(grid)}). Transpose a pycox or lifelines table."
        )
    low, high = array.min(), array.max()
    if np.isnan(low):
        raise ValueError(f"{name} has missing values. Score only the rows with a prediction.")
    if low < -_ROUNDING or high > 1 + _ROUNDING:
        raise ValueError(f"{name} runs from {low:g} to {high:g}. Give probabilities, 0 to 1.")
    fall = (array[:, 0] - array[:, -1]) * {"survival": 1, "incidence": -1}.get(name, 0)
    if fall.max() <= 0 and fall.min() < -_ROUNDING:
        raise ValueError(
            f"Every curve in {name} runs the wrong way: survival falls with time, and incidence "
            "rises. With one cause, each is 1 minus the other."
        )
    return array


def as_risk(risk: ArrayLike, rows: int | None = None) -> np.ndarray:
    """Return probabilities: one for each patient, if the number of `rows` is given."""
    array = as_numbers(risk, "risk").astype(float, copy=False)
    if rows is not None and array.shape != (rows,):
        raise ValueError(
            f"risk has shape {array.shape}, but needs one value for each of the {rows} patients. "
            "From curves, take the column of the horizon."
        )
    if not ((array >= -_ROUNDING) & (array <= 1 + _ROUNDING)).all():
        raise ValueError("risk must hold probabilities between 0 and 1, with no missing values.")
    return array


def row_chunks(rows: int, columns: int) -> list[slice]:
    """Split rows into slices of about 60,000 cells, so that temporary arrays stay in the cache."""
    step = max(1, 60_000 // columns)
    return [slice(start, start + step) for start in range(0, rows, step)]
