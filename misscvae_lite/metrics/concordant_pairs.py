"""Count the pairs of patients that risks put in the right order, by sorting instead of visiting.

A group of patients is an array with a column for each, in order of time, and the rows TIME, RISK
and WEIGHT. Where groups also have the rows WINS and PAIRS, each patient's own totals go there.
"""

import numpy as np

from misscvae_lite.metrics.censoring import Status

TIME, RISK, WEIGHT, WINS, PAIRS = range(5)


def group(time: np.ndarray, risk: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Return a group that keeps each patient's totals."""
    return np.vstack([time, risk, weight, np.zeros((2, len(time)))])


def all_pairs(cases: np.ndarray, others: np.ndarray) -> np.ndarray:
    """Return the weight of the pairs whose case has the higher risk (half if tied), and of all."""
    order = np.argsort(cases[RISK])
    risk, below = cases[RISK, order], np.r_[0.0, cases[WEIGHT, order].cumsum()]
    left, right = (np.searchsorted(risk, others[RISK], side) for side in ("left", "right"))
    wins = below[-1] - (below[left] + below[right]) / 2
    total = others[WEIGHT].sum()
    if len(cases) > WINS:
        others[WINS] += others[WEIGHT] * wins
        others[PAIRS] += others[WEIGHT] * below[-1]
        passed = sum(np.bincount(side, others[WEIGHT], len(below)) for side in (left, right))
        cases[WINS, order] += cases[WEIGHT, order] * np.cumsum(passed)[:-1] / 2
        cases[PAIRS] += cases[WEIGHT] * total
    return np.array([wins @ others[WEIGHT], below[-1] * total])


def later_pairs(cases: np.ndarray, others: np.ndarray) -> np.ndarray:
    """As `all_pairs`, for the pairs whose other patient has the strictly later time.

    Those who outlast every case are counted at once. For the rest, the cases are halved.
    """
    first, last = np.searchsorted(others[TIME], cases[TIME, [0, -1]], "right")
    tally, between = all_pairs(cases, others[:, last:]), others[:, first:last]
    if cases.shape[1] * between.shape[1] > 20_000:
        return tally + sum(later_pairs(half, between) for half in np.array_split(cases, 2, axis=1))
    case = cases[:, :, None]
    weight = (case[TIME] < between[TIME]) * case[WEIGHT] * between[WEIGHT]
    wins = weight * (1 + np.sign(case[RISK] - between[RISK])) / 2
    if len(cases) > WINS:
        cases[WINS:] += [wins.sum(axis=1), weight.sum(axis=1)]
        between[WINS:] += [wins.sum(axis=0), weight.sum(axis=0)]
    return tally + np.array([wins.sum(), weight.sum()])


def weighted_pairs(
    curves: np.ndarray, sign: int, starts: np.ndarray, status: Status, cause: int
) -> np.ndarray:
    """Return each patient's wins and pairs, (2, rows), with pairs weighted for censoring.

    Cases from `starts[k]` on are compared by `sign * curves[:, k]`, with everyone followed for
    longer and everyone whose competing event came no later. A pair's weight is one over the chance
    that both were followed for long enough to be compared.
    """
    totals = np.zeros((2, len(curves)))
    if not status.weight.any():
        return totals
    # Someone censored on the day of an event comes after it, and has outlasted it.
    order = np.lexsort((status.censoring.event == 0, status.censoring.duration))
    order = order[status.observable[order]]
    censoring, event, weight = (
        status.censoring[order],
        status.censoring.event[order],
        status.weight[order],
    )
    rank = 2 * np.unique(censoring.duration, return_inverse=True)[1] + (event == 0)
    column = np.maximum(np.searchsorted(starts, censoring.duration, "right") - 1, 0)
    all_cases = np.flatnonzero(status.case[order])
    competing = np.flatnonzero((event != 0) & (event != cause))

    def count(k: int, *sides: tuple[np.ndarray, np.ndarray, np.ndarray]) -> None:
        groups = [group(time, sign * curves[order[who], k], w) for who, time, w in sides]
        later_pairs(*groups)
        for (who, _, _), counted in zip(sides, groups, strict=True):
            totals[:, order[who]] += counted[WINS:]

    for k in np.unique(column[all_cases]):
        cases = all_cases[column[all_cases] == k]
        later = np.arange(cases[0], len(order))
        # Chances are read at the middle case's time, and moved to each case's along its own curve.
        middle = censoring.duration[cases[[len(cases) // 2]]]
        followed = censoring[cases[0] :].followed(middle)[:, 0]
        case_weight = weight[cases] ** 2 * followed[cases - cases[0]]
        count(k, (cases, rank[cases], case_weight), (later, rank[later], 1 / followed))
        # Run time backwards, so that those whose competing event came no later are the "later".
        cases, gone = cases[::-1], competing[rank[competing] <= rank[cases[-1]]][::-1]
        count(k, (cases, -rank[cases], weight[cases]), (gone, 0.5 - rank[gone], weight[gone]))
    return totals
