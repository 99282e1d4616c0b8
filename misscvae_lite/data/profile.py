"""What the predictors looked like in training, in summaries that tell no value or exact count."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.data.checks.missing_codes import piled_codes
from misscvae_lite.data.kinds import FEW_VALUES, FEWEST, Kind, kind_of, typed
from misscvae_lite.data.labels import tidied
from misscvae_lite.data.rounding import PEOPLE, blurred, gap_of, upper_end

SCALE = 0.9  # the share of people whom the common values of a short scale cover


@dataclass(frozen=True)
class Summary:
    """One predictor. What is unknown, or would rest on too few people, is None.

    Attributes:
        kind: Number, flag, category or constant.
        recorded: The share of people who had a value.
        mean, sd, median: Of a number.
        low, high: Roughly the 0.5th and 99.5th centiles of a number, leaving zeros aside.
        size: The median distance from zero, leaving zeros aside. A change of unit multiplies it.
        zeros: The share of a number's values that were zero.
        shares: The share of each level of a category or a flag, among those recorded.
        values: The same for a number with few different values, in place of its mean and SD.
        piles: Numbers such as 999 that looked like codes, and were vouched for as true values.
        ends: The range of a number, rounded outwards, without any stray values.
        others: Whether a category also had levels that were too rare to name.
    """

    kind: Kind
    recorded: float | None = None
    mean: float | None = None
    sd: float | None = None
    median: float | None = None
    low: float | None = None
    high: float | None = None
    size: float | None = None
    zeros: float | None = None
    shares: dict[str, float] = field(default_factory=dict)
    values: dict[str, float] = field(default_factory=dict)
    piles: list[float] = field(default_factory=list)
    ends: list[float] = field(default_factory=list)
    others: bool = False

    @property
    def scale(self) -> list[float]:
        """The common values, in order, of a score or a count that has only a few."""
        return _scale(self.values)

    @classmethod
    def of(cls, column: pd.Series) -> Self:
        column = typed(column)
        kind, values = kind_of(column), column.dropna()
        recorded = float(blurred(len(values) / len(column), len(column)))
        recorded = min(recorded, 0.9999) if column.hasnans else 1.0  # 1 only if complete
        if kind != "number":
            shares = _shares(values)
            return cls(kind, recorded, shares=shares, others=values.nunique() > len(shares))
        numbers = np.sort(values.to_numpy(float))
        nonzero, gap = numbers[numbers != 0], gap_of(numbers)
        few = np.count_nonzero(np.diff(numbers)) < FEW_VALUES
        common = _shares(values) if few else {}
        ends = _ends(numbers, is_scale=bool(_scale(common)))
        if len(nonzero) < 4 * FEWEST:
            return cls(kind, recorded, values=common, ends=ends)
        spread = numbers[-FEWEST] - numbers[FEWEST - 1]

        def centile(ordered: NDArray[np.float64], share: float) -> float:
            """The mean of a few values there, never with the two most extreme at each end."""
            start = int(np.clip(share * len(ordered) - FEWEST // 2, 2, len(ordered) - FEWEST - 2))
            around = ordered[start : start + FEWEST]
            return _rounded(around[FEWEST // 2] if few else around.mean(), spread)

        mean = sd = None
        middle, inner = np.median(numbers), numbers[2:-2].std()
        # One value that lies very far out would set the SD, and could be worked out from it.
        if not few and np.abs(numbers - middle).max() < 2 * inner * np.sqrt(len(numbers)):
            moments = blurred([numbers.mean(), numbers.std(ddof=1)], len(numbers), gap)
            mean, sd = (_rounded(moment, spread) for moment in moments)
        return cls(
            kind,
            recorded,
            mean=mean,
            sd=sd,
            median=centile(numbers, 0.5),
            low=centile(nonzero, 0.005),
            high=centile(nonzero, 0.995),
            size=centile(np.sort(np.abs(nonzero)), 0.5),
            zeros=float(blurred(1 - len(nonzero) / len(numbers), len(numbers))),
            values=common,
            piles=list(piled_codes(numbers)),
            ends=ends,
        )


@dataclass(frozen=True)
class Profile:
    """The number of people in training, to the nearest ten, and a summary of each predictor."""

    people: int | None
    predictors: dict[str, Summary]

    @classmethod
    def of(cls, X: pd.DataFrame) -> Self:
        return cls(
            max(PEOPLE, round(len(X) / PEOPLE) * PEOPLE),
            {name: Summary.of(X[name]) for name in X.columns},
        )

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        summaries = {name: Summary(**fields) for name, fields in saved["predictors"].items()}
        return cls(saved["people"], summaries)

    def resembles(self, other: Self) -> bool:
        """Whether two cohorts are alike in their size, and in the middle of every predictor."""

        def alike(a: Summary, b: Summary) -> bool:
            shares = [a.shares.get(level, 0) - share for level, share in b.shares.items()]
            gaps = [(a.recorded or 0) - (b.recorded or 0), *shares]
            same_middle = len(b.values) > 0 or a.median == b.median
            return same_middle and max(map(abs, gaps)) <= 1.5 * PEOPLE / (self.people or 1)

        same_size = abs((self.people or 0) - (other.people or 0)) <= PEOPLE / 2
        return same_size and all(alike(s, other.predictors[n]) for n, s in self.predictors.items())

    def testing_habits(self, columns: Mapping[str, NDArray]) -> pd.DataFrame:
        """List the predictors that are recorded for a clearly different share of people here.

        The shares must differ by 10 points, and by four standard errors.
        """
        training = pd.Series({name: s.recorded for name, s in self.predictors.items()}, dtype=float)
        people = max(1, *map(len, columns.values()))
        here = {name: pd.notna(columns[name]).sum() / people for name in self.predictors}
        shares = pd.DataFrame({"training": training, "here": pd.Series(here)})
        usual = shares.mean(axis=1)
        error = np.sqrt(usual * (1 - usual) * (1 / people + 1 / (self.people or 1)))
        return shares[(shares["here"] - shares["training"]).abs() > np.maximum(0.1, 4 * error)]


def _shares(values: pd.Series) -> dict[str, float]:
    counts = pd.Series(tidied(values)).value_counts().sort_index()
    common = counts[counts >= FEWEST]
    shares = blurred(common / len(values), len(values)).tolist()
    return dict(zip(map(str, common.index), shares, strict=True))


def _scale(shares: dict[str, float]) -> list[float]:
    return sorted(map(float, shares)) if len(shares) > 1 and sum(shares.values()) >= SCALE else []


def _ends(ordered: NDArray[np.float64], is_scale: bool) -> list[float]:
    """A scale ends where too few people lie beyond, as a bound would name their rare value."""
    if is_scale:
        return [float(ordered[FEWEST - 1]), float(ordered[-FEWEST])]
    if len(ordered) < 2 * FEWEST + 2:
        return []
    return [0.0 - upper_end(-ordered[::-1]), upper_end(ordered)]


def _rounded(value: float, spread: float) -> float:
    """To four figures, or more where values vary only in later ones, as around 100,000."""
    later = math.ceil(math.log10(abs(value) / spread)) if value and spread else 0
    return float(f"{value:.{max(4, later + 2)}g}")
