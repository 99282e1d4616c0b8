"""Scores of each person's predicted risk of one cause by one horizon.

Each takes `risk`, with one probability per person, and returns a `Score`, which is NaN where the
data do not determine it. Someone with a competing event is known never to have the cause.
"""

import numpy as np
from numpy.typing import ArrayLike

from misscvae_lite.metrics.censoring import Covariates, status_at
from misscvae_lite.metrics.concordant_pairs import (
    PAIRS,
    WINS,
    all_pairs,
    group,
    later_pairs,
    weighted_pairs,
)
from misscvae_lite.metrics.inputs import as_risk
from misscvae_lite.metrics.jackknife import Score, jackknife, ratio

_BLOCKS = 12  # of cases, within which everyone's chance of being followed is taken to fall alike


def brier_at(
    risk: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
) -> Score:
    """Return the Brier score: the mean squared gap between risk and outcome. Lower is better."""
    status = status_at(duration, event, horizon, cause, censoring_covariates)
    loss = (as_risk(risk, len(status.case)) - status.case) ** 2
    value, influence = ratio(status.weight * loss, status.weight)
    return jackknife(value, influence, status.weight, clusters, is_proportion=True)


def scaled_brier_at(
    risk: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
) -> Score:
    """Return the share of the Brier score saved, against giving everyone the observed risk.

    This is the index of prediction accuracy: 1 is perfect, and below 0 is worse than no model.
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates)
    loss = (as_risk(risk, len(status.case)) - status.case) ** 2
    observed = ratio(status.weight * status.case, status.weight)[0]
    null = (observed - status.case) ** 2
    value, influence = ratio(status.weight * (null - loss), status.weight * null)
    return jackknife(value, influence, status.weight * null, clusters)


def auc_at(
    risk: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
) -> Score:
    """Return the time-dependent (cumulative/dynamic) AUC. Higher is better, and 0.5 is chance.

    It is how often someone with the event by the horizon had a higher risk than someone without.
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates)
    people = group(status.censoring.duration, as_risk(risk, len(status.case)), status.weight)
    cases, controls = people[:, status.case], people[:, ~status.case]
    all_pairs(cases, controls)
    people[:, status.case], people[:, ~status.case] = cases, controls
    return _share_of_pairs(people[WINS], people[PAIRS], clusters)


def c_index(
    risk: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
) -> Score:
    """Return Uno's C statistic up to the horizon. Higher is better, and 0.5 is chance.

    It is how often someone with the event had a higher risk than someone who had not had it by
    then. That includes those with an earlier competing event, as in Wolbers' C statistic.
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates)
    risks = as_risk(risk, len(status.case))
    case_times = np.sort(status.censoring.duration[status.case])
    starts = np.unique(case_times[:: 1 + len(case_times) // _BLOCKS])
    curves = np.broadcast_to(risks[:, None], (len(risks), len(starts)))
    wins, pairs = weighted_pairs(curves, 1, starts, status, cause)
    return _share_of_pairs(wins, pairs, clusters)


def harrell_c(
    risk: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    horizon: float,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    clusters: ArrayLike | None = None,
) -> Score:
    """Return Harrell's C statistic, with follow-up cut at the horizon. Higher is better.

    Every pair that can be compared counts alike, so unlike `c_index` it depends on how people were
    censored, and makes no use of `censoring_covariates`. Someone with a competing event stays in,
    as one who never has the outcome (Wolbers' form).
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates)
    duration, event = status.censoring.duration, status.censoring.event
    if not status.case.any():
        return _share_of_pairs(0.0 * duration, 0.0 * duration, clusters)
    # Someone censored on the day of an event has outlasted it.
    rank = 2.0 * np.unique(duration, return_inverse=True)[1] + ~status.case
    rank[(event > 0) & (event != cause)] = np.inf
    order = np.argsort(rank)
    people = group(rank[order], as_risk(risk, len(rank))[order], np.ones(len(rank)))
    cases = people[:, status.case[order]]
    later_pairs(cases, people)
    people[WINS:, status.case[order]] += cases[WINS:]
    wins, pairs = people[WINS:, np.argsort(order)]
    return _share_of_pairs(wins, pairs, clusters)


def _share_of_pairs(wins: np.ndarray, pairs: np.ndarray, clusters: ArrayLike | None) -> Score:
    value, influence = ratio(wins, pairs)
    # Each pair is counted under both its members, and is lost when either is left out.
    return jackknife(value, 2 * influence, pairs, clusters, is_proportion=True)
