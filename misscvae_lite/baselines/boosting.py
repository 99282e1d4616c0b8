"""hazardous's SurvivalBoost: gradient-boosted trees, which take missing values as they are."""

# ruff: noqa: NPY002

import importlib
from types import ModuleType

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from misscvae_lite.baselines.imputation import with_nan
from misscvae_lite.model.base import SurvivalEstimator
from misscvae_lite.model.knots import event_knots, time_spent
from misscvae_lite.model.records import Folds, Records


def import_hazardous() -> ModuleType:
    try:
        return importlib.import_module("hazardous")
    except ImportError as error:
        raise ValueError("survival_boost needs another package: pip install hazardous") from error


class SurvivalBoost(SurvivalEstimator):
    """SurvivalBoost with its authors' defaults, read at fixed knots and sorted so risk rises."""

    _takes_weights = False  # hazardous's fit has no argument for them

    def __init__(
        self,
        n_iter: int = 100,
        n_horizons_per_observation: int = 3,
        ipcw_strategy: str = "alternating",
        random_state: int | None = 0,
    ) -> None:
        self.n_horizons_per_observation = n_horizons_per_observation
        self.n_iter, self.ipcw_strategy, self.random_state = n_iter, ipcw_strategy, random_state

    def _fit(self, records: Records, folds: Folds, seed: int) -> None:
        learning = records.take(folds.learning)
        self.knots_ = event_knots(learning.t.double(), learning.event).unique()
        options = self.get_params() | {"random_state": seed, "show_progressbar": False}
        y = pd.DataFrame({"event": learning.event.numpy(), "duration": learning.t.double().numpy()})
        state = np.random.get_state()  # hazardous leaves its trees to NumPy's global generator
        try:
            np.random.seed(seed)
            self.model_ = import_hazardous().SurvivalBoost(**options).fit(with_nan(learning), y)
        finally:
            np.random.set_state(state)

    def _incidence(self, records: Records, times: Tensor) -> Tensor:
        at_knots = np.zeros((records.n_rows, self.n_causes_ + 1, len(self.knots_) - 1))
        at_knots[:, self.model_.event_ids_] = self.model_.predict_cumulative_incidence(
            with_nan(records), times=self.knots_[1:].numpy()
        )
        rising = functional.pad(torch.tensor(at_knots[:, 1:]).sort(2).values, (1, 0))
        rising = rising / rising[..., -1:].sum(1, keepdim=True).clamp(min=1)
        return (rising.diff() / self.knots_.diff()) @ time_spent(times, self.knots_).T
