"""How close curves are to what happened, or to the truth. Lower is better for all of these."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from scipy.integrate import simpson

from misscvae_lite.metrics.censoring import Covariates, fit_censoring, weights_at
from misscvae_lite.metrics.inputs import (
    as_curves,
    as_grid,
    as_outcome,
    as_single_outcome,
    row_chunks,
)
from misscvae_lite.metrics.jackknife import Score, jackknife
from misscvae_lite.metrics.risk_sets import RiskSets

SMALLEST = 1e-7  # probabilities are clipped here before a logarithm, as in pycox

Loss = Callable[[np.ndarray], np.ndarray]  # of the probability given to what really happened


def _squared(p: np.ndarray) -> np.ndarray:
    return (1 - p) ** 2


def _logarithmic(p: np.ndarray) -> np.ndarray:
    return -np.log(np.clip(p, SMALLEST, 1 - SMALLEST))


class _Losses:
    """Everyone's loss and censoring weight at each time, a few rows at a time.

    `curves` are the incidence of `cause`, or survival if that is None.
    """

    def __init__(
        self,
        loss: Loss,
        curves: ArrayLike,
        grid: np.ndarray,
        outcome: tuple[np.ndarray, np.ndarray],
        covariates: Covariates,
        cause: int | None = None,
    ) -> None:
        self.loss, self.grid, self.cause = loss, grid, cause
        name = "survival" if cause is None else "incidence"
        self.curves = as_curves(curves, name, len(outcome[0]), grid)
        self.censoring = fit_censoring(*outcome, covariates, grid[-1])
        self.duration, self.event = self.censoring.duration, self.censoring.event
        table = RiskSets(self.duration, self.event)
        times = table.recorded(grid)
        if times[-1] - table.limit > 0.1 * (grid[-1] - grid[0]):
            raise ValueError(
                f"times run to {grid[-1]:g}, but follow-up ends at {table.limit:g}. End the grid "
                "there or before, and give times in the unit of duration."
            )
        self.times = np.minimum(times, table.limit)
        self.to_exit = self.censoring.followed_to_exit()
        total, self.weight = np.zeros(len(grid)), np.zeros(len(grid))
        for _, losses, weights in self._chunks():
            total += (weights * losses).sum(axis=0)
            self.weight += weights.sum(axis=0)
        self.weight[self.weight == 0] = np.nan
        self.by_time = total / self.weight

    def _chunks(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        for rows in row_chunks(*self.curves.shape):
            event, p = self.event[rows], self.curves[rows].astype(float)
            counted = event > 0 if self.cause is None else event == self.cause
            case = counted[:, None] & (self.duration[rows, None] <= self.times)
            came_true = ~case if self.cause is None else case
            weights = weights_at(self.times, self.censoring[rows], self.to_exit[rows])
            yield rows, self.loss(np.where(came_true, p, 1 - p)), weights

    def mean(self) -> float:
        """Average over people, and then over time by Simpson's rule."""
        return float(simpson(self.by_time, x=self.grid) / np.ptp(self.grid))

    def score(self, clusters: ArrayLike | None) -> Score:
        """As `mean`, with each person's part in it."""
        per_time = simpson(np.eye(len(self.grid)), x=self.grid) / np.ptp(self.grid) / self.weight
        influence, weight = np.zeros((2, len(self.event)))
        for rows, losses, weights in self._chunks():
            influence[rows] = (weights * (losses - self.by_time)) @ per_time
            weight[rows] = weights @ np.abs(per_time)
        return jackknife(self.mean(), influence, weight, clusters)


def brier_score(
    survival: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    *,
    censoring_covariates: Covariates = None,
) -> np.ndarray:
    """Return the mean squared gap between `survival` and being event-free, at each time.

    Patients are weighted as by `censoring_weights`, and the result is divided by the sum of the
    weights. Someone censored at time t is event-free at t. A time just past the end of follow-up
    is scored on the outcomes of the last day.
    """
    outcome = as_single_outcome(duration, event, "integrated_brier_score_competing")
    grid = as_grid(times, at_least=1)
    return _Losses(_squared, survival, grid, outcome, censoring_covariates).by_time


def integrated_brier_score(
    survival: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    *,
    censoring_covariates: Covariates = None,
) -> float:
    """Average `brier_score` over `times` by Simpson's rule. `survival` is (rows, times)."""
    outcome = as_single_outcome(duration, event, "integrated_brier_score_competing")
    return _Losses(_squared, survival, as_grid(times), outcome, censoring_covariates).mean()


def integrated_nbll(
    survival: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    *,
    censoring_covariates: Covariates = None,
) -> float:
    """As `integrated_brier_score`, with the negative binomial log-likelihood as the loss."""
    outcome = as_single_outcome(duration, event, "integrated_nbll_competing")
    return _Losses(_logarithmic, survival, as_grid(times), outcome, censoring_covariates).mean()


def integrated_brier_score_competing(
    incidence: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
) -> float:
    """Return the integrated Brier score of one cause's `incidence`, (rows, times).

    A patient with a competing event stays in the score, as one known never to have the cause.
    """
    grid, outcome = as_grid(times), as_outcome(duration, event, cause)
    return _Losses(_squared, incidence, grid, outcome, censoring_covariates, cause).mean()


def integrated_nbll_competing(
    incidence: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
) -> float:
    """As `integrated_brier_score_competing`, with the negative binomial log-likelihood."""
    grid, outcome = as_grid(times), as_outcome(duration, event, cause)
    return _Losses(_logarithmic, incidence, grid, outcome, censoring_covariates, cause).mean()


def integrated_score(
    incidence: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    cause: int = 1,
    *,
    loss: Literal["brier", "nbll"] = "brier",
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
) -> Score:
    """Return `integrated_brier_score_competing`, or the `nbll`, as a `Score` with an interval."""
    losses = {"brier": _squared, "nbll": _logarithmic}
    if loss not in losses:
        raise ValueError(f"loss must be 'brier' or 'nbll', not {loss!r}.")
    grid, outcome = as_grid(times), as_outcome(duration, event, cause)
    scored = _Losses(losses[loss], incidence, grid, outcome, censoring_covariates, cause)
    return scored.score(clusters)


def integrated_squared_error(survival: ArrayLike, truth: ArrayLike, times: ArrayLike) -> float:
    """Integrate the squared gap to the true curves over `times`, and average over the rows.

    Both are (rows, times), and may be incidences instead. The result is in the unit of `times`.
    """
    grid = as_grid(times)
    true = as_curves(truth, "truth", None, grid)
    kind = "incidence" if true[:, -1].sum() > true[:, 0].sum() else "survival"
    curves = as_curves(survival, kind, len(true), grid)
    squares = [
        ((curves[rows].astype(float) - true[rows]) ** 2).sum(axis=0)
        for rows in row_chunks(*true.shape)
    ]
    return float(simpson(np.sum(squares, axis=0), x=grid) / len(true))
