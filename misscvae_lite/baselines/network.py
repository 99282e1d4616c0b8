"""Any way of handling missing values, then a survival network."""

from collections.abc import Iterable
from itertools import cycle

import torch
from torch import Tensor

from misscvae_lite.baselines.ways import make_way
from misscvae_lite.model.blend import ALL_HEADS, Blend, fit_blend
from misscvae_lite.model.ensemble import NetworkEstimator
from misscvae_lite.model.records import Folds, HeadRows, Records
from misscvae_lite.model.regression import MASK, VALUE, fit_regressions, two_valued
from misscvae_lite.model.training import HeadOnly, fit_network


class Network(NetworkEstimator):
    """Handle the missing values in the way that `missing` names, and fit a head to the result.

    By default the head and the recipe are those of the paper's model, so that only the handling of
    missing values differs from it. A multiple imputation makes one table for each network.
    """

    _heads = ALL_HEADS

    def __init__(
        self,
        missing: str = "mim",
        head: str = "desurv",
        recipe: str = "plain",
        n_networks: int | None = 1,
        unskew: bool = False,
        random_state: int | None = 0,
    ) -> None:
        self.missing, self.head, self.recipe, self.n_networks = missing, head, recipe, n_networks
        self.unskew, self.random_state = unskew, random_state

    def _fit(self, records: Records, folds: Folds, seed: int) -> None:
        self._check_settings()
        self.way_ = make_way(self.missing, n_imputations=self.n_networks or 1)
        self.way_.learn(records.take(folds.learning), folds.training(folds.held_out[0]), seed)
        tables = list(self.way_.tables(records, training=True))
        self._n_inputs = tables[0].shape[1]
        copies = (HeadRows.of(z.to(torch.float32, copy=True), records) for z in cycle(tables))
        if issubclass(self._head_class(), Blend):
            for network, own_folds, trainer in self._new_networks(folds, seed, by_default=1):
                rows = next(copies)
                groups = torch.where(two_valued(rows.z[folds.learning]), MASK, VALUE)
                regressions = fit_regressions(rows, folds.learning, groups, self.n_causes_)
                fit_blend(network.head, regressions, rows, own_folds, trainer)
        else:
            if len(tables) > 1:  # the networks then differ in their imputation, not in their rows
                folds = Folds(folds.n_learning, folds.held_out[:1])
            for network, own_folds, trainer in self._new_networks(folds, seed):
                fit_network(network, next(copies), own_folds, trainer)

    def _build(self) -> HeadOnly:
        return HeadOnly(self._head_class()(self._n_inputs, self.n_causes_))

    def _features(self, records: Records) -> Iterable[Tensor]:
        return cycle(table.double() for table in self.way_.tables(records))
