"""Antolini's time-dependent concordance, which ranks whole curves."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from numpy.typing import ArrayLike

from misscvae_lite.data.weights import read_weights
from misscvae_lite.metrics.censoring import Covariates, censoring_of, outcome_for
from misscvae_lite.metrics.concordant_pairs import Group, all_pairs, group, later_pairs
from misscvae_lite.metrics.inputs import (
    as_curves,
    as_grid,
    check_cause,
    check_single_cause,
    row_chunks,
)
from misscvae_lite.metrics.risk_sets import RiskSets, time_order, weighted, weights_of
from misscvae_lite.metrics.status import status_at
from misscvae_lite.metrics.weighted_pairs import weighted_pairs

_COLUMNS_AT_ONCE = 6


def _tally(cases: Group) -> np.ndarray:
    return np.array([cases.wins.sum(), cases.pairs.sum()])


def _tied_pairs(cases: Group, censored: Group) -> np.ndarray:
    """Count the pairs that share a time as pycox does, once in each order.

    A case should outrank a patient censored at its time. Two cases score 1 for equal risks, and
    a half otherwise.
    """

    def sharing(keys: np.ndarray) -> float:
        """Return the weight of the pairs of cases with equal keys."""
        tie = np.unique(keys, return_inverse=True)[1]
        return float(cases.weight @ (np.bincount(tie, cases.weight)[tie] - cases.weight))

    pairs, equal = sharing(cases.time), sharing(cases.time + 1j * cases.risk)
    cases = group(cases.time, cases.risk, cases.weight)
    for t in np.intersect1d(cases.time, censored.time):
        a, b = (g.part(*np.searchsorted(g.time, [t, t + 1])) for g in (cases, censored))
        all_pairs(a, b)
    return np.array([(pairs + equal) / 2, pairs]) + 2 * _tally(cases)


def _column_reader(curves: np.ndarray, sign: int, order: np.ndarray) -> Callable[[int], np.ndarray]:
    """Return what gives `sign * curves[order, k]`. Neighbours are read at once, at little cost."""

    @lru_cache(maxsize=1)
    def neighbours(first: int) -> np.ndarray:
        some = curves[:, first : first + _COLUMNS_AT_ONCE]
        columns = np.empty(some.T.shape, some.dtype)
        for rows in row_chunks(*curves.shape):
            columns[:, rows] = some[rows].T
        return columns

    def read(k: int) -> np.ndarray:
        place = k % _COLUMNS_AT_ONCE
        return np.multiply(neighbours(k - place)[place].take(order), sign, dtype=float)

    return read


def _observed_pairs(
    curves: np.ndarray,
    sign: int,
    grid: np.ndarray,
    duration: np.ndarray,
    event: np.ndarray,
    cause: int,
    weight: np.ndarray | None,
) -> np.ndarray:
    """Take one grid time at a time, with the cases that are read there. Risk is sign * curves."""
    order = time_order(duration, event)
    duration, event, weight = duration[order], event[order], weights_of(order, weight)
    table = RiskSets(duration, event, weight)
    rank, followed = table.step, table.followed().before(duration)
    column = np.maximum(np.searchsorted(grid, duration, "right") - 1, 0)
    competing = np.flatnonzero((event != 0) & (event != cause))
    tally, risks = np.zeros(2), _column_reader(curves, sign, order)
    for k in np.unique(column[event == cause]):
        start, stop = np.searchsorted(column, [k, k + 1])
        risk = risks(k)
        who, lost = (start + np.flatnonzero(event[start:stop] == code) for code in (cause, 0))
        cases, censored, later = (
            group(rank[rows], risk[rows], weights_of(rows, weight))
            for rows in (who, lost, np.s_[start:])
        )
        later_pairs(cases, later)
        tally += _tally(cases) + _tied_pairs(cases, censored)
        # Run time backwards, so that those whose competing event came no later are the "later".
        who, gone = who[::-1], competing[competing < stop][::-1]
        if len(gone):
            cases = group(-rank[who], risk[who], weighted(followed[who], weights_of(who, weight)))
            stays = weighted(1 / followed[gone], weights_of(gone, weight))
            later_pairs(cases, group(1 - rank[gone], risk[gone], stays))
            tally += _tally(cases)
    return tally


def _concordance(
    curves: np.ndarray,
    sign: int,
    grid: np.ndarray,
    duration: np.ndarray,
    event: np.ndarray,
    cause: int,
    covariates: Covariates,
    sample_weight: ArrayLike | None,
) -> float:
    if covariates is None:
        weight = read_weights(sample_weight, len(event))
        tally = _observed_pairs(curves, sign, grid, duration, event, cause, weight)
    else:
        horizon = min(grid[-1], duration.max())
        censoring = censoring_of(duration, event, covariates, horizon, sample_weight)
        status, order = status_at(duration, event, horizon, cause, censoring), censoring.order
        totals = weighted_pairs(_column_reader(curves, sign, order), grid, status, cause)
        tally = totals.sum(axis=1)
    if tally[1] == 0:
        raise ValueError(
            f"No two patients can be compared: concordance needs an event of cause {cause}, and "
            "another patient followed at least as long. Score a larger group."
        )
    return float(tally[0] / tally[1])


def concordance_td(
    survival: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    *,
    censoring_covariates: Covariates = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """Return how often a patient with an event had lower survival, then, than one who outlasted it.

    `survival` is (rows, times), and is read at the last grid time at or before the event. Ties
    follow pycox's `adj_antolini`. Higher is better, and 0.5 is chance. A coarse grid lowers the
    result, since all curves tie at time zero: compare methods on one grid of 100 times or more.

    As in pycox, every pair that can be compared counts alike, so the result depends on censoring.
    With `censoring_covariates`, pairs are weighted as in `c_index`, up to the last of `times`.
    With `sample_weight`, a pair counts by the product of its two weights.
    """
    duration, event = outcome_for(duration, event, censoring_covariates)
    check_single_cause(event, "concordance_td_competing")
    grid = as_grid(times, at_least=1)
    curves = as_curves(survival, "survival", len(event), grid)
    return _concordance(curves, -1, grid, duration, event, 1, censoring_covariates, sample_weight)


def concordance_td_competing(
    incidence: ArrayLike,
    times: ArrayLike,
    duration: ArrayLike,
    event: ArrayLike,
    cause: int = 1,
    *,
    censoring_covariates: Covariates = None,
    sample_weight: ArrayLike | None = None,
) -> float:
    """As `concordance_td`, for one cause's `incidence`, (rows, times).

    A case at time t should also outrank those who had a competing event at some s <= t. Such a
    pair is weighted by G(t-) / G(s-), the chance that they would still have been followed at t,
    so that censoring does not favour one kind of pair over the other.
    """
    duration, event = outcome_for(duration, event, censoring_covariates)
    check_cause(cause, event)
    grid = as_grid(times, at_least=1)
    curves = as_curves(incidence, "incidence", len(event), grid)
    return _concordance(
        curves, 1, grid, duration, event, cause, censoring_covariates, sample_weight
    )
