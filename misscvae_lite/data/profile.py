"""What the predictors looked like in training, once pooled. No summary is one person's value."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from misscvae_lite.data.checks.missing_codes import piled_codes
from misscvae_lite.data.extremes import median_of_sorted, upper_end
from misscvae_lite.data.kinds import FEWEST, Kind, Tally, kind_of, typed
from misscvae_lite.data.labels import Cells, tidied
from misscvae_lite.data.small_groups import MANY, RARE, counts_a_scale
from misscvae_lite.data.weighted_summaries import capped, coarse_share, coarse_shares
from misscvae_lite.data.weights import Weights, effective_number, read_weights

PEOPLE = 10  # the size of a cohort is rounded to this
SCALE = 0.9  # the share of people whom the common values of a short scale cover


@dataclass(frozen=True)
class Summary:
    """One predictor. What is unknown, or would rest on too few people, is None.

    With sampling weights it describes the population, but for `piles`, `ends` and `further`.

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
        ends: The range of a number, rounded outwards, without any stray values. A flag's values.
        others: Whether a category also had many levels that were too rare to name.
        further: The share of people in whom a flag may have had a further value before it was
            pooled, as where a count of strokes is seldom 2. It is the same whether any had.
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
    further: float = 0.0

    @property
    def scale(self) -> list[float]:
        """The common values, in order, of a score or a count that has only a few."""
        is_short = len(self.values) > 1 and sum(self.values.values()) >= SCALE
        return sorted(map(float, self.values)) if is_short else []

    @property
    def usual_share(self) -> float:
        """How often the average patient has it recorded. The earliest saved models do not say."""
        return self.recorded or 0.5

    @classmethod
    def of(cls, column: pd.Series, threshold: int = FEWEST, weights: Weights | None = None) -> Self:
        """Summarise a column whose groups of under `threshold` people have been pooled."""
        column = typed(column)
        tally = Tally.of(column)
        kind, n_recorded = kind_of(tally), int(tally.people.sum())
        recorded = n_recorded / len(column)
        if weights is not None:
            recorded = coarse_share(column.notna().to_numpy(), weights, threshold)
            weights = ordered_weights(column, weights, threshold)
        shares = _shares(tally, weights, threshold) if kind != "number" else {}
        if kind == "flag":
            ends, further = tally.values.tolist(), MANY * threshold / n_recorded
            return cls(kind, recorded, shares=shares, ends=ends, further=further)
        if kind != "number":
            others = shares.pop(RARE, None) is not None
            return cls(kind, recorded, shares=shares, others=others)
        numbers, few = tally.values.repeat(tally.people), counts_a_scale(tally, threshold)
        common, ends = {}, []
        if few:
            common = _shares(tally, weights, threshold)
            ends = [float(numbers[0]), float(numbers[-1])]
        elif len(numbers) >= 2 * threshold + 2:
            ends = [0.0 - upper_end(-numbers[::-1], threshold), upper_end(numbers, threshold)]
        nonzero = numbers[numbers != 0]
        n_zeros = len(numbers) - len(nonzero)
        zeros = n_zeros / len(numbers) if n_zeros >= threshold else 0.0
        if zeros and weights is not None:
            zeros = coarse_share(numbers == 0, weights, threshold)
        if len(nonzero) < 4 * threshold:
            return cls(kind, recorded, zeros=zeros, values=common, ends=ends)
        spread = numbers[-threshold] - numbers[threshold - 1]

        def centile(ordered: NDArray[np.float64], own: Weights | None, share: float) -> float:
            """The mean of a few values there, never with the two most extreme at each end."""
            place = share * len(ordered)
            if own is not None:
                place = float(np.searchsorted(own.cumsum(), share * own.sum()))
            start = int(np.clip(place - threshold // 2, 2, len(ordered) - threshold - 2))
            around = ordered[start : start + threshold]
            return _rounded(around[threshold // 2] if few else around.mean(), spread)

        mean = sd = None
        middle, inner = median_of_sorted(numbers), numbers[2:-2].std()
        # One value that lies very far out would set the SD, and could be worked out from it.
        if not few and np.abs(numbers[[0, -1]] - middle).max() < 2 * inner * np.sqrt(len(numbers)):
            mean, sd = (_rounded(x, spread) for x in mean_and_sd(numbers, weights, ddof=1))
        of_nonzero = None if weights is None else weights[numbers != 0]
        by_size = slice(None) if nonzero[0] > 0 else np.abs(nonzero).argsort(kind="stable")
        of_size = None if of_nonzero is None else of_nonzero[by_size]
        return cls(
            kind,
            recorded,
            mean=mean,
            sd=sd,
            median=centile(numbers, weights, 0.5),
            low=centile(nonzero, of_nonzero, 0.005),
            high=centile(nonzero, of_nonzero, 0.995),
            size=centile(np.abs(nonzero[by_size]), of_size, 0.5),
            zeros=zeros,
            values=common,
            piles=list(piled_codes(numbers)),
            ends=ends,
        )


@dataclass(frozen=True)
class Profile:
    """The number of people in training, to the nearest ten, and a summary of each predictor.

    Where they had weights, `effective_people` is Kish's effective number, to two figures.
    """

    people: int | None
    predictors: dict[str, Summary]
    effective_people: int | None = None

    @classmethod
    def of(cls, X: pd.DataFrame, threshold: int = FEWEST, weights: ArrayLike | None = None) -> Self:
        own = read_weights(weights, len(X))
        return cls(
            max(PEOPLE, round(len(X) / PEOPLE) * PEOPLE),
            {name: Summary.of(X[name], threshold, own) for name in X.columns},
            None if own is None else int(float(f"{effective_number(own):.2g}")),
        )

    @classmethod
    def from_dict(cls, saved: dict[str, Any]) -> Self:
        summaries = {name: Summary(**fields) for name, fields in saved["predictors"].items()}
        return cls(saved["people"], summaries, saved["effective_people"])

    def resembles(self, other: Self) -> bool:
        """Whether two cohorts are alike in their size, and in the middle of every predictor."""

        def alike(a: Summary, b: Summary) -> bool:
            shares = [a.shares.get(level, 0) - share for level, share in b.shares.items()]
            gaps = [(a.recorded or 0) - (b.recorded or 0), *shares]
            same_middle = len(b.values) > 0 or a.median == b.median
            return same_middle and max(map(abs, gaps)) <= 1.5 * PEOPLE / (self.people or 1)

        same_size = abs((self.people or 0) - (other.people or 0)) <= PEOPLE / 2
        return same_size and all(alike(s, other.predictors[n]) for n, s in self.predictors.items())

    def testing_habits(
        self, columns: Mapping[str, Cells], weights: Weights | None = None
    ) -> pd.DataFrame:
        """List the predictors that are recorded for a clearly different share of people here.

        The shares must differ by 10 points, and by four standard errors.
        """
        training = pd.Series({name: s.recorded for name, s in self.predictors.items()}, dtype=float)
        n_rows, each = max(1, *map(len, columns.values())), 1 if weights is None else weights
        here = {name: (pd.notna(columns[name]) * each).sum() / n_rows for name in self.predictors}
        people = n_rows if weights is None else effective_number(weights)
        in_training = self.effective_people or self.people or 1
        shares = pd.DataFrame({"training": training, "here": pd.Series(here)})
        usual = shares.mean(axis=1)
        error = np.sqrt(usual * (1 - usual) * (1 / people + 1 / in_training))
        return shares[(shares["here"] - shares["training"]).abs() > np.maximum(0.1, 4 * error)]


def ordered_weights(column: pd.Series, weights: Weights, threshold: int) -> Weights:
    """The capped weights of those who have a value, in the order of their values or levels."""
    is_recorded = column.notna().to_numpy()
    values = column.cat.codes if isinstance(column.dtype, pd.CategoricalDtype) else column
    order = values.to_numpy()[is_recorded].argsort(kind="stable")
    return capped(weights[is_recorded][order], threshold)


def mean_and_sd(
    numbers: NDArray[np.float64], weights: Weights | None, ddof: int = 0
) -> tuple[float, float]:
    if weights is None:
        return float(numbers.mean()), float(numbers.std(ddof=ddof))
    variance = np.cov(numbers, aweights=weights, ddof=ddof)
    return float(np.average(numbers, weights=weights)), math.sqrt(variance)


def _shares(tally: Tally, weights: Weights | None, threshold: int) -> dict[str, float]:
    """Any `weights` are as `ordered_weights` gives them."""
    shares = tally.people / tally.people.sum()
    if weights is not None and len(weights):
        totals = np.add.reduceat(weights, tally.people.cumsum() - tally.people)
        shares = coarse_shares(totals, threshold)
    return dict(sorted(zip(tidied(tally.values), shares.tolist(), strict=True)))


def _rounded(value: float, spread: float) -> float:
    """To four figures, or more where values vary only in later ones, as around 100,000."""
    later = math.ceil(math.log10(abs(value) / spread)) if value and spread else 0
    return float(f"{value:.{max(4, later + 2)}g}")
