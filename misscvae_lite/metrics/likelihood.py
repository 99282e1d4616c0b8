"""The negative right-censored log-likelihood, read from curves so that it scores any model."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from misscvae_lite.data.weights import read_weights
from misscvae_lite.metrics.inputs import as_curves, as_grid, as_outcome, as_single_outcome
from misscvae_lite.metrics.scores import SMALLEST


def _read(
    curves: np.ndarray, start: float, grid: np.ndarray, duration: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return each curve's height at its own duration, and its slope per horizon there.

    A curve is joined up by straight lines, from a height of `start` at time zero.
    """
    t, rows = np.minimum(duration, grid[-1]), np.arange(len(curves))
    after = np.maximum(np.searchsorted(grid, t), int(grid[0] == 0))
    t0, t1 = np.r_[0.0, grid][after], grid[after]
    # Whatever a curve loses at time zero itself is spread over the first interval.
    y0 = np.where(t0 == 0, start, curves[rows, after - 1].astype(float))
    slope = (curves[rows, after] - y0) / (t1 - t0)
    return y0 + slope * (t - t0), slope * grid[-1]


def _mean_loss(
    density: np.ndarray, survival: np.ndarray, seen: np.ndarray, sample_weight: ArrayLike | None
) -> float:
    logarithms = np.log(np.maximum(np.where(seen, density, survival), SMALLEST))
    return float(-np.average(logarithms, weights=read_weights(sample_weight, len(seen))))


def negative_log_likelihood(
    survival: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Average -log f(t) over events and -log S(t) over censored rows. Lower is better.

    `survival` is (rows, times), and the density f is its fall between neighbouring times.
    Follow-up is censored at the horizon, `times[-1]`, and time is divided by the horizon, so the
    result does not depend on the unit. Compare methods on one grid. A curve that is flat where
    an event falls is charged -log(1e-7), so step functions need several steps an interval.
    """
    duration, event = as_single_outcome(duration, event, "negative_log_likelihood_competing")
    grid = as_grid(times)
    height, slope = _read(as_curves(survival, "survival", len(event), grid), 1.0, grid, duration)
    return _mean_loss(-slope, height, (event > 0) & (duration <= grid[-1]), sample_weight)


def negative_log_likelihood_competing(
    incidences: Sequence[ArrayLike] | np.ndarray,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """As `negative_log_likelihood`, from a list of every cause's incidence, each (rows, times).

    An event contributes its own cause's density, and a censored row 1 minus all the incidences.
    """
    duration, event = as_outcome(duration, event)
    grid = as_grid(times)
    if len(incidences) < max(event.max(), 1) or np.ndim(incidences[0]) != 2:
        raise ValueError(
            f"incidences must list an array (rows, times) for each of the {max(event.max(), 1)} "
            "causes, in the order of their event codes."
        )
    density, survival = np.zeros(len(event)), np.ones(len(event))
    for cause, incidence in enumerate(incidences, start=1):
        curves = as_curves(incidence, "incidence", len(event), grid)
        height, slope = _read(curves, 0.0, grid, duration)
        density[event == cause] = slope[event == cause]
        survival -= height
    return _mean_loss(density, survival, (event > 0) & (duration <= grid[-1]), sample_weight)
