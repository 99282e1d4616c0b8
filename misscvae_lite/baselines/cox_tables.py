"""A fitted Cox model in the form that it shares with the default: a table of terms and effects."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from misscvae_lite.baselines.quasi_newton import Array
from misscvae_lite.baselines.ridge_cox import CoxModel
from misscvae_lite.metrics.splines import mixtures
from misscvae_lite.model.evidence import standard_draws
from misscvae_lite.model.hazards import Hazards
from misscvae_lite.model.knots import N_INTERVALS, interval, time_spent
from misscvae_lite.model.records import Records, chunks

#: Spline Cox's knots, for a standardised number, are a normal distribution's 5th, 35th, 65th and
#: 95th centiles. So they follow from a mean and an SD, and are not any patient's values.
KNOTS = ndtri([0.05, 0.35, 0.65, 0.95])
CURVES = mixtures(KNOTS, sample=ndtri((np.arange(1000) + 0.5) / 1000))


def draw_errors(model: CoxModel, covariance: Tensor, x: Any, records: Records) -> Tensor:
    """Draw errors in the coefficients and the log baseline: (draws, causes, terms + intervals).

    The baseline is fitted after the coefficients. So it makes up for their error at the mean of
    those at risk, and has a Poisson error of its own.
    """
    errors = []
    for beta, baseline, spread in zip(model.beta, model.baseline, covariance, strict=True):
        events, sums = (
            torch.zeros(N_INTERVALS).double(),
            torch.zeros(len(beta), N_INTERVALS).double(),
        )
        for rows in chunks(len(x), 2048):
            part = torch.from_numpy(x[rows])
            at_risk = time_spent(records.t[rows].double(), model.knots)
            expected = (part @ beta).exp()[:, None] * baseline * at_risk
            events, sums = events + expected.sum(0), sums + part.T @ expected
        noise = standard_draws(len(beta) + N_INTERVALS, unlike=beta)
        of_beta = _with_covariance(noise[:, : len(beta)], spread)
        own = noise[:, len(beta) :] / (events + 0.5).sqrt()
        errors.append(torch.cat([of_beta, own - of_beta @ (sums / (events + 1e-9))], dim=1))
    return torch.stack(errors, dim=1)


def draw_robust_errors(
    model: CoxModel,
    covariance: Tensor,
    x: Any,
    records: Records,
    weight: Array,
    influences: list[Iterator[tuple[slice, Array]]],
) -> Tensor:
    """The same under sampling weights, given each row's influence on each cause's coefficients.

    The baseline's own error is then no longer Poisson's. One heavy row is at risk in many intervals
    and moves the coefficients too, so the sandwich estimator gives all of these errors together.
    """
    errors, t, w = [], records.t.double(), torch.from_numpy(weight)
    for index, (beta, baseline) in enumerate(zip(model.beta, model.baseline, strict=True)):
        died = records.event == index + 1
        events, squares = t.new_zeros(N_INTERVALS), t.new_zeros(N_INTERVALS, N_INTERVALS)
        sums, products = t.new_zeros(2, len(beta), N_INTERVALS)
        for rows, dfbeta in influences[index]:
            part, at_risk = torch.from_numpy(x[rows]), time_spent(t[rows], model.knots)
            expected = (w[rows] * (part @ beta).exp())[:, None] * baseline * at_risk
            when = interval(t[rows], model.knots)[:, None]
            residuals = (-expected).scatter_add(1, when, (w[rows] * died[rows])[:, None])
            events += expected.sum(0)
            sums += part.T @ expected
            squares += residuals.T @ residuals
            products += torch.from_numpy(dfbeta).T @ residuals
        one_event = (w[died] if died.any() else w).mean()
        nudged = events + one_event / 2  # so that an interval without events has an error too
        squares += torch.eye(N_INTERVALS) * one_event**2 / 2
        shared = products / nudged
        joint = torch.cat(
            [
                torch.cat([covariance[index], shared], dim=1),
                torch.cat([shared.T, squares / nudged.outer(nudged)], dim=1),
            ]
        )
        noise = _with_covariance(standard_draws(len(joint), unlike=beta), joint)
        of_beta, own = noise.split([len(beta), N_INTERVALS], dim=1)
        errors.append(torch.cat([of_beta, own - of_beta @ (sums / (events + 1e-9))], dim=1))
    return torch.stack(errors, dim=1)


def _with_covariance(noise: Tensor, covariance: Tensor) -> Tensor:
    variances, axes = torch.linalg.eigh(covariance)
    return noise * variances.clamp(min=0).sqrt() @ axes.T


def as_hazards(model: CoxModel, curved: list[int], errors: Tensor | None = None) -> Hazards:
    """Each spline's two terms are mixtures of a constant, the number, and a cube past each knot."""
    table = torch.cat([model.beta, model.baseline.log()], dim=1)[None]
    table = table if errors is None else torch.cat([table, errors])
    n_inputs = model.beta.shape[1] - 2 * len(curved)
    linear, splines, baseline = table.split([n_inputs, 2 * len(curved), N_INTERVALS], dim=2)
    powers = splines.unflatten(2, (len(curved), 2)) @ torch.tensor(CURVES).T
    places = torch.tensor(curved, dtype=torch.long)
    effects = torch.cat(
        [linear.index_add(2, places, powers[..., 1]), powers[..., 2:].flatten(2)], 2
    )
    baseline = baseline + powers[..., 0].sum(2, keepdim=True)
    knots = torch.tensor(KNOTS).repeat(len(curved))
    return Hazards(
        knots=model.knots.clone(),
        centre=table.new_zeros(n_inputs),
        sums=table.new_zeros(n_inputs, 0),
        sources=places.repeat_interleave(len(KNOTS)),
        limits=torch.stack([knots, torch.zeros_like(knots), torch.full_like(knots, math.inf)]),
        power=torch.tensor(3),
        pairs=torch.zeros(2, 0, dtype=torch.long),
        shapes=table.new_ones(1, N_INTERVALS),
        effects=effects[0, :, None].clone(),
        baseline=baseline[0].clone(),
        ceiling=table.new_full([len(model.beta)], math.inf),
        effect_errors=effects[1:, :, None].clone(),
        baseline_errors=baseline[1:].clone(),
    )
