"""A chain of regressions that fills in missing values, kept as plain numbers.

It has each predictor's `start`, and the target, intercept and slopes of each regression in turn.
They are what scikit-learn's `IterativeImputer` learns by default. That decomposes the whole table
for every regression, where the sums of squares are enough.
"""

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from misscvae_lite.model.records import Records, chunks

Array = NDArray[np.float64]
Chain = dict[str, Tensor]
#: scikit-learn's defaults. The first is the shape and the rate of each precision's gamma prior.
VAGUE, MAX_STEPS, SETTLED = 1e-6, 300, 1e-3


def fit_chain(records: Records, sweeps: int, skip_complete: bool) -> Chain:
    """Start from the means. In each sweep, regress each predictor on the rest, fullest first."""
    x, observed = records.x.numpy().astype(float), records.observed.numpy()
    counts, width = observed.sum(0), x.shape[1]
    start = x.sum(0, where=observed) / counts.clip(min=1)
    settled = SETTLED * max(x.max(initial=0), -x.min(initial=0))
    np.copyto(x, start, where=~observed)
    order = np.argsort(-counts, kind="stable").tolist() if width > 1 and counts.any() else []
    order = [j for j in order if not (skip_complete and counts[j] == len(x))]
    targets, intercepts, slopes = [], [], []
    for _ in range(sweeps):
        moved = np.zeros(len(x))
        for target in order:
            intercept, own = _bayesian_ridge(x, observed[:, target], target)
            change = ~observed[:, target] * (intercept + x @ own - x[:, target])
            x[:, target] += change
            moved += np.abs(change)
            targets.append(target)
            intercepts.append(intercept)
            slopes.append(own)
        if moved.max(initial=0) < settled:
            break
    return {
        "start": torch.tensor(start),
        "targets": torch.tensor(targets, dtype=torch.long),
        "intercepts": torch.tensor(intercepts, dtype=torch.float64),
        "slopes": torch.tensor(np.reshape(slopes, (len(targets), width))),
    }


def _bayesian_ridge(x: Array, rows: NDArray[np.bool_], target: int) -> tuple[float, Array]:
    """The intercept and slopes, with the noise's and slopes' precisions by MacKay's updates."""
    if not rows.any():
        return 0.0, np.zeros(x.shape[1])
    n_rows, means = rows.sum(), rows @ x / rows.sum()
    sums_of_squares = np.zeros((len(means), len(means)))
    for part in chunks(len(x), 4096):
        centred = x[part].compress(rows[part], axis=0) - means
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
        of_slopes = (n_determined + 2 * VAGUE) / (slopes @ slopes + 2 * VAGUE)
        of_noise = (n_rows - n_determined + 2 * VAGUE) / (residual @ residual + 2 * VAGUE)
        if np.abs(slopes - before).sum() < SETTLED:
            break
        before = slopes
    slopes = axes @ (products / (squares + of_slopes / of_noise))
    slopes[target] = 0
    return means[target] - means @ slopes, slopes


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
