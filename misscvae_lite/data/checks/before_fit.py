"""The one set of checks before a model is fitted, from Python, `fit` or `run`."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from misscvae_lite.data.checks.design import check_design
from misscvae_lite.data.checks.identifiers import refuse_id_name, refuse_id_values
from misscvae_lite.data.checks.leaks import refuse_leak
from misscvae_lite.data.checks.missing_codes import piled_codes
from misscvae_lite.data.checks.repeats import refuse_repeated_id, refuse_same_people
from misscvae_lite.data.checks.sampling import refuse_unequal
from misscvae_lite.data.checks.time_scale import refuse_lower_bound
from misscvae_lite.data.copies import merge_copies
from misscvae_lite.data.kinds import typed
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import find_column
from misscvae_lite.data.outcomes import check_causes, read_outcome
from misscvae_lite.refusals import Refusal

MIN_ROWS = 10
SAMPLE = 20_000  # rows; anything that these checks look for is plain in so many


def check_training(
    X: pd.DataFrame, y: pd.DataFrame, meaning: Meaning, weights: ArrayLike | None = None
) -> pd.DataFrame:
    """Return the predictors, cleaned and typed, or stop on anything that would give false risks."""
    names = meaning.duration, meaning.event
    duration, event = read_outcome(y["duration"], y["event"], names, meaning.time_unit)
    return check_with_outcomes(X, duration, event, meaning, weights)


def check_with_outcomes(
    X: pd.DataFrame,
    duration: NDArray[np.float64],
    event: NDArray[np.int64],
    meaning: Meaning,
    weights: ArrayLike | None = None,
) -> pd.DataFrame:
    """The same, for outcomes that `read_outcome` has given. Copies of a row pass."""
    _check_outcomes(duration, event, meaning)
    ids, X = X.get(meaning.id), meaning.clean(X)
    may_vouch = dict.fromkeys([*X.columns, meaning.duration])
    vouched = [find_column(name, may_vouch, "The predictors") for name in meaning.known_at_start]
    table = pd.DataFrame({name: typed(X[name]) for name in X.columns}, X.index, copy=False)
    doubted = X.columns.difference(vouched, sort=False)
    if doubted.empty:  # as in a study's folds, whose whole cohort has passed
        return table
    if ids is not None:
        refuse_repeated_id(ids, table, duration, event, declared=True)
    refuse_unequal(weights, meaning.weight)
    index = [
        X.index.get_level_values(i).to_series() for i, name in enumerate(X.index.names) if name
    ]
    check_design(table, duration, event, meaning, weights is not None, index)
    unvouched = pd.DataFrame({name: table[name] for name in doubted}, X.index, copy=False)
    refuse_same_people(unvouched, duration, event, meaning.time_unit)
    rows = _sample(event)
    if merged := merge_copies(table.iloc[rows], duration[rows], event[rows]):
        rows = rows[merged.rows]  # one person, drawn many times, is no pile and no leak
    for name in doubted:
        column = table[name].iloc[rows]
        refuse_lower_bound(column, duration[rows], meaning.duration)
        refuse_leak(column, duration[rows], event[rows])
        if not isinstance(X[name].dtype, pd.CategoricalDtype):
            refuse_id_name(column)
        refuse_id_values(column)
        if pd.api.types.is_numeric_dtype(column):
            _refuse_codes(column)
    return table


def _check_outcomes(
    duration: NDArray[np.float64], event: NDArray[np.int64], meaning: Meaning
) -> None:
    if len(event) and not event.any():
        raise ValueError(
            f"There are no events: column {meaning.event!r} is 0 in every row. Check its coding."
        )
    if len(event) < MIN_ROWS or (event > 0).sum() < 2:
        raise ValueError(
            f"Fitting needs at least {MIN_ROWS} rows and 2 events (n_samples = {len(event)})."
        )
    check_causes(event, meaning.event, meaning.causes)
    if duration.max() == 0:
        raise ValueError(
            f"Column {meaning.duration!r} is 0 in every row. Give the time that each was followed."
        )


def _sample(event: NDArray[np.int64]) -> NDArray[np.intp]:
    """Choose rows at random, enough to hold some hundreds of events where they are rare."""
    wanted = max(SAMPLE, int(300 / (event > 0).mean()))
    return np.sort(np.random.default_rng(0).permutation(len(event))[:wanted])


def _refuse_codes(column: pd.Series) -> None:
    if piles := piled_codes(column.dropna().to_numpy(float)):
        code, count = next(iter(piles.items()))
        raise Refusal(
            lambda say: (
                f"Column {column.name!r} has a pile of {code:g} "
                f"({count / len(column):.1%} of rows), apart from its other values. If that is a "
                f"code for a missing value, {say.missing}. If it is a true value, {say.vouch}."
            )
        )
