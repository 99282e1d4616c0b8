"""Made-up records: the values that a predictor may be given, and what must change along with it."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from misscvae_lite.data.derivation import Derivation
from misscvae_lite.report.cuts import AT_EACH_END
from misscvae_lite.report.disclosure import Rules

STEPS = 12  # about so many between the ends of a grid
SKEWED = 2.5  # a range that reaches so many times further above its median than below
#: Round numbers within a power of ten, for a grid that is even in the logarithm.
_ROUND: list[list[float]] = [
    [1, 3],
    [1, 2, 5],
    [1, 1.5, 2, 3, 5, 7],
    [1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8],
    [1, 1.1, 1.2, 1.4, 1.6, 1.8, 2, 2.2, 2.5, 2.8, 3, 3.5, 4, 4.5, 5, 5.5, 6, 7, 8, 9],
]


def grid(values: pd.Series, rules: Rules) -> list[float]:
    """Round values of a quantity, within the middle 95%, and with enough people beyond each end.

    The steps are even, unless a long upper tail would crowd most people into the first few.
    """
    values = values.dropna().astype(float)
    low, lower, median, upper, high = rules.quantiles(values, [0.025, 0.25, 0.5, 0.75, 0.975])
    if lower == upper and len(others := values[values != median]):  # as where most have a dose of 0
        least, most = rules.quantiles(others, [0.1, 0.9])
        low, high = min(low, least), max(high, most)
    few = 1 + max(AT_EACH_END, rules.fewest)
    low, high = max(low, values.nsmallest(few).max()), min(high, values.nlargest(few).min())
    if not low < high:
        return []
    is_whole = bool((values % 1 == 0).all())
    if low >= 0 and high - median > SKEWED * (median - low):
        start = low or rules.quantiles(values[values > 0], [0.1])[0]
        if high > 2.5 * start:
            return ([] if low else [0.0]) + _growing_steps(start, high, is_whole)
    return _even_steps(low, high, is_whole)


def _even_steps(low: float, high: float, is_whole: bool) -> list[float]:
    power = 10.0 ** math.floor(math.log10((high - low) / STEPS))
    steps = [power * digit for digit in (1, 2, 2.5, 5, 10)]
    steps = [step for step in steps if step % 1 == 0 or not is_whole] or [1.0]
    step = next(step for step in steps if (high - low) / step <= 1.5 * STEPS)
    first, last = math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9)
    return [float(f"{step * number:.12g}") for number in range(first, last + 1)]


def _growing_steps(low: float, high: float, is_whole: bool) -> list[float]:
    powers = range(math.floor(math.log10(low)), math.floor(math.log10(high)) + 1)
    grids = ([float(f"{digit}e{power}") for power in powers for digit in each] for each in _ROUND)
    inside = [[x for x in xs if low <= x <= high and (x % 1 == 0 or not is_whole)] for xs in grids]
    return min(inside, key=lambda xs: abs(len(xs) - STEPS))


class WhatIf:
    """Changes one predictor in a cohort's records, so that they stay records that could be real.

    Args:
        table: The cohort, with any inputs of its formulas.
        models: Those that will read the records. They share their predictors.
    """

    def __init__(self, table: pd.DataFrame, models: Iterable[Any]) -> None:
        models = list(models)
        self.predictors: list[str] = list(models[0].feature_names_in_)
        self.meaning = models[0].meaning_
        self.formulas = Derivation(self.meaning, models[0].profile_)
        self.blanks = next((model.blanks_ for model in models if model.blanks_), None)
        needed = dict.fromkeys([*self.formulas.columns, *self.meaning.histories])
        self.table = table[[name for name in needed if name in table]]
        self._cells = {str(name): values.array for name, values in self.table.items()}

    def panel(self, name: str) -> list[str]:
        """A test, and those that seldom come without it. A lone blank would be read as unknown."""
        found = [name]
        for test in found:
            companions = self.blanks.companions.get(test, []) if self.blanks else []
            found += [other for other in companions if other not in found]
        return found

    def reads_a_blank(self, name: str) -> bool:
        """Whether a blank can mean "not recorded". It cannot where next to nobody had one."""
        return not (self.blanks and name in self.blanks.always)

    def followers(self, names: Sequence[str]) -> list[str]:
        """The columns that can be worked out again when these change, each after what it reads."""
        found: list[str] = []
        for name, reads in self.formulas.reads.items():
            is_moved = name not in names and not {*names, *found}.isdisjoint(reads)
            if is_moved and set(reads) <= {*self.table.columns, *found}:
                found.append(name)
        return found

    def left_behind(self, name: str) -> list[str]:
        """The predictors that a formula ties to this one, and that do not move with it."""
        readers = self.formulas.with_readers([name]) - {name, *self.followers([name])}
        return [
            other
            for other in self.predictors
            if other in readers or (other != name and name in self.formulas.with_readers([other]))
        ]

    def copies(self, people: pd.Index, name: str, values: Sequence[Any]) -> pd.DataFrame:
        """Stack a copy of the people for each value, where NaN stands for a test not done.

        Anyone whom a value would make ineligible is left out of every copy.
        """
        given = pd.Series(values, dtype=object).repeat(len(people))
        is_blank, kind = given.isna().to_numpy(), self.table[name].dtype
        gone = self.panel(name) if is_blank.any() else [name]
        places = np.tile(self.table.index.get_indexer(people), len(values))
        columns = {
            other: cells.take(np.where(is_blank & (other in gone), -1, places), allow_fill=True)
            for other, cells in self._cells.items()
        }
        columns[name] = given.astype(float if pd.api.types.is_numeric_dtype(kind) else kind).array
        stacked = pd.DataFrame(columns, self.table.index[places])
        with_value, with_blank = self.followers([name]), self.followers(gone)
        for other in self.formulas.reads:
            rows = np.where(is_blank, other in with_blank, other in with_value)
            if rows.any():
                old = stacked[other].astype(float) if other in stacked else np.nan
                stacked[other] = np.where(rows, self._worked_out(other, stacked), old)
        is_eligible = (self.meaning.exclusions(stacked) == "").reshape(len(values), -1).all(axis=0)
        return stacked.loc[np.tile(is_eligible, len(values)), self.predictors]

    def _worked_out(self, name: str, people: pd.DataFrame) -> Any:
        inputs = {read: people[read].to_numpy() for read in self.formulas.reads[name]}
        worked, _ = self.formulas.reconcile(name, np.full(len(people), np.nan), inputs)
        return self.meaning.within_range(name, worked)
