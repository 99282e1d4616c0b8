"""Decision curves: would acting on predicted risks do more good than harm?"""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from misscvae_lite.metrics.censoring import Covariates
from misscvae_lite.metrics.inputs import as_risk
from misscvae_lite.metrics.risk_sets import RiskSets
from misscvae_lite.metrics.status import status_at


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
    benefit, order = np.zeros(len(thresholds)), status.censoring.order
    order = order[status.observable[order]]
    people = risk, status.censoring.duration, status.censoring.event, status.weight, status.case
    treated = [values[order] for values in people]
    for i in np.argsort(thresholds):  # so that each treats some of those whom the last treated
        threshold = thresholds[i]
        kept = np.flatnonzero(treated[0] >= threshold)
        if not len(kept):
            break
        treated = [values[kept] for values in treated]
        _, times, codes, weight, case = treated
        table = RiskSets(times, codes)
        if status.horizon > table.limit:
            true = np.nan
        elif status.censoring.conditional:
            true = weight @ case / weight.sum() if weight.any() else np.nan
        else:
            true = table.incidence(cause).at(np.array([status.horizon]))[0]
        benefit[i] = len(kept) / len(order) * (true - (1 - true) * threshold / (1 - threshold))
    return benefit
