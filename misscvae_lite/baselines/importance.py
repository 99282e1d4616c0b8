"""Importance weights, which make the training rows resemble a new site's (covariate shift)."""

import numpy as np
import torch
from sklearn.linear_model import LogisticRegression

from misscvae_lite.baselines.quasi_newton import Array
from misscvae_lite.baselines.ridge_cox import MAX_ROWS, row_weights
from misscvae_lite.data.weights import cut_points
from misscvae_lite.model.records import Records, chunks, random_rows

CAPPED_AT = 0.99  # this quantile, so that a few patients cannot decide the fit


def importance_weights(records: Records, new: Records) -> Array:
    """The odds that each record is the new site's, by logistic regression, with a mean of 1.

    Sampling weights on either side make it a comparison of the two populations.
    """
    here, there = _at_most(MAX_ROWS, records), _at_most(MAX_ROWS, new)
    is_new, counts_as = np.arange(here.n_rows + there.n_rows) >= here.n_rows, None
    if here.weight is not None or there.weight is not None:
        counts_as = np.concatenate([_relative_weights(here), _relative_weights(there)])
    table = np.vstack([_values_and_mask(here), _values_and_mask(there)])
    classifier = LogisticRegression(max_iter=1000).fit(table, is_new, counts_as)
    log_odds = np.empty(records.n_rows)  # sampling shifts them all alike, which cancels below
    for rows in chunks(records.n_rows, MAX_ROWS):
        log_odds[rows] = classifier.decision_function(_values_and_mask(records.take(rows)))
    weight = row_weights(records)
    [limit] = cut_points(log_odds, [CAPPED_AT], weight)
    odds = np.exp((log_odds - limit).clip(-20, 0))
    return np.asarray(odds / np.average(odds, weights=weight))


def _relative_weights(records: Records) -> Array:
    weight = row_weights(records)
    return np.ones(records.n_rows) if weight is None else weight / weight.mean()


def _at_most(n_rows: int, records: Records) -> Records:
    """A random sample, in the order of the records."""
    return records.take(random_rows(records.n_rows, n_rows).sort().values)


def _values_and_mask(records: Records) -> Array:
    return torch.cat([records.x, records.m], dim=1).numpy()
