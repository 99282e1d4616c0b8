"""Ways of handling missing values that fill them in."""

import warnings
from collections.abc import Iterator

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.exceptions import ConvergenceWarning
from torch import Tensor

from misscvae_lite.baselines.chain import Chain, WeightedMice, fit_chain, impute, observed_means
from misscvae_lite.baselines.missing import Way
from misscvae_lite.baselines.ridge_cox import row_weights
from misscvae_lite.metrics import nelson_aalen
from misscvae_lite.model.records import Records, chunks

with warnings.catch_warnings(action="ignore"):  # from scikit-learn 1.10, it needs no enabling
    from sklearn.experimental import enable_iterative_imputer  # noqa: F401
    from sklearn.impute import IterativeImputer

Array = NDArray[np.float64]
N_SWEEPS = 10
MAX_VALUES = 2_000_000  # a lean imputer learns from a sample of rows with about this many values
MIN_RECORDED = 30  # at a new site, a predictor recorded less often keeps its old regression


def with_nan(records: Records) -> Array:
    return np.where(records.observed, records.x.double(), np.nan)


class MeanImputation(Way):
    """Fill in each predictor's mean in the training rows."""

    def learn(self, records: Records, rows: Tensor, seed: int) -> None:
        own = records.take(rows)
        means = observed_means(own.x.double().numpy(), own.observed.numpy(), row_weights(own))
        self.learned = {"start": torch.tensor(means)}

    def fill(self, records: Records, training: bool) -> Iterator[Tensor]:
        yield torch.where(records.observed, records.x.double(), self.learned["start"])


class RegressionImputation(MeanImputation):
    """RI: start from the means, then predict each predictor from the others, once.

    The regressions are kept as plain numbers, so that they can be saved and published.
    """

    sweeps = 1
    lean = False

    def learn(self, records: Records, rows: Tensor, seed: int) -> None:
        if self.lean:
            rows = rows[np.random.default_rng(seed).permutation(len(rows))[: _most_rows(records)]]
        self.learned = fit_chain(records.take(rows), self.sweeps, skip_complete=self.lean)

    def fill(self, records: Records, training: bool) -> Iterator[Tensor]:
        # Training holds everyone at once, so there it keeps no more digits than the records have.
        filled = torch.empty(records.x.shape, dtype=torch.float32 if training else torch.float64)
        for rows in chunks(records.n_rows, 4096):
            filled[rows] = impute(self.learned, records.x[rows].double(), records.observed[rows])
        yield filled

    def relearn(self, records: Records) -> None:
        """Refit the regressions to a new site's records, where it has enough values to do so."""
        old, enough = self.learned, records.observed.sum(0) >= MIN_RECORDED
        if not enough.any():
            return
        self.learn(records, torch.arange(records.n_rows), seed=0)
        new = self.learned
        replacing = enough[new["targets"]]
        staying = ~torch.isin(old["targets"], new["targets"][replacing])
        self.learned = {"start": torch.where(enough, new["start"], old["start"])} | {
            name: torch.cat([new[name][replacing], old[name][staying]])
            for name in ("targets", "intercepts", "slopes")
        }


class ChainedEquations(RegressionImputation):
    """ICE: predict each predictor from the others, in sweeps, until the filled values settle."""

    sweeps = N_SWEEPS


class LeanRegression(RegressionImputation):
    """RI for tables of any size: it samples a long one, and skips predictors that are complete."""

    lean = True


class RubinsMice(LeanRegression):
    """MICE with the outcome in training, for pooling by Rubin's rules.

    Each chain learns from a bootstrap sample, so that the tables also differ by what is unknown
    about the regressions. A new patient has no outcome, and gets regression imputation instead,
    so that no risk depends on a random draw.
    """

    def learn(self, records: Records, rows: Tensor, seed: int) -> None:
        super().learn(records, rows, seed)
        self.seed, self.n_rows = seed, records.n_rows

    def fill(self, records: Records, training: bool) -> Iterator[Tensor]:
        if not training:
            yield from super().fill(records, training)
            return
        table = np.hstack(
            [with_nan(records), outcomes(records, int(records.event.max()), self.n_rows)]
        )
        weight = row_weights(records)
        for seed in range(self.seed, self.seed + self.n_imputations):
            size = min(self.n_rows, _most_rows(records))
            rows = np.random.default_rng(seed).integers(self.n_rows, size=size)
            own = None if weight is None else weight[rows]
            chain = _fit_mice(table[rows], own, seed, skip_complete=True)
            yield torch.tensor(chain.transform(table)[:, : records.x.shape[1]])


class Mice(Way):
    """MICE as in the paper: each chain draws a table in training, for a network of its own.

    The chains also learn from the fold that the networks hold out. A new patient is imputed by
    each chain's learned regressions, with nothing drawn at random.
    """

    def known(self, records: Records, training: bool) -> Array:
        return with_nan(records)

    def learn(self, records: Records, rows: Tensor, seed: int) -> None:
        self.n_causes, self.n_rows = int(records.event.max()), records.n_rows
        table, weight = self.known(records, training=True), row_weights(records)
        self.chains = [_fit_mice(table, weight, seed + k) for k in range(self.n_imputations)]
        self.regressions = [_as_numbers(chain) for chain in self.chains]

    def fill(self, records: Records, training: bool) -> Iterator[Tensor]:
        table = self.known(records, training)
        values = torch.from_numpy(table)
        for chain, regressions in zip(self.chains, self.regressions, strict=True):
            if training:  # the chain draws each missing value
                filled = torch.tensor(chain.transform(table))
            else:
                filled = impute(regressions, values, ~values.isnan())
            yield filled[:, : records.x.shape[1]]


class MiceWithOutcome(Mice):
    """MICE O: the chains also see the outcome. For a new patient it is one more gap to fill."""

    def known(self, records: Records, training: bool) -> Array:
        unknown = np.full((records.n_rows, 2 * self.n_causes), np.nan)
        outcome = outcomes(records, self.n_causes, self.n_rows) if training else unknown
        return np.hstack([with_nan(records), outcome])


def outcomes(records: Records, n_causes: int, n_learning: int) -> Array:
    """For each cause, the first rows' Nelson-Aalen hazard at each row's time, and the event."""
    t, event, causes = records.t.double().numpy(), records.event.numpy(), range(1, n_causes + 1)
    first = slice(n_learning)
    weight = row_weights(records.take(first))
    hazards = [nelson_aalen(t[first], event[first] == k, t, sample_weight=weight) for k in causes]
    return np.column_stack([*hazards, *(event == cause for cause in causes)])


def _most_rows(records: Records) -> int:
    return max(5000, MAX_VALUES // records.x.shape[1])


def _fit_mice(
    table: Array, weight: Array | None, seed: int, skip_complete: bool = False
) -> IterativeImputer | WeightedMice:
    if weight is not None:
        return WeightedMice(table, weight, N_SWEEPS // 2, skip_complete, seed)
    options = {"sample_posterior": True, "max_iter": N_SWEEPS // 2, "keep_empty_features": True}
    with warnings.catch_warnings(category=ConvergenceWarning, action="ignore"):
        return IterativeImputer(random_state=seed, skip_complete=skip_complete, **options).fit(
            table
        )


def _as_numbers(chain: IterativeImputer | WeightedMice) -> Chain:
    """A chain's starting means, and the target, intercept and slopes of each regression in turn."""
    if isinstance(chain, WeightedMice):
        return chain.regressions
    steps = chain.imputation_sequence_
    slopes = np.zeros((len(steps), chain.n_features_in_))
    for step, (_, others, regression) in enumerate(steps):
        slopes[step, others] = regression.coef_
    return {
        "start": torch.tensor(chain.initial_imputer_.statistics_),
        "targets": torch.tensor([int(step.feat_idx) for step in steps], dtype=torch.long),
        "intercepts": torch.tensor(np.array([step.estimator.intercept_ for step in steps])),
        "slopes": torch.tensor(slopes),
    }
