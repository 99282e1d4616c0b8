"""Step 2 of the default: a value VAE so simple that its encoder has a closed form."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import torch
from torch import Tensor, nn
from torch.nn import functional

from .constants import MIN_NOISE
from .records import Records


class Posterior(NamedTuple):
    """p(z_x | observed values, z_m), and the log-likelihood of those values given z_m."""

    mean: Tensor
    covariance: Tensor  # shape (rows, value_dim, value_dim)
    log_evidence: Callable[[], Tensor]  # worked out only if it is called, since few need it


class FactorVAE(nn.Module):
    """z_x ~ N(prior(z_m)) and x ~ N(W z_x + b, diagonal): factor analysis, steered by the mask.

    Bayes' rule gives the posterior for any observed subset, so there is no encoder to learn and an
    unseen pattern of missing values is nothing special. With that posterior the ELBO is exact.
    """

    def __init__(self, n_values: int, mask_dim: int, value_dim: int) -> None:
        super().__init__()
        self.prior = nn.Linear(mask_dim, 2 * value_dim)
        self.loadings = nn.Parameter(0.1 * torch.randn(n_values, value_dim))
        self.offset = nn.Parameter(torch.zeros(n_values))
        self.spread = nn.Parameter(torch.zeros(n_values))

    def decode(self, z_x: Tensor) -> Tensor:
        """The mean of p(x | z_x)."""
        return functional.linear(z_x, self.loadings, self.offset)

    def log_noise(self) -> Tensor:
        """The log of its variance, which is the same for everyone."""
        return (MIN_NOISE + functional.softplus(self.spread)).log()

    def fill(self, x: Tensor, observed: Tensor, z_x: Tensor) -> Tensor:
        """The observed values, and the expectation of each missing one."""
        return torch.where(observed > 0, x, self.decode(z_x))

    def set_noise(self, variance: Tensor) -> None:
        self.spread.copy_((variance - MIN_NOISE).clamp(1e-3, 20).expm1().log())

    def encode(self, x: Tensor, observed: Tensor, z_m: Tensor) -> Posterior:
        """Bayes' rule: each observed value adds to the prior's precision, and pulls on its mean."""
        prior_mean, prior_log_variance = self.prior(z_m).chunk(2, dim=1)
        residual, log_noise, w = x - self.decode(prior_mean), self.log_noise(), self.loadings
        weight = observed / log_noise.exp()  # each value's precision; zero if missing
        from_values = torch.tensordot(weight, w[:, :, None] * w[:, None, :], dims=1)
        precision = (-prior_log_variance).exp().diag_embed() + from_values
        gradient = (weight * residual) @ w
        covariance = _inverses(precision)
        shift = (covariance * gradient[:, None]).sum(2)

        def log_evidence() -> Tensor:
            """The values' density with z_x at its prior mean, and what letting it move changes."""
            at_mean = observed @ (math.log(2 * math.pi) + log_noise) + (weight * residual**2).sum(1)
            log_determinant = precision.slogdet().logabsdet
            return -0.5 * at_mean + 0.5 * (
                (gradient * shift).sum(1) - log_determinant - prior_log_variance.sum(1)
            )

        return Posterior(prior_mean + shift, covariance, log_evidence)


def _inverses(matrices: Tensor) -> Tensor:
    """Invert each different matrix once. Rows with the same tests have the same precision."""
    if matrices.requires_grad:  # each row then needs a gradient of its own
        return matrices.inverse()
    entries = matrices.flatten(1).cpu().numpy()
    # No two different matrices have the same weighted sum, in double precision.
    sums = np.einsum("re,e->r", entries, np.sin(1 + np.arange(entries.shape[1])), dtype=float)
    kinds, distinct = pd.factorize(sums, use_na_sentinel=False)
    one_of_each = np.empty(len(distinct), dtype=np.intp)
    one_of_each[kinds] = np.arange(len(kinds))
    by_columns = matrices[one_of_each].inverse().mT  # which is how they lie in memory
    return by_columns.index_select(0, torch.from_numpy(kinds).to(matrices.device)).mT


class FactorModel(nn.Module):
    """A linear embedding of the mask, which steers the prior of the closed-form value VAE.

    The mask is given, not generated, so z_m needs no decoder.
    """

    def __init__(self, n_masks: int, n_values: int, mask_dim: int, value_dim: int) -> None:
        super().__init__()
        self.mask_encoder = nn.Linear(n_masks, mask_dim)
        self.value_vae = FactorVAE(n_values, mask_dim, value_dim)

    def encode(self, batch: Records) -> tuple[Tensor, Posterior]:
        """z_m, and the posterior of z_x."""
        z_m = self.mask_encoder(2 * batch.m - 1)
        return z_m, self.value_vae.encode(batch.x, batch.observed, z_m)

    def posterior(self, batch: Records) -> Posterior:
        return self.encode(batch)[1]

    def embed(self, batch: Records) -> tuple[Tensor, Tensor]:
        """z_m, and the posterior mean of z_x."""
        z_m, posterior = self.encode(batch)
        return z_m, posterior.mean


class StagedFactors(FactorModel):
    """The default's factor model, which is fitted first, and from the predictors alone.

    No outcome shapes z_x. What a missing value says about the patient therefore lies in the prior
    p(z_x | mask), which a new site can learn again without outcomes.
    """

    usual_mask: Tensor  # the share of people who have each test
    mask_weight: Tensor  # how much of each test's direct effect remains: 1 until a model adapts

    def __init__(self, n_masks: int, n_values: int, mask_dim: int, value_dim: int) -> None:
        super().__init__(n_masks, n_values, mask_dim, value_dim)
        self.register_buffer("usual_mask", torch.zeros(n_masks))
        self.register_buffer("mask_weight", torch.ones(n_masks))
        self.prompts = nn.Linear(n_masks, n_values)
        self.requires_grad_(False)

    def encode(self, batch: Records) -> tuple[Tensor, Posterior]:
        return super().encode(self.unprompted(batch))

    def unprompted(self, batch: Records) -> Records:
        """The values, less the part of each that merely foretells which other tests were done.

        A high HbA1c often prompts a lipid test. That test then tells us nothing new, yet without
        this step the model would count both as signs of illness.
        """
        return batch._replace(x=batch.x - batch.observed * self.prompts(batch.m))

    def slopes(self) -> Tensor:
        """How each test's being done moves the prior mean of z_x, shape (tests, dimensions)."""
        return 2 * self.mask_encoder.weight.T @ self.value_vae.prior.weight.chunk(2)[0].T

    def set_prior(self, slopes: Tensor, intercept: Tensor | float, variance: Tensor) -> None:
        """Make z_x | m normal about m @ slopes + intercept, as nearly as z_m's size allows."""
        encoder, prior = self.mask_encoder, self.value_vae.prior
        axes = torch.linalg.svd(slopes, full_matrices=False).Vh[: encoder.out_features]
        axes = functional.pad(axes, (0, 0, 0, encoder.out_features - len(axes)))
        encoder.weight.copy_(axes @ slopes.T / 2)  # it reads 2 m - 1
        encoder.bias.copy_(-encoder.weight @ (2 * self.usual_mask - 1))
        prior.weight.copy_(torch.cat([axes.T, 0 * axes.T]))  # the mask moves no variance
        mean = intercept + self.usual_mask @ slopes
        prior.bias.copy_(torch.cat([mean, variance.clamp(min=0.01).log()]))
