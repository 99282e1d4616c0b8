"""A fitted Cox model in the form that it shares with the default: a table of terms and effects."""

import math
from typing import Any

import numpy as np
import torch
from scipy.special import ndtri
from torch import Tensor

from misscvae_lite.baselines.ridge_cox import CoxModel
from misscvae_lite.metrics.splines import mixtures
from misscvae_lite.model.evidence import standard_draws
from misscvae_lite.model.hazards import Hazards
from misscvae_lite.model.knots import N_INTERVALS, time_spent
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
        variances, axes = torch.linalg.eigh(spread)
        of_beta = noise[:, : len(beta)] * variances.clamp(min=0).sqrt() @ axes.T
        own = noise[:, len(beta) :] / (events + 0.5).sqrt()
        errors.append(torch.cat([of_beta, own - of_beta @ (sums / (events + 1e-9))], dim=1))
    return torch.stack(errors, dim=1)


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
