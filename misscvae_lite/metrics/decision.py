"""Decision curves: would acting on predicted risks do more good than harm?"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misscvae_lite.metrics.censoring import Covariates, status_at
from misscvae_lite.metrics.inputs import as_risk
from misscvae_lite.metrics.jackknife import ratio
from misscvae_lite.metrics.risk_sets import RiskSets


def net_benefit(
    risk: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    thresholds: ArrayLike,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
) -> NDArray[np.float64]:
    """Return, for each threshold p, the net benefit of treating everyone whose `risk` is p or more.

    Net benefit is true positives less p / (1 - p) times false positives, per person. The share of
    the treated who are true positives is their observed risk of `cause` by `horizon`, so a
    competing event makes a false positive. Treating nobody scores 0; risks of 1 treat everybody.
    The result is NaN where none of the treated was followed to the horizon.
    """
    thresholds = np.atleast_1d(np.asarray(thresholds, dtype=float))
    if not ((thresholds > 0) & (thresholds < 1)).all():
        raise ValueError("Each threshold must lie between 0 and 1: write 10% as 0.1.")
    status = status_at(duration, event, horizon, cause, censoring_covariates)
    risk = as_risk(risk, len(status.case))
    if not status.weight.any():
        return np.full(len(thresholds), np.nan)
    benefit = np.zeros(len(thresholds))
    for i, threshold in enumerate(thresholds):
        treated = (risk >= threshold) & status.observable
        if not treated.any():
            continue
        table = RiskSets(status.censoring.duration[treated], status.censoring.event[treated])
        if status.horizon > table.limit:
            true = np.nan
        elif status.censoring.conditional:
            true = ratio(status.weight * status.case * treated, status.weight * treated)[0]
        else:
            true = table.incidence(cause).at(np.array([status.horizon]))[0]
        share = treated.sum() / status.observable.sum()
        benefit[i] = share * (true - (1 - true) * threshold / (1 - threshold))
    return benefit
