"""Rows as a model reads them: as they are or, where something is unknown, as several draws."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from torch import Tensor

from misscvae_lite.data.checks.screening import Screened
from misscvae_lite.data.weights import Weights

from .encoding import Columns, Unencoded
from .record_model import RecordModel
from .records import Records, chunks

DRAWN_AT_ONCE = 6144  # records
ENCODED_AT_ONCE = 2**14  # rows


class Batch(NamedTuple):
    """Some rows of a table. `records` has `n_draws` records for each, one after another."""

    rows: NDArray[np.intp]
    records: Records
    n_draws: int


class Known(NamedTuple):
    """Encoded rows, which of their predictors are unknown (rows, columns), and what draws those."""

    records: Records
    unknown: Tensor
    record_model: RecordModel | None

    def take(self, rows: Tensor | slice) -> "Known":
        return Known(self.records.take(rows), self.unknown[rows], self.record_model)

    def batches(self, size: int) -> Iterator[Batch]:
        """Every row once, in batches of about `size` records."""
        n_unknown = self.unknown.numpy().sum(1)
        whole = np.flatnonzero(n_unknown == 0)
        for part in chunks(len(whole), size):
            rows = part if len(whole) == len(n_unknown) else torch.from_numpy(whole[part])
            yield Batch(whole[part], self.records.take(rows), 1)
        if model := self.record_model:
            is_mostly = n_unknown > model.most_unknown
            yield from self._drawn(np.flatnonzero((n_unknown > 0) & ~is_mostly), model, size)
            yield from self._drawn(np.flatnonzero(is_mostly), model.with_more_draws(), size)

    def _drawn(self, rows: NDArray[np.intp], model: RecordModel, size: int) -> Iterator[Batch]:
        n = model.n_draws
        for part in chunks(len(rows), DRAWN_AT_ONCE // n):
            records, unknown, _ = self.take(torch.from_numpy(rows[part]))
            drawn = model.draw(records, unknown)
            for some in chunks(records.n_rows, max(1, size // n)):
                yield Batch(rows[part][some], drawn.take(slice(n * some.start, n * some.stop)), n)

    def completed(self, numbers: NDArray[np.intp] | None = None) -> Records:
        """One record for each row, to learn from. The rows take the draws in turn.

        If they are part of a table, give their `numbers` in it.
        """
        if not (self.record_model and self.unknown.any()):
            return self.records
        x, observed, m = (field.clone() for field in self.records[:3])
        for rows, records, n_draws in self.batches(2**13):
            if n_draws > 1:
                turn = (rows if numbers is None else numbers[rows]) % n_draws
                one = records.take(torch.from_numpy(n_draws * np.arange(len(rows)) + turn))
                x[rows], observed[rows], m[rows] = one.x.float(), one.observed, one.m > 0.5
        return self.records._replace(x=x, observed=observed, m=m)


@dataclass(frozen=True)
class Patients:
    """A screened table of any size, which becomes `Known` a part at a time."""

    table: Unencoded
    unknown: dict[int, NDArray[np.bool_]]  # by the column's place, for those that may have any
    record_model: RecordModel | None

    @classmethod
    def of(
        cls,
        screened: Screened,
        columns: Columns,
        record_model: RecordModel | None,
        pooled: pd.DataFrame | None = None,
        weights: Weights | None = None,
    ) -> "Patients":
        """The screened rows or, if it is given, the `pooled` table of the eligible ones."""
        unknown = {}
        for j, column in enumerate(columns.columns):
            rows = screened.unknown.get(column.name)
            if rows is not None and (column.kind != "constant" or column.has_gaps):
                if pooled is not None:  # which may have filled a handful of blanks
                    rows = rows[screened.eligible] & pooled[column.name].isna().to_numpy()
                unknown[j] = rows
        table = columns.read(screened.columns if pooled is None else pooled)
        if weights is not None:
            table = replace(table, weight=torch.tensor(weights).float())
        return cls(table, unknown, record_model)

    @property
    def n_rows(self) -> int:
        return self.table.n_rows

    @property
    def n_values(self) -> int:
        return self.table.n_values

    @property
    def weight(self) -> Tensor | None:
        return self.table.weight

    @property
    def share_unknown(self) -> float:
        """Of all the cells in the table."""
        n_cells = self.n_rows * len(self.table.values)
        return sum(int(rows.sum()) for rows in self.unknown.values()) / max(1, n_cells)

    def known(self, rows: Tensor | slice) -> Known:
        records, index = self.table.take(rows), rows if isinstance(rows, slice) else rows.numpy()
        unknown = np.zeros((records.n_rows, len(self.table.values)), dtype=bool)
        for j, is_unknown in self.unknown.items():
            unknown[:, j] = is_unknown[index]
        return Known(records, torch.from_numpy(unknown), self.record_model)

    def batches(self, size: int) -> Iterator[Batch]:
        """Every row once, in batches of about `size` records."""
        for part in chunks(self.n_rows, ENCODED_AT_ONCE):
            for rows, records, n_draws in self.known(part).batches(size):
                yield Batch(part.start + rows, records, n_draws)

    def take(self, rows: Tensor | slice) -> Records:
        """These rows, `completed`."""
        if isinstance(rows, slice):
            return self.known(rows).completed(np.arange(*rows.indices(self.n_rows)))
        return self.known(rows).completed(rows.numpy())


def mean_of_draws(each: Tensor, n_draws: int) -> Tensor:
    """From a result for each record of a batch to one for each row."""
    return each if n_draws == 1 else each.unflatten(0, (-1, n_draws)).mean(1)
