"""How much a weighted Poisson regression really knows, by the sandwich estimator.

The curvature of a weighted likelihood counts a heavy row as many people, though it is one. The
scatter of the rows' own scores shows the true error, as `robust = TRUE` does in R's `coxph`.
"""

import torch
from torch import Tensor

from .evidence import Posterior, Prior
from .poisson import Poisson
from .weighting import design_effect

MAX_LEVERAGE = 0.9


def fitted_design_effect(likelihood: Poisson, weights: Tensor, row_weight: Tensor) -> float:
    """The design effect by the martingale residuals of a fit, whose rows had `row_weight`."""
    residuals = [(seen - expected).sum(1) for _, expected, seen in likelihood.each_row(weights)]
    return design_effect(row_weight, torch.cat(residuals) / row_weight)


def robust(fitted: Posterior, likelihood: Poisson, prior: Prior, row_weight: Tensor) -> Posterior:
    """The same weights, with the covariance A^-1 (J + P) A^-1 in place of Laplace's A^-1.

    A is the curvature plus the prior's precision P, and J is the variance of the score. J has two
    parts. The least weight, which every row has, adds what the model says, so that a rare flag with
    no events keeps a wide interval. The rest of each row's weight adds its own squared score.
    """
    curvature = likelihood(fitted.weights)[2]
    penalty = prior.precisions(len(fitted.weights)).diag()
    precision, least = curvature + penalty, row_weight.min()
    inverse = torch.cholesky_inverse(torch.linalg.cholesky(precision)).float()
    variance, start = least * curvature + penalty, 0
    for blocks, expected, seen in likelihood.each_row(fitted.weights):
        own, start = row_weight[start : start + len(seen)], start + len(seen)
        # A fit leans towards a heavy row, whose residual is then too small by its leverage (HC2).
        pull = likelihood.by_weight(blocks, expected)
        leverage = ((pull @ inverse) * pull).sum(1) / expected.sum(1).clamp(min=1e-12)
        scale = (1 - least / own) / (1 - leverage.clamp(max=MAX_LEVERAGE))
        scores = (likelihood.by_weight(blocks, seen - expected) * scale.sqrt()[:, None]).double()
        variance += scores.T @ scores
    # A (J + P)^-1 A is the square of this root, whose QR decomposition gives its Cholesky factor.
    root = torch.linalg.solve_triangular(torch.linalg.cholesky(variance), precision, upper=False)
    return Posterior(fitted.weights, torch.linalg.qr(root, mode="r").R.T)
