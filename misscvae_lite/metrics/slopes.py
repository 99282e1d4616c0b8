"""Statistics that are the coefficient of one predictor in a Cox model, up to a horizon.

With competing events the model is Fine and Gray's: someone who has had one stays at risk, weighted
by the chance that they would still have been followed. Ties are Breslow's. Censoring is taken to
depend on nothing but the predicted risk, so `censoring_covariates` brings only sampling weights.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from misscvae_lite.metrics.censoring import Covariates
from misscvae_lite.metrics.inputs import as_risk
from misscvae_lite.metrics.jackknife import Score, jackknife
from misscvae_lite.metrics.risk_sets import in_rows, weighted
from misscvae_lite.metrics.status import Status, status_at

KAPPA = np.sqrt(8 / np.pi)  # the gap between the means of a standard normal's two halves


def calibration_slope(
    risk: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Score:
    """Return the Cox coefficient of log(-log(1 - risk)). It is under 1 if risks are too extreme.

    This is the slope of McLernon and colleagues. That of `calibration` is on the logit scale, and
    looks only at who has had the outcome by the horizon.
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates, sample_weight)
    risks = as_risk(risk, len(status.case)).clip(1e-7, 1 - 1e-7)
    return _coefficient(np.log(-np.log1p(-risks)), status, cause, clusters)


def royston_d(
    risk: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Score:
    """Return Royston and Sauerbrei's D: the log hazard ratio between the riskier and safer half.

    It is the Cox coefficient of the risks' normal scores, scaled. Higher is better, 0 is chance.
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates, sample_weight)
    scores = _normal_scores(as_risk(risk, len(status.case)), status.censoring.sample_weight)
    return _coefficient(scores / KAPPA, status, cause, clusters)


def _normal_scores(risk: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Return Blom's scores of the ranks. Equal risks share their mean score.

    A person with a sampling weight fills that much of the ranking, and takes the middle of it.
    """
    order = np.argsort(risk)
    tie = np.r_[0, np.cumsum(np.diff(risk[order]) > 0)]
    ranks = np.arange(1.0, len(tie) + 1)
    if weight is not None:
        filled = (np.bincount(tie, weight[order]) / np.bincount(tie))[tie] / weight.mean()
        ranks = filled.cumsum() - (filled - 1) / 2
    scores = ndtri((ranks - 3 / 8) / (len(tie) + 1 / 4))
    return in_rows((np.bincount(tie, scores) / np.bincount(tie))[tie], order)


class _CaseTimes:
    """Who is at risk at each time that has a case. People are in order of duration."""

    def __init__(self, status: Status, cause: int) -> None:
        table = status.censoring.risk_sets()
        self.case = status.case[status.censoring.order]
        self.weight, cases = table.weight, table.weight_leaving(self.case)
        steps = np.flatnonzero(cases > 0)
        self.cases = cases[steps]
        self.first_at_risk = len(self.case) - table.at_risk[steps]
        self.competing = np.flatnonzero((table.event > 0) & (table.event != cause))
        self.n_gone = np.searchsorted(self.competing, self.first_at_risk)
        followed = np.r_[1.0, np.cumprod(1 - table.censoring_hazard())]  # just before each step
        self.followed, self.stays = followed[steps], 1 / followed[table.step[self.competing]]

    def over_risk_sets(self, values: np.ndarray) -> np.ndarray:
        """Sum a value per person over those at risk at each time, with their sampling weights."""
        values = weighted(values, self.weight)
        still_there = np.add.reduceat(values, self.first_at_risk)[::-1].cumsum()[::-1]
        if not len(self.competing):
            return still_there
        gone = np.r_[0.0, np.cumsum(values[self.competing] * self.stays)]
        return still_there + self.followed * gone[self.n_gone]

    def latest(self, values: np.ndarray) -> np.ndarray:
        """Give each person the value of the last time that they reached, or 0 if there is none."""
        n_people = np.diff(self.first_at_risk, prepend=0, append=len(self.case))
        return np.repeat(np.r_[0.0, values], n_people)

    def over_own_times(self, values: np.ndarray) -> np.ndarray:
        """Sum a value per time over the times at which each person is at risk."""
        sums, so_far = self.latest(values.cumsum()), np.cumsum(values * self.followed)
        sums[self.competing] += self.stays * (so_far[-1] - self.latest(so_far)[self.competing])
        return sums


def _coefficient(x: np.ndarray, status: Status, cause: int, clusters: ArrayLike | None) -> Score:
    """Solve the partial likelihood's equation, and find each person's influence on the root."""
    order, everyone, spread = status.censoring.order, status.censoring.stands_for, float(np.ptp(x))
    if spread < 1e-9 or not status.weight.any() or not status.case.any():
        return jackknife(np.nan, everyone * np.nan, everyone, clusters)
    x, times = (x - x.mean())[order], _CaseTimes(status, cause)
    of_cases = x @ weighted(times.case, times.weight)

    def moments(beta: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return everyone's hazard, and each risk set's total hazard and mean of x."""
        hazard = np.exp(beta * x)
        total = times.over_risk_sets(hazard)
        return hazard, total, times.over_risk_sets(hazard * x) / total

    def equation(beta: float) -> tuple[float, float]:
        """Return the score, and the information: how fast the score falls."""
        hazard, total, mean = moments(beta)
        variance = times.over_risk_sets(hazard * x * x) / total - mean**2
        return float(of_cases - times.cases @ mean), float(times.cases @ variance)

    beta, information = _root(equation, 100 / spread, 1e-12 * spread**2 * times.cases.sum())
    if np.isnan(beta):
        return jackknife(np.nan, everyone * np.nan, everyone, clusters)
    hazard, total, mean = moments(beta)
    baseline = times.cases / total
    expected = hazard * (x * times.over_own_times(baseline) - times.over_own_times(baseline * mean))
    influence = (times.case * (x - times.latest(mean)) - expected) / information
    return jackknife(beta, in_rows(weighted(influence, times.weight), order), everyone, clusters)


def _root(
    equation: Callable[[float], tuple[float, float]], reach: float, least_information: float
) -> tuple[float, float]:
    """Return where a falling score is 0, and the information there. NaN if not within `reach`.

    Newton's steps start from 1, the ideal slope. One that leaves the bounds halves them instead.
    """
    low, high, beta = -reach, reach, min(1.0, reach / 2)
    for _ in range(100):
        score, information = equation(beta)
        # Where the cases always have the highest risk, the score fades to 0 but never crosses it.
        step = score / information if information > least_information else np.nan
        if abs(step) < 1e-8:
            return beta + step, information
        is_short = score > 0 if np.isfinite(step) else beta < 0
        low, high = (beta, high) if is_short else (low, beta)
        beta = beta + step if low < beta + step < high else (low + high) / 2
        if high - low < 1e-8:
            break
    return np.nan, np.nan
