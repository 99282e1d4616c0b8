"""Ways of handling missing values that need no imputation model."""

from collections.abc import Iterator

import torch
from torch import Tensor

from misscvae_lite.model.records import Records

MID_MASK = 0.5  # an indicator is the mask less this


class Way:
    """A way to turn records into tables without missing values. This one leaves in the mean.

    Args:
        indicators: Whether the mask is added to each table, as further predictors.
        n_imputations: How many tables a multiple imputation makes. Other ways make one.
    """

    def __init__(self, indicators: bool = False, n_imputations: int = 1) -> None:
        self.indicators, self.n_imputations = indicators, n_imputations
        self.learned: dict[str, Tensor] = {}  # all that a saved model needs of this way

    def learn(self, records: Records, rows: Tensor, seed: int) -> None:
        """Learn whatever `fill` needs from these rows. A network holds out the others."""

    def fill(self, records: Records, training: bool) -> Iterator[Tensor]:
        """Yield one or more versions of `records.x`. Outcomes are known only in training."""
        yield records.x  # standardised, so the zero that stands for a missing value is the mean

    def tables(self, records: Records, training: bool = False) -> Iterator[Tensor]:
        for x in self.fill(records, training):
            yield torch.cat([x, records.m.to(x) - MID_MASK], dim=1) if self.indicators else x


class CompletePredictors(Way):
    """Use only the predictors that are never missing."""

    def learn(self, records: Records, rows: Tensor, seed: int) -> None:
        self.learned = {"kept": records.observed.all(0)}

    def fill(self, records: Records, training: bool) -> Iterator[Tensor]:
        yield records.x * self.learned["kept"]


class MinusOne(Way):
    """Scale each predictor to [0, 1], and write -1 where it is missing."""

    placeholder = -1.0

    def learn(self, records: Records, rows: Tensor, seed: int) -> None:
        low, high = records.x[rows].aminmax(dim=0)
        self.learned = {"low": low, "range": (high - low).clamp(min=1e-6)}

    def fill(self, records: Records, training: bool) -> Iterator[Tensor]:
        scaled = (records.x - self.learned["low"]) / self.learned["range"]
        yield torch.where(records.observed, scaled.clamp(0, 1), self.placeholder)


class LowestValue(MinusOne):
    """The same scale, with a nearer placeholder: the lowest value in training."""

    placeholder = 0.0


class MinusOneStandardised(MinusOne):
    """The same encoding, after which each predictor is standardised, -1s and all."""

    def learn(self, records: Records, rows: Tensor, seed: int) -> None:
        super().learn(records, rows, seed)
        [x] = super().fill(records.take(rows), training=True)
        self.learned |= {"mean": x.mean(0), "sd": x.std(0).clamp(min=1e-6)}

    def fill(self, records: Records, training: bool) -> Iterator[Tensor]:
        [x] = super().fill(records, training)
        yield (x - self.learned["mean"]) / self.learned["sd"]
