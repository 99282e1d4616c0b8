"""Step 1 of every model: from a DataFrame as it is to standardised values and a mask."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from misscvae_lite.data.checks.identifiers import MAX_LEVELS
from misscvae_lite.data.extremes import median_of_sorted
from misscvae_lite.data.kinds import FEWEST, Kind, as_numbers, recorded_values
from misscvae_lite.data.labels import Cells, Values, as_categorical, label_key, match_labels, tidied
from misscvae_lite.data.profile import Profile, Summary, mean_and_sd, ordered_weights
from misscvae_lite.data.weights import Weights, quantiles

from .constants import MAX_DEVIATIONS, MIN_FLAG_SPREAD
from .records import Records, chunks, weights_of
from .skew import learn_transform, transformed

SAME = 1e-5  # standardised values that differ by less are one


@dataclass
class Column:
    """What was learned about one column.

    `centre` and `scale` have one entry for each level of a category, and otherwise one. A skewed
    number goes through its `transform` before they apply. `levels` are a category's, a flag's two
    values, or a constant's one. `steps` are the values of a whole number that has only a few,
    which may be a score or a code, and so may have a risk of its own at each. A number is held
    within its `ends`, so that its effect stays flat beyond the range of training.
    """

    name: str
    kind: Kind
    has_gaps: bool
    centre: list[float] = field(default_factory=lambda: [0.0])
    scale: list[float] = field(default_factory=lambda: [1.0])
    levels: list[str] = field(default_factory=list)
    transform: list[float] = field(default_factory=list)
    steps: list[float] = field(default_factory=list)
    ends: list[float] = field(default_factory=list)

    @classmethod
    def learn(
        cls, column: pd.Series, summary: Summary, unskew: bool, weights: Weights | None = None
    ) -> "Column":
        """Learn from a column whose small groups have been pooled."""
        name, kind, has_gaps = str(column.name), summary.kind, 0 < (summary.recorded or 0) < 1
        if kind == "number":
            numbers = np.sort(recorded_values(column).astype(float))  # which speeds each step below
            has_steps = len(summary.scale) > 2 and not any(step % 1 for step in summary.scale)
            steps = summary.scale if has_steps else []
            own = None if weights is None else ordered_weights(column, weights, FEWEST)
            transform = learn_transform(_as_population(numbers, own)) if unskew else []
            mean, sd = mean_and_sd(_without_extremes(transformed(numbers, transform)), own)
            if own is not None:  # an exact mean of a count would give a sum of weights
                sd = float(f"{sd:.2g}")
                mean = sd * round(mean / sd, 2)
            return cls(name, kind, has_gaps, [mean], [sd], [], transform, steps, summary.ends)
        if kind == "flag":
            low, high = summary.ends
            levels = list(tidied(np.array(summary.ends)))
            share = summary.shares[levels[1]]
            standard = [float(low + (high - low) * share)], [float((high - low) * _spread(share))]
            return cls(name, kind, has_gaps, *standard, levels, ends=summary.ends)
        # The summary has no share for rare levels, so their people are encoded as average.
        common = pd.Series(summary.shares, dtype=float).sort_values(ascending=False, kind="stable")
        common = common.sort_index(key=lambda levels: levels.map(label_key))
        if kind == "constant":
            return cls(name, kind, has_gaps, levels=common.index.tolist())
        if len(common) > MAX_LEVELS:
            raise ValueError(
                f"Column {name!r} has {len(common):,} common categories. Group them into at most "
                f"{MAX_LEVELS}, or drop it."
            )
        # Half the spread of a number: levels mirror each other, and must not swamp the VAE.
        shares = common.to_numpy()
        scales = (2 * _spread(shares)).tolist()
        return cls(name, kind, has_gaps, shares.tolist(), scales, common.index.tolist())

    @property
    def limit(self) -> float:
        """How far a standardised value may lie from 0. For a flag, that is one step."""
        if self.kind == "flag":
            return (float(self.levels[1]) - float(self.levels[0])) / self.scale[0]
        return MAX_DEVIATIONS

    def standardised(self, numbers: NDArray[np.float64]) -> NDArray[np.float64]:
        """The values of a number or a flag as the model reads them, shape (rows, 1)."""
        lowest, highest = self.ends or (-np.inf, np.inf)
        held = numbers.clip(lowest, highest)
        z = (transformed(held, self.transform)[:, None] - self.centre) / self.scale
        return z.clip(-self.limit, self.limit)

    def read(self, values: Values) -> NDArray[np.floating]:
        """One number for each row, or NaN. A label's is its place among `levels`, or else -1."""
        if self.kind in ("number", "flag"):
            return as_numbers(values, self.name)
        labels = as_categorical(values)
        places = match_labels(labels.categories.to_numpy(), self.levels).astype(np.float32)
        if self.kind == "constant" and self.levels:
            places[places < 0] = np.nan  # in a column of 1 or blank, a 0 means what a blank did
        return np.append(places, np.float32(np.nan))[labels.codes]  # a blank's code is -1

    def entries(self, read: NDArray) -> NDArray[np.float64]:
        """The standardised values, (rows, entries), of rows that were `read` and are not blank."""
        if self.kind in ("number", "flag"):
            return self.standardised(read)
        if self.kind == "constant":
            return np.zeros((len(read), 1))
        of_level = (np.eye(len(self.levels)) - self.centre) / self.scale
        of_others = np.zeros(len(self.levels))  # which comes last, in place -1
        return np.vstack([of_level, of_others]).take(read.astype(np.intp), axis=0)


@dataclass
class Columns:
    """The encoding of a whole table. Columns are matched by name, and others are ignored."""

    columns: list[Column]

    @classmethod
    def learn(
        cls, X: pd.DataFrame, profile: Profile, unskew: bool, weights: Weights | None = None
    ) -> "Columns":
        """With `unskew`, skewed numbers are brought close to normal before they are scaled."""
        if X.shape[1] == 0:
            raise ValueError(
                f"There are no predictors: 0 feature(s) (shape={X.shape}) while a minimum of 1 is "
                "required. Give X at least one column."
            )
        summaries = profile.predictors.items()
        return cls([Column.learn(X[name], own, unskew, weights) for name, own in summaries])

    @cached_property
    def spans(self) -> list[slice]:
        """Where each column's entries lie in `Records.x`."""
        ends = np.cumsum([0] + [len(column.centre) for column in self.columns]).tolist()
        return [slice(start, stop) for start, stop in zip(ends, ends[1:], strict=False)]

    @property
    def discrete_spans(self) -> list[slice]:
        pairs = zip(self.columns, self.spans, strict=True)
        return [span for column, span in pairs if column.kind in ("flag", "category")]

    @cached_property
    def steps(self) -> tuple[Tensor, Tensor]:
        """For each step of each column: its entry of `Records.x`, and its value there."""
        entries, values = [], []
        for column, span in zip(self.columns, self.spans, strict=True):
            if column.steps:
                entries += [span.start] * len(column.steps)
                values += column.standardised(np.array(column.steps))[:, 0].tolist()
        return torch.tensor(entries, dtype=torch.long), torch.tensor(values)

    def at_steps(self, records: Records) -> Tensor:
        """1 where a row has the value of a step, shape (rows, steps)."""
        entries, values = self.steps
        x, observed = records.x[:, entries], records.observed[:, entries]
        return observed * ((x - values.to(x)).abs() < SAME)

    @property
    def n_values(self) -> int:
        return self.spans[-1].stop

    @property
    def n_masks(self) -> int:
        """The mask's width. A complete table has one entry, which is always 1."""
        return max(1, sum(column.has_gaps for column in self.columns))

    def read(self, X: pd.DataFrame | Mapping[str, Cells]) -> "Unencoded":
        """The table, ready to be encoded a part at a time. Its numbers are not copied."""
        values = [column.read(X[column.name]) for column in self.columns]
        no_outcome = torch.zeros(1), torch.zeros(1, dtype=torch.long)
        return Unencoded(self, values, *(zero.expand(len(values[0])) for zero in no_outcome))

    def encode(self, X: pd.DataFrame | Mapping[str, Cells]) -> Records:
        return self.read(X).take(slice(None))


@dataclass(frozen=True)
class Unencoded:
    """A table whose rows become `Records` when they are taken."""

    columns: Columns
    values: list[NDArray[np.floating]]  # what each column `read`
    t: Tensor
    event: Tensor
    weight: Tensor | None = None

    @property
    def n_rows(self) -> int:
        return len(self.t)

    @property
    def n_values(self) -> int:
        return self.columns.n_values

    def part(self, rows: Tensor | slice) -> "Unencoded":
        index = rows if isinstance(rows, slice) else rows.numpy()
        values = [each[index] for each in self.values]
        weight = weights_of(self.weight, rows)
        return replace(self, values=values, t=self.t[rows], event=self.event[rows], weight=weight)

    def followed_by(self, other: "Unencoded") -> "Unencoded":
        values = [np.concatenate(pair) for pair in zip(self.values, other.values, strict=True)]
        t, event = torch.cat([self.t, other.t]), torch.cat([self.event, other.event])
        weight = None
        if self.weight is not None or other.weight is not None:
            each = (torch.ones(p.n_rows) if p.weight is None else p.weight for p in (self, other))
            weight = torch.cat(list(each))
        return replace(self, values=values, t=t, event=event, weight=weight)

    def take(self, rows: Tensor | slice) -> Records:
        chosen, columns = self.part(rows), self.columns
        x = np.empty((chosen.n_rows, columns.n_values), dtype=np.float32)
        observed = np.empty(x.shape, dtype=bool)
        m = np.empty((chosen.n_rows, columns.n_masks), dtype=bool)
        for part in chunks(chosen.n_rows, 8192):
            x[part], observed[part], m[part] = chosen.part(part)._encoded()
        t, event = chosen.t.contiguous(), chosen.event.contiguous()
        values, is_observed, mask = map(torch.from_numpy, (x, observed, m))
        return Records(values, is_observed, mask, t, event, chosen.weight)

    def _encoded(self) -> tuple[NDArray[np.float32], NDArray[np.bool_], NDArray[np.bool_]]:
        """`x`, `observed` and `m`. They are filled in on their side, which is far quicker."""
        x = np.zeros((self.n_values, self.n_rows), dtype=np.float32)
        observed, masks = np.zeros(x.shape, dtype=bool), []
        each = zip(self.columns.columns, self.columns.spans, self.values, strict=True)
        for column, span, values in each:
            is_seen = ~np.isnan(values)
            seen = slice(None) if is_seen.all() else np.flatnonzero(is_seen)
            x[span, seen] = column.entries(values[seen]).T
            if column.kind != "constant":
                observed[span] = is_seen
            if column.has_gaps:
                masks.append(is_seen)
        return x.T, observed.T, np.array(masks or [np.ones(self.n_rows, dtype=bool)]).T


def _spread(share: Any) -> Any:
    """The standard deviation of a yes or no. Dividing by it lets a rare flag matter."""
    return np.sqrt(share * (1 - share)).clip(min=MIN_FLAG_SPREAD)


def _as_population(ordered: NDArray[np.float64], weights: Weights | None) -> NDArray[np.float64]:
    """As many sorted values again, at even steps through the weighted distribution."""
    if weights is None:
        return ordered
    return quantiles(ordered, (np.arange(len(ordered)) + 0.5) / len(ordered), weights)


def _without_extremes(values: NDArray[np.float64]) -> NDArray[np.float64]:
    """Pull in the far outliers of sorted values, so that no typing slip sets a column's scale."""
    middle = median_of_sorted(values)
    distance = np.abs(values - middle)
    reach = 4 * np.quantile(distance[distance > 0], 0.9, method="lower")
    return values.clip(middle - reach, middle + reach)
