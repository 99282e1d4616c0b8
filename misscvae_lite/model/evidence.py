"""Penalised hazard regression whose penalties are chosen by the data.

Each weight has a normal prior. Newton's method finds the weights, and its curvature gives Laplace's
approximation to the evidence, the likelihood averaged over the prior. Between steps, the prior's
variances move to where the evidence is highest, so no row is held out and no grid is searched.
"""

import zlib
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from .constants import BASELINE_VARIANCE, N_DRAWS, TAILS, WIDE_START

MAX_STEPS, N_UPDATES = 15, 3  # of Newton's method, and of the variances between two of its steps
SMALL_GAIN = 10  # in log-likelihood: after such a step, the second derivatives are much the same


class Prior:
    """A weight's variance is that of its group times the relevance of its input.

    `groups` and `relevance_index` say which group and which relevance each weight has.
    `group_variances` is the total variance of each group before any data are seen, and counts for
    as much as one well-determined weight.
    `n_determined` is how many weights the data determine: the fit's degrees of freedom.
    """

    def __init__(
        self,
        groups: Tensor,
        relevance_index: Tensor,
        group_variances: Tensor,
        start: float = WIDE_START,
    ) -> None:
        self.groups, self.relevance_index = groups, relevance_index
        sizes = groups.bincount(minlength=len(group_variances)).clamp(min=1)
        self.initial = group_variances.double() / sizes  # for one weight of each group
        self.of_group = self.initial * (start / group_variances).clamp(min=1)
        self.relevance = torch.ones(int(relevance_index.max()) + 1).double()
        self.n_determined = 0.0

    def variances(self) -> Tensor:
        return self.of_group[self.groups] * self.relevance[self.relevance_index]

    def precisions(self, n_weights: int) -> Tensor:
        """Those of the prior's own weights, and then of the baseline's."""
        baseline = torch.full([n_weights - len(self.groups)], 1 / BASELINE_VARIANCE).double()
        return torch.cat([1 / self.variances(), baseline])

    def update(self, weights: Tensor, posterior_variances: Tensor) -> None:
        """A variance is the sum of squared weights over the number that the data determine."""
        determined = 1 - posterior_variances / self.variances()
        self.n_determined = float(determined.sum())

        def by_group(values: Tensor) -> Tensor:
            return torch.zeros_like(self.of_group).index_add(0, self.groups, values)

        def by_relevance(values: Tensor) -> Tensor:
            return torch.zeros_like(self.relevance).index_add(0, self.relevance_index, values)

        squares = by_group(weights**2 / self.relevance[self.relevance_index])
        self.of_group = (self.initial + squares) / (1 + by_group(determined))
        squares = by_relevance(weights**2 / self.of_group[self.groups])
        self.relevance = (TAILS + squares) / (TAILS + by_relevance(determined))


class Posterior(NamedTuple):
    """Laplace's approximation: a normal distribution about the most probable weights."""

    weights: Tensor
    cholesky_factor: Tensor  # of its precision

    def errors(self) -> Tensor:
        """Draws of how far the true weights may lie from these, shape (draws, weights)."""
        noise = standard_draws(len(self.weights), unlike=self.weights)
        return torch.linalg.solve_triangular(self.cholesky_factor, noise, upper=False, left=False)


def standard_draws(size: int, unlike: Tensor) -> Tensor:
    """Normal noise, shape (draws, size). Its seed comes from some fitted numbers, so that the same
    fit always has the same draws, and those of two fits are independent."""
    generator = torch.Generator().manual_seed(zlib.crc32(unlike.numpy().tobytes()))
    return torch.randn(N_DRAWS, size, generator=generator).double()


def maximise(
    likelihood: Callable[[Tensor, bool], tuple[Tensor, Tensor, Tensor]],
    prior: Prior,
    start: Tensor,
    n_updates: int = N_UPDATES,
) -> Posterior:
    """Fit the weights and their prior. Any weights beyond the prior's are the baseline's.

    `likelihood` returns the log-likelihood, its gradient and, if asked, its negative second
    derivatives. These take the longest, so they are kept while the steps are small.
    """
    n = len(prior.groups)
    weights, (value, gradient, curvature) = start, likelihood(start, True)
    for _ in range(MAX_STEPS):
        for _ in range(n_updates):  # these are cheap, since they do not read the rows
            precision = prior.precisions(len(start))
            cholesky_factor = torch.linalg.cholesky(curvature + precision.diag())
            covariance = torch.cholesky_inverse(cholesky_factor)
            slope = gradient - precision * weights
            step = covariance @ slope
            prior.update((weights + step)[:n], covariance.diag()[:n])
        gain = slope @ step / 2  # what is left to gain, in units of log-likelihood
        if gain < 1:
            return Posterior(weights + step, cholesky_factor)
        before, with_hessian = value - precision @ weights**2 / 2, bool(gain > SMALL_GAIN)
        for _ in range(10):  # halve a step that overshoots
            value, gradient, latest = likelihood(weights + step, with_hessian)
            if value - precision @ (weights + step) ** 2 / 2 > before:
                break
            step, with_hessian = step / 2, True
        else:
            break
        weights, curvature = weights + step, latest if with_hessian else curvature
    return Posterior(weights, cholesky_factor)
