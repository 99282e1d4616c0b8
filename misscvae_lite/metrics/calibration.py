"""Do predicted risks at a horizon match what happened, given censoring and competing events?

Each function averages or regresses one outcome per person. Where censoring depends on
`censoring_covariates`, that is the 0/1 outcome under censoring weights, among the people who could
have been followed to the horizon. Otherwise it is a pseudo-value, whose mean is the Aalen-Johansen
estimate. `clusters`, such as practices, widen the intervals as far as their members are alike.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import root
from scipy.special import expit, logit

from misscvae_lite.metrics.censoring import Covariates, status_at
from misscvae_lite.metrics.inputs import as_outcome, as_risk, as_times
from misscvae_lite.metrics.jackknife import Estimate, cluster_codes, jackknife, ratio
from misscvae_lite.metrics.risk_sets import RiskSets
from misscvae_lite.metrics.splines import mixtures, powers

_UNKNOWN = Estimate(np.nan, np.nan, np.nan)


class Calibration(NamedTuple):
    """Observed and mean predicted risk, their ratio, and the slope. Ideally the last two are 1."""

    observed: Estimate
    expected: float
    ratio: Estimate
    slope: Estimate


class Recalibration(NamedTuple):
    """A straight line on the logit scale, from a model's risks to a new population's."""

    intercept: Estimate
    slope: Estimate

    def apply(self, risk: ArrayLike) -> NDArray[np.float64]:
        """Return the recalibrated risks."""
        return expit(self.intercept.value + self.slope.value * _logit(as_risk(risk)))


class CalibrationCurve(NamedTuple):
    """Observed against predicted risk, with a 95% interval at each point.

    `mean_error` (the integrated calibration index) and `error_90` are the mean and the 90th centile
    of the distance between a person's predicted risk and the curve.
    """

    predicted: NDArray[np.float64]
    observed: NDArray[np.float64]
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    mean_error: float
    error_90: float


class _Outcome(NamedTuple):
    values: np.ndarray
    weight: np.ndarray
    observable: np.ndarray

    def mean(self) -> tuple[float, np.ndarray]:
        return ratio(self.weight * self.values, self.weight)


def pseudo_values(
    duration: ArrayLike, event: ArrayLike, horizon: float, cause: int = 1
) -> NDArray[np.float64]:
    """Return the Aalen-Johansen risk of `cause` by `horizon`, plus each person's influence on it.

    These are the infinitesimal jackknife's pseudo-values, found in one sort and with no refitting.
    They are NaN where follow-up stops short of the horizon, for the risk is then unknown.
    """
    duration, event = as_outcome(duration, event)
    table, n = RiskSets(duration, event), len(event)
    (end,) = table.recorded(as_times(horizon, "horizon"))
    if end > table.limit:
        return np.full(n, np.nan)
    ended, in_time = (event > 0) & (duration <= end), table.times <= end
    case = ended & (event == cause)
    hazard, case_hazard = table.hazard() * in_time, table.hazard(cause) * in_time
    survival_before = table.event_free().heights[:-1]
    incidence = np.cumsum(survival_before * case_hazard)
    # The risk's derivatives in each step's two hazards, over the share of people at risk there.
    gain = survival_before * n / table.at_risk
    loss = (incidence[-1] - incidence) / np.where(hazard < 1, 1 - hazard, 1) * n / table.at_risk
    expected = np.cumsum(gain * case_hazard - loss * hazard)
    step = table.step
    return incidence[-1] + case * gain[step] - ended * loss[step] - expected[step]


def observed_risk(
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
) -> Estimate:
    """Return the risk of `cause` by `horizon`, with a logit-scale interval. NaN if unknown."""
    if not np.size(duration):
        return _UNKNOWN
    outcome = _outcome(duration, event, horizon, cause, censoring_covariates)
    return jackknife(*outcome.mean(), outcome.weight, clusters, is_proportion=True).interval()


def fit_recalibration(
    risk: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
) -> Recalibration:
    """Regress the outcome on the logit of `risk`, the predicted risk of `cause` by `horizon`.

    This solves logistic regression's equations, so the recalibrated risks have the observed mean.
    All is NaN where the data determine no line.
    """
    if not np.size(duration):
        return Recalibration(_UNKNOWN, _UNKNOWN)
    outcome = _outcome(duration, event, horizon, cause, censoring_covariates)
    return _line(as_risk(risk, len(outcome.values)), outcome, clusters)


def calibration(
    risk: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
) -> Calibration:
    """Compare `risk`, each person's predicted risk of `cause` by `horizon`, with what happened.

    A ratio above 1 means that risks are too low; a slope under 1, that they are too extreme.
    """
    if not np.size(duration):
        return Calibration(_UNKNOWN, np.nan, _UNKNOWN, _UNKNOWN)
    outcome = _outcome(duration, event, horizon, cause, censoring_covariates)
    risk = as_risk(risk, len(outcome.values))
    observed, on_observed = outcome.mean()
    expected, on_expected = ratio(risk * outcome.observable, 1.0 * outcome.observable)
    if observed > 1e-12 and expected > 0:
        influence = on_observed / observed - on_expected / expected
        logarithm = jackknife(np.log(observed / expected), influence, outcome.weight, clusters)
        relative = Estimate(*np.exp(logarithm.interval()).tolist())
    else:
        relative = Estimate(round(observed, 12) / expected if expected else np.nan, np.nan, np.nan)
    absolute = jackknife(observed, on_observed, outcome.weight, clusters, is_proportion=True)
    slope = _line(risk, outcome, clusters).slope
    return Calibration(absolute.interval(), expected, relative, slope)


def calibration_curve(
    risk: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
) -> CalibrationCurve:
    """Smooth the observed risk over the predicted, at 50 points from its 1st to its 99th centile.

    The curve is a logistic regression on a restricted cubic spline of the logit of `risk`, with
    four knots, or three below 100 events. It is NaN where the data determine no curve.
    """
    outcome = _outcome(duration, event, horizon, cause, censoring_covariates)
    risk = as_risk(risk, len(outcome.values))
    scored = risk[outcome.observable] if outcome.observable.any() else risk
    many = np.sum(outcome.values[outcome.weight > 0] > 0.5) >= 100
    centiles = [0.05, 0.35, 0.65, 0.95] if many else [0.1, 0.5, 0.9]
    knots = np.unique(np.quantile(_logit(scored), centiles))
    predicted = np.linspace(np.quantile(scored, 0.01), np.quantile(scored, 0.99), 50)
    design = _spline(_logit(risk), knots)
    coefficients, influence = _regress(design, outcome)
    codes = None if clusters is None else cluster_codes(clusters, len(risk))
    points = [
        jackknife(row @ coefficients, row @ influence, outcome.weight, codes).interval()
        for row in _spline(_logit(predicted), knots)
    ]
    observed, low, high = expit(np.array(points).T)
    errors = np.abs(expit(_spline(_logit(scored), knots) @ coefficients) - scored)
    return CalibrationCurve(
        predicted, observed, low, high, float(errors.mean()), float(np.quantile(errors, 0.9))
    )


def _outcome(
    duration: ArrayLike, event: ArrayLike, horizon: float, cause: int, covariates: Covariates
) -> _Outcome:
    status = status_at(duration, event, horizon, cause, covariates)
    if status.censoring.conditional:
        return _Outcome(1.0 * status.case, status.weight, status.observable)
    pseudo = pseudo_values(status.censoring.duration, status.censoring.event, horizon, cause)
    return _Outcome(pseudo, np.ones(len(pseudo)), np.ones(len(pseudo), dtype=bool))


def _regress(design: np.ndarray, outcome: _Outcome) -> tuple[np.ndarray, np.ndarray]:
    """Return a logistic regression's coefficients, and each person's influence on each of them."""
    unknown = np.full(design.shape[1], np.nan), np.full(design.T.shape, np.nan)
    mean, weighted = outcome.mean()[0], design.T * outcome.weight
    if np.count_nonzero(outcome.weight) <= design.shape[1] or not 1e-12 < mean < 1 - 1e-12:
        return unknown

    def equations(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        fitted = expit(design @ coefficients)
        return weighted @ (fitted - outcome.values), weighted * (fitted * (1 - fitted)) @ design

    solution = root(equations, np.r_[logit(mean), np.zeros(design.shape[1] - 1)], jac=True)
    information = equations(solution.x)[1]
    smallest, *_, largest = np.linalg.eigvalsh(information)
    if not solution.success or smallest < max(1e-9, 1e-12 * largest):
        return unknown
    residual = outcome.values - expit(design @ solution.x)
    return solution.x, np.linalg.solve(information, weighted * residual)


def _line(risk: np.ndarray, outcome: _Outcome, clusters: ArrayLike | None) -> Recalibration:
    design = np.column_stack([np.ones(len(risk)), _logit(risk)])
    intercept, slope = (
        jackknife(coefficient, influence, outcome.weight, clusters).interval()
        for coefficient, influence in zip(*_regress(design, outcome), strict=True)
    )
    return Recalibration(intercept, slope)


def _spline(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return a constant, x, and the curved terms of a restricted cubic spline."""
    if len(knots) < 3:
        return np.column_stack([np.ones(len(x)), x])
    z, knots = ((values - knots.mean()) / np.ptp(knots) for values in (x, knots))
    terms = powers(z, knots)
    return np.c_[terms[:, :2], terms @ mixtures(knots, np.linspace(knots[0], knots[-1]))]


def _logit(risk: np.ndarray) -> NDArray[np.float64]:
    return logit(np.clip(risk, 1e-7, 1 - 1e-7))
