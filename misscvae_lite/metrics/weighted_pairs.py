"""The pairs of patients that a C statistic compares, weighted for censoring."""

from collections.abc import Callable

import numpy as np

from misscvae_lite.metrics.censoring import TINY
from misscvae_lite.metrics.concordant_pairs import Group, group, later_pairs
from misscvae_lite.metrics.risk_sets import RiskSets, weighted, weights_of
from misscvae_lite.metrics.status import Status


def leaving_ranks(table: RiskSets) -> np.ndarray:
    """Rank people by when they left. Someone censored on the day of an event has outlasted it."""
    return 2 * table.step + (table.event == 0)


def weighted_pairs(
    risks: Callable[[int], np.ndarray], starts: np.ndarray, status: Status, cause: int
) -> np.ndarray:
    """Return each patient's wins and pairs, (2, rows), with pairs weighted for censoring.

    Cases from `starts[k]` on are compared by `risks(k)`, with everyone followed for longer and
    everyone whose competing event came no later. A pair's weight is one over the chance that both
    were followed for long enough to be compared, times both their sampling weights. Risks and
    totals are in `status.censoring.order`.
    """
    order = status.censoring.order
    totals = np.zeros((2, len(order)))
    if not status.weight.any():
        return totals
    wins, pairs = totals
    censoring = status.censoring[order]
    weight, observable, event = status.weight[order], status.observable[order], censoring.event
    sampling = censoring.sample_weight
    rank = leaving_ranks(RiskSets(censoring.duration, event))
    all_cases = np.flatnonzero(status.case[order] & observable)
    competing = np.flatnonzero((event != 0) & (event != cause) & observable)
    edges = np.searchsorted(censoring.duration[all_cases], starts[1:])

    def keep(who: np.ndarray, counted: Group) -> None:
        wins[who] += counted.wins
        pairs[who] += counted.pairs

    for k, cases in enumerate(np.split(all_cases, edges)):
        if not len(cases):
            continue
        risk, later = risks(k), slice(cases[0], None)
        # Chances are read at the middle case's time, and moved to each case's along its own curve.
        middle = censoring.duration[cases[[len(cases) // 2]]]
        followed = censoring[later].followed(middle)[:, 0]
        case_weight = weight[cases] ** 2 * followed[cases - cases[0]]
        if sampling is not None:
            case_weight /= sampling[cases]  # which the square holds twice
        first = group(rank[cases], risk[cases], case_weight)
        stand_for = np.divide(observable[later], np.maximum(followed, TINY), out=followed)
        stand_for = weighted(stand_for, weights_of(later, sampling))
        later_pairs(first, Group(rank[later], risk[later], stand_for, wins[later], pairs[later]))
        keep(cases, first)
        gone = competing[: np.searchsorted(rank[competing], rank[cases[-1]], "right")][::-1]
        if len(gone):
            # Run time backwards, so that those whose competing event came no later are the "later".
            cases = cases[::-1]
            first = group(-rank[cases], risk[cases], weight[cases])
            second = group(1 - rank[gone], risk[gone], weight[gone])
            later_pairs(first, second)
            keep(cases, first)
            keep(gone, second)
    return totals
