"""Each person's chance of still being followed, and the weights that come of it."""

from bisect import bisect
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias, TypeVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.sparse import csr_array

from misscvae_lite.data.weights import read_weights
from misscvae_lite.metrics.inputs import as_codes, as_numbers, as_outcome, row_chunks
from misscvae_lite.metrics.risk_sets import (
    RiskSets,
    Steps,
    recorded_horizon,
    time_order,
    weights_of,
)

LEAST_CHANCE = 0.01  # of being followed to a time, below which a person is not scored there
_STEADY_CHANCE = 0.1  # the same, once a tenth of the cohort is left out in any case
TINY = 1e-30  # stands for a chance of 0 in a division

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Censoring:
    """Each person's chance of still being followed, G(t | x), as `fit_censoring` estimates it.

    Pass it as `censoring_covariates` to fit once and score often. `censoring[rows]` keeps some
    people, by a mask or by position, and goes with the same rows of `duration` and `event`.
    It keeps any `sample_weight` that it was fitted with, and every metric given it is weighted.
    """

    conditional: bool  # False if everyone shares one Kaplan-Meier curve, and has no strata
    overall: Steps = field(repr=False)
    curves: list[Steps] = field(repr=False)  # one for each stratum of each period
    strata: np.ndarray = field(repr=False)  # (rows, periods): each person's places in `curves`
    powers: np.ndarray = field(repr=False)  # to which each person raises those curves
    to_exit: np.ndarray = field(repr=False)  # as `followed_to_exit` gives it
    duration: np.ndarray = field(repr=False)
    event: np.ndarray = field(repr=False)
    thinned_from: float = field(default=np.inf, repr=False)  # when that tenth is reached
    sample_weight: np.ndarray | None = field(default=None, repr=False)
    _latest: dict[str, tuple[Any, Any]] = field(default_factory=dict, repr=False)

    def __len__(self) -> int:
        return len(self.duration)

    def __getitem__(self, rows: ArrayLike | slice) -> "Censoring":
        kept: Any = rows if isinstance(rows, slice) else np.asarray(rows)
        if not isinstance(rows, slice) and kept.dtype == bool:
            if kept.shape == (len(self),) and kept.all():
                return self
            kept = np.arange(len(self))[kept]  # positions are quicker to take than a mask
        per_person = ("strata", "powers", "to_exit", "duration", "event")
        parts = {name: getattr(self, name)[kept] for name in per_person}
        return replace(
            self, **parts, sample_weight=weights_of(kept, self.sample_weight), _latest={}
        )

    def remember(self, name: str, key: Any, compute: Callable[[], T]) -> T:
        """Return `compute()`, or its last result under this `name` if the `key` was the same.

        Copies with other event codes share the results, so the key must hold any that matter.
        """
        latest = self._latest.get(name)
        if latest is None or latest[0] != key:
            latest = self._latest[name] = key, compute()
        result: T = latest[1]
        return result

    @property
    def order(self) -> np.ndarray:
        """Everyone's position, in order of leaving."""
        return self.remember("order", None, lambda: time_order(self.duration, self.event))

    @property
    def stands_for(self) -> np.ndarray:
        """Everyone's sampling weight, which is 1 where there are none."""
        return np.ones(len(self)) if self.sample_weight is None else self.sample_weight

    def risk_sets(self) -> RiskSets:
        """Return the table of these people, whose `event` and `step` are in their `order`."""
        order = self.order
        return RiskSets(
            self.duration[order], self.event[order], weights_of(order, self.sample_weight)
        )

    def followed(self, times: np.ndarray) -> np.ndarray:
        """Return everyone's chance of no censoring before each time: (rows, times)."""
        chances = np.empty((len(self), len(times)))
        for rows, followed in self._followed_in_chunks(times):
            chances[rows] = followed
        return chances

    def followed_to_exit(self) -> np.ndarray:
        """Return everyone's chance of no censoring before their own duration: (rows,)."""
        return np.array(self.to_exit)

    def _followed_in_chunks(self, times: np.ndarray) -> Iterator[tuple[slice, np.ndarray]]:
        """Yield some rows and their chances, which are one row if everyone shares it."""
        chunks = row_chunks(len(self), len(times))
        if not self.conditional:
            shared = self.overall.before(times)[None]
            yield from ((rows, shared) for rows in chunks)
            return
        heights = np.array([curve.before(times) for curve in self.curves])
        logarithms = np.log(heights + 1e-300).astype(np.float32)  # as precise as the powers
        for rows in chunks:
            # A matrix of (people, curves), which holds each person's power of their own curves.
            strata, powers = self.strata[rows], self.powers[rows]
            row_starts = np.arange(0, strata.size + 1, strata.shape[1], dtype=np.int32)
            cells = powers.ravel(), strata.ravel().astype(np.int32), row_starts
            yield rows, np.exp(csr_array(cells, shape=(len(strata), len(logarithms))) @ logarithms)

    def weights(self, times: np.ndarray) -> Iterator[tuple[slice, np.ndarray, np.ndarray]]:
        """Yield some rows, their `censoring_weights` at recorded times, and who is observable."""
        least = self.least_chance(times)
        for rows, followed in self._followed_in_chunks(times):
            on_leaving = (self.event[rows] > 0) / np.maximum(self.to_exit[rows], TINY)
            has_left, observable = self.duration[rows, None] < times, followed > least
            while_followed = (1 / np.maximum(followed, TINY)).astype(float)
            weights = np.where(has_left, on_leaving[:, None], while_followed)
            if not observable.all():
                weights *= observable
            if self.sample_weight is not None:
                weights *= self.sample_weight[rows, None]
            yield rows, weights, observable

    def least_chance(self, times: np.ndarray) -> np.ndarray:
        """Return the chance of being followed to each time that a person needs, to be scored there.

        It is 1%, which keeps the whole cohort where loss is gradual. Where that leaves out a tenth
        of people, as when a study closes on late entrants, it is 10%, so that those on the border
        bring no huge weights. It is never over a fifth of the whole cohort's chance.
        """
        needed = np.where(times < self.thinned_from, LEAST_CHANCE, _STEADY_CHANCE)
        return np.minimum(needed, self.overall.before(times) / 5)

    def observable(self, horizon: float) -> np.ndarray:
        """Say who had a real chance of being followed to `horizon`, given their predictors.

        Nobody can stand in for the others, so every metric leaves them out, events and all.
        """
        end = np.array([recorded_horizon(self.duration, self.event, horizon)[0]])
        return self.followed(end)[:, 0] > self.least_chance(end)


Covariates: TypeAlias = pd.DataFrame | np.ndarray | Censoring | None


def fit_censoring(
    duration: ArrayLike,
    event: ArrayLike,
    X: Covariates = None,
    horizon: float | None = None,
    *,
    sample_weight: ArrayLike | None = None,
) -> Censoring:
    """Estimate each person's chance of still being followed, given the predictors `X`.

    `X` may hold numbers, categories, dates and missing values, whose pattern counts as a predictor.
    Include the date of entry where it is known. Give the longest `horizon` that will be scored.
    Without `X`, or where it says nothing of censoring, everyone shares a Kaplan-Meier curve.
    Keep `sample_weight` out of `X`: where cases were sampled apart, it gives the outcome away.
    """
    return censoring_of(*outcome_for(duration, event, X), X, horizon, sample_weight)


def outcome_for(
    duration: ArrayLike, event: ArrayLike, X: Covariates
) -> tuple[np.ndarray, np.ndarray]:
    """As `as_outcome`, for the people of `X`. A fitted `X` holds their durations, checked."""
    if isinstance(X, Censoring) and len(X) and np.shape(duration) == np.shape(event) == (len(X),):
        with suppress(ValueError):  # `as_outcome` says best what is wrong
            gaps, codes = np.abs(as_numbers(duration, "duration") - X.duration), as_codes(event)
            if gaps.max() <= 1e-4 * X.duration.max() and np.array_equal(X.event == 0, codes == 0):
                return X.duration, codes
    duration, event = as_outcome(duration, event)
    if X is not None and len(X) != len(duration):
        raise ValueError(
            f"censoring_covariates has {len(X)} rows but duration has {len(duration)}. Give the "
            "same patients, in the same order."
        )
    if isinstance(X, Censoring):
        raise ValueError(
            "censoring_covariates was fitted to other outcomes. Give the same patients, in "
            "the same order, as censoring[rows]."
        )
    return duration, event


def censoring_of(
    duration: np.ndarray,
    event: np.ndarray,
    X: Covariates,
    horizon: float | None,
    sample_weight: ArrayLike | None,
) -> Censoring:
    """As `fit_censoring`, for what `outcome_for` returns."""
    if isinstance(X, Censoring):
        _check_same_weights(X, sample_weight)
        return replace(X, event=event)
    weight = read_weights(sample_weight, len(event))
    order = time_order(duration, event)
    in_order = duration[order]
    overall = RiskSets(in_order, event[order], weights_of(order, weight)).followed()
    to_exit = np.empty(len(event))
    to_exit[order] = overall.before(in_order)
    none = np.empty((len(event), 0), dtype=np.uint8)
    shared = Censoring(
        False, overall, [], none, none, to_exit, duration, event, sample_weight=weight
    )
    shared.remember("order", None, lambda: order)
    if X is None:
        return shared
    # scikit-learn takes a second to import, and only this needs it.
    from misscvae_lite.metrics.censoring_model import learn_strata

    end = np.inf if horizon is None else recorded_horizon(duration, event, horizon)[0]
    learned = learn_strata(duration, event, pd.DataFrame(X), min(end, in_order[-1]), weight)
    return shared if learned is None else _within_strata(shared, *learned)


def _check_same_weights(censoring: Censoring, sample_weight: ArrayLike | None) -> None:
    """Refuse weights other than those that `censoring` carries, in any scale."""
    if sample_weight is None or sample_weight is censoring.sample_weight:
        return
    given = read_weights(sample_weight, len(censoring))
    ratios = (1 if given is None else given) / censoring.stands_for
    if ratios.max() > ratios.min() * (1 + 1e-6):  # single precision strays a tenth as far
        fitted = "without weights" if censoring.sample_weight is None else "with other weights"
        raise ValueError(
            f"sample_weight was given, but censoring_covariates was fitted {fitted}. Give the "
            "same weights, in the same order, to fit_censoring(..., sample_weight=)."
        )


def _within_strata(
    shared: Censoring, starts: np.ndarray, strata: np.ndarray, powers: np.ndarray
) -> Censoring:
    """Fit a Kaplan-Meier curve to each stratum of each period."""
    order = shared.order
    duration, event = shared.duration[order], shared.event[order]
    curves: list[Steps] = []
    places, to_exit = np.empty_like(strata), np.ones(len(order))
    for period, (start, stop) in enumerate(zip(starts, np.r_[starts[1:], np.inf], strict=True)):
        places[:, period] = len(curves) + strata[:, period]
        first = np.searchsorted(duration, start)  # of those who reach this period
        stratum, power = strata[order[first:], period], powers[order[first:], period]
        for number in range(int(stratum.max()) + 1):
            members = np.flatnonzero(stratum == number)
            times = duration[first:][members]
            rows = order[first:][members]
            table = RiskSets(times, event[first:][members], weights_of(rows, shared.sample_weight))
            curves.append(table.followed(stop))
            to_exit[rows] *= curves[-1].before(times) ** power[members]
    censoring = replace(
        shared, conditional=True, curves=curves, strata=places, powers=powers, to_exit=to_exit
    )

    def share_left_out(time: float) -> float:
        left_out = censoring.followed(np.array([time]))[:, 0] <= LEAST_CHANCE
        return float(np.average(left_out, weights=shared.sample_weight))

    # The share only grows, and does so just after a censoring.
    moments = np.r_[np.nextafter(shared.overall.times, np.inf), np.inf]
    thinned = bisect(moments, 0.1, hi=len(moments) - 1, key=share_left_out)
    return replace(censoring, thinned_from=float(moments[thinned]))
