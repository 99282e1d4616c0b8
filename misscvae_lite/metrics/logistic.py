"""Weighted logistic regression of an outcome that may, as a pseudo-value, lie outside 0 to 1."""

import numpy as np
from scipy.special import logit

from misscvae_lite.metrics.inputs import row_chunks

_MOST_STEPS = 100
_SETTLED = 1e-6  # a step this small leaves an error of about its square


def regress(
    design: np.ndarray, outcome: np.ndarray, weight: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the coefficients, and each person's influence on each of them, by Newton's method.

    `design` is (terms, rows), with a constant first. All is NaN where the data determine no fit.
    """
    n_terms, chunks = len(design), row_chunks(len(outcome), len(design))
    unknown = np.full(n_terms, np.nan), np.broadcast_to(np.nan, design.shape)
    if np.count_nonzero(weight) <= n_terms:
        return unknown
    mean = weight @ outcome / weight.sum()
    if not 1e-12 < mean < 1 - 1e-12:
        return unknown

    def fitted(coefficients: np.ndarray, rows: slice) -> np.ndarray:
        with np.errstate(over="ignore"):
            return 1 / (1 + np.exp(-coefficients @ design[:, rows]))

    def equations(coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        score, information = np.zeros(n_terms), np.zeros((n_terms, n_terms))
        for rows in chunks:
            terms, risk = design[:, rows], fitted(coefficients, rows)
            score += terms @ (weight[rows] * (outcome[rows] - risk))
            information += (terms * (weight[rows] * risk * (1 - risk))) @ terms.T
        return score, information

    coefficients = np.r_[logit(mean), np.zeros(n_terms - 1)]
    score, information = equations(coefficients)
    if _is_flat(information):
        return unknown
    stride = 1.0
    for _ in range(_MOST_STEPS):
        step = np.linalg.solve(information, score)
        new_score, new_information = equations(coefficients + stride * step)
        settled = np.abs(step).max() < _SETTLED * (1 + np.abs(coefficients).max())
        nearer = new_score @ np.linalg.solve(information, new_score) < score @ step
        if _is_flat(new_information) or not (settled or nearer):
            stride /= 2
            continue
        coefficients = coefficients + stride * step
        score, information, stride = new_score, new_information, 1.0
        if settled:
            influence, inverse = np.empty(design.shape), np.linalg.inv(information)
            for rows in chunks:
                residual = weight[rows] * (outcome[rows] - fitted(coefficients, rows))
                influence[:, rows] = inverse @ (design[:, rows] * residual)
            return coefficients, influence
    return unknown


def _is_flat(information: np.ndarray) -> bool:
    """Say whether some mixture of the coefficients makes next to no difference to the fit."""
    smallest, *_, largest = np.linalg.eigvalsh(information)
    return bool(smallest < max(1e-9, 1e-12 * largest))
