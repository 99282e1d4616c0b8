"""Sampling weights: how many people in the population each row stands for.

Only their ratios matter. Counts stay counts of people, and no weight makes a sample larger.
"""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

Weights = NDArray[np.float64]


def read_weights(
    values: ArrayLike | None, n_rows: int, name: str = "sample_weight"
) -> Weights | None:
    """Return one weight for each row, scaled to a mean of 1. Equal weights are the same as None."""
    if values is None:
        return None
    if np.shape(values) != (n_rows,):
        raise ValueError(
            f"{name} has shape {np.shape(values)}. Give one weight for each of the {n_rows:,} rows."
        )
    given = pd.Series(np.asarray(values))
    if given.dtype.kind in "mM":
        raise ValueError(f"{name} holds dates or time spans. Give sampling weights as numbers.")
    weights = pd.to_numeric(given, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
    if unusable := int((~(np.isfinite(weights) & (weights > 0))).sum()):
        raise ValueError(
            f"{name} must be a number above 0 in every row, and is not in {unusable:,}. Give those "
            "rows a weight or, if they stand for nobody, remove them."
        )
    if not n_rows or weights.min() == weights.max():
        return None
    return np.asarray(weights / weights.mean())


def effective_number(weights: ArrayLike) -> float:
    """Kish's effective number: as many equally weighted people would give as precise a mean."""
    own = np.asarray(weights, dtype=float)
    return float(own.sum() ** 2 / (own @ own)) if len(own) else 0.0


def quantiles(values: ArrayLike, shares: ArrayLike, weights: ArrayLike | None) -> Weights:
    """Return quantiles of the values that are not missing. Each is one of those values."""
    numbers = np.asarray(values, dtype=float)
    recorded = ~np.isnan(numbers)
    if weights is None:
        return np.asarray(np.quantile(numbers[recorded], np.asarray(shares), method="nearest"))
    order = np.argsort(numbers[recorded], kind="stable")
    below = np.asarray(weights, dtype=float)[recorded][order].cumsum()
    places = np.searchsorted(below, np.asarray(shares) * below[-1])
    return np.asarray(numbers[recorded][order][places.clip(max=len(order) - 1)])


def cut_points(values: ArrayLike, shares: ArrayLike, weights: ArrayLike | None) -> Weights:
    """Return quantiles that, without weights, may fall between two values. None may be missing."""
    if weights is None:
        return np.asarray(np.quantile(np.asarray(values), np.asarray(shares)))
    return quantiles(values, shares, weights)
