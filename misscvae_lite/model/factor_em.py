"""Step 2 of the default: fit the factor model to the predictors, by expectation-maximisation."""

import torch
from torch import Tensor
from torch.nn import functional

from . import constants
from .factor import StagedFactors
from .records import Records, Source, random_rows
from .training import initialise
from .weighting import as_kept, count, design_effect, mean, total, weighted


def fit_factor_model(records: Source, mask_dim: int, max_factors: int) -> StagedFactors:
    """Each sweep infers z_x for every row, then regresses the values on it, and it on the mask.

    No outcome is seen here, so a new site can repeat this step without any.
    """
    every = sample(records).to("cpu")
    n_masks, n_values = every.m.shape[1], every.n_values
    n_factors = count_factors(every, at_most=max_factors)
    model = initialise(lambda: StagedFactors(n_masks, n_values, mask_dim, n_factors), seed=0)
    _start_from_components(model, every)
    some = every.take(slice(max(constants.FIRST_ROWS, every.n_rows // 4)))
    _sweep(model, some, constants.N_FIRST_SWEEPS)
    _sweep(model, every, constants.N_LAST_SWEEPS)
    model.usual_mask = as_kept(model.usual_mask, every.weight)
    return model


def count_factors(records: Records, at_most: int) -> int:
    """How many principal components are larger than independent columns would give by chance."""
    people = count(records.n_rows, records.weight)
    largest_by_chance = (1 + (records.n_values / people) ** 0.5) ** 2  # Marchenko and Pastur's edge
    standing_out = _components(records)[0] > constants.ABOVE_CHANCE * largest_by_chance
    return max(1, min(at_most, int(standing_out.sum())))


def _sweep(model: StagedFactors, rows: Records, n_sweeps: int) -> None:
    weight = rows.weight
    m = rows.m - mean(rows.m, weight)
    on_mask = ridge(m, constants.MASK_RIDGE + m.shape[1], weight)
    for _sweep_number in range(n_sweeps):
        z, covariance, _ = model.posterior(rows)  # the E step; the rest is the M step
        z, slopes = z - mean(z, weight), on_mask @ z
        transform, variance = _decorrelating_transform(z, covariance, m @ slopes, weight)
        _regress_values(model, model.unprompted(rows), z @ transform, covariance, transform)
        learn_prompts(model, rows, z @ transform, on_mask)
        model.set_prior(slopes @ transform, -model.usual_mask @ slopes @ transform, variance)


def _start_from_components(model: StagedFactors, rows: Records) -> None:
    """Take the loadings from the principal components, and let the mask say nothing as yet."""
    vae, n_factors = model.value_vae, model.value_vae.loadings.shape[1]
    variances, axes = _components(rows)
    shared = (variances[:n_factors] - constants.START_NOISE).clamp(min=0.05)
    vae.loadings.copy_(axes[:, :n_factors] * shared.sqrt())
    vae.set_noise((1 - vae.loadings.square().sum(1)).clamp(min=0.2))
    model.usual_mask = mean(rows.m, rows.weight)
    model.set_prior(torch.zeros(rows.m.shape[1], n_factors), 0, torch.ones(n_factors))
    model.prompts.weight.zero_()
    model.prompts.bias.zero_()


def _decorrelating_transform(
    z: Tensor, covariance: Tensor, from_mask: Tensor, weight: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Transform z_x so that its dimensions are uncorrelated, both overall and given the mask.

    The prior has one variance per dimension and no covariances, so it fits only afterwards.
    Return the transform's matrix, and each dimension's variance given the mask.
    """
    people = count(len(z), weight)
    overall = weighted(z, weight).T @ z / people + mean(covariance, weight)
    given_mask = overall - weighted(from_mask, weight).T @ (2 * z - from_mask) / people
    whiten = torch.linalg.cholesky(overall).inverse().T
    variance, rotation = torch.linalg.eigh(whiten.T @ (given_mask + given_mask.T) / 2 @ whiten)
    return whiten @ rotation, variance


def _regress_values(
    model: StagedFactors, rows: Records, z: Tensor, covariance: Tensor, transform: Tensor
) -> None:
    """Each column's loadings, offset and noise, from the rows where it is observed."""
    vae, z = model.value_vae, functional.pad(z, (0, 1), value=1.0)  # the 1 is for the offset
    observed = weighted(rows.observed, rows.weight)
    squares = torch.tensordot(observed.T, z[:, :, None] * z[:, None], dims=1)
    uncertainty = torch.tensordot(observed.T, covariance, dims=1)
    squares[:, :-1, :-1] += transform.T @ uncertainty @ transform
    products = weighted(rows.x, rows.weight).T @ z
    penalty = constants.LOADING_RIDGE * torch.eye(z.shape[1])
    weights = torch.linalg.solve(squares + penalty, products)
    vae.loadings.copy_(weights[:, :-1])
    vae.offset.copy_(weights[:, -1])
    unexplained = total(rows.x.square(), rows.weight) - (weights * products).sum(1)
    vae.set_noise((unexplained + 2) / (observed.sum(0) + 2))  # as if two more were all noise


def learn_prompts(model: StagedFactors, rows: Records, z: Tensor, on_mask: Tensor) -> None:
    """Regress what z_x leaves of each value on the mask, and keep only the clear effects."""
    observed = weighted(rows.observed, rows.weight)
    expected, counts = model.value_vae.decode(z), observed.sum(0) + 1e-6
    residual = rows.observed * (model.unprompted(rows).x - expected)
    residual -= rows.observed * total(residual, rows.weight) / counts
    slopes = model.prompts.weight + (on_mask @ residual).T
    # The effect's mean stays zero among those with the value, or it could hide a shift in level.
    usual = observed.T @ rows.m / counts[:, None]
    effect = rows.observed * (rows.m @ slopes.T - (usual * slopes).sum(1))

    # A value's prompt must explain more than chance would, and more than those of most values do.
    explained = total(effect.square(), rows.weight) / model.value_vae.log_noise().exp()
    by_chance = rows.m.shape[1]  # one unit for each slope
    share = constants.MIN_PROMPT + constants.PROMPT_STANDS_OUT * (explained / counts).median()
    threshold = by_chance + share * counts
    kept = (1 - (threshold / explained) ** constants.PROMPT_SHARPNESS).clamp(min=0)
    model.prompts.weight.copy_(kept[:, None] * slopes)
    model.prompts.bias.copy_(-(usual * model.prompts.weight).sum(1))


def sample(records: Source) -> Records:
    """As many of the rows as the factor model needs."""
    rows, weight = sampled_rows(records)
    return records.take(rows)._replace(weight=weight)


def sampled_rows(records: Source) -> tuple[Tensor, Tensor | None]:
    """Some rows in random order, and any weights, which sum to their effective number (Kish's).

    A heavier row is likelier to be drawn, and the lighter rows that are drawn stand for the rest.
    """
    size = min(constants.MAX_ROWS, constants.MAX_CELLS // records.n_values)
    if records.weight is None:
        return random_rows(records.n_rows, size), None
    rows = random_rows(records.n_rows, records.n_rows)
    weight = records.weight[rows]
    if len(rows) > size:  # priority sampling: the highest ratios of a weight to a uniform number
        priority = weight / (1 - torch.rand(len(rows), generator=torch.Generator().manual_seed(1)))
        bar = priority.kthvalue(len(rows) - size).values
        rows, weight = rows[priority > bar], weight[priority > bar].clamp(min=bar)
    return rows, weight / design_effect(weight, torch.ones_like(weight))


def ridge(inputs: Tensor, penalty: float, weight: Tensor | None) -> Tensor:
    """The matrix that turns any targets into their ridge coefficients on these inputs."""
    weighed = weighted(inputs, weight).T
    squares = weighed @ inputs
    return squares.add(penalty * torch.eye(len(squares))).inverse() @ weighed


def _components(rows: Records) -> tuple[Tensor, Tensor]:
    """The variances and axes of the principal components, largest first."""
    x = rows.x / mean(rows.x.square(), rows.weight).sqrt().clamp(min=1e-3)
    squares = weighted(x, rows.weight).T @ x / count(rows.n_rows, rows.weight)
    variances, axes = torch.linalg.eigh(squares.double())
    return variances.flip(0).float(), axes.flip(1).float()
