"""The default head: a penalised regression, averaged with a committee of small networks."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from .heads import KnotHead
from .knots import N_INTERVALS, event_knots, interval, time_shapes, time_spent
from .network import SurvivalNetwork
from .records import Records, chunks
from .regression import Regression

N_MEMBERS, HIDDEN = 5, 32
MIN_EVENTS = 100  # with fewer, held-out rows cannot tell a network when to stop
ENOUGH_EVENTS = 5000  # for the same purpose
USUAL_SHARE, SHARE_SD = 0.35, 0.2  # the prior of the committee's share

History = list[dict[str, float]]


class Committee(KnotHead):
    """Networks of one hidden layer, which train side by side but each on its own likelihood."""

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

    def each(self, z: Tensor) -> Tensor:
        """Each member's log hazard, shape (members, rows, causes, intervals)."""
        hidden = self.inner(z * self.scale).relu_().unflatten(1, (N_MEMBERS, -1)).transpose(0, 1)
        bends = torch.baddbmm(self.offset, hidden, self.outer).unflatten(2, (self.n_causes, -1))
        return self.baseline + bends.clamp(-10, 10) @ self.shapes

    def log_hazard(self, z: Tensor) -> Tensor:
        return self.each(z).mean(0)

    def penalty(self, n_events: int) -> Tensor:
        """The lasso term leaves each unit a few inputs, as a real interaction has."""
        inner = self.inner.weight
        return 0.4 * inner.abs().sum() + 2 * inner.square().sum() + 10 * self.outer.square().sum()


class SideBySide(SurvivalNetwork):
    """A committee in training. `batch.x` is its input, and `batch.m` says who holds a row out."""

    head: Committee

    def __init__(self, head: Committee) -> None:
        super().__init__()
        self.head = head

    def features(self, batch: Records) -> Tensor:
        return batch.x

    def loss(self, batch: Records, generator: torch.Generator) -> Tensor:
        return -(self._each(batch) * (1 - batch.m)).sum(1)

    def held_out(self, batch: Records) -> Tensor:
        return (self._each(batch) * batch.m).sum(1) / batch.m.sum(1)

    def _each(self, batch: Records) -> Tensor:
        return self.head.likelihood_of(self.head.each(batch.x), batch.t, batch.event).T


class Blend(KnotHead):
    """The weighted mean of two log hazards, whose errors partly cancel.

    The regression chooses its own penalties, and the committee adds what no term foresaw. The
    data choose the committee's share too: next to none where the regression has missed nothing.
    """

    regressions: Any  # one Regression per cause
    centre: Tensor
    share: Tensor
    level: Tensor

    def __init__(self, n_inputs: int, n_causes: int) -> None:
        super().__init__(n_inputs, n_causes)
        self.regressions = nn.ModuleList(Regression(n_inputs) for _ in range(n_causes))
        self.committee = Committee(n_inputs, n_causes)
        self.register_buffer("centre", torch.zeros(n_inputs))
        self.register_buffer("share", torch.zeros(()))
        self.register_buffer("level", torch.zeros(n_causes, 1))

    def log_hazard(self, z: Tensor) -> Tensor:
        return self._blended(z - self.centre)

    def _regressed(self, z: Tensor) -> Tensor:
        return torch.stack([of_cause(z) for of_cause in self.regressions], dim=1)

    def _blended(self, z: Tensor) -> Tensor:
        blended = self._regressed(z).lerp(self.committee.log_hazard(z), self.share)
        return (self.level + blended).clamp(-30, 30)

    def fit(
        self, rows: Records, kinds: Tensor, folds: list[Tensor], train: Callable[..., History]
    ) -> History:
        """Fit to the inputs `rows.x`, which it centres in place. Each member holds out a fold.

        The regression needs no held-out rows, and uses every row that trains any member.
        """
        held_out = torch.zeros(rows.n_rows, N_MEMBERS, dtype=torch.bool)
        for member in range(N_MEMBERS):
            held_out[folds[member % len(folds)], member] = True
        used = (~held_out).any(1).nonzero()[:, 0]
        self.centre = rows.x.mean(0)
        rows = rows._replace(x=rows.x.sub_(self.centre), m=held_out)
        training = rows if len(used) == rows.n_rows else rows.take(used)
        z, t, event = training.x, training.t, training.event
        self.knots, importance, freedom = event_knots(t, event), torch.zeros(self.n_inputs), 0.0
        for cause, regression in enumerate(self.regressions, start=1):
            spread, n_determined = regression.fit(z, kinds, t, event == cause, self.knots)
            importance, freedom = importance + spread, freedom + n_determined
        history, n_events = [], int((event > 0).sum())
        if n_events >= MIN_EVENTS:
            # An input that matters little is turned down, which penalises its weights more.
            self.committee.scale = (0.2 + 0.6 * importance / (importance.mean() + 1e-9)).sqrt()
            judges = held_out.any(1).nonzero()[:: 1 + n_events // ENOUGH_EVENTS, 0]
            history = train(SideBySide(self.committee), rows, used, judges)
            self.cpu()
            self._choose_share(rows, optimism=freedom if training is rows else 0.0)
        self._match_event_counts(training)
        return history

    @torch.no_grad()
    def _choose_share(self, rows: Records, optimism: float) -> None:
        """Take one Newton step from the regression alone, on the likelihood of unseen rows.

        Each row is predicted by the members that held it out. A regression that saw the rows fits
        them too well by its degrees of freedom, as in Akaike's criterion: that is its `optimism`.
        """
        slope, curvature = optimism + USUAL_SHARE / SHARE_SD**2, 1 / SHARE_SD**2
        for part in rows.m.any(1).nonzero()[:, 0].split(4096):
            z, _, held_out, t, event = rows.take(part)
            regression = self._regressed(z)
            gaps = self.committee.each(z) - regression
            unseen = torch.einsum("mrci,rm->rci", gaps, held_out / held_out.sum(1, keepdim=True))
            expected = regression.exp() * time_spent(t, self.knots)[:, None]
            causes = functional.one_hot(event, self.n_causes + 1)[:, 1:, None]
            events = causes * functional.one_hot(interval(t, self.knots), N_INTERVALS)[:, None]
            slope += float(((events - expected) * unseen).sum())
            curvature += float((expected * gaps.mean(0) ** 2).sum())
        self.share.fill_(slope / curvature).clamp_(0, 1)

    @torch.no_grad()
    def _match_event_counts(self, rows: Records) -> None:
        """Shift each cause's log hazard so that it expects as many events as there were."""
        expected = torch.zeros(self.n_causes)
        for part in chunks(rows.n_rows, 4096):
            at_risk = time_spent(rows.t[part], self.knots)[:, None]
            expected += (self._blended(rows.x[part]).exp() * at_risk).sum((0, 2))
        observed = rows.event.bincount(minlength=self.n_causes + 1)[1:]
        self.level = ((observed + 0.01) / (expected + 0.01)).log()[:, None]
