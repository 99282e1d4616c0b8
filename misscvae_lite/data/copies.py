"""Copies of a row, as a bootstrap sample has. Merged into a weight, they cannot cross a split.

Two people may also have identical rows by chance. But chance that gives two people the same
predictors often gives them different outcomes, and copying never does. So the rows that share their
predictors and not their outcome say how many identical rows to expect.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.special import pdtrc

from misscvae_lite.data.weights import Weights, read_weights

SAMPLE = 20_000  # different rows, in which copies are looked for
MARGIN = 2  # times the identical rows that are expected, since predictors and outcomes are related
GRAVER = 2  # times as often as other cases, that those with the same predictors may share a time
HEALTHY = 4  # the odds of censoring that some sets of predictors have, however common the event
P_VALUE = 1e-5
CLUSTERED = 0.02  # the share of events that may be identical for a reason, such as an outbreak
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
        person = pd.factorize(pd.Series(ids))[0]
        person = np.where(person < 0, -1 - people, person)  # a blank id is nobody else's
        group, people = groups(digests([whole, person], len(X)))
        kept_as = people[group]
    group, first = groups(whole[people])
    rows = people[first]
    different = _Different.of(rows, np.bincount(group), predictors, outcomes, codes > 0)
    if rate := _copies_per_row(X, different):
        is_copied = _beyond_chance(X, different, rate)
        stands_for = np.arange(len(X))
        stands_for[people] = np.where(is_copied[group], rows[group], people)
        kept_as = stands_for[kept_as]
    kept = np.flatnonzero(kept_as == np.arange(len(X)))
    if len(kept) == len(X):
        return None
    summed = np.bincount(kept_as, None if weights is None else np.asarray(weights, dtype=float))
    return Merged(kept, read_weights(summed[kept], len(kept)))


def digests(columns: Iterable[pd.Series | NDArray], n_rows: int) -> Digests:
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
    occurs: Rows  # how many times
    is_event: NDArray[np.bool_]
    peers: NDArray
    peers_with_event: NDArray
    outcome_share: NDArray[np.float64]  # of the other rows, that have its duration and event

    @classmethod
    def of(
        cls, rows: Rows, count: Rows, predictors: Digests, outcomes: Digests, is_event: NDArray
    ) -> "_Different":
        cell, outcome = pd.factorize(predictors[rows])[0], pd.factorize(outcomes[rows])[0]
        is_event = is_event[rows]
        with_event = np.bincount(cell, count * is_event)[cell] - count * is_event
        # A row's own repeats show its outcome to be common, but only beyond what a usual row has.
        usual = np.quantile(count[_sample(len(count))], 0.5)
        others = np.bincount(outcome, count)[outcome] - np.minimum(count, usual)
        share = others.clip(min=0.5) / count.sum()
        peers = np.bincount(cell, count)[cell] - count
        return cls(rows, count, is_event, peers, with_event, share)


def _sample(n_rows: int) -> Rows:
    if n_rows <= SAMPLE:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, SAMPLE, replace=False))


def _odds(share: NDArray[np.float64]) -> NDArray[np.float64]:
    return share / (1 - share)


def _frequency(X: pd.DataFrame, different: _Different, chosen: Rows) -> NDArray[np.float64]:
    """The share of people expected to have each chosen row, were its columns independent."""
    some = different.rows[_sample(len(different.rows))]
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
    event_share = (count[is_event].sum() + 1) / (count.sum() + 2)
    chosen = _sample(len(count))
    chosen = chosen[np.argsort(_frequency(X, different, chosen), kind="stable")]
    count, is_event, share = count[chosen], is_event[chosen], share[chosen]
    peers, peers_with_event = peers[chosen], peers_with_event[chosen]
    # The predictors may fix the time of censoring, as a date of entry does, so it is no evidence.
    # They may also make an event likely, and likely to come early.
    censoring_odds = max((1 - event_share) / event_share, HEALTHY * peers.any())
    odds = np.where(is_event, _odds((GRAVER * share / event_share).clip(max=0.95)), censoring_odds)
    twins = np.maximum(peers_with_event * odds, is_event * peers * _odds(share))
    for part in RAREST:
        rarest = np.arange(np.ceil(part * len(chosen)), dtype=np.intp)
        for rows, fewest in ((rarest, 0), (rarest[is_event[rarest]], CLUSTERED)):
            repeated = rows[count[rows] > 1]
            if len(repeated) <= fewest * len(rows):
                continue
            # Each pair was counted from both ends. Allow for one peer more than was seen.
            expected = twins[rows].sum() / 2 + odds[repeated].mean()
            if pdtrc(len(repeated) - 1, MARGIN * expected) < P_VALUE:
                return float(count[rows].mean() - 1)
    return 0.0


def _beyond_chance(X: pd.DataFrame, different: _Different, rate: float) -> NDArray[np.bool_]:
    """Mark the repeated rows that are likelier copied, at this rate, than shared by chance."""
    rows, count, is_event, peers, _, share = different
    repeated = np.flatnonzero(count > 1)
    twins = np.maximum(
        peers[repeated] * _odds(share[repeated]), len(rows) * _frequency(X, different, repeated)
    )
    is_copied = np.zeros(len(rows), dtype=bool)
    is_copied[repeated] = twins < rate
    # If far more of the censored repeat than the rate explains, the predictors fix their time.
    if pdtrc((is_copied & ~is_event).sum(), MARGIN * rate * (~is_event).sum()) < P_VALUE:
        is_copied &= is_event
    return is_copied
