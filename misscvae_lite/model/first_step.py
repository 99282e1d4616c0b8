"""What every fit does first: check, merge copies, pool small groups, and learn the encoding."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from misscvae_lite.data.blanks import Blanks
from misscvae_lite.data.checks.before_fit import check_with_outcomes
from misscvae_lite.data.extremes import last_time
from misscvae_lite.data.kinds import as_table
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.pooled_table import pool_outcome, pool_table
from misscvae_lite.data.profile import Profile
from misscvae_lite.data.small_groups import what_was_pooled
from misscvae_lite.data.weights import Weights

from . import intake
from .encoding import Columns, Unencoded
from .intake import People
from .records import Folds
from .targets import as_outcomes

if TYPE_CHECKING:
    from .base import SurvivalEstimator


def read_training(
    model: "SurvivalEstimator",
    X: pd.DataFrame,
    y: Any,
    validation: Any,
    meaning: Meaning | None,
    sample_weight: ArrayLike | None,
) -> tuple[Unencoded, Folds, int]:
    """Set what `model` knows of the table, and return what its `_check_and_read` does."""
    table = as_table(X)
    meaning = (meaning or Meaning()).matched(list(table.columns))
    intake.require_named_weights(X, sample_weight, meaning)
    if sample_weight is not None and not meaning.weight:
        meaning = replace(meaning, weight=intake.UNNAMED)
    duration, event = as_outcomes(y, X, meaning, has_weights=bool(meaning.weight))
    weights = intake.given_weights(X, sample_weight, meaning)
    _refuse_weights(model, weights)
    intake.refuse_dominant(weights)
    as_given = np.ones(len(table)) if weights is None and meaning.weight else weights
    checked = check_with_outcomes(table, duration, event, meaning, as_given)
    _, given = People(checked, duration, event, weights, intake.ids_of(X, meaning)).distinct()
    intake.refuse_too_few(given)
    model.n_copies_ = len(table) - len(given)

    pooled = _pool(model, given, replace(meaning, weight=None) if weights is None else meaning)
    _learn_encoding(model, pooled)
    seed, people = _seed(model.random_state), pooled.read_by(model.columns_, model.max_time_)
    folds = Folds.stratified(people.event, seed)
    if validation is not None:
        others = _validation_rows(model, validation, meaning, is_weighted=weights is not None)
        others = others.apart_from(replace(given, event=pooled.event), model.columns_)
        people = people.followed_by(others.read_by(model.columns_, model.max_time_))
        folds = Folds(len(given), [torch.arange(len(given), people.n_rows)])
    if people.weight is not None and not model._takes_weights:  # so they came from copies
        shares = np.ones(len(given)) if given.weights is None else given.weights
        people, folds = intake.as_repeats(people, folds, shares * len(table) / len(given))
    return people, folds, seed


def _refuse_weights(model: "SurvivalEstimator", weights: Weights | None) -> None:
    if weights is not None and not model._takes_weights:
        raise ValueError(
            f"{model!r} cannot take sampling weights. MissCVAE, PaperMissCVAE, JointMissCVAE, "
            "Cox and SplineCox can."
        )


def _pool(model: "SurvivalEstimator", given: People, meaning: Meaning) -> People:
    """Count small groups with others, and remember what is then known of the table."""
    threshold, name = meaning.threshold, meaning.event
    table = pool_table(given.table, threshold, meaning)
    event, meaning = pool_outcome(given.event, threshold, meaning)
    causes = what_was_pooled(pd.DataFrame({name: given.event}), pd.DataFrame({name: event}))
    model.pooled_ = pd.concat([what_was_pooled(given.table, table), causes], ignore_index=True)
    model._counted_as = dict(zip(causes["value"], causes["counted_as"], strict=True))
    model.meaning_ = replace(meaning.of(list(table.columns)), small_cell_threshold=threshold)
    model.max_time_, model.n_causes_ = last_time(given.duration, threshold), int(event.max())
    return replace(given, table=table, event=event)


def _learn_encoding(model: "SurvivalEstimator", people: People) -> None:
    table, weights, threshold = people.table, people.weights, model.meaning_.threshold
    model.profile_ = profile = Profile.of(table, threshold, weights)
    model.columns_ = Columns.learn(table, profile, model.unskew, weights)
    model.blanks_ = Blanks.learn(table, profile, threshold, weights) if model._averages else None


def _validation_rows(
    model: "SurvivalEstimator", validation: Any, meaning: Meaning, is_weighted: bool
) -> People:
    X, y, sample_weight = intake.split_validation(validation, meaning, is_weighted)
    weights = intake.given_weights(X, sample_weight, meaning)
    _refuse_weights(model, weights)
    table = pd.DataFrame(model._screen(X, checks=False).columns, copy=False)
    outcomes = model._within_follow_up(y, X, intake.are_given(X, sample_weight, meaning))
    return People(table, *outcomes, weights, intake.ids_of(X, meaning))


def _seed(random_state: int | np.random.RandomState | None) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if isinstance(random_state, int | np.integer) and random_state < 0:
        raise ValueError("The seed (random_state) must not be negative.")
    return int(np.random.default_rng(random_state).integers(2**31))
