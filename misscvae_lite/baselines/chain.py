"""A chain of regressions that fills in missing values, kept as plain numbers.

It has each predictor's `start`, and the target, intercept and slopes of each regression in turn.
They are what scikit-learn's `IterativeImputer` learns by default. That decomposes the whole table
for every regression, where the sums of squares are enough.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from misscvae_lite.baselines.ridge_cox import row_weights
from misscvae_lite.data.weights import effective_number
from misscvae_lite.model.records import Records, chunks
from misscvae_lite.model.weighting import as_kept

Array = NDArray[np.float64]
Chain = dict[str, Tensor]
#: scikit-learn's defaults. The first is the shape and the rate of each precision's gamma prior.
VAGUE, MAX_STEPS, SETTLED = 1e-6, 300, 1e-3


def fit_chain(records: Records, sweeps: int, skip_complete: bool) -> Chain:
    """Start from the means. In each sweep, regress each predictor on the rest, fullest first."""
    x, observed = records.x.numpy().astype(float), records.observed.numpy()
    return _sweep(x, observed, row_weights(records), sweeps, skip_complete)[0]


class WeightedMice:
    """Chained equations that draw each missing value, for a table with sampling weights.

    It stands in for `IterativeImputer(sample_posterior=True)`, which takes none.
    """

    def __init__(
        self, table: Array, weight: Array, sweeps: int, skip_complete: bool, seed: int
    ) -> None:
        self.rng = np.random.default_rng(seed)
        self.regressions, self.spreads = _sweep(
            np.nan_to_num(table), ~np.isnan(table), weight, sweeps, skip_complete, self.rng
        )

    def transform(self, table: Array) -> Array:
        """Fill the gaps with the regressions' predictions, plus noise of their residuals' size."""
        filled = np.empty_like(table)
        for rows in chunks(len(table), 4096):
            values = torch.from_numpy(table[rows])
            noise = self.spreads[:, None] * self.rng.normal(size=(len(self.spreads), len(values)))
            intercepts = self.regressions["intercepts"][:, None] + torch.from_numpy(noise)
            noisy = self.regressions | {"intercepts": intercepts}
            filled[rows] = impute(noisy, values, ~values.isnan())
        return filled


def observed_means(x: Array, observed: NDArray[np.bool_], weight: Array | None) -> Array:
    """Each column's mean where it was observed, or 0 if it never was."""
    if weight is None:
        return np.asarray(x.sum(0, where=observed) / observed.sum(0).clip(min=1))
    totals = weight @ observed
    means = weight @ np.where(observed, x, 0) / np.where(totals > 0, totals, 1)
    return as_kept(torch.from_numpy(means), torch.from_numpy(weight)).numpy()


def _sweep(
    x: Array,
    observed: NDArray[np.bool_],
    weight: Array | None,
    sweeps: int,
    skip_complete: bool,
    rng: np.random.Generator | None = None,
) -> tuple[Chain, Array]:
    """The chain, and each regression's residual SD. It fills `x`, with noise if given an `rng`."""
    counts, width, start = observed.sum(0), x.shape[1], observed_means(x, observed, weight)
    settled = SETTLED * max(x.max(initial=0), -x.min(initial=0))
    np.copyto(x, start, where=~observed)
    order = np.argsort(-counts, kind="stable").tolist() if width > 1 and counts.any() else []
    order = [j for j in order if not (skip_complete and counts[j] == len(x))]
    targets, intercepts, slopes, spreads = [], [], [], []
    for _ in range(sweeps):
        moved = np.zeros(len(x))
        for target in order:
            intercept, own, spread = _bayesian_ridge(x, observed[:, target], target, weight)
            noise = 0.0 if rng is None else rng.normal(0, spread, len(x))
            change = ~observed[:, target] * (intercept + noise + x @ own - x[:, target])
            x[:, target] += change
            moved += np.abs(change)
            targets.append(target)
            intercepts.append(intercept)
            slopes.append(own)
            spreads.append(spread)
        if moved.max(initial=0) < settled:
            break
    chain = {
        "start": torch.tensor(start),
        "targets": torch.tensor(targets, dtype=torch.long),
        "intercepts": torch.tensor(intercepts, dtype=torch.float64),
        "slopes": torch.tensor(np.reshape(slopes, (len(targets), width))),
    }
    return chain, np.array(spreads)


def _bayesian_ridge(
    x: Array, rows: NDArray[np.bool_], target: int, weight: Array | None
) -> tuple[float, Array, float]:
    """The intercept, slopes and residual SD, with both precisions by MacKay's updates."""
    if not rows.any():
        return 0.0, np.zeros(x.shape[1]), 0.0
    counts_as: NDArray = rows
    if weight is not None:  # scaled to their effective number, since weights add no evidence
        counts_as = rows * weight * (effective_number(weight[rows]) / weight[rows].sum())
    n_rows, roots = counts_as.sum(), None if weight is None else np.sqrt(counts_as)
    means = counts_as @ x / n_rows
    sums_of_squares = np.zeros((len(means), len(means)))
    for part in chunks(len(x), 4096):
        centred = x[part].compress(rows[part], axis=0) - means
        if roots is not None:
            centred *= roots[part][rows[part], None]
        sums_of_squares += centred.T @ centred
    variance, with_target = sums_of_squares[target, target] / n_rows, sums_of_squares[target].copy()
    with_target[target] = sums_of_squares[target] = sums_of_squares[:, target] = 0
    squares, axes = np.linalg.eigh(sums_of_squares)
    squares, products = squares.clip(min=0), with_target @ axes
    of_noise, of_slopes, before = 1 / (variance + np.finfo(float).eps), 1.0, np.inf
    for _ in range(MAX_STEPS):
        shrunk = squares + of_slopes / of_noise
        slopes, n_determined = axes @ (products / shrunk), (squares / shrunk).sum()
        residual = (x[:, target] - x @ slopes - (means[target] - means @ slopes))[rows]
        if roots is not None:
            residual *= roots[rows]
        of_slopes = (n_determined + 2 * VAGUE) / (slopes @ slopes + 2 * VAGUE)
        of_noise = (max(n_rows - n_determined, 0) + 2 * VAGUE) / (residual @ residual + 2 * VAGUE)
        if np.abs(slopes - before).sum() < SETTLED:
            break
        before = slopes
    slopes = axes @ (products / (squares + of_slopes / of_noise))
    slopes[target] = 0
    return means[target] - means @ slopes, slopes, of_noise**-0.5


def impute(chain: Chain, values: Tensor, observed: Tensor) -> Tensor:
    """Fill the gaps with the means, then with each regression in turn, and draw no noise.

    A regression's intercept may be one number, or one for each row.
    """
    targets, intercepts, slopes = (chain[k].numpy() for k in ("targets", "intercepts", "slopes"))
    x = torch.where(observed, values, chain["start"]).numpy().T.copy()  # a row for each predictor
    is_gap = ~observed.numpy().T.copy()
    # One product gives a block of regressions. Each then only adds what those before it changed.
    for block in chunks(len(targets), 32):
        predicted, links = slopes[block] @ x, slopes[block][:, targets[block]]
        changes = np.empty_like(predicted)
        for k, (target, intercept) in enumerate(
            zip(targets[block], intercepts[block], strict=True)
        ):
            prediction = intercept + predicted[k] + links[k, :k] @ changes[:k]
            changes[k] = is_gap[target] * (prediction - x[target])
            x[target] += changes[k]
    return torch.from_numpy(x.T)
