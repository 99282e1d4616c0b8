"""Whether two of a table's event codes seem to have changed places, by what a model predicts."""

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from misscvae_lite import metrics
from misscvae_lite.data.names import plain
from misscvae_lite.data.weights import Weights, effective_number

if TYPE_CHECKING:
    from .base import SurvivalEstimator

SAMPLE = 3000  # rows, in which a swap is plain
CLEAR_GAIN, ERRORS = 0.05, 3  # in the C statistic, and its standard errors above chance
CLEAR_EVIDENCE = 10  # in the log-likelihood


def swapped_codes(
    model: "SurvivalEstimator", X: pd.DataFrame, y: pd.DataFrame, weights: Weights | None = None
) -> tuple[int, int] | None:
    """Return two event codes whose exchange makes the outcomes fit the model clearly better.

    Whether censoring and a cause were exchanged is told by how the model ranks people, so a site
    with a higher or lower risk passes. Two causes may rank people alike, so the likelihood decides.
    """
    rows = np.random.default_rng(0).permutation(len(y))[:SAMPLE]
    model, X, y = model.trusting(*model.feature_names_in_), X.iloc[rows], y.iloc[rows]
    if model.meaning_.weight:  # these people's weights may be others, or include those of copies
        X = X.drop(columns=[name for name in X if plain(name) == plain(model.meaning_.weight)])
    weights = None if weights is None else weights[rows]
    people = len(y) if weights is None else effective_number(weights)
    for first, second in combinations(range(model.n_causes_ + 1), 2):
        other = y.assign(event=y["event"].replace({first: second, second: first}))
        if first == 0:
            is_swapped = _ranks_better(model, X, y, other, second, weights)
        else:
            gain = model.score(X, other, weights) - model.score(X, y, weights)
            is_swapped = people * gain > CLEAR_EVIDENCE
        if is_swapped:
            return first, second
    return None


def _ranks_better(
    model: "SurvivalEstimator",
    X: pd.DataFrame,
    y: pd.DataFrame,
    other: pd.DataFrame,
    cause: int,
    weights: Weights | None,
) -> bool:
    horizon = min(model.max_time_, float(y["duration"].max()))
    risk = model.predict_table(X, [horizon], cause)[f"risk_{horizon}"].to_numpy()
    scored = ~np.isnan(risk)
    own = None if weights is None else weights[scored]

    def c_statistic(outcomes: pd.DataFrame) -> tuple[float, float]:
        duration, is_case = outcomes["duration"][scored], outcomes["event"][scored] == cause
        if not (is_case & (duration < horizon)).any():
            return 0.5, np.inf
        c = metrics.harrell_c(
            risk[scored], duration, is_case.astype(int), horizon, sample_weight=own
        )
        return c.value, c.error

    (given, _), (exchanged, error) = c_statistic(y), c_statistic(other)
    return bool(exchanged > max(given + CLEAR_GAIN, 0.5 + ERRORS * error))
