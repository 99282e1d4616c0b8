"""Two heads that are one network each: the paper's, and a hazard that is constant between knots."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .heads import Head, KnotHead
from .knots import (
    N_INTERVALS,
    event_knots,
    time_shapes,
    time_spent,
)


class DeSurv(Head):
    """DeSurv (Danks and Yau, 2022): F_k(t | z) = pi_k(z) tanh(u_k), u_k = int_0^t g_k(s, z) ds."""

    nodes: Tensor
    weights: Tensor

    def __init__(self, n_inputs: int, n_causes: int, hidden: int = 32) -> None:
        super().__init__(n_inputs, n_causes)
        # The first layer is split, so that its part for z is computed once a row, not once a node.
        self.from_z = nn.Linear(n_inputs, hidden)
        self.from_t = nn.Linear(1, hidden, bias=False)
        self.rest = nn.Sequential(
            nn.ReLU(True), nn.Linear(hidden, hidden), nn.ReLU(True), nn.Linear(hidden, n_causes)
        )
        self.shares = nn.Sequential(
            nn.Linear(n_inputs, hidden), nn.ReLU(), nn.Linear(hidden, n_causes)
        )
        nodes, weights = np.polynomial.legendre.leggauss(15)  # on [-1, 1], moved to [0, 1]
        self.register_buffer("nodes", torch.tensor((nodes + 1) / 2).float())
        self.register_buffer("weights", torch.tensor(weights / 2).float())

    def rate(self, z: Tensor, t: Tensor) -> Tensor:
        """g(t, z) > 0, shape (rows, times, causes), for t of shape (rows, times) or (times,)."""
        first = self.from_z(z)[:, None].addcmul(t[..., None], self.from_t.weight[:, 0])
        return functional.softplus(self.rest(first).clamp(min=-50))

    def log_shares(self, z: Tensor) -> Tensor:
        """log pi(z): the chance that each cause is the one that strikes in the end."""
        return self.shares(z).log_softmax(1) if self.n_causes > 1 else z.new_zeros(len(z), 1)

    def log_likelihood(self, z: Tensor, t: Tensor, event: Tensor) -> Tensor:
        g = self.rate(z, torch.cat([t[:, None] * self.nodes, t[:, None]], dim=1))
        u = t[:, None] * (self.weights[:, None] * g[:, :-1]).sum(1)  # Gauss-Legendre
        log_rest = math.log(2) - functional.softplus(2 * u)  # log(1 - tanh u)
        log_pi = self.log_shares(z)
        log_survival = (log_pi + log_rest).logsumexp(1, keepdim=True)
        log_density = log_pi + g[:, -1].log() + 2 * (log_rest + u)  # pi g (1 - tanh^2 u)
        return torch.cat([log_survival, log_density], dim=1).gather(1, event[:, None])[:, 0]

    def incidence(self, z: Tensor, times: Tensor) -> Tensor:
        # Quadrature afresh at each time need not be monotone. Summing along one fixed grid is.
        grid = torch.linspace(0, 1, 129, dtype=z.dtype, device=z.device) ** 2
        g = self.rate(z, (grid[:-1] + grid[1:]) / 2)
        u = g.transpose(1, 2) @ time_spent(times, grid).T
        return self.log_shares(z).exp()[..., None] * u.tanh()


class PiecewiseHazard(KnotHead):
    """Hazards that are constant between knots, with fixed penalties, trained by gradient steps.

    log h_k(t | z) = baseline_k(t) + beta_k . z + gamma_k . tails(z) + network_k(z, t). The tails
    let each input's effect bend at its low and high end, as in a J-shaped risk. They and the
    network start at zero and are penalised, so the head is linear, with proportional hazards, until
    the data ask for more.
    """

    shapes: Tensor

    def __init__(self, n_inputs: int, n_causes: int, hidden: int = 32) -> None:
        super().__init__(n_inputs, n_causes)
        self.register_buffer("shapes", time_shapes())  # how the network's effect varies with time
        self.baseline = nn.Parameter(torch.zeros(n_causes, N_INTERVALS))
        self.beta = nn.Parameter(torch.zeros(n_inputs, n_causes))
        self.gamma = nn.Parameter(torch.zeros(2 * n_inputs, n_causes))
        self.inner = nn.Linear(n_inputs, hidden)
        self.outer = nn.Parameter(torch.zeros(hidden, n_causes * len(self.shapes)))

    def prepare(self, t: Tensor, event: Tensor) -> None:
        """Put the knots at quantiles of the event times, and start from the crude rates."""
        self.knots = event_knots(t, event)
        self.baseline.data = self.crude_log_rates(t, event)

    def reweight(self, t: Tensor, event: Tensor, weight: Tensor) -> None:
        self.knots = event_knots(t, event, weight)
        self.baseline.data = self.crude_log_rates(t, event, weight)

    def log_hazard(self, z: Tensor) -> Tensor:
        """Shape (rows, causes, intervals)."""
        tails = (torch.cat([z, -z], dim=1) - 0.75).relu()
        proportional = (z @ self.beta + tails @ self.gamma)[..., None]
        varying = (self.inner(z).relu() @ self.outer).unflatten(1, (self.n_causes, -1))
        return (self.baseline + proportional + varying @ self.shapes).clamp(-30, 30)

    def penalty(self, n_events: int) -> Tensor:
        """Normal priors, which fade as rows are added, and a lasso that keeps pace with noise."""
        network = self.inner.weight.square().sum() + self.outer.square().sum()
        lasso = 0.2 * math.sqrt(n_events) * self.gamma.abs().sum()
        return 20 * self.beta.square().sum() + 15 * network + lasso


HEADS: dict[str, type[Head]] = {"piecewise": PiecewiseHazard, "desurv": DeSurv}
