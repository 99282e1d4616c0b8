"""How close curves are to what happened, or to the truth. Lower is better for all of these."""

from collections.abc import Callable, Iterator
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from misscvae_lite.data.weights import read_weights
from misscvae_lite.metrics.censoring import Covariates, censoring_of, outcome_for
from misscvae_lite.metrics.inputs import (
    as_curves,
    as_grid,
    check_cause,
    check_single_cause,
    row_chunks,
)
from misscvae_lite.metrics.jackknife import Score, jackknife

SMALLEST = 1e-7  # probabilities are clipped here before a logarithm, as in pycox

# Of the gap between a probability and what happened, 0 or 1. A loss may overwrite the gaps.
Loss = Callable[[np.ndarray], np.ndarray]


def _squared(gap: np.ndarray) -> np.ndarray:
    return np.square(gap, out=gap)


def _logarithmic(gap: np.ndarray) -> np.ndarray:
    return -np.log(np.clip(1 - np.abs(gap), SMALLEST, 1 - SMALLEST))


def _simpson(values: np.ndarray, grid: np.ndarray) -> np.ndarray:
    from scipy.integrate import simpson  # slow to import, and only these scores need it

    return np.asarray(simpson(values, x=grid))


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
        sample_weight: ArrayLike | None,
        cause: int | None = None,
    ) -> None:
        self.loss, self.grid, self.cause = loss, grid, cause
        name = "survival" if cause is None else "incidence"
        self.curves = as_curves(curves, name, len(outcome[0]), grid)
        self.censoring = censoring_of(*outcome, covariates, grid[-1], sample_weight)
        table = self.censoring.risk_sets()
        times = table.recorded(grid)
        if times[-1] - table.limit > 0.1 * (grid[-1] - grid[0]):
            raise ValueError(
                f"times run to {grid[-1]:g}, but follow-up ends at {table.limit:g}. End the grid "
                "there or before, and give times in the unit of duration."
            )
        self.times = np.minimum(times, table.limit)
        total, self.weight = np.zeros(len(grid)), np.zeros(len(grid))
        for _, weighted_losses, weights in self._chunks():
            everyone = np.ones(len(weights))  # a product is the quickest way to sum columns
            total += everyone @ weighted_losses
            self.weight += everyone @ weights
        self.weight[self.weight == 0] = np.nan
        self.by_time = total / self.weight

    def _chunks(self) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield some rows, their losses times their weights, and their weights."""
        duration, event = self.censoring.duration, self.censoring.event
        onset = np.where(event == (self.cause or 1), duration, np.inf)
        came_true = np.greater if self.cause is None else np.less_equal
        for rows, weights, _ in self.censoring.weights(self.times):
            gaps = self.curves[rows].astype(float, order="C")
            gaps -= came_true(onset[rows, None], self.times)
            losses = self.loss(gaps)
            losses *= weights
            yield rows, losses, weights

    def mean(self) -> float:
        """Average over people, and then over time by Simpson's rule."""
        return float(_simpson(self.by_time, self.grid) / np.ptp(self.grid))

    def score(self, clusters: ArrayLike | None) -> Score:
        """As `mean`, with each person's part in it."""
        per_time = _simpson(np.eye(len(self.grid)), self.grid) / np.ptp(self.grid) / self.weight
        influence, weight = np.zeros((2, len(self.curves)))
        for rows, weighted_losses, weights in self._chunks():
            influence[rows] = weighted_losses @ per_time - weights @ (self.by_time * per_time)
            weight[rows] = weights @ np.abs(per_time)
        return jackknife(self.mean(), influence, weight, clusters)


def _single(
    duration: ArrayLike, event: ArrayLike, covariates: Covariates, instead: str
) -> tuple[np.ndarray, np.ndarray]:
    outcome = outcome_for(duration, event, covariates)
    check_single_cause(outcome[1], instead)
    return outcome


def _competing(
    duration: ArrayLike, event: ArrayLike, covariates: Covariates, cause: int
) -> tuple[np.ndarray, np.ndarray]:
    outcome = outcome_for(duration, event, covariates)
    check_cause(cause, outcome[1])
    return outcome


def brier_score(
    survival: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    *,
    censoring_covariates: Covariates = None,
    sample_weight: ArrayLike | None = None,
) -> np.ndarray:
    """Return the mean squared gap between `survival` and being event-free, at each time.

    Patients are weighted as by `censoring_weights`, and the result is divided by the sum of the
    weights. Someone censored at time t is event-free at t. A time just past the end of follow-up
    is scored on the outcomes of the last day.
    """
    outcome = _single(duration, event, censoring_covariates, "integrated_brier_score_competing")
    grid = as_grid(times, at_least=1)
    return _Losses(_squared, survival, grid, outcome, censoring_covariates, sample_weight).by_time


def integrated_brier_score(
    survival: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    *,
    censoring_covariates: Covariates = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Average `brier_score` over `times` by Simpson's rule. `survival` is (rows, times)."""
    outcome = _single(duration, event, censoring_covariates, "integrated_brier_score_competing")
    return _Losses(
        _squared, survival, as_grid(times), outcome, censoring_covariates, sample_weight
    ).mean()


def integrated_nbll(
    survival: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    *,
    censoring_covariates: Covariates = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """As `integrated_brier_score`, with the negative binomial log-likelihood as the loss."""
    outcome = _single(duration, event, censoring_covariates, "integrated_nbll_competing")
    return _Losses(
        _logarithmic, survival, as_grid(times), outcome, censoring_covariates, sample_weight
    ).mean()


def integrated_brier_score_competing(
    incidence: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return the integrated Brier score of one cause's `incidence`, (rows, times).

    A patient with a competing event stays in the score, as one known never to have the cause.
    """
    grid, outcome = as_grid(times), _competing(duration, event, censoring_covariates, cause)
    return _Losses(
        _squared, incidence, grid, outcome, censoring_covariates, sample_weight, cause
    ).mean()


def integrated_nbll_competing(
    incidence: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """As `integrated_brier_score_competing`, with the negative binomial log-likelihood."""
    grid, outcome = as_grid(times), _competing(duration, event, censoring_covariates, cause)
    return _Losses(
        _logarithmic, incidence, grid, outcome, censoring_covariates, sample_weight, cause
    ).mean()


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
    sample_weight: ArrayLike | None = None,
) -> Score:
    """Return `integrated_brier_score_competing`, or the `nbll`, as a `Score` with an interval."""
    losses = {"brier": _squared, "nbll": _logarithmic}
    if loss not in losses:
        raise ValueError(f"loss must be 'brier' or 'nbll', not {loss!r}.")
    grid, outcome = as_grid(times), _competing(duration, event, censoring_covariates, cause)
    scored = _Losses(
        losses[loss], incidence, grid, outcome, censoring_covariates, sample_weight, cause
    )
    return scored.score(clusters)


def integrated_squared_error(
    survival: ArrayLike,
    truth: ArrayLike,
    times: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Integrate the squared gap to the true curves over `times`, and average over the rows.

    Both are (rows, times), and may be incidences instead. The result is in the unit of `times`.
    """
    grid = as_grid(times)
    true = as_curves(truth, "truth", None, grid)
    kind = "incidence" if true[:, -1].sum() > true[:, 0].sum() else "survival"
    curves = as_curves(survival, kind, len(true), grid)
    weight, totals = read_weights(sample_weight, len(true)), []  # the weights average 1
    for rows in row_chunks(*true.shape):
        squares = (curves[rows].astype(float) - true[rows]) ** 2
        totals.append(squares.sum(axis=0) if weight is None else weight[rows] @ squares)
    return float(_simpson(np.sum(totals, axis=0), grid) / len(true))
