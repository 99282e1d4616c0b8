"""Baselines that treat each pattern of missing values apart."""

from collections.abc import Iterator

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from misscvae_lite.baselines.network import Network
from misscvae_lite.baselines.ridge_cox import choose_penalties, fit_cox
from misscvae_lite.model.base import SurvivalEstimator
from misscvae_lite.model.records import Folds, Records

MIN_ROWS, MIN_EVENTS = 50, 10
MIN_SHARING_ROWS = 5


def _is_enough(records: Records, folds: Folds) -> bool:
    n_events = int((records.event[folds.learning] > 0).sum())
    return folds.n_learning >= MIN_ROWS and n_events >= MIN_EVENTS


def _no_prediction(records: Records, n_causes: int, times: Tensor) -> Tensor:
    return times.new_full((records.n_rows, n_causes, len(times)), torch.nan)


class CompleteCases(Network):
    """CC: learn from the rows without missing values, and give NaN for any other row."""

    def _fit(self, records: Records, folds: Folds, seed: int) -> None:
        rows, self.networks_ = records.m.all(1).nonzero()[:, 0], []
        complete, own_folds = records.take(rows), folds.among(rows, records.event[rows], seed)
        if _is_enough(complete, own_folds):
            super()._fit(complete, own_folds, seed)

    def _incidence(self, records: Records, times: Tensor) -> Tensor:
        incidence, rows = _no_prediction(records, self.n_causes_, times), records.m.all(1)
        if self.networks_ and rows.any():
            incidence[rows] = super()._incidence(records.take(rows), times)
        return incidence


class PatternSubmodels(SurvivalEstimator):
    """PS: a ridge Cox model for each pattern with 50 rows and 10 events, and NaN for other rows."""

    def __init__(self, random_state: int | None = 0) -> None:
        self.random_state = random_state

    def _fit(self, records: Records, folds: Folds, seed: int) -> None:
        self.submodels_ = {}
        for pattern, rows in _patterns(records):
            if len(rows) < MIN_ROWS:
                continue
            own, own_folds = records.take(rows), folds.among(rows, records.event[rows], seed)
            if _is_enough(own, own_folds):
                x, learning = own.x.double().numpy(), own_folds.learning
                penalties = choose_penalties(x, own, self.n_causes_, own_folds)
                self.submodels_[pattern] = fit_cox(x[learning], own.take(learning), penalties)

    def _incidence(self, records: Records, times: Tensor) -> Tensor:
        incidence = _no_prediction(records, self.n_causes_, times)
        for pattern, rows in _patterns(records):
            if pattern in self.submodels_:
                x = records.x[rows].double().numpy()
                incidence[rows] = self.submodels_[pattern].incidence(x, times)
        return incidence


class SharingSubmodels(SurvivalEstimator):
    """Sharing pattern submodels, as Cox models with one baseline hazard.

    A pattern's coefficients are shared ones plus its own departures, which cross-validation shrinks
    with a ridge penalty. Each pattern also has an intercept. One with fewer than five training rows
    gets the shared coefficients alone, so that every row has a prediction.
    """

    def __init__(self, random_state: int | None = 0) -> None:
        self.random_state = random_state

    def _terms(self, records: Records) -> sparse.csr_array:
        """The values, each pattern's intercept, then the values again in their pattern's block."""
        x, own = sparse.coo_array(records.x.double().numpy()), np.full(records.n_rows, -1)
        for pattern, rows in _patterns(records):
            own[rows.numpy()] = self.patterns_.get(pattern, -1)
        (n, width), n_patterns = x.shape, len(self.patterns_)
        known, kept = np.flatnonzero(own >= 0), own[x.row] >= 0
        intercepts = sparse.coo_array((np.ones(len(known)), (known, own[known])), (n, n_patterns))
        places = x.row[kept], (own[x.row] * width + x.col)[kept]
        departures = sparse.coo_array((x.data[kept], places), (n, n_patterns * width))
        return sparse.hstack([x, intercepts, departures], format="csr")

    def _fit(self, records: Records, folds: Folds, seed: int) -> None:
        learning = records.take(folds.learning)
        common = [pattern for pattern, rows in _patterns(learning) if len(rows) >= MIN_SHARING_ROWS]
        self.patterns_ = {pattern: number for number, pattern in enumerate(common)}
        x, n_departures = self._terms(records), len(common) * records.x.shape[1]
        penalties = choose_penalties(x, records, self.n_causes_, folds, n_departures)
        self.model_ = fit_cox(x[folds.learning], learning, penalties)

    def _incidence(self, records: Records, times: Tensor) -> Tensor:
        return self.model_.incidence(self._terms(records), times)


def _patterns(records: Records) -> Iterator[tuple[bytes, Tensor]]:
    patterns, index, counts = np.unique(
        records.m.numpy(), axis=0, return_inverse=True, return_counts=True
    )
    groups = torch.tensor(index.ravel().argsort(kind="stable")).split(counts.tolist())
    return zip((pattern.tobytes() for pattern in patterns), groups, strict=True)
