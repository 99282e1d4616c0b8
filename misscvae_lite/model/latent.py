"""What the three MissCVAE models share: two embeddings, and the way that they are saved."""

import copy
import os
from abc import abstractmethod
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.utils.validation import check_is_fitted
from torch import Tensor, nn

from . import saving
from .averaging import mean_of_draws
from .ensemble import NetworkEstimator, check_device
from .heads import Head
from .history import Adaptation
from .records import Folds, Records
from .training import fit_network, initialise

CANNOT = (
    "This model cannot adapt, because outcomes shaped its encoder. Only the class MissCVAE can."
)
_CLASSES: dict[str, type["LatentModel"]] = {}  # by their `kind`


class LatentModel(NetworkEstimator):
    """A model that predicts through z_m, an embedding of the mask, and z_x, one of the values."""

    mask_dim: int
    value_dim: int
    adaptation_: Adaptation | None = None

    def __init_subclass__(cls, **options: Any) -> None:
        """Note the first class of each kind, so that `load` can find it without importing it."""
        super().__init_subclass__(**options)
        if cls.kind:
            _CLASSES.setdefault(cls.kind, cls)

    @abstractmethod
    def _embed(self, batch: Records) -> tuple[Tensor, Tensor]:
        """The posterior means of z_m and z_x."""

    def _check_settings(self) -> None:
        for name, value in self.get_params().items():
            if (name.endswith("_dim") and value < 1) or (name.endswith("_weight") and value < 0):
                raise ValueError(f"{name} cannot be {value}: no size is 0, and no weight negative.")
        super()._check_settings()

    @torch.no_grad()
    def embed(self, X: pd.DataFrame) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The first network's posterior means: z_m (rows, mask_dim) and z_x (rows, value_dim).

        Any dimensions of z_x that the model does not use are zero.
        """
        check_is_fitted(self)
        patients = self._patients(self._screen(X))
        z_m, z_x = (np.zeros((patients.n_rows, size)) for size in (self.mask_dim, self.value_dim))
        for rows, records, n_draws in patients.batches(2048):
            each = self._embed(self._ready(records))
            of_mask, of_values = (mean_of_draws(z, n_draws).cpu() for z in each)
            z_m[rows], z_x[rows, : of_values.shape[1]] = of_mask, of_values
        return z_m, z_x

    @classmethod
    def load(
        cls, folder: str | os.PathLike[str], device: str = "cpu", head: type[Head] | None = None
    ) -> Self:
        """Read a saved model, which comes back as whichever of the three classes it was.

        A folder holds no code, so pass a custom head's class as `head`.
        """
        check_device(device)
        saved, options = saving.read(folder), dict[str, Any](device=device)
        if isinstance(custom := saved.description.get("settings", {}).get("head"), dict):
            if head is None:
                raise ValueError(
                    f"{folder} was fitted with the custom head {custom['custom']}. "
                    "Load it in Python, and pass that class as `head`."
                )
            options["head"] = head
        return saved.as_one_of([cls, *model_classes()], **options)

    def _modules(self) -> nn.Module:
        """Everything that has weights, under the names by which they are saved."""
        return nn.ModuleList(self.networks_)

    def _state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        head = self.head if isinstance(self.head, str) else {"custom": self.head.__name__}
        description = {"settings": {"head": head}, "networks": len(self.networks_)}
        return description, self._modules().state_dict()

    def _restore(self, description: dict[str, Any], weights: dict[str, Tensor]) -> None:
        self.networks_ = [initialise(self._build, 0) for _ in range(description["networks"])]
        modules = self._modules().double()
        modules.load_state_dict(weights)
        modules.to(self.device).eval()


class EndToEndModel(LatentModel):
    """A model whose encoder and head are one network, trained on one loss."""

    def _fit(self, records: Records, folds: Folds, seed: int) -> None:
        self._check_settings()
        self.adaptation_ = None
        for network, own_folds, trainer in self._new_networks(folds, seed):
            fit_network(network, records, own_folds, trainer)

    def _check_settings(self) -> None:
        super()._check_settings()
        if self.head == "blend" or getattr(self.head, "needs_fixed_inputs", False):
            raise ValueError(
                "head='blend' needs inputs that hold still, and here the encoder trains with the "
                "head. Use head='piecewise', or the class MissCVAE."
            )

    def adapt(self, X: pd.DataFrame, sample_weight: ArrayLike | None = None) -> Self:
        """An unchanged copy, whose `adaptation_` says that only `MissCVAE` can adapt."""
        check_is_fitted(self)
        model = copy.copy(self)
        model.adaptation_ = Adaptation(False, CANNOT, len(self._screen(X).eligible))
        return model


def model_classes() -> list[type[LatentModel]]:
    """`MissCVAE`, `PaperMissCVAE` and `JointMissCVAE`, all of which this package imports."""
    return list(_CLASSES.values())
