"""The default's factor model, trained together with a head on one loss, as the paper's model is."""

import numpy as np
import torch
from torch import Tensor

from .factor import FactorModel
from .heads import Head
from .latent import EndToEndModel
from .records import Records
from .training import SurvivalNetwork


class JointNetwork(SurvivalNetwork):
    """The posterior is exact, so the ELBO is the survival term plus the values' log-likelihood."""

    def __init__(
        self,
        head: Head,
        factors: FactorModel,
        mask_to_head: bool,
        values_to_head: bool,
        survival_weight: float,
    ) -> None:
        super().__init__(head)
        self.factors, self.survival_weight = factors, survival_weight
        self.mask_to_head, self.values_to_head = mask_to_head, values_to_head

    def loss(self, batch: Records, generator: torch.Generator) -> Tensor:
        z_m, posterior = self.factors.encode(batch)
        of_values = posterior.log_evidence()
        z = self.join(batch, z_m, posterior.mean)
        survival = self.head.log_likelihood(z, batch.t, batch.event)
        return -(self.survival_weight * survival + of_values)

    def join(self, batch: Records, z_m: Tensor, z_x: Tensor) -> Tensor:
        """The embeddings, and the values with the missing ones filled."""
        parts = [z_m, z_x] if self.mask_to_head else [z_x]
        if self.values_to_head:
            parts.append(self.factors.value_vae.fill(batch.x, batch.observed, z_x))
        return torch.cat(parts, dim=1)

    def features(self, batch: Records) -> Tensor:
        return self.join(batch, *self.factors.embed(batch))


class JointMissCVAE(EndToEndModel):
    """The exact encoder of `MissCVAE`, but trained with the head, so that outcomes shape z_x.

    It is slower than `MissCVAE`, and cannot adapt to a new site. It takes the same arguments, but
    uses all `value_dim` dimensions, cannot have the head "blend", and adds one:

    Args:
        survival_weight: The weight of the survival term, against 1 for the values' likelihood.
    """

    networks_: list[JointNetwork]  # type: ignore[assignment]
    kind = "misscvae_joint"
    _averages = True

    def __init__(
        self,
        *,
        survival_weight: float = 1.0,
        head: str | type[Head] = "piecewise",
        recipe: str = "improved",
        n_networks: int | None = None,
        mask_dim: int = 4,
        value_dim: int = 8,
        mask_to_head: bool = True,
        values_to_head: bool = True,
        unskew: bool = True,
        random_state: int | np.random.RandomState | None = 0,
        device: str = "cpu",
        verbose: bool = True,
    ) -> None:
        self.survival_weight = survival_weight
        self.head, self.recipe, self.n_networks = head, recipe, n_networks
        self.mask_dim, self.value_dim = mask_dim, value_dim
        self.mask_to_head, self.values_to_head = mask_to_head, values_to_head
        self.unskew = unskew
        self.random_state, self.device, self.verbose = random_state, device, verbose

    def _build(self) -> JointNetwork:
        n_masks, n_values = self.columns_.n_masks, self.columns_.n_values
        n_inputs = self.mask_dim * self.mask_to_head + self.value_dim
        return JointNetwork(
            self._head_class()(n_inputs + n_values * self.values_to_head, self.n_causes_),
            FactorModel(n_masks, n_values, self.mask_dim, self.value_dim),
            self.mask_to_head,
            self.values_to_head,
            self.survival_weight,
        )

    def _embed(self, batch: Records) -> tuple[Tensor, Tensor]:
        return self.networks_[0].factors.embed(batch)
