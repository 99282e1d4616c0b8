"""Encoded rows, as the networks see them, and their division into folds."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple, Protocol, Self

import numpy as np
import torch
from torch import Tensor

if TYPE_CHECKING:
    from .encoding import Unencoded

N_FOLDS = 5


class Records(NamedTuple):
    """A cohort, or a batch of it, as tensors with one row per patient."""

    x: Tensor  # standardised values, zero where missing; a category takes one entry per level
    observed: Tensor  # the shape of x: 1 where the entry was observed
    m: Tensor  # the mask: one entry for each column that had missing values in training
    t: Tensor  # duration over the longest training duration; zero when predicting
    event: Tensor  # 0 censored, 1..K a cause; zero when predicting
    weight: Tensor | None = None  # sampling weights, on the scale that weighting.py gives them

    @property
    def n_rows(self) -> int:
        return len(self.x)

    @property
    def n_values(self) -> int:
        return self.x.shape[1]

    def take(self, rows: Tensor | slice) -> "Records":
        x, observed, m, t, event = (_take(field, rows) for field in self[:5])
        return Records(x, observed, m, t, event, weights_of(self.weight, rows))

    def to(self, device: torch.device | str, dtype: torch.dtype = torch.float32) -> "Records":
        """Make the rows ready for a network: all fields but `event` become floats."""
        x, observed, m, t = (field.to(device, dtype) for field in self[:4])
        weight = None if self.weight is None else self.weight.to(device, dtype)
        return Records(x, observed, m, t, self.event.to(device), weight)


class Source(Protocol):
    """`Records`, or a table that makes them only when asked, since everyone's may fill memory."""

    @property
    def n_rows(self) -> int: ...

    @property
    def n_values(self) -> int: ...

    @property
    def weight(self) -> Tensor | None: ...

    def take(self, rows: Tensor | slice) -> Records: ...


class HeadRows(NamedTuple):
    """Rows for training a head alone, on inputs that hold still."""

    z: Tensor  # the head's input
    held_out: Tensor  # 1 for each member of a committee that holds the row out; else no columns
    t: Tensor
    event: Tensor
    weight: Tensor | None = None

    @classmethod
    def of(cls, z: Tensor, records: "Records | Unencoded") -> Self:
        """These inputs, with the outcomes and the weights of the records."""
        held_out = torch.zeros(len(z), 0, dtype=torch.bool)
        return cls(z, held_out, records.t, records.event, records.weight)

    def take(self, rows: Tensor | slice) -> "HeadRows":
        z, held_out, t, event = (_take(field, rows) for field in self[:4])
        return HeadRows(z, held_out, t, event, weights_of(self.weight, rows))

    def to(self, device: torch.device | str) -> "HeadRows":
        z, held_out, t = (field.to(device, torch.float32) for field in self[:3])
        weight = None if self.weight is None else self.weight.to(device)
        return HeadRows(z, held_out, t, self.event.to(device), weight)


class Folds(NamedTuple):
    """Which rows a model learns from, and which are held out to choose its settings.

    Without validation rows, every row is for learning, and each fifth is held out in turn. A
    user's validation rows come after the first `n_learning`, and are the only fold.
    """

    n_learning: int
    held_out: list[Tensor]

    @classmethod
    def stratified(cls, event: Tensor, seed: int) -> Self:
        """Deal the rows out in turn, so that each fold gets its share of every kind of event."""
        shuffled = np.random.default_rng(seed).permutation(len(event))
        ordered = shuffled[np.argsort(event.numpy()[shuffled], kind="stable")]
        return cls(len(event), [torch.tensor(ordered[start::N_FOLDS]) for start in range(N_FOLDS)])

    @property
    def learning(self) -> slice:
        return slice(self.n_learning)

    def training(self, fold: Tensor) -> Tensor:
        """The rows that train while `fold` is held out."""
        trains = torch.ones(self.n_learning, dtype=torch.bool)
        trains[fold[fold < self.n_learning]] = False
        return trains.nonzero()[:, 0]

    def starting_at(self, number: int) -> "Folds":
        """The same folds in turn from this one, so that each network can hold out another."""
        first = number % len(self.held_out)
        return Folds(self.n_learning, self.held_out[first:] + self.held_out[:first])

    def among(self, rows: Tensor, event: Tensor, seed: int) -> "Folds":
        """Folds for a model of these rows alone, given as increasing numbers with their events."""
        n_learning = int((rows < self.n_learning).sum())
        if n_learning == len(rows):
            return Folds.stratified(event, seed)
        return Folds(n_learning, [torch.arange(n_learning, len(rows))])


def _take(field: Tensor, rows: Tensor | slice) -> Tensor:
    if isinstance(rows, slice) or rows.dtype == torch.bool:
        return field[rows]
    return field.index_select(0, rows)  # the same, but quicker


def weights_of(weight: Tensor | None, rows: Tensor | slice) -> Tensor | None:
    return None if weight is None else _take(weight, rows)


def random_rows(n_rows: int, size: int) -> Tensor:
    """At most `size` row numbers, in random order. They are the same each time."""
    return torch.randperm(n_rows, generator=torch.Generator().manual_seed(0))[:size].clone()


def chunks(n_rows: int, size: int) -> Iterator[slice]:
    for start in range(0, n_rows, size):
        yield slice(start, start + size)
