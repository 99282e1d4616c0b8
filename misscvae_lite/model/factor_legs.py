"""The default's `head_inputs` along a leg, from only the columns that change on it."""

from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from .factor import StagedFactors
from .legs import Leg, MovingInputs, places_of

if TYPE_CHECKING:
    from .default import MissCVAE


def head_inputs_along(model: "MissCVAE", leg: Leg) -> MovingInputs:
    """z_x moves at every step, and each missing value drifts with it, along its loadings."""
    leg = replace(leg, first=model._ready(leg.first), last=model._ready(leg.last))
    first, last = model.head_inputs(leg.first), model.head_inputs(leg.last)
    z_x, vae = _z_x_along(model.factors_, leg), model.factors_.value_vae
    n_factors, n_values = model.n_factors_, len(leg.value_turns) * model.values_to_head

    # When each input changes, in the order of `head_inputs`.
    turns = [torch.zeros(n_factors, dtype=torch.long)]
    if model.values_to_head:
        turns += [leg.value_turns, leg.value_turns[model.columns_.steps[0]]]
    if model.mask_to_head:
        turns.append(leg.mask_turns)
    moves, sources = torch.cat(turns) < leg.n_steps, model._hazards().sources.cpu()
    moves[sources[sources < len(moves)]] = True  # a basis function cannot read one that drifts
    places, filled = places_of(moves), slice(n_factors, n_factors + n_values)
    values = leg.between(first, last, torch.cat(turns), places)

    entries = places_of(moves[filled])
    x, observed = leg.values(entries)
    expected = z_x @ vae.loadings[entries].T + vae.offset[entries]
    values[..., :n_factors] = z_x
    values[..., n_factors : n_factors + len(entries)] = torch.where(observed > 0, x, expected)

    directions = first.new_zeros(len(first), n_factors, len(moves))
    if model.values_to_head:
        directions[..., filled] = (leg.first.observed == 0)[:, None] * vae.loadings.T
    directions[..., places] = 0
    return MovingInputs(first, places, values, z_x - z_x[:, :1], directions)


def _z_x_along(factors: StagedFactors, leg: Leg) -> Tensor:
    """The posterior mean, (records, steps, factors), by Bayes' rule as in `FactorVAE.encode`.

    Its sums over the values are split in two: those that change on this leg, and the rest.
    """
    vae, first = factors.value_vae, leg.first
    entries, tests = (places_of(each < leg.n_steps) for each in (leg.value_turns, leg.mask_turns))
    w, noise, prompts = vae.loadings, vae.log_noise().exp(), factors.prompts.weight[:, tests]
    squares = w[:, :, None] * w[:, None, :]

    mask_change = leg.mask(tests) - first.m[:, None, tests]
    z_m = factors.mask_encoder(2 * first.m - 1)[:, None]
    z_m = z_m + 2 * mask_change @ factors.mask_encoder.weight[:, tests].T
    prior_mean, prior_log_variance = vae.prior(z_m).chunk(2, dim=2)
    prior_precision = (-prior_log_variance).exp()
    usual = vae.offset + factors.prompts(first.m)  # each value where z_x is 0, at the first step

    weight = first.observed / noise
    weight[:, entries] = 0
    precision = prior_precision.diag_embed() + torch.tensordot(weight, squares, dims=1)[:, None]
    pull = prior_precision * prior_mean + ((weight * (first.x - usual)) @ w)[:, None]
    pull -= mask_change @ ((weight[:, None] * w.T) @ prompts).mT

    x, observed = leg.values(entries)
    weight = observed / noise[entries]
    precision += torch.tensordot(weight, squares[entries], dims=1)
    pull += (weight * (x - usual[:, None, entries] - mask_change @ prompts[entries].T)) @ w[entries]
    return torch.linalg.solve(precision, pull[..., None])[..., 0]
