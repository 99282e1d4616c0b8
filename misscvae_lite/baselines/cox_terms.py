"""The terms of a Cox model: a completed table, any indicators, and two curves for each number."""

import copy
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from misscvae_lite.baselines.cox_tables import CURVES, KNOTS
from misscvae_lite.baselines.missing import MID_MASK
from misscvae_lite.baselines.quasi_newton import Array
from misscvae_lite.model.records import chunks

CELLS_AT_ONCE = 2**17  # which a processor's cache can hold


class Terms:
    """A matrix that is stored as compactly as its parts are, and read in double precision.

    Args:
        filled: The values, as a `Way` has filled them in.
        m: The mask, with no columns if there are to be no indicators.
        curved: Which of the values get a spline.
        compact: Whether to keep the curves in half precision, which is enough for a fit: it moves
            each coefficient by about a thousandth of its standard error.
    """

    __array_ufunc__ = None  # so that NumPy leaves `vector @ terms` to this class

    def __init__(self, filled: Tensor, m: Tensor, curved: list[int], compact: bool) -> None:
        self.filled, self.m = filled.numpy(), m.numpy()
        self.curves = np.empty((len(filled), 2 * len(curved)), np.float16 if compact else float)
        for rows in self._chunks():
            curves = torch.from_numpy(_curves(self.filled[rows][:, curved]))
            torch.from_numpy(self.curves[rows]).copy_(curves.float() if compact else curves)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.filled.shape[1] + self.m.shape[1] + self.curves.shape[1]

    def first(self, n_rows: int) -> "Terms":
        """The first rows, without a copy of them."""
        terms = copy.copy(self)
        terms.filled, terms.m, terms.curves = (
            a[:n_rows] for a in (self.filled, self.m, self.curves)
        )
        return terms

    def columns(self, places: NDArray[np.intp]) -> Array:
        """These terms alone, for every row."""
        values, indicators = self.filled.shape[1], self.m.shape[1]
        each = [*self.filled.T, *self.m.T, *self.curves.T]
        is_indicator = (values <= places) & (places < values + indicators)
        return np.array([each[place] for place in places], float).T - MID_MASK * is_indicator

    def _chunks(self) -> Iterator[slice]:
        return chunks(len(self), 1 + CELLS_AT_ONCE // self.shape[1])

    def __len__(self) -> int:
        return len(self.filled)

    def __getitem__(self, rows: slice | NDArray[np.intp]) -> Array:
        filled, m, curves = (
            part[rows] if isinstance(rows, slice) else part.take(rows, axis=0)  # which is quicker
            for part in (self.filled, self.m, self.curves)
        )
        if curves.dtype == np.float16:  # which NumPy converts slowly
            curves = torch.from_numpy(curves).float().numpy()
        return np.concatenate([filled, m - np.float32(MID_MASK), curves], axis=1, dtype=float)

    def __matmul__(self, beta: Array) -> Array:
        product = np.empty((len(self), *beta.shape[1:]))
        for rows in self._chunks():
            product[rows] = self[rows] @ beta
        return product

    def __rmatmul__(self, vector: Array) -> Array:
        return sum((vector[rows] @ self[rows] for rows in self._chunks()), np.zeros(self.shape[1]))


def _curves(numbers: Array) -> Array:
    """Each number's two curves, side by side: mixtures of 1, itself and a cube past each knot."""
    powers = np.empty((2 + len(KNOTS), numbers.size))
    powers[0], powers[1] = 1, numbers.ravel()
    past = (powers[1] - KNOTS[:, None]).clip(min=0)
    powers[2:] = past * past * past
    return (powers.T @ CURVES).reshape(len(numbers), 2 * numbers.shape[1])
