"""hazardous's SurvivalBoost: gradient-boosted trees, which take missing values as they are."""

# ruff: noqa: NPY002

import importlib
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from misscvae_lite.baselines.imputation import with_nan
from misscvae_lite.metrics import integrated_brier_score_competing
from misscvae_lite.model.base import SurvivalEstimator, all_but
from misscvae_lite.model.knots import event_knots, time_spent
from misscvae_lite.model.records import Records

#: What tuning tries. The first, with 100 rounds, is the authors' default.
TREES: tuple[dict[str, Any], ...] = (
    {"max_leaf_nodes": 31, "learning_rate": 0.05},
    {"max_leaf_nodes": 10, "learning_rate": 0.1},
    {"max_leaf_nodes": 4, "learning_rate": 0.2},
)
ROUNDS = (10, 20, 35, 50, 75, 100, 150)


def import_hazardous() -> ModuleType:
    try:
        return importlib.import_module("hazardous")
    except ImportError as error:
        raise ValueError("survival_boost needs another package: pip install hazardous") from error


class SurvivalBoost(SurvivalEstimator):
    """SurvivalBoost, read at fixed knots, and sorted so that risk rises.

    It has its authors' defaults, unless `tune` lets a held-out fifth of the rows choose the size of
    the trees and the number of rounds. Those trial fits use Kaplan-Meier weights, to save time.
    """

    def __init__(
        self,
        n_iter: int = 100,
        n_horizons_per_observation: int = 3,
        ipcw_strategy: str = "alternating",
        tune: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.n_horizons_per_observation, self.tune = n_horizons_per_observation, tune
        self.n_iter, self.ipcw_strategy, self.random_state = n_iter, ipcw_strategy, random_state

    def _fit(self, records: Records, folds: list[Tensor], seed: int) -> None:
        self.knots_ = event_knots(records.t.double(), records.event).unique()
        options = self.get_params() | {"random_state": seed}
        if options.pop("tune"):
            options |= _tuned(records, folds[0], options)
        self.model_ = _boost(records, options)

    def _incidence(self, records: Records, times: Tensor) -> Tensor:
        at_knots = np.zeros((records.n_rows, self.n_causes_ + 1, len(self.knots_) - 1))
        at_knots[:, self.model_.event_ids_] = self.model_.predict_cumulative_incidence(
            with_nan(records), times=self.knots_[1:].numpy()
        )
        rising = functional.pad(torch.tensor(at_knots[:, 1:]).sort(2).values, (1, 0))
        rising = rising / rising[..., -1:].sum(1, keepdim=True).clamp(min=1)
        return (rising.diff() / self.knots_.diff()) @ time_spent(times, self.knots_).T


def _boost(records: Records, options: dict[str, Any]) -> Any:
    model = import_hazardous().SurvivalBoost(**options, show_progressbar=False)
    y = pd.DataFrame({"event": records.event.numpy(), "duration": records.t.double().numpy()})
    state = np.random.get_state()  # hazardous leaves its trees to NumPy's global generator
    try:
        np.random.seed(options["random_state"])
        return model.fit(with_nan(records), y)
    finally:
        np.random.set_state(state)


def _tuned(records: Records, fold: Tensor, options: dict[str, Any]) -> dict[str, Any]:
    """The trees and the number of rounds with the best Brier score for the outcome in `fold`."""
    training, held_out = records.take(all_but(fold, records.n_rows)), records.take(fold)
    t, event = held_out.t.double().numpy(), held_out.event.numpy()
    times = np.linspace(0, np.quantile(t, 0.9), 11)[1:]
    inputs = np.column_stack([np.tile(times, len(t)), with_nan(held_out).repeat(len(times), 0)])
    trials = []
    for trees in TREES:
        trial = options | trees | {"n_iter": ROUNDS[-1], "ipcw_strategy": "kaplan-meier"}
        stages = _boost(training, trial).estimator_.staged_predict_proba(inputs)
        for rounds, chances in enumerate(stages):  # the first stage is hazardous's round 0
            if rounds in ROUNDS:
                risks = chances[:, 1].reshape(len(t), -1)
                loss = integrated_brier_score_competing(risks, times, t, event)
                trials.append((loss, trees | {"n_iter": rounds}))
    return min(trials, key=lambda trial: trial[0])[1]
