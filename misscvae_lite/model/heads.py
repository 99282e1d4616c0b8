"""Survival heads: from a vector for each patient to a likelihood and to curves."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from .knots import (
    N_INTERVALS,
    crude_rates,
    incidence_from_hazards,
    interval,
    time_spent,
)


class Head(nn.Module, ABC):
    """The interface of a survival head. Subclass it, and pass the class as `MissCVAE(head=...)`.

    Times are divided by the longest training duration, so they lie in [0, 1].
    """

    def __init__(self, n_inputs: int, n_causes: int) -> None:
        super().__init__()
        self.n_inputs, self.n_causes = n_inputs, n_causes

    @abstractmethod
    def log_likelihood(self, z: Tensor, t: Tensor, event: Tensor) -> Tensor:
        """log p(t, event | z), shape (rows,). `event` is 0 for censoring, or a cause 1..K."""

    @abstractmethod
    def incidence(self, z: Tensor, times: Tensor) -> Tensor:
        """Each cause's cumulative incidence, shape (rows, causes, times): 0 at 0, never falling."""

    def prepare(self, t: Tensor, event: Tensor) -> None:
        """Optional: look at the training outcomes once, before training starts."""

    def reweight(self, t: Tensor, event: Tensor, weight: Tensor) -> None:
        """Optional: where there are sampling weights, revise by them what `prepare` learned."""

    def penalty(self, n_events: int) -> Tensor | float:
        """Optional: a penalty on the weights, added to the whole training set's loss."""
        return 0.0


class KnotHead(Head):
    """Cause-specific hazards that are constant between knots, as in pycox's PCHazard."""

    knots: Tensor

    def __init__(self, n_inputs: int, n_causes: int) -> None:
        super().__init__(n_inputs, n_causes)
        self.register_buffer("knots", torch.linspace(0, 1, N_INTERVALS + 1))

    @abstractmethod
    def log_hazard(self, z: Tensor) -> Tensor:
        """Shape (rows, causes, intervals)."""

    def crude_log_rates(self, t: Tensor, event: Tensor, weight: Tensor | None = None) -> Tensor:
        """The log hazards of a model without predictors, shape (causes, intervals)."""
        causes = range(1, self.n_causes + 1)
        rates = [crude_rates(t, event == k, self.knots, weight=weight) for k in causes]
        return torch.stack(rates).log()

    def log_likelihood(self, z: Tensor, t: Tensor, event: Tensor) -> Tensor:
        return self.likelihood_of(self.log_hazard(z), t, event)

    def likelihood_of(self, log_h: Tensor, t: Tensor, event: Tensor) -> Tensor:
        """The log-likelihood of each row, given log hazards (..., rows, causes, intervals)."""
        cumulative_hazard = (log_h.exp().sum(-2) * time_spent(t, self.knots)).sum(-1)
        cell = (event - 1).clamp(min=0) * N_INTERVALS + interval(t, self.knots)
        at_event = log_h.flatten(-2).gather(-1, cell.expand_as(cumulative_hazard)[..., None])
        return (event > 0) * at_event[..., 0] - cumulative_hazard

    def incidence(self, z: Tensor, times: Tensor) -> Tensor:
        return incidence_from_hazards(self.log_hazard(z).exp(), self.knots, times)
