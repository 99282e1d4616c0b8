"""Whether a table has the design that the models assume, going by any one of its columns.

That is one row for each person, followed from time 0, with any sampling weights declared.
"""

from collections.abc import Collection, Iterable

import pandas as pd
from numpy.typing import ArrayLike, NDArray

from misscvae_lite.data.checks import repeats, sampling, time_scale
from misscvae_lite.data.checks.identifiers import is_named_as_id
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import plain

SAMPLE = 20_000  # rows


def check_design(
    X: pd.DataFrame,
    duration: NDArray,
    event: NDArray,
    meaning: Meaning,
    weighted: bool,
    left_out: Iterable[pd.Series] = (),
) -> None:
    """Stop on a predictor, or a column that is `left_out`, that shows another design."""
    vouched = set(map(plain, meaning.known_at_start))
    predictors = [X[name] for name in X.columns if plain(name) not in vouched]
    others = [column for column in left_out if plain(column.name) not in vouched]
    for column in [*predictors, *others]:
        if _may_be_the_id(column, meaning):
            repeats.refuse_repeated_id(column, X, duration, event, declared=False)
        elif is_named_as_id(str(column.name)):
            repeats.refuse_shared_outcome(column, duration, event)
    sampling.refuse_undeclared(predictors, event, weighted)
    if not weighted:
        sampling.refuse_left_out(others, event)
    some = slice(None, None, 1 + len(X) // SAMPLE)
    for column in [*predictors, *others]:
        time_scale.refuse_entry(column.iloc[some], duration[some], meaning.duration)
    if plain(meaning.duration) not in vouched:
        time_scale.refuse_ages(duration, event, meaning.duration, meaning.time_unit)


def check_site(
    X: pd.DataFrame,
    duration: NDArray,
    event: NDArray,
    weights: ArrayLike | None,
    predictors: Collection[str],
    meaning: Meaning,
) -> None:
    """The same for a site's people, from whose outcomes a model of these `predictors` will learn.

    `X` may have other columns. `weights` is None only if the user has given none.
    """
    passed = set(map(plain, [*predictors, *meaning.known_at_start]))
    if weights is None:
        sampling.refuse_ignored(X[[name for name in X if plain(name) not in passed]], event)
    sampling.refuse_unequal(weights, meaning.weight)
    if meaning.id and (ids := meaning.column(meaning.id, X)) is not None:
        read = X[[name for name in X.columns if name in predictors]]
        repeats.refuse_repeated_id(ids, read, duration, event, declared=True)


def _may_be_the_id(column: pd.Series, meaning: Meaning) -> bool:
    """Beside a declared id, a column that is called only `id` is a group's."""
    is_declared = bool(meaning.id) and plain(column.name) == "id"
    return repeats.names_a_person(column) and not is_declared
