"""What `update` does around its regression: it checks a site's table, and merges and pools it."""

import copy
import warnings
from dataclasses import replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike

from misscvae_lite.data.checks.agreement import agree
from misscvae_lite.data.checks.design import check_site
from misscvae_lite.data.kinds import as_table
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.small_groups import pool_events
from misscvae_lite.refusals import Refusal

from . import updating
from .intake import People, are_given, given_weights, ids_of, refuse_dominant, require_named_weights
from .swapped_codes import swapped_codes
from .targets import as_outcomes
from .training import one_thread

if TYPE_CHECKING:
    from .base import SurvivalEstimator

Model = TypeVar("Model", bound="SurvivalEstimator")


def updated(
    old: Model,
    X: pd.DataFrame,
    y: Any,
    meaning: Meaning | None,
    same_outcome: bool,
    sample_weight: ArrayLike | None,
) -> Model:
    """See `SurvivalEstimator.update`."""
    model, screened, theirs = copy.deepcopy(old), old._screen(X), meaning or Meaning()
    old._hazards()  # which stops on a kind of model that has no such tables
    require_named_weights(X, sample_weight, theirs)
    naming = theirs if theirs.weight else old.meaning_
    weights, table = given_weights(X, sample_weight, naming), as_table(X)
    has_weights = are_given(X, sample_weight, naming)
    duration, event = as_outcomes(y, X, meaning or old.meaning_, has_weights)
    agreed = agree(old.meaning_, old.n_causes_, theirs, event, table.columns, same_outcome)
    if agreed.n_causes < old.n_causes_:
        raise Refusal(
            lambda say: (
                f"The competing events in column {theirs.event!r} are not the model's, so it "
                "cannot be updated. Code each as in training or, if those that are absent did "
                f"not happen, {say.same_outcome}."
            )
        )
    for note in agreed.notes if meaning else []:
        warnings.warn(note, stacklevel=4)

    described = replace(theirs, id=theirs.id or old.meaning_.id, weight=naming.weight)
    as_given = np.ones(len(table)) if has_weights and weights is None else weights
    check_site(table, duration, event, as_given, old.profile_.predictors, described)
    predictors, ids = pd.DataFrame(screened.columns, copy=False), ids_of(X, described)
    rows, given = People(predictors, duration, event, weights, ids).distinct()
    model.n_copies_ = len(table) - len(rows)
    if model.n_copies_:
        X = table = table.iloc[rows]
        screened = old._screen(X)
    if not screened.eligible.any():
        raise ValueError("None of these people is one whom the model is for.")

    event = given.event * (given.event <= old.n_causes_)  # a model of one cause censored the others
    duration, event = old._cut_at_the_end(given.duration * agreed.per_unit, event)
    site = replace(given, duration=duration, event=event)
    site = site if screened.eligible.all() else site.take(np.flatnonzero(screened.eligible))
    site = replace(site, event=pool_events(site.event, old.meaning_.threshold))
    if weights is not None:
        refuse_dominant(site.weights)
    pooled, t = old._pooled(screened), site.timed(old.max_time_)
    with one_thread():
        screened = model._follow_site(X, screened, pooled, site.weights)
        updating.update(model, screened, pooled, t, torch.tensor(site.event), site.weights)
    if not (meaning or same_outcome):
        _refuse_swapped_codes(old, table, given)
    model.recalibration_ = None
    model._note("updated", pooled, site.weights)
    return model


def _refuse_swapped_codes(model: "SurvivalEstimator", table: pd.DataFrame, given: People) -> None:
    y = pd.DataFrame({"duration": given.duration, "event": given.event}, table.index)
    if pair := swapped_codes(model, table, y, given.weights):
        raise ValueError(
            f"The events fit the model clearly better if the codes {pair[0]} and {pair[1]} "
            "change places. Recode y, with 0 for censoring and 1 for the outcome or, if it is "
            "right, pass same_outcome=True."
        )
