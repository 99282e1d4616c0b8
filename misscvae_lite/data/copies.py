"""Copies of a row, as a bootstrap sample has. Merged into a weight, they cannot cross a split.

Two people may also have identical rows by chance. But chance that gives two people the same
predictors often gives them different outcomes, and copying never does. So the rows that share their
predictors and not their outcome say how many identical rows to expect.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import pdtrc

from misscvae_lite.data.weights import Weights, read_weights

SAMPLE = 20_000  # different rows, in which copies are looked for
MARGIN = 2  # times the identical rows that are expected, since predictors and outcomes are related
P_VALUE = 1e-5
RAREST = (1, 0.5, 0.2, 0.05)  # the shares of rows to try: the rarer a row, the less chance explains

Digests = NDArray[np.uint64]
Rows = NDArray[np.intp]


class Merged(NamedTuple):
    """The positions of the rows that are kept, in order, and each one's weight with its copies'."""

    rows: Rows
    weights: Weights | None


def merge_copies(
    X: pd.DataFrame,
    duration: ArrayLike,
    event: ArrayLike,
    weights: ArrayLike | None = None,
    ids: ArrayLike | None = None,
) -> Merged | None:
    """Merge the identical rows that chance does not explain, or return None if there are none.

    `X` holds only predictors. Identical rows that have the same one of `ids` are always copies.
    """
    times, codes = np.asarray(duration, dtype=float), np.asarray(event, dtype=float)
    predictors = digests([X[name] for name in X.columns], len(X))
    outcomes = digests([times, codes], len(X))
    whole = digests([predictors, outcomes], len(X))
    if np.diff(np.sort(whole)).all():
        return None
    kept_as = np.arange(len(X))  # for each row, the row that stands for it
    people = np.arange(len(X))
    if ids is not None:
        group, people = groups(digests([whole, pd.Series(np.asarray(ids))], len(X)))
        kept_as = people[group]
    group, first = groups(whole[people])
    rows = people[first]
    different = _Different.of(rows, np.bincount(group), predictors, outcomes, codes > 0)
    if rate := _copies_per_row(X, different):
        repeated = np.flatnonzero(different.count > 1)
        is_copied = np.zeros(len(rows), dtype=bool)
        is_copied[repeated] = _twins_by_chance(X, different, repeated) < rate
        stands_for = np.arange(len(X))
        stands_for[people] = np.where(is_copied[group], rows[group], people)
        kept_as = stands_for[kept_as]
    kept = np.flatnonzero(kept_as == np.arange(len(X)))
    if len(kept) == len(X):
        return None
    summed = np.bincount(kept_as, None if weights is None else np.asarray(weights, dtype=float))
    return Merged(kept, read_weights(summed[kept], len(kept)))


def digests(columns: list[pd.Series] | list[NDArray] | list, n_rows: int) -> Digests:
    """Return a number for each row, which only identical rows share. Blanks are alike."""
    digest, spare = np.zeros(n_rows, np.uint64), np.empty(n_rows, np.uint64)
    for column in columns:
        digest ^= _bits(column)
        for _ in range(2):  # a whole number's bits are all at one end, and must reach the rest
            digest ^= np.right_shift(digest, np.uint64(32), out=spare)
            digest *= np.uint64(0x9E3779B97F4A7C15)
    return digest


def _bits(column: pd.Series | NDArray) -> Digests:
    if isinstance(column.dtype, pd.CategoricalDtype):
        return np.asarray(pd.Series(column).cat.codes).astype(np.uint64)
    if isinstance(column.dtype, np.dtype) and column.dtype.kind in "biuf":
        values = np.asarray(column)
        return (values if values.itemsize == 8 else values.astype(float)).view(np.uint64)
    return pd.factorize(column)[0].astype(np.uint64)


def groups(digest: Digests) -> tuple[Rows, Rows]:
    """Number the groups of identical rows as they come. Also return the first row of each."""
    group = pd.factorize(digest)[0]
    return group, np.flatnonzero(np.diff(np.maximum.accumulate(group), prepend=-1))


class _Different(NamedTuple):
    """The different rows of a table. Those with the same predictors are each other's peers."""

    rows: Rows  # where each first occurs
    count: Rows
    is_event: NDArray[np.bool_]
    peers: Rows
    peers_with_event: Rows
    outcome_share: NDArray[np.float64]  # of the other rows, that have its duration and event

    @classmethod
    def of(
        cls, rows: Rows, count: Rows, predictors: Digests, outcomes: Digests, is_event: NDArray
    ) -> "_Different":
        cell, outcome = pd.factorize(predictors[rows])[0], pd.factorize(outcomes[rows])[0]
        is_event = is_event[rows]
        with_event = np.bincount(cell[is_event], minlength=len(rows))[cell] - is_event
        # Where nothing else tells the rows apart, a row's own repeats are all that shows an
        # outcome to be common. They count only beyond what a usual row has.
        usual = np.quantile(count[:: 1 + len(count) // SAMPLE], 0.5)
        others = np.bincount(outcome, count)[outcome] - np.minimum(count, usual)
        share = others.clip(min=0.5) / count.sum()
        return cls(rows, count, is_event, np.bincount(cell)[cell] - 1, with_event, share)


def _odds(share: NDArray[np.float64]) -> NDArray[np.float64]:
    return share / (1 - share)


def _frequency(X: pd.DataFrame, different: _Different, chosen: Rows) -> NDArray[np.float64]:
    """The share of people expected to have each chosen row, were its columns independent."""
    some = different.rows[:: 1 + len(different.rows) // SAMPLE]
    rows, frequency = np.append(some, different.rows[chosen]), different.outcome_share[chosen]
    for name in X.columns:
        value = pd.factorize(_bits(X[name].iloc[rows]))[0]
        seen = np.bincount(value[: len(some)], minlength=len(rows))[value[len(some) :]]
        frequency = frequency * seen.clip(min=1) / len(some)
    return frequency


def _copies_per_row(X: pd.DataFrame, different: _Different) -> float:
    """Return how many copies a row has on average, or 0 if chance explains the identical rows."""
    _, count, is_event, peers, peers_with_event, share = different
    if count.max() == 1:
        return 0.0
    chosen = np.arange(0, len(count), 1 + len(count) // SAMPLE)
    chosen = chosen[np.argsort(_frequency(X, different, chosen), kind="stable")]
    # The predictors may fix the time of censoring, as a date of entry does, so it is no evidence.
    censoring_odds = (count[~is_event].sum() + 1) / (count[is_event].sum() + 1)
    twins = np.where(is_event, peers * _odds(share), peers_with_event * censoring_odds)
    for part in RAREST:
        rarest = chosen[: int(np.ceil(part * len(chosen)))]
        for rows in (rarest, rarest[is_event[rarest]]):
            if not len(repeated := rows[count[rows] > 1]):
                continue
            unseen = _odds(share[repeated]).mean()  # one peer more than was seen
            expected = twins[rows].sum() / 2  # each pair was counted from both ends
            if pdtrc(len(repeated) - 1, MARGIN * (expected + unseen)) < P_VALUE:
                return float(count[rows].mean() - 1)
    return 0.0


def _twins_by_chance(X: pd.DataFrame, different: _Different, chosen: Rows) -> NDArray[np.float64]:
    """How many other people each chosen row would be expected to share by chance."""
    by_peers = different.peers[chosen] * _odds(different.outcome_share[chosen])
    return np.maximum(by_peers, len(different.rows) * _frequency(X, different, chosen))
