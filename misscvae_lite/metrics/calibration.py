"""Do predicted risks at a horizon match what happened, given censoring and competing events?

Each function averages or regresses one outcome per person. Where censoring depends on
`censoring_covariates`, that is the 0/1 outcome under censoring weights, among the people who could
have been followed to the horizon. Otherwise it is a pseudo-value, whose mean is the Aalen-Johansen
estimate. `clusters`, such as practices, widen the intervals as far as their members are alike.
Every mean, centile and regression uses any `sample_weight`.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import expit

from misscvae_lite.data.weights import cut_points
from misscvae_lite.metrics.censoring import Covariates
from misscvae_lite.metrics.inputs import as_risk, row_chunks
from misscvae_lite.metrics.jackknife import (
    Estimate,
    Score,
    cluster_codes,
    jackknife,
    mixed_intervals,
    ratio,
)
from misscvae_lite.metrics.logistic import regress
from misscvae_lite.metrics.risk_sets import in_rows, weighted, weights_of
from misscvae_lite.metrics.splines import mixtures, powers
from misscvae_lite.metrics.status import Status, status_at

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
    sample_weight: np.ndarray | None

    def mean(self) -> tuple[float, np.ndarray]:
        return ratio(self.weight * self.values, self.weight)


def pseudo_values(
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int = 1,
    *,
    sample_weight: ArrayLike | None = None,
) -> NDArray[np.float64]:
    """Return the Aalen-Johansen risk of `cause` by `horizon`, plus each person's influence on it.

    These are the infinitesimal jackknife's pseudo-values, found in one sort and with no refitting.
    They are NaN where follow-up stops short of the horizon, for the risk is then unknown.
    """
    return _pseudo_values(status_at(duration, event, horizon, cause, None, sample_weight), cause)


def _pseudo_values(status: Status, cause: int) -> NDArray[np.float64]:
    pseudo = status.censoring.risk_sets().pseudo_values(status.horizon, cause)
    return in_rows(pseudo, status.censoring.order)


def observed_risk(
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> Estimate:
    """Return the risk of `cause` by `horizon`, with a logit-scale interval. NaN if unknown."""
    if not np.size(duration):
        return _UNKNOWN
    outcome = _outcome(duration, event, horizon, cause, censoring_covariates, sample_weight)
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
    sample_weight: ArrayLike | None = None,
) -> Recalibration:
    """Regress the outcome on the logit of `risk`, the predicted risk of `cause` by `horizon`.

    This solves logistic regression's equations, so the recalibrated risks have the observed mean.
    All is NaN where the data determine no line.
    """
    if not np.size(duration):
        return Recalibration(_UNKNOWN, _UNKNOWN)
    outcome = _outcome(duration, event, horizon, cause, censoring_covariates, sample_weight)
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
    sample_weight: ArrayLike | None = None,
) -> Calibration:
    """Compare `risk`, each person's predicted risk of `cause` by `horizon`, with what happened.

    A ratio above 1 means that risks are too low; a slope under 1, that they are too extreme.
    """
    if not np.size(duration):
        return Calibration(_UNKNOWN, np.nan, _UNKNOWN, _UNKNOWN)
    outcome = _outcome(duration, event, horizon, cause, censoring_covariates, sample_weight)
    risk = as_risk(risk, len(outcome.values))
    observed, on_observed = outcome.mean()
    counted = weighted(1.0 * outcome.observable, outcome.sample_weight)
    expected, on_expected = ratio(risk * counted, counted)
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
    sample_weight: ArrayLike | None = None,
) -> CalibrationCurve:
    """Smooth the observed risk over the predicted, at 50 points from its 1st to its 99th centile.

    The curve is a logistic regression on a restricted cubic spline of the logit of `risk`, with
    four knots, or three below 100 events. It is NaN where the data determine no curve.
    """
    outcome = _outcome(duration, event, horizon, cause, censoring_covariates, sample_weight)
    risk = as_risk(risk, len(outcome.values))
    rows = outcome.observable if outcome.observable.any() else slice(None)
    many = np.count_nonzero((outcome.values > 0.5) & (outcome.weight > 0)) >= 100
    centiles = [0.05, 0.35, 0.65, 0.95] if many else [0.1, 0.5, 0.9]
    scored, weight = _sorted(risk[rows], weights_of(rows, outcome.sample_weight))
    logits = _logit(scored)
    knots = np.unique(cut_points(logits, centiles, weight))
    lowest, highest = cut_points(scored, [0.01, 0.99], weight)
    predicted = np.linspace(lowest, highest, 50)
    terms = _coefficients(_spline(_logit(risk), knots), outcome, clusters)
    observed, low, high = expit(mixed_intervals(terms, _spline(_logit(predicted), knots).T))
    errors = np.abs(expit([term.value for term in terms] @ _spline(logits, knots)) - scored)
    mean_error, error_90 = np.average(errors, weights=weight), cut_points(errors, [0.9], weight)[0]
    return CalibrationCurve(predicted, observed, low, high, float(mean_error), float(error_90))


def _sorted(risk: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, np.ndarray | None]:
    if weight is None:
        return np.sort(risk), None
    order = np.argsort(risk)
    return risk[order], weight[order]


def _outcome(
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int,
    covariates: Covariates,
    sample_weight: ArrayLike | None,
) -> _Outcome:
    status = status_at(duration, event, horizon, cause, covariates, sample_weight)
    censoring = status.censoring
    if censoring.conditional:
        return _Outcome(
            1.0 * status.case, status.weight, status.observable, censoring.sample_weight
        )
    asked = status.horizon, np.packbits(status.case).tobytes()
    pseudo = censoring.remember("pseudo", asked, lambda: _pseudo_values(status, cause))
    everyone = np.ones(len(pseudo), dtype=bool)
    return _Outcome(pseudo, censoring.stands_for, everyone, censoring.sample_weight)


def _coefficients(design: np.ndarray, outcome: _Outcome, clusters: ArrayLike | None) -> list[Score]:
    coefficients, influences = regress(design, outcome.values, outcome.weight)
    codes = None if clusters is None else cluster_codes(clusters, len(outcome.weight))
    return [
        jackknife(coefficient, influence, outcome.weight, codes)
        for coefficient, influence in zip(coefficients, influences, strict=True)
    ]


def _line(risk: np.ndarray, outcome: _Outcome, clusters: ArrayLike | None) -> Recalibration:
    design = np.stack([np.ones(len(risk)), _logit(risk)])
    intercept, slope = _coefficients(design, outcome, clusters)
    return Recalibration(intercept.interval(), slope.interval())


def _spline(x: np.ndarray, knots: np.ndarray) -> np.ndarray:
    """Return a constant, x, and the curved terms of a restricted cubic spline: (terms, rows)."""
    if len(knots) < 3:
        return np.stack([np.ones(len(x)), x])
    z, knots = ((values - knots.mean()) / np.ptp(knots) for values in (x, knots))
    curved = mixtures(knots, np.linspace(knots[0], knots[-1]))
    terms = np.empty((len(knots), len(x)))
    terms[0], terms[1] = 1, z
    for rows in row_chunks(len(x), len(curved)):
        terms[2:, rows] = (powers(z[rows], knots) @ curved).T
    return terms


def _logit(risk: np.ndarray) -> NDArray[np.float64]:
    risk = np.clip(risk, 1e-7, 1 - 1e-7)
    return np.log(risk / (1 - risk))
