"""Statistics that are the coefficient of one predictor in a Cox model, up to a horizon.

With competing events the model is Fine and Gray's: someone who has had one stays at risk, weighted
by the chance that they would still have been followed. Ties are Breslow's. Censoring is taken to
depend on nothing but the predicted risk, so `censoring_covariates` changes nothing here.
"""

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq
from scipy.special import ndtri

from misscvae_lite.metrics.censoring import Covariates, Status, status_at
from misscvae_lite.metrics.inputs import as_risk
from misscvae_lite.metrics.jackknife import Score, jackknife
from misscvae_lite.metrics.risk_sets import RiskSets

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
) -> Score:
    """Return the Cox coefficient of log(-log(1 - risk)). It is under 1 if risks are too extreme.

    This is the slope of McLernon and colleagues. That of `calibration` is on the logit scale, and
    looks only at who has had the outcome by the horizon.
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates)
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
) -> Score:
    """Return Royston and Sauerbrei's D: the log hazard ratio between the riskier and safer half.

    It is the Cox coefficient of the risks' normal scores, scaled. Higher is better, 0 is chance.
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates)
    _, tie, counts = np.unique(
        as_risk(risk, len(status.case)), return_inverse=True, return_counts=True
    )
    scores = ndtri((np.arange(1, len(tie) + 1) - 3 / 8) / (len(tie) + 1 / 4))  # Blom's
    shared = np.bincount(np.sort(tie), scores) / counts  # equal risks share their mean score
    return _coefficient(shared[tie] / KAPPA, status, cause, clusters)


def _coefficient(x: np.ndarray, status: Status, cause: int, clusters: ArrayLike | None) -> Score:
    """Solve the partial likelihood's equation, and find each person's influence on the root."""
    event, case, x = status.censoring.event, status.case, x - x.mean()
    table = RiskSets(status.censoring.duration, event)
    step, followed = table.step, table.followed().before(table.times)
    cases = np.bincount(step, case)
    stays = ((event > 0) & (event != cause)) / followed[step]

    def over_risk_sets(values: np.ndarray) -> np.ndarray:
        left = np.bincount(step, values * stays)
        return np.bincount(step, values)[::-1].cumsum()[::-1] + followed * (left.cumsum() - left)

    def over_own_times(values: np.ndarray) -> np.ndarray:
        later = (values * followed).sum() - (values * followed).cumsum()
        return values.cumsum()[step] + stays * later[step]

    def equation(beta: float) -> float:
        hazard = np.exp(beta * x)
        return float(x[case].sum() - cases @ (over_risk_sets(hazard * x) / over_risk_sets(hazard)))

    everyone, reach = np.ones(len(x)), 100 / max(np.ptp(x), 1e-300)
    if np.ptp(x) < 1e-9 or not status.weight.any() or not equation(-reach) > 0 > equation(reach):
        return jackknife(np.nan, everyone * np.nan, everyone, clusters)
    beta = brentq(equation, -reach, reach, xtol=1e-8)
    hazard = np.exp(beta * x)
    total = over_risk_sets(hazard)
    mean, baseline = over_risk_sets(hazard * x) / total, cases / total
    information = cases @ (over_risk_sets(hazard * x**2) / total - mean**2)
    expected = hazard * (x * over_own_times(baseline) - over_own_times(baseline * mean))
    return jackknife(beta, (case * (x - mean[step]) - expected) / information, everyone, clusters)
