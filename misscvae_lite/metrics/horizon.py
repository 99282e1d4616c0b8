"""Scores of each person's predicted risk of one cause by one horizon.

Each takes `risk`, with one probability per person, and returns a `Score`, which is NaN where the
data do not determine it. Someone with a competing event is known never to have the cause.
With `sample_weight`, a person counts by their weight, and a pair by the product of theirs.
"""

import numpy as np
from numpy.typing import ArrayLike

from misscvae_lite.metrics.censoring import Covariates
from misscvae_lite.metrics.concordant_pairs import all_pairs, group, later_pairs
from misscvae_lite.metrics.inputs import as_risk
from misscvae_lite.metrics.jackknife import Score, jackknife, ratio
from misscvae_lite.metrics.risk_sets import in_rows, weights_of
from misscvae_lite.metrics.status import status_at
from misscvae_lite.metrics.weighted_pairs import leaving_ranks, weighted_pairs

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
    sample_weight: ArrayLike | None = None,
) -> Score:
    """Return the Brier score: the mean squared gap between risk and outcome. Lower is better."""
    status = status_at(duration, event, horizon, cause, censoring_covariates, sample_weight)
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
    sample_weight: ArrayLike | None = None,
) -> Score:
    """Return the share of the Brier score saved, against giving everyone the observed risk.

    This is the index of prediction accuracy: 1 is perfect, and below 0 is worse than no model.
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates, sample_weight)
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
    sample_weight: ArrayLike | None = None,
) -> Score:
    """Return the time-dependent (cumulative/dynamic) AUC. Higher is better, and 0.5 is chance.

    It is how often someone with the event by the horizon had a higher risk than someone without.
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates, sample_weight)
    risks, totals = as_risk(risk, len(status.case)), np.zeros((2, len(status.case)))
    sides = np.flatnonzero(status.case), np.flatnonzero(~status.case & (status.weight > 0))
    cases, controls = (group(rows, risks[rows], status.weight[rows]) for rows in sides)
    all_pairs(cases, controls)
    for rows, counted in zip(sides, (cases, controls), strict=True):
        totals[0, rows], totals[1, rows] = counted.wins, counted.pairs
    return _share_of_pairs(totals[0], totals[1], clusters)


def c_index(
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
    """Return Uno's C statistic up to the horizon. Higher is better, and 0.5 is chance.

    It is how often someone with the event had a higher risk than someone who had not had it by
    then. That includes those with an earlier competing event, as in Wolbers' C statistic.
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates, sample_weight)
    order = status.censoring.order
    risks = as_risk(risk, len(order))[order]
    case_times = np.sort(status.censoring.duration[status.case])
    starts = np.unique(case_times[:: 1 + len(case_times) // _BLOCKS])
    wins, pairs = weighted_pairs(lambda _: risks, starts, status, cause)
    return _share_of_pairs(in_rows(wins, order), in_rows(pairs, order), clusters)


def harrell_c(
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
    """Return Harrell's C statistic, with follow-up cut at the horizon. Higher is better.

    Every pair that can be compared counts, with no weight for censoring. So unlike `c_index` it
    depends on how people were censored, and takes only sampling weights from a fitted `Censoring`.
    Someone with a competing event stays in, as one who never has the outcome (Wolbers' form).
    """
    status = status_at(duration, event, horizon, cause, censoring_covariates, sample_weight)
    if not status.case.any():
        return _share_of_pairs(0.0 * status.case, 0.0 * status.case, clusters)
    order = status.censoring.order
    event, rank = status.censoring.event[order], leaving_ranks(status.censoring.risk_sets())
    competing = (event > 0) & (event != cause)  # these outlast everyone
    order = np.concatenate([order[~competing], order[competing]])
    rank = np.concatenate([rank[~competing], np.full(competing.sum(), rank[-1] + 1)])
    weight = weights_of(order, status.censoring.sample_weight)
    people = group(rank, as_risk(risk, len(order))[order], weight)
    among = np.flatnonzero(status.case[order])
    cases = group(rank[among], people.risk[among], people.weight[among])
    later_pairs(cases, people)
    people.wins[among] += cases.wins
    people.pairs[among] += cases.pairs
    return _share_of_pairs(in_rows(people.wins, order), in_rows(people.pairs, order), clusters)


def _share_of_pairs(wins: np.ndarray, pairs: np.ndarray, clusters: ArrayLike | None) -> Score:
    value, influence = ratio(wins, pairs)
    # Each pair is counted under both its members, and is lost when either is left out.
    return jackknife(value, 2 * influence, pairs, clusters, is_proportion=True)
