"""Count the pairs of patients that risks put in the right order, by sorting instead of visiting.

A pair is a case and another patient, and weighs the product of their weights. It is a win if the
case has the higher risk, and half a win if the two are equal.
"""

from typing import NamedTuple

import numpy as np

_MOST_AT_ONCE = 60_000  # patients, whose arrays then stay in the processor's cache
_MOST_VISITED = 20_000  # pairs, below which sorting saves nothing
_BINS_PER_RISK = 8


class Group(NamedTuple):
    """Patients in order of time. Counting adds to each one's own totals, `wins` and `pairs`."""

    time: np.ndarray
    risk: np.ndarray
    weight: np.ndarray
    wins: np.ndarray
    pairs: np.ndarray

    def part(self, start: int, stop: int | None = None) -> "Group":
        """Return a run of the patients, whose totals are still this group's."""
        return Group(*(values[start:stop] for values in self))


def group(time: np.ndarray, risk: np.ndarray, weight: np.ndarray | None = None) -> Group:
    """Return a group whose totals are 0, and whose weights are 1 unless given."""
    weights = np.ones(len(time)) if weight is None else weight
    return Group(time, risk, weights, np.zeros(len(time)), np.zeros(len(time)))


class _Ladder:
    """The cases' distinct risks, as rungs. Place 2k + 1 is on rung k, and place 2k just below."""

    def __init__(self, risk: np.ndarray, n_to_place: int) -> None:
        self.order = np.argsort(risk)
        rising = risk[self.order]
        starts = np.flatnonzero(np.concatenate([[True], rising[1:] > rising[:-1]]))
        self._rungs = np.append(rising[starts], np.inf)
        self.cases_below = np.append(starts, len(risk))  # each rung, and then the top
        self.n_places = 2 * len(starts) + 1
        self.own_places = np.empty(len(risk), dtype=np.intp)
        self.own_places[self.order] = np.repeat(
            np.arange(1, self.n_places, 2), np.diff(self.cases_below)
        )
        # A search is slow, so narrow bins of risk settle most places first.
        self._n_bins = min(_BINS_PER_RISK * len(starts), n_to_place)
        self._bin_width = max(rising[-1] - rising[0], 1e-200) / self._n_bins
        in_bin = np.bincount(self._bins(self._rungs[:-1]), minlength=self._n_bins + 1)
        self._in_lower_bins = _running_total(in_bin, np.int32)

    def _bins(self, risk: np.ndarray) -> np.ndarray:
        return ((risk - self._rungs[0]) / self._bin_width).clip(0, self._n_bins).astype(np.intp)

    def places(self, risk: np.ndarray) -> np.ndarray:
        """Return the places of other risks."""
        rungs = self._rungs
        below = self._in_lower_bins[self._bins(risk)].astype(np.intp)  # the rungs in lower bins
        below += rungs[below] < risk  # and the first in its own
        next_rung = rungs[below]
        crowded = np.flatnonzero(next_rung < risk)
        below[crowded] = np.searchsorted(rungs, risk[crowded])
        next_rung[crowded] = rungs[below[crowded]]
        return 2 * below + (next_rung == risk)


def all_pairs(cases: Group, others: Group) -> None:
    """Count every pair of a case and one of the others, whatever their times."""
    if not (len(cases.time) and len(others.time)):
        return
    ladder = _Ladder(cases.risk, len(others.risk))
    case_weights = np.bincount(ladder.own_places, cases.weight, ladder.n_places)
    higher = case_weights[::-1].cumsum()[::-1] - case_weights / 2
    other_weights, all_cases = np.zeros(ladder.n_places), cases.weight.sum()
    for start in range(0, len(others.time), _MOST_AT_ONCE):
        some = others.part(start, start + _MOST_AT_ONCE)
        places = ladder.places(some.risk)
        np.add.at(other_weights, places, some.weight)
        _add(some, higher[places], all_cases)
    lower = other_weights.cumsum() - other_weights / 2
    _add(cases, lower[ladder.own_places], other_weights.sum())


def later_pairs(cases: Group, others: Group) -> None:
    """As `all_pairs`, for the pairs whose other patient has the strictly later time.

    A few pairs are visited. Otherwise those who outlast every case are counted at once, and for
    the rest, many cases are halved.
    """
    first, last = others.time.searchsorted(cases.time[[0, -1]], "right")
    n_cases = len(cases.time)
    if n_cases * (len(others.time) - first) <= _MOST_VISITED:
        _visit_pairs(cases, others.part(first))
        return
    all_pairs(cases, others.part(last))
    between = others.part(first, last)
    if n_cases * len(between.time) <= _MOST_VISITED:
        _visit_pairs(cases, between)
    elif n_cases + len(between.time) <= _MOST_AT_ONCE:
        _interleaved_pairs(cases, between)
    else:
        later_pairs(cases.part(0, n_cases // 2), between)
        later_pairs(cases.part(n_cases // 2), between)


def _add(patients: Group, wins: np.ndarray, pairs: np.ndarray | float) -> None:
    """Add to the totals, given the weight of each patient's partners."""
    patients.wins[:] += patients.weight * wins
    patients.pairs[:] += patients.weight * pairs


def _visit_pairs(cases: Group, others: Group) -> None:
    pairs = 1.0 * (cases.time[:, None] < others.time)
    wins = pairs * (1 + np.sign(cases.risk[:, None] - others.risk)) / 2
    _add(cases, wins @ others.weight, pairs @ others.weight)
    _add(others, cases.weight @ wins, cases.weight @ pairs)


def _interleaved_pairs(cases: Group, others: Group) -> None:
    """As `later_pairs`, where none of the others outlasts every case."""
    # Number the cases' times. Another patient pairs with the cases whose number is below theirs.
    is_new = np.concatenate([[True], cases.time[1:] > cases.time[:-1]])
    case_step, steps = is_new.cumsum() - 1, np.arange(np.count_nonzero(is_new))
    step = np.searchsorted(cases.time[is_new], others.time)
    case_weights = np.bincount(case_step, cases.weight)
    other_weights = np.bincount(step, others.weight, len(steps))

    # Wins are the earlier cases in all, less those with a lower risk. A tie is the mean of its
    # counting as lower and not, so one who ties is entered twice, at half their weight.
    ladder = _Ladder(cases.risk, len(others.risk))
    places = ladder.places(others.risk)
    tied, rung = np.flatnonzero(places & 1), places >> 1
    halved = others.weight.copy()
    halved[tied] /= 2
    top = np.full(len(steps), len(case_step))
    sums, beaten = _earlier_and_lower(
        case_step[ladder.order],
        cases.weight[ladder.order],
        np.concatenate([step, step[tied], steps]),
        np.concatenate([ladder.cases_below[rung], ladder.cases_below[rung[tied] + 1], top]),
        np.concatenate([-halved, -halved[tied], other_weights]),
    )
    lower, lower_or_tied, in_all = np.split(sums, [len(step), len(step) + len(tied)])
    lower[tied] = (lower[tied] + lower_or_tied) / 2
    _add(others, in_all[step] - lower, (case_weights.cumsum() - case_weights)[step])
    wins = np.empty(len(beaten))
    wins[ladder.order] = beaten
    _add(cases, wins, (other_weights.sum() - other_weights.cumsum())[case_step])


def _earlier_and_lower(
    case_step: np.ndarray,
    case_weight: np.ndarray,
    step: np.ndarray,
    place: np.ndarray,
    weight: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Pair each entry with those of the first `place` cases whose step is below its own `step`.

    Return the weight of the partners of each entry, and of each case. An entry also gets some
    partners that depend only on its step, which cancel between entries that share one.

    One step is below another if it has a 0 at the first binary digit where the two differ. So each
    round takes a digit, moves the cases with a 0 there to the front, and pairs them with the
    entries that have a 1. An entry's place moves with the cases that share its digit. This is a
    wavelet matrix, and takes a round for each doubling of the steps.
    """
    who, n_cases = np.arange(len(case_step)), len(case_step)
    for_entries, for_cases = np.zeros(len(step)), np.zeros(n_cases)
    for digit in reversed(range(int(step.max()).bit_length())):
        has_zero, has_one = (case_step >> digit) & 1 == 0, (step >> digit) & 1
        zeros = np.flatnonzero(has_zero)
        moved = np.concatenate([zeros, np.flatnonzero(~has_zero)])
        who, case_step = who[moved], case_step[moved]
        front = who[: len(zeros)]
        zeros_ahead = _running_total(has_zero, np.intp)[place]
        partners = zeros_ahead * has_one  # so many of the cases at the front
        for_entries += _running_total(case_weight[front], float)[partners]
        for_cases[front] += np.bincount(partners, weight, len(front) + 1)[:0:-1].cumsum()[::-1]
        ones_ahead = place - zeros_ahead
        place = zeros_ahead + has_one * (len(front) + ones_ahead - zeros_ahead)
    return for_entries, for_cases


def _running_total(values: np.ndarray, dtype: type) -> np.ndarray:
    """Return the sums of the first 0, 1, 2, ... values."""
    totals: np.ndarray = np.zeros(len(values) + 1, dtype)
    np.cumsum(values, out=totals[1:])
    return totals
