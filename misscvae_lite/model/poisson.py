"""The likelihood of hazards that are constant between knots, in the form of Poisson counts."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .knots import N_INTERVALS, interval, time_spent


class Chunk(NamedTuple):
    """Some rows' inputs, and their events in each interval: as expected beforehand, and as seen."""

    z: Tensor
    expected: Tensor
    events: Tensor

    @classmethod
    def of(cls, z: Tensor, t: Tensor, died: Tensor, knots: Tensor, hazard: Tensor) -> "Chunk":
        events = functional.one_hot(interval(t, knots), N_INTERVALS).float() * died[:, None]
        return cls(z, time_spent(t, knots) * hazard, events)


@dataclass(frozen=True)
class Poisson:
    """A regression that multiplies the events expected in each row and interval.

    `terms` turns inputs into blocks of terms. The effects of each block vary over the intervals as
    its row of `shapes` does. The weights are those of each block in turn, then one per interval.
    """

    rows: list[Chunk]
    terms: Callable[[Tensor], list[Tensor]]
    shapes: Tensor

    def __call__(self, weights: Tensor, with_hessian: bool = True) -> tuple[Tensor, Tensor, Tensor]:
        """The log-likelihood, its gradient and, if asked, its negative second derivatives."""
        value, gradient = weights.new_zeros(()), torch.zeros_like(weights)
        curvature = torch.zeros(len(weights), len(weights))
        for z, before, events in self.rows:
            blocks = self.terms(z)
            *own, baseline = weights.float().split([b.shape[1] for b in blocks] + [N_INTERVALS])
            sums = torch.stack([block @ w for block, w in zip(blocks, own, strict=True)], dim=1)
            log_ratio = torch.addmm(baseline, sums, self.shapes).clamp_(max=30)
            expected = before * log_ratio.exp()
            residual = events - expected
            value += (events * log_ratio - expected).sum(dtype=torch.float64)
            slopes = [r @ block for r, block in zip(self.shapes @ residual.T, blocks, strict=True)]
            gradient += torch.cat([*slopes, residual.sum(0)])
            if with_hessian:
                curvature += self._curvature(blocks, expected)
        return value, gradient, (curvature.triu() + curvature.triu(1).T).double()

    def _curvature(self, blocks: list[Tensor], expected: Tensor) -> Tensor:
        """The upper triangle: each pair of terms, weighted by the events that are expected."""
        pairs = list(zip(blocks, self.shapes, strict=True))
        rows = []
        for number, (block, shape) in enumerate(pairs):
            scaled = (block * (expected @ shape**2).sqrt()[:, None]).numpy()
            own = torch.from_numpy(np.dot(scaled.T, scaled))  # NumPy sees that half is enough
            later = [
                block.T @ (b * (expected @ (shape * s))[:, None]) for b, s in pairs[number + 1 :]
            ]
            rows.append(torch.cat([own, *later, block.T @ expected * shape], dim=1))
        rows.append(expected.sum(0).diag())
        return torch.cat(
            [functional.pad(row, (rows[0].shape[1] - row.shape[1], 0)) for row in rows]
        )
