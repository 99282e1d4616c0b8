"""The model of Hong et al., whole, in the order of their "Proposed Framework".

A patient has values x, a mask m that says which are observed, and an outcome (t, event).

1. The mask VAE embeds m as z_m, so that patients with like patterns lie close together.
2. The conditional VAE embeds the observed values as z_x, given z_m.
3. A survival head reads the two embeddings. The paper's is DeSurv, in network_heads.py.
4. All three are trained together, on the evidence lower bound (ELBO).

Nothing is imputed: a missing value enters the encoder as zero, and is left out of the likelihood.
We had the paper's prose and not its equations or settings, so this is our reading.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from .heads import Head
from .latent import EndToEndModel
from .records import Records
from .training import SurvivalNetwork

MASK_HIDDEN, VALUE_HIDDEN = (32,), (64,)  # the hidden layers of each encoder and decoder
MIN_VARIANCE = 0.05  # of a decoded value; without it a repeated column has unbounded likelihood


class Normal(NamedTuple):
    """Independent normal distributions, one for each entry."""

    mean: Tensor
    log_variance: Tensor

    def sample(self, generator: torch.Generator) -> Tensor:
        noise = torch.randn(self.mean.shape, generator=generator).to(self.mean)
        return self.mean + (self.log_variance / 2).exp() * noise

    def log_density(self, x: Tensor) -> Tensor:
        squared_error = (x - self.mean).square() / self.log_variance.exp()
        return -0.5 * (math.log(2 * math.pi) + self.log_variance + squared_error)

    def kl(self) -> Tensor:
        """The divergence from N(0, I), shape (rows,)."""
        return 0.5 * (self.mean.square() + self.log_variance.exp() - 1 - self.log_variance).sum(1)


def mlp(n_inputs: int, hidden: Sequence[int], n_outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for width in hidden:
        layers += [nn.Linear(n_inputs, width), nn.ReLU()]
        n_inputs = width
    return nn.Sequential(*layers, nn.Linear(n_inputs, n_outputs))


class MaskVAE(nn.Module):
    """z_m ~ N(0, I) and m ~ Bernoulli(decoder(z_m)), with the encoder q(z_m | m)."""

    def __init__(self, n_masks: int, mask_dim: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.encoder = mlp(n_masks, hidden, 2 * mask_dim)
        self.decoder = mlp(mask_dim, hidden, n_masks)

    def encode(self, m: Tensor) -> Normal:
        """q(z_m | m)."""
        return Normal(*self.encoder(2 * m - 1).chunk(2, dim=1))

    def log_likelihood(self, m: Tensor, z_m: Tensor) -> Tensor:
        """log p(m | z_m), shape (rows,)."""
        logits = self.decoder(z_m)
        return -functional.binary_cross_entropy_with_logits(logits, m, reduction="none").sum(1)


class ValueVAE(nn.Module):
    """z_x ~ N(0, I) and x ~ N(decoder(z_x, z_m)), with the encoder q(z_x | x, z_m).

    The entries in each span of `discrete` are a flag or the levels of a category, and get a
    Bernoulli or a categorical likelihood.
    """

    def __init__(
        self,
        n_values: int,
        mask_dim: int,
        value_dim: int,
        hidden: Sequence[int],
        discrete: Sequence[slice] = (),
    ) -> None:
        super().__init__()
        self.encoder = mlp(n_values + mask_dim, hidden, 2 * value_dim)
        self.decoder = mlp(value_dim + mask_dim, hidden, 2 * n_values)
        self.discrete = discrete

    def encode(self, x: Tensor, z_m: Tensor) -> Normal:
        """q(z_x | x, z_m), where x is zero if missing."""
        return Normal(*self.encoder(torch.cat([x, z_m], dim=1)).chunk(2, dim=1))

    def decode(self, z_x: Tensor, z_m: Tensor) -> Normal:
        """p(x | z_x, z_m). In a discrete span, the means serve as logits."""
        mean, spread = self.decoder(torch.cat([z_x, z_m], dim=1)).chunk(2, dim=1)
        return Normal(mean, (MIN_VARIANCE + functional.softplus(spread)).log())

    def log_likelihood(self, x: Tensor, observed: Tensor, z_x: Tensor, z_m: Tensor) -> Tensor:
        """The sum of log p(x_j | z_x, z_m) over observed entries, shape (rows,)."""
        p_x = self.decode(z_x, z_m)
        log_p = p_x.log_density(x)
        for span in self.discrete:
            logits, is_on = p_x.mean[:, span], x[:, span] > 0  # centred, so a 1 is positive
            if logits.shape[1] == 1:
                log_p[:, span] = functional.logsigmoid(torch.where(is_on, logits, -logits))
            else:
                log_p[:, span] = is_on * logits.log_softmax(1)
        return (observed * log_p).sum(1)


class ElboTerms(NamedTuple):
    """One draw of each term of the ELBO, for each row."""

    survival: Tensor
    values: Tensor
    mask: Tensor
    kl_mask: Tensor
    kl_values: Tensor

    def total(self, survival_weight: float = 1.0, kl_weight: float = 1.0) -> Tensor:
        """The weighted ELBO. At unit weights its mean is a lower bound on the log-likelihood."""
        kl = self.kl_mask + self.kl_values
        return survival_weight * self.survival + self.values + self.mask - kl_weight * kl


class PaperNetwork(SurvivalNetwork):
    """A VAE for the mask, a conditional VAE for the values, and a head on their embeddings."""

    def __init__(
        self,
        mask_vae: MaskVAE,
        value_vae: ValueVAE,
        head: Head,
        mask_to_head: bool = True,
        survival_weight: float = 1.0,
        kl_weight: float = 1.0,
    ) -> None:
        super().__init__(head)
        self.mask_vae, self.value_vae = mask_vae, value_vae
        self.mask_to_head = mask_to_head
        self.survival_weight, self.kl_weight = survival_weight, kl_weight

    def elbo_terms(self, batch: Records, generator: torch.Generator) -> ElboTerms:
        x = torch.where(batch.observed > 0, batch.x, 0)
        q_m = self.mask_vae.encode(batch.m)
        z_m = q_m.sample(generator)
        q_x = self.value_vae.encode(x, z_m)
        z_x = q_x.sample(generator)
        return ElboTerms(
            survival=self.head.log_likelihood(self.join(z_m, z_x), batch.t, batch.event),
            values=self.value_vae.log_likelihood(x, batch.observed, z_x, z_m),
            mask=self.mask_vae.log_likelihood(batch.m, z_m),
            kl_mask=q_m.kl(),
            kl_values=q_x.kl(),
        )

    def loss(self, batch: Records, generator: torch.Generator) -> Tensor:
        return -self.elbo_terms(batch, generator).total(self.survival_weight, self.kl_weight)

    def embed(self, batch: Records) -> tuple[Tensor, Tensor]:
        """The posterior means of z_m and z_x."""
        z_m = self.mask_vae.encode(batch.m).mean
        return z_m, self.value_vae.encode(batch.x, z_m).mean

    def join(self, z_m: Tensor, z_x: Tensor) -> Tensor:
        return torch.cat([z_m, z_x], dim=1) if self.mask_to_head else z_x

    def features(self, batch: Records) -> Tensor:
        return self.join(*self.embed(batch))


class PaperMissCVAE(EndToEndModel):
    """The model of Hong et al. It fits and predicts as `MissCVAE` does.

    Args:
        mask_dim: The size of z_m.
        value_dim: The size of z_x.
        mask_to_head: Whether the head sees z_m as well as z_x. False is the paper's second variant.
        survival_weight: The weight of the ELBO's survival term. At 1, one outcome would count for
            little beside a whole record. We chose it, and the next, on an unreported seed.
        kl_weight: The weight of the ELBO's two KL terms.
        head: "desurv", "piecewise", or a subclass of `Head`.
        recipe: How it trains: "plain" is Adam alone, and "improved" averages the weights.
        n_networks: How many networks to average. None is five below 20,000 rows, else two.
        unskew: Whether to transform skewed predictors towards a normal distribution.
        random_state: The seed. None draws a new one for each fit.
        device: Where PyTorch trains and predicts, such as "cpu" or "cuda".
        verbose: Whether to show progress.
    """

    networks_: list[PaperNetwork]  # type: ignore[assignment]
    kind = "misscvae_paper"

    def __init__(
        self,
        *,
        mask_dim: int = 4,
        value_dim: int = 16,
        mask_to_head: bool = True,
        survival_weight: float = 200.0,
        kl_weight: float = 0.01,
        head: str | type[Head] = "desurv",
        recipe: str = "plain",
        n_networks: int | None = 1,
        unskew: bool = False,
        random_state: int | np.random.RandomState | None = 0,
        device: str = "cpu",
        verbose: bool = True,
    ) -> None:
        self.mask_dim, self.value_dim, self.mask_to_head = mask_dim, value_dim, mask_to_head
        self.survival_weight, self.kl_weight = survival_weight, kl_weight
        self.head, self.recipe, self.n_networks = head, recipe, n_networks
        self.unskew = unskew
        self.random_state, self.device, self.verbose = random_state, device, verbose

    def _build(self) -> PaperNetwork:
        """`fit` trains this by gradient steps on its `loss`, until held-out rows stop gaining."""
        columns = self.columns_
        n_inputs = self.value_dim + self.mask_dim * self.mask_to_head
        head = self._head_class()(n_inputs, self.n_causes_)
        mask_vae = MaskVAE(columns.n_masks, self.mask_dim, MASK_HIDDEN)
        value_vae = ValueVAE(
            columns.n_values, self.mask_dim, self.value_dim, VALUE_HIDDEN, columns.discrete_spans
        )
        return PaperNetwork(
            mask_vae, value_vae, head, self.mask_to_head, self.survival_weight, self.kl_weight
        )

    def _embed(self, batch: Records) -> tuple[Tensor, Tensor]:
        return self.networks_[0].embed(batch)
