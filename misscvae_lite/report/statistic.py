"""A statistic by which methods are compared: its name, its function, and which way is better."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Literal
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from misscvae_lite.metrics import Score, fit_censoring
from misscvae_lite.study.predictions import AtHorizon

N_PARTS = 50  # that are left out in turn, for the interval of a statistic that brings none
_DIRECTIONS = ("higher", "lower", "neither")


@dataclass(frozen=True, eq=False)
class Statistic:
    """One column of a table of scores.

    Attributes:
        name: Its heading, and what the summary calls it.
        function: Takes `(risk, duration, event, horizon, **weights)`, as those of `metrics` do. It
            may return a plain number, which then gets an interval by the jackknife.
        better: "higher", "lower" or, if neither way is better, "neither".
        note: What it is, to follow its name in the table's notes.
        of_curves: Whether it takes `(curves, times, duration, event, **weights)` instead.
    """

    name: str
    function: Callable[..., Any]
    better: Literal["higher", "lower", "neither"]
    note: str = ""
    of_curves: bool = False
    _scores: WeakKeyDictionary[AtHorizon, Score | None] = field(
        default_factory=WeakKeyDictionary, init=False, repr=False
    )

    def __post_init__(self) -> None:
        if self.better not in _DIRECTIONS:
            raise ValueError(
                f"The statistic {self.name!r} has better={self.better!r}. Write one of "
                f"{', '.join(map(repr, _DIRECTIONS))}."
            )

    def __str__(self) -> str:
        """A sentence for a table's notes."""
        direction = f"{self.better} is better" if self.better != "neither" else ""
        said = "; ".join(filter(None, [self.note.rstrip("."), direction]))
        return f"{self.name}: {said}." if said else ""

    def of(self, at: AtHorizon) -> Score | None:
        """Score one method's people. It is None if none had the outcome, or there is no curve."""
        if at not in self._scores:
            found = self._apply(at) if at.had.any() else None
            is_ready = found is None or isinstance(found, Score)
            self._scores[at] = found if is_ready else self._jackknife(at, _number(found))
        return self._scores[at]

    def favours(self, difference: Score, first: str, second: str) -> str:
        """Name the method that the whole interval of the first less the second favours."""
        _, low, high = difference.interval()
        if self.better == "neither" or not (low > 0 or high < 0):
            return "Neither"
        return first if (low > 0) == (self.better == "higher") else second

    def _apply(self, at: AtHorizon) -> Any:
        if not self.of_curves:
            return self.function(at.risk, *at.outcome, **at.weights)
        curves, times = at.curves(competing=False)
        if len(times) < 3:  # a column of existing risks has one time
            return None
        duration, event, _ = at.outcome
        return self.function(curves[0], times, duration, event, **at.weights)

    def _jackknife(self, at: AtHorizon, value: float) -> Score:
        """Over people and, if they are known, over practices, as the metrics' own intervals are."""
        self._check_weighted(at, value)
        over_people = self._leaving_out(at, value, np.arange(len(at.people)))
        if (clusters := at.weights["clusters"]) is None:
            return over_people
        over_practices = self._leaving_out(at, value, pd.factorize(clusters)[0])
        return replace(over_practices, over_people=over_people)

    def _check_weighted(self, at: AtHorizon, value: float) -> None:
        """Stop on a function that gives a weighted sample just what it gives an unweighted one."""
        if at.sample_weight is None or at.sample_weight.nunique() == 1:
            return
        duration, event, _ = at.outcome
        people, censoring = at.people.drop(columns="weight"), fit_censoring(duration, event > 0)
        if _number(self._apply(replace(at, people=people, censoring=censoring))) == value:
            raise ValueError(
                f"The statistic {self.name!r} ignores the study's sampling weights. Pass its "
                "`**weights` on to a metric, or use `sample_weight`, which is among them."
            )

    def _leaving_out(self, at: AtHorizon, value: float, units: np.ndarray) -> Score:
        """Deal the units into parts at random, since a table may be sorted by its outcome."""
        parts = np.random.default_rng(0).permutation(units.max() + 1)[units] % N_PARTS
        without = np.array([_number(self._apply(at.take(parts != p))) for p in np.unique(parts)])
        return Score(value, without.mean() - without, len(without) - 1)


def _number(result: Any) -> float:
    return float(getattr(result, "value", result))
