"""Cause-specific ridge Cox regression on a matrix of terms, with penalties chosen by the data."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.optimize import minimize
from torch import Tensor

from misscvae_lite.model.knots import crude_rates, event_knots, incidence_from_hazards, interval
from misscvae_lite.model.records import Folds, Records, chunks

Array = NDArray[np.float64]
PENALTIES = (3000.0, 1000.0, 300.0, 100.0, 30.0, 10.0, 3.0, 1.0)
#: For optional terms, such as a spline's curvature. The first in effect leaves them out.
OPTIONAL_PENALTIES = (1e8, 1e4, *PENALTIES[:6])


class PartialLikelihood:
    """Cox's partial likelihood for one cause, with Breslow's rule for ties.

    `x` may be a sparse matrix. Only `rows` count, each as much as its `weight`.
    """

    def __init__(
        self,
        x: Any,
        t: Tensor,
        died: Tensor,
        rows: Tensor | None = None,
        weight: Array | None = None,
    ) -> None:
        rows = torch.arange(len(t)) if rows is None else rows
        self.order = rows[t[rows].argsort(descending=True, stable=True)].numpy()
        self.x = x.double().numpy() if isinstance(x, Tensor) else x
        self.weight = np.ones(len(rows)) if weight is None else weight[self.order]
        self.died = died.numpy()[self.order] * self.weight
        earlier = -t.numpy()[self.order]  # a risk set runs to the last row that ties with its time
        self.first = np.searchsorted(earlier, earlier, side="left")
        self.last = np.searchsorted(earlier, earlier, side="right") - 1

    def _risks(self, beta: Array) -> tuple[Array, Array, Array, Array]:
        """By time: each row's log risk, weighted risk, risk set's total and expected events."""
        eta = (self.x @ beta)[self.order]
        eta = np.maximum(eta - eta.max(initial=0), -200)
        risk = self.weight * np.exp(eta)
        at_risk = risk.cumsum()[self.last]
        hazard = (self.died / at_risk)[::-1].cumsum()[::-1][self.first]
        return eta, risk, at_risk, risk * hazard

    def loss(self, beta: Array, penalty: float | Array = 0.0) -> tuple[float, Array]:
        """The negative log-likelihood plus the sum of penalty * beta^2 / 2, and its gradient."""
        eta, _, at_risk, expected = self._risks(beta)
        residual = np.zeros(self.x.shape[0])
        residual[self.order] = expected - self.died
        value = self.died @ (np.log(at_risk) - eta) + penalty * beta @ beta / 2
        return value, residual @ self.x + penalty * beta

    def fit(self, penalty: float | Array, start: Array | None = None) -> Array:
        start = np.zeros(self.x.shape[1]) if start is None else start
        curvature = 1 + self.died.sum() + np.asarray(penalty)
        scale = np.sqrt(curvature.min() / curvature)  # or unequal penalties would slow the search

        def scaled_loss(point: Array) -> tuple[float, Array]:
            value, gradient = self.loss(scale * point, penalty)
            return value, scale * gradient

        return np.asarray(scale * minimize(scaled_loss, start / scale, (), "L-BFGS-B", jac=True).x)

    def covariance(self, beta: Array, penalty: Array) -> Array:
        """The sampling covariance of the penalised estimate, which ignores its bias."""
        _, risk, at_risk, expected = self._risks(beta)
        deaths = np.bincount(self.last, self.died, len(risk))  # at the end of their risk set
        information, total = np.zeros((len(beta), len(beta))), np.zeros(len(beta))
        for rows in chunks(len(risk), 8192):
            x, dying = self.x[self.order[rows]], deaths[rows] > 0
            sums = total + (risk[rows, None] * x).cumsum(0)
            means, total = sums[dying] / at_risk[rows][dying, None], sums[-1]
            information += (x.T * expected[rows]) @ x - (means.T * deaths[rows][dying]) @ means
        inverse = np.linalg.inv(information + np.diag(penalty))
        return np.asarray(inverse @ information @ inverse)


class CoxModel(NamedTuple):
    """One Cox model per cause.

    The baseline hazard is constant between the same knots as MissCVAE's, so that it has a density.
    """

    beta: Tensor  # (causes, terms)
    baseline: Tensor  # (causes, intervals)
    knots: Tensor

    def incidence(self, x: Any, times: Tensor) -> Tensor:
        relative = torch.as_tensor(x @ self.beta.numpy().T).exp()
        return incidence_from_hazards(relative[..., None] * self.baseline, self.knots, times)


def fit_cox(
    x: Any, records: Records, penalties: Sequence[Array], weight: Array | None = None
) -> CoxModel:
    """Fit each cause with its own penalties, one per term of `x`."""
    t = records.t.double()
    knots, w = event_knots(t, records.event), torch.ones_like(t)
    if weight is not None:
        w = torch.tensor(weight)
    betas, rates = [], []
    for cause, penalty in enumerate(penalties, start=1):
        died = records.event == cause
        betas.append(PartialLikelihood(x, t, died, weight=weight).fit(penalty))
        rate = crude_rates(t, died, knots, weight=w * torch.tensor(x @ betas[-1]).exp())
        when = interval(t[died], knots)  # crude_rates counts every event as 1, so weight them here
        weighted, counted = (torch.bincount(when, each, len(rate)) for each in (w[died], None))
        rates.append(rate * (weighted + 0.5) / (counted + 0.5))
    return CoxModel(torch.tensor(np.array(betas)), torch.stack(rates), knots)


def choose_penalties(
    x: Any,
    records: Records,
    n_causes: int,
    folds: Folds,
    n_optional: int = 0,
    weight: Array | None = None,
) -> list[Array]:
    """For each cause, the penalty on each term that predicts the folds best.

    The last `n_optional` terms share a penalty of their own, which is chosen second.
    """
    optional = np.arange(x.shape[1]) >= x.shape[1] - n_optional
    chosen = []
    for cause in range(1, n_causes + 1):
        died = records.event == cause
        pairs = [
            [
                PartialLikelihood(x, records.t.double(), died, rows, weight)
                for rows in (folds.training(fold), fold)
            ]
            for fold in folds.held_out
        ]
        best = _best(pairs, [np.where(optional, OPTIONAL_PENALTIES[0], p) for p in PENALTIES])
        if n_optional:
            best = _best(pairs, [np.where(optional, p, best) for p in OPTIONAL_PENALTIES])
        chosen.append(best)
    return chosen


def _best(pairs: list[list[PartialLikelihood]], candidates: list[Array]) -> Array:
    losses = np.zeros(len(candidates))
    for training, held_out in pairs:
        beta = None
        for number, penalty in enumerate(candidates):
            beta = training.fit(penalty, start=beta)
            losses[number] += held_out.loss(beta)[0]
    return candidates[losses.argmin()]
