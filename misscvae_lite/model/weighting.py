"""Sampling weights inside a fit: their scale, and means that take them or go without.

A weighted likelihood is as sharp as the sum of its weights, which says nothing of how much was
seen. So a fit divides the weights by the design effect, and its penalties and stopping rules then
meet as much information as the sample has.
"""

import numpy as np
import torch
from torch import Tensor

from misscvae_lite.data.kinds import FEWEST
from misscvae_lite.data.weights import Weights


def design_effect(weight: Tensor, residual: Tensor) -> float:
    """The variance of a weighted score over its information, given each row's residual.

    It is the sandwich estimator's ratio for a predictor that is unrelated to the weights. Where
    the residuals are all alike it is Kish's, which would make far too little of a study that keeps
    every case: the heavy rows of such a study are those that tell the least.
    """
    information = weight.double() * residual.double().square()
    if not information.any():
        information = weight.double()
    return float(information @ weight.double() / information.sum())


def effective_weights(weights: Weights, t: Tensor, event: Tensor) -> Tensor:
    """The weights over their design effect, by the martingale residuals of Nelson and Aalen."""
    _, place = np.unique(t.numpy(), return_inverse=True)
    had_event = (event > 0).numpy()
    at_risk = np.bincount(place, weights)[::-1].cumsum()[::-1]
    expected = (np.bincount(place, weights * had_event) / at_risk).cumsum()[place]
    weight = torch.tensor(weights)
    return (weight / design_effect(weight, torch.tensor(had_event - expected))).float()


def weighted(values: Tensor, weight: Tensor | None) -> Tensor:
    """Multiply each row by its weight, if there are any."""
    return values if weight is None else values * weight.view(-1, *[1] * (values.dim() - 1))


def mean(values: Tensor, weight: Tensor | None) -> Tensor:
    """The mean over the rows."""
    return values.mean(0) if weight is None else total(values, weight) / weight.sum()


def total(values: Tensor, weight: Tensor | None) -> Tensor:
    """The sum over the rows."""
    return weighted(values, weight).sum(0)


def count(n_rows: int, weight: Tensor | None) -> float:
    """How many people the rows count as."""
    return n_rows if weight is None else float(weight.sum())


def as_kept(means: Tensor, weight: Tensor | None, reach: float = 1.0) -> Tensor:
    """Means that a model saves. Weighted ones are rounded, or they would give sums of weights.

    The step is as far as a few people could move a mean, if each differs from the rest by `reach`.
    """
    if weight is None:
        return means
    step = FEWEST * reach / len(weight)
    return (means / step).round() * step
