"""Step 4 of the default: a committee of small networks, for what the regression did not foresee."""

import torch
from torch import Tensor, nn

from . import constants
from .constants import HIDDEN, N_MEMBERS
from .heads import KnotHead
from .knots import N_INTERVALS, event_knots, time_shapes
from .records import HeadRows
from .training import HeadOnly


class Committee(KnotHead):
    """Networks of one hidden layer. Each adds a level, a trend and a U to the log crude rates."""

    baseline: Tensor
    shapes: Tensor
    scale: Tensor

    def __init__(self, n_inputs: int, n_causes: int) -> None:
        super().__init__(n_inputs, n_causes)
        self.register_buffer("baseline", torch.zeros(n_causes, N_INTERVALS))
        self.register_buffer("shapes", time_shapes())
        self.register_buffer("scale", torch.ones(n_inputs))
        self.inner = nn.Linear(n_inputs, N_MEMBERS * HIDDEN)
        self.outer = nn.Parameter(torch.zeros(N_MEMBERS, HIDDEN, n_causes * 3))
        self.offset = nn.Parameter(torch.zeros(N_MEMBERS, 1, n_causes * 3))

    def prepare(self, t: Tensor, event: Tensor) -> None:
        self.knots = event_knots(t, event)
        self.baseline = self.crude_log_rates(t, event)

    def reweight(self, t: Tensor, event: Tensor, weight: Tensor) -> None:
        self.knots = event_knots(t, event, weight)
        self.baseline = self.crude_log_rates(t, event, weight)

    def scale_inputs(self, importance: Tensor) -> None:
        """Turn down the inputs that mattered little to the regression, so they cost more to use."""
        earned = constants.ATTENTION * importance / (importance.mean() + 1e-9)
        self.scale = (constants.LEAST_ATTENTION + earned).sqrt()

    def use_early_shape(self, fades: list[Tensor]) -> None:
        """Put the shape of any early effect in place of the U, or the blend would dilute it."""
        self.shapes[2] = next((fade for fade in fades if fade.any()), self.shapes[2])

    def each(self, z: Tensor) -> Tensor:
        """Each member's log hazard, shape (members, rows, causes, intervals)."""
        hidden = self.inner(z * self.scale).relu_().unflatten(1, (N_MEMBERS, -1)).transpose(0, 1)
        effects = torch.baddbmm(self.offset, hidden, self.outer).unflatten(2, (self.n_causes, -1))
        return self.baseline + effects.clamp(-10, 10) @ self.shapes

    def log_hazard(self, z: Tensor) -> Tensor:
        return self.each(z).mean(0)

    def penalty(self, n_events: int) -> Tensor:
        inner = self.inner.weight
        return (
            constants.LASSO * inner.abs().sum()
            + constants.INNER_RIDGE * inner.square().sum()
            + constants.OUTER_RIDGE * self.outer.square().sum()
        )


class SideBySide(HeadOnly):
    """A committee in training. Each member learns from its own rows, and is scored on the rest."""

    head: Committee

    def loss(self, batch: HeadRows, generator: torch.Generator) -> Tensor:
        return -(self._each(batch) * (1 - batch.held_out)).sum(1)

    def log_likelihood(self, batch: HeadRows) -> Tensor:
        return (self._each(batch) * batch.held_out).sum(1) / batch.held_out.sum(1)

    def _each(self, batch: HeadRows) -> Tensor:
        """The log-likelihood of each row under each member, shape (rows, members)."""
        return self.head.likelihood_of(self.head.each(batch.z), batch.t, batch.event).T
