"""The likelihood of hazards that are constant between knots, in the form of Poisson counts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from .knots import N_INTERVALS, interval, time_spent
from .records import chunks, weights_of
from .weighting import weighted


class Chunk(NamedTuple):
    """Some rows' inputs, and their events in each interval: as expected beforehand, and as seen."""

    z: Tensor
    expected: Tensor
    events: Tensor

    @classmethod
    def of(
        cls,
        z: Tensor,
        t: Tensor,
        died: Tensor,
        knots: Tensor,
        hazard: Tensor,
        weight: Tensor | None = None,
    ) -> "Chunk":
        events = torch.zeros(len(t), N_INTERVALS)
        events.scatter_(1, interval(t, knots)[:, None], died[:, None].float())
        return cls(z, weighted(time_spent(t, knots) * hazard, weight), weighted(events, weight))


@dataclass(frozen=True)
class Chunks:
    """A cohort whose chunks are made anew for each pass, since together they would fill memory."""

    z: Tensor
    t: Tensor
    died: Tensor
    knots: Tensor
    rates: Tensor  # (intervals): the hazard that is expected beforehand
    weight: Tensor | None = None  # how many people each row counts as

    def __iter__(self) -> Iterator[Chunk]:
        for part in chunks(len(self.z), 2048):
            z, t, died = self.z[part], self.t[part], self.died[part]
            yield Chunk.of(z, t, died, self.knots, self.rates, weights_of(self.weight, part))

    def take(self, rows: Tensor, chance: Tensor | None = None) -> "Chunks":
        """Some rows. If each was drawn with a `chance`, they stand for all."""
        weight = weights_of(self.weight, rows)
        if chance is not None:
            weight = weighted(1 / chance, weight)
        return replace(self, z=self.z[rows], t=self.t[rows], died=self.died[rows], weight=weight)

    def telling_sample(self, beta: Tensor, baseline: Tensor, size: int) -> "Chunks":
        """About `size` weighted rows, whose curvature is near everyone's, given a linear fit.

        A row's chance is its share of what is known of each input and each interval, summed over
        those. So the few who have a rare flag, a high risk or a long follow-up are all kept.
        """

        def each_chunk() -> Iterator[tuple[slice, Tensor, Tensor]]:
            for part in chunks(len(self.z), 2048):
                z, at_risk = self.z[part], time_spent(self.t[part], self.knots)
                at_risk = weighted(at_risk, weights_of(self.weight, part))
                ratio = (z @ beta).clamp(max=30).exp()[:, None]
                expected = ratio * (at_risk @ (self.rates * baseline.exp()))[:, None]
                yield part, expected * z.square(), ratio * at_risk

        of_input, of_interval = torch.zeros(len(beta)), torch.zeros(N_INTERVALS)
        for _, by_input, by_interval in each_chunk():
            of_input += by_input.sum(0)
            of_interval += by_interval.sum(0)
        per_input, per_interval = (1 / total.clamp(min=1e-6) for total in (of_input, of_interval))
        shares = torch.empty(len(self.z))
        for part, by_input, by_interval in each_chunk():
            shares[part] = by_input @ per_input + by_interval @ per_interval
        chance = (size * shares / shares.sum()).clamp(max=1)
        is_drawn = torch.rand(len(chance), generator=torch.Generator().manual_seed(0)) < chance
        return self.take(is_drawn.nonzero()[:, 0], chance[is_drawn])


@dataclass(frozen=True)
class Poisson:
    """A regression that multiplies the events expected in each row and interval.

    `terms` turns inputs into blocks of terms. The effects of each block vary over the intervals as
    its row of `shapes` does. The weights are those of each block in turn, then one per interval.
    """

    rows: Iterable[Chunk]  # which is read many times
    terms: Callable[[Tensor], list[Tensor]]
    shapes: Tensor
    sample: Iterable[Chunk] | None = None  # weighted rows that stand for all in the curvature

    def __call__(self, weights: Tensor, with_hessian: bool = True) -> tuple[Tensor, Tensor, Tensor]:
        """The log-likelihood, its gradient and, if asked, its negative second derivatives."""
        value, gradient = weights.new_zeros(()), torch.zeros_like(weights)
        curvature = torch.zeros(len(weights), len(weights))
        for z, before, events in self.rows:
            blocks = self.terms(z)
            log_ratio = self._log_ratio(blocks, weights)
            expected = before * log_ratio.exp()
            residual = events - expected
            value += (events * log_ratio - expected).sum(dtype=torch.float64)
            slopes = [r @ block for r, block in zip(self.shapes @ residual.T, blocks, strict=True)]
            gradient += torch.cat([*slopes, residual.sum(0)])
            if with_hessian and self.sample is None:
                curvature += self._curvature(blocks, expected)
        if with_hessian and self.sample is not None:
            for z, before, _ in self.sample:
                blocks = self.terms(z)
                expected = before * self._log_ratio(blocks, weights).exp()
                curvature += self._curvature(blocks, expected)
        return value, gradient, (curvature.triu() + curvature.triu(1).T).double()

    def each_row(self, weights: Tensor) -> Iterator[tuple[list[Tensor], Tensor, Tensor]]:
        """Each chunk's blocks of terms, the events that these weights expect, and those seen."""
        for z, before, events in self.rows:
            blocks = self.terms(z)
            yield blocks, before * self._log_ratio(blocks, weights).exp(), events

    def by_weight(self, blocks: list[Tensor], counts: Tensor) -> Tensor:
        """Each row's sum, over the intervals, of a count times what each weight multiplies."""
        sums = (self.shapes @ counts.T)[..., None]
        return torch.cat([*(b * own for b, own in zip(blocks, sums, strict=True)), counts], dim=1)

    def _log_ratio(self, blocks: list[Tensor], weights: Tensor) -> Tensor:
        """The log of what multiplies the expected events, shape (rows, intervals)."""
        *own, baseline = weights.float().split([b.shape[1] for b in blocks] + [N_INTERVALS])
        sums = torch.stack([block @ w for block, w in zip(blocks, own, strict=True)], dim=1)
        return torch.addmm(baseline, sums, self.shapes).clamp_(max=30)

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
