"""The two autoencoders: one for the mask, and one for the values given the mask's embedding."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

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
