"""Intervals on scores and on their differences, by leaving out each person or practice in turn."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import expit, logit, stdtrit


class Estimate(NamedTuple):
    """A value and its 95% confidence interval."""

    value: float
    low: float
    high: float


@dataclass(frozen=True, eq=False)
class Score:
    """A statistic that knows its sampling error. `a - b` is the paired difference of two.

    `changes` is how far the value falls when each person, or each practice, is left out: the
    jackknife. The fitted model and the censoring weights are taken as given, so an interval does
    not say how much another training sample would change the model. A few practices can agree by
    chance, so an interval over practices is never narrower than that `over_people`.
    """

    value: float
    changes: np.ndarray = field(repr=False)
    degrees_of_freedom: float = field(repr=False)
    is_proportion: bool = field(default=False, repr=False)
    over_people: "Score | None" = field(default=None, repr=False)

    @property
    def error(self) -> float:
        """The standard error."""
        units = len(self.changes)
        if units < 2:
            return np.nan
        error = float(np.sqrt((units - 1) / units * (self.changes @ self.changes)))
        return max(error, self.over_people.error) if self.over_people else error

    def interval(self) -> Estimate:
        """Return the value with Student's 95% interval, on the logit scale for a proportion."""
        value, margin = self.value, float(stdtrit(self.degrees_of_freedom, 0.975)) * self.error
        if not self.is_proportion:
            return Estimate(value, value - margin, value + margin)
        if not 1e-12 < value < 1 - 1e-12:
            return Estimate(round(value, 12), np.nan, np.nan)
        margin /= value * (1 - value)
        low, high = expit([logit(value) - margin, logit(value) + margin])
        return Estimate(value, float(low), float(high))

    def __sub__(self, other: "Score") -> "Score":
        if self.changes.shape != other.changes.shape:
            raise ValueError(
                "A paired difference needs two scores of the same people, in the same order and "
                "with the same clusters."
            )
        changes = self.changes - other.changes
        people = (
            self.over_people - other.over_people if self.over_people and other.over_people else None
        )
        return Score(self.value - other.value, changes, self.degrees_of_freedom, False, people)


def jackknife(
    value: float,
    influence: np.ndarray,
    weight: np.ndarray,
    clusters: ArrayLike | None,
    is_proportion: bool = False,
) -> Score:
    """Return a score from each person's influence on it and weight in it.

    For a weighted mean this is exactly what leaving out each cluster gives, and for any other
    statistic it is so to first order. Clusters of unequal weight count as fewer (Kish's effective
    number) in the degrees of freedom, which keeps the interval sound with few practices.
    """
    people = None
    if clusters is not None:
        people = jackknife(value, influence, weight, None)
        unit = cluster_codes(clusters, len(weight))
        influence, weight = np.bincount(unit, influence), np.bincount(unit, weight)
    if np.count_nonzero(weight) < 2 or np.isnan(value):
        return Score(float(value), np.full(len(weight), np.nan), np.nan, is_proportion)
    share = weight / weight.sum()
    freedom = max(1 / float(share @ share) - 1, 1.0)
    return Score(float(value), influence / (1 - share), freedom, is_proportion, people)


def mixed_intervals(scores: list[Score], mixtures: np.ndarray) -> np.ndarray:
    """Return the value, low and high of weighted sums of scores of the same people: (3, sums).

    Each row of `mixtures` has a weight for each score. The intervals are those of `Score`.
    """

    def errors(scores: list[Score]) -> np.ndarray:
        units = len(scores[0].changes)
        products = np.array([[a.changes @ b.changes for b in scores] for a in scores])
        squares = ((mixtures @ products) * mixtures).sum(axis=1)
        own = np.sqrt((units - 1) / units * np.maximum(squares, 0))
        people = [score.over_people for score in scores if score.over_people]
        return np.maximum(own, errors(people)) if people else own

    values = mixtures @ [score.value for score in scores]
    margins = stdtrit(scores[0].degrees_of_freedom, 0.975) * errors(scores)
    return np.array([values, values - margins, values + margins])


def ratio(top: np.ndarray, bottom: np.ndarray) -> tuple[float, np.ndarray]:
    """Return the ratio of two sums over people, and each person's influence on it."""
    total = bottom.sum()
    if not total > 0:
        return np.nan, np.full(len(top), np.nan)
    value = top.sum() / total
    return float(value), (top - value * bottom) / total


def cluster_codes(clusters: ArrayLike, rows: int) -> np.ndarray:
    """Number the clusters from 0."""
    labels = np.asarray(clusters)
    if labels.shape != (rows,):
        raise ValueError(
            f"clusters has shape {labels.shape}. Give one label, such as the practice, for each "
            f"of the {rows} patients."
        )
    codes = pd.factorize(labels)[0]
    if (codes < 0).any():
        raise ValueError("clusters has missing values. Give those patients a label of their own.")
    return codes
