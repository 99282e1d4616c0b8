"""Any way of handling missing values, then a Cox model, with or without splines."""

import copy
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from misscvae_lite.baselines.cox_legs import table_along
from misscvae_lite.baselines.cox_tables import as_hazards, draw_errors, draw_robust_errors
from misscvae_lite.baselines.cox_terms import Terms
from misscvae_lite.baselines.importance import importance_weights
from misscvae_lite.baselines.imputation import Mice, RegressionImputation
from misscvae_lite.baselines.partial_likelihood import PartialLikelihood
from misscvae_lite.baselines.quasi_newton import Array
from misscvae_lite.baselines.ridge_cox import CoxModel, choose_penalties, fit_cox, row_weights
from misscvae_lite.baselines.ways import make_way
from misscvae_lite.data.kinds import as_table
from misscvae_lite.data.weights import read_weights
from misscvae_lite.model.averaging import mean_of_draws
from misscvae_lite.model.base import SurvivalEstimator
from misscvae_lite.model.hazards import Hazards
from misscvae_lite.model.intake import given_weights
from misscvae_lite.model.legs import Leg, MovingInputs
from misscvae_lite.model.records import Folds, Records
from misscvae_lite.model.training import one_thread

ENOUGH_EVENTS = 2000  # held out, to choose a spline model's penalties


def _imputes_by_regression(model: "Cox") -> bool:
    return isinstance(make_way(model.missing), RegressionImputation)


class Cox(SurvivalEstimator):
    """Cause-specific ridge Cox regression, with the penalty chosen by cross-validation.

    Args:
        missing: A name in `WAYS`. The default fills in the mean, and adds indicators.
        n_imputations: For `missing="mice_rubin"`, how many fits to pool by Rubin's rules.
        random_state: The seed of the folds and of any imputations.
    """

    kind = "cox"
    _averages = True
    _new_site: tuple[pd.DataFrame, ArrayLike | None] | None = None  # its predictors and weights

    def __init__(
        self, missing: str = "mim", n_imputations: int = 10, random_state: int | None = 0
    ) -> None:
        self.missing, self.n_imputations, self.random_state = missing, n_imputations, random_state

    def _curved(self) -> list[int]:
        """Which entries of `Records.x` get a spline."""
        return []

    def _tuning_folds(self, records: Records, folds: Folds) -> Folds:
        return folds

    def _terms(self, records: Records, training: bool) -> Iterator[Terms]:
        """What the coefficients multiply, in each imputation."""
        m = records.m if self.way_.indicators else records.m[:, :0]
        for filled in self.way_.fill(records, training):
            yield Terms(filled, m, self._curved(), compact=training)

    def _fit(self, records: Records, folds: Folds, seed: int) -> None:
        self.way_ = make_way(self.missing, self.n_imputations)
        if isinstance(self.way_, Mice) or self.n_imputations < 2:
            raise ValueError(
                "For multiple imputation then Cox, use missing='mice_rubin' with at least 2 "
                "imputations."
            )
        learning = records.take(folds.learning)
        self.way_.learn(learning, torch.arange(learning.n_rows), seed)
        importance = learning_importance = None
        if self._new_site is not None:
            importance = self._importance(records, *self._new_site)
            learning_importance = importance[folds.learning]
        weight, is_sampled = row_weights(learning, learning_importance), records.weight is not None
        covariance = (
            PartialLikelihood.robust_covariance if is_sampled else PartialLikelihood.covariance
        )
        folds, n_curved = self._tuning_folds(records, folds), 2 * len(self._curved())
        penalties: list[Array] = []
        models, covariances = [], []
        for x in self._terms(records, training=True):
            if not penalties:  # the first imputation chooses them for all
                penalties = choose_penalties(
                    x, records, self.n_causes_, folds, n_curved, importance
                )
            x = x.first(folds.n_learning)
            models.append(fit_cox(x, learning, penalties, learning_importance))
            fits = _causes(x, learning, weight, models[-1], penalties)
            covariances.append(torch.tensor(np.array([covariance(*fit) for fit in fits])))
        self.model_, self.covariance_ = rubins_rules(models, covariances)
        if is_sampled and weight is not None:
            fits = _causes(x, learning, weight, models[-1], penalties)
            influences = [PartialLikelihood.influences(*fit) for fit in fits]
            errors = draw_robust_errors(
                self.model_, self.covariance_, x, learning, weight, influences
            )
        else:
            errors = draw_errors(self.model_, self.covariance_, x, learning)
        self.hazards_ = as_hazards(self.model_, self._curved(), errors)

    def _hazards(self) -> Hazards:
        return self.hazards_

    def _inputs(self, records: Records) -> Tensor:
        [table] = self.way_.tables(records)
        return table.double()

    def _inputs_along(self, leg: Leg) -> MovingInputs:
        return table_along(self.way_, leg)

    def _incidence(self, records: Records, times: Tensor) -> Tensor:
        return self.hazards_.incidence(self._inputs(records), times)

    @available_if(_imputes_by_regression)
    def adapt(self, X: pd.DataFrame, sample_weight: ArrayLike | None = None) -> Self:
        """Return a copy whose imputer is refitted to a new site's predictors.

        The coefficients stay as they are, those of the indicators included. `sample_weight` gives
        the sampling weights of the new site's rows, as in `fit`.
        """
        check_is_fitted(self)
        screened, adapted = self._screen(X), copy.deepcopy(self)
        people, weights = self._pooled(screened), self._site_weights(X, screened, sample_weight)
        adapted._note("adapted", people, weights)
        assert isinstance(adapted.way_, RegressionImputation)
        with one_thread():
            adapted.way_.relearn(self._known(screened, people, weights).completed())
        return adapted

    def fit_weighted(
        self,
        X: pd.DataFrame,
        y: pd.DataFrame,
        X_new: pd.DataFrame,
        new_weight: ArrayLike | None = None,
        **options: Any,
    ) -> Self:
        """Fit as `fit` does, giving more weight to the rows that resemble a new site's `X_new`.

        These importance weights multiply any `sample_weight`. If the new site's rows have sampling
        weights too, give them as `new_weight`.
        """
        read_weights(new_weight, len(as_table(X_new)), "new_weight")  # to stop in its own name
        self._new_site = X_new, new_weight
        try:
            return self.fit(X, y, **options)
        finally:
            del self._new_site

    def _importance(
        self, records: Records, X_new: pd.DataFrame, new_weight: ArrayLike | None
    ) -> Array:
        new = self.columns_.encode(self._screen(X_new, checks=False).columns)
        weights = given_weights(X_new, new_weight, self.meaning_)
        weight = None if weights is None else torch.from_numpy(weights)
        return importance_weights(records, new._replace(weight=weight))

    def hazard_ratios(self, X: pd.DataFrame, against: pd.DataFrame, cause: int = 1) -> pd.DataFrame:
        """The hazard of each row of `X` over that of the same row of `against`.

        The columns are `value`, `low` and `high`. The 95% interval ignores the penalty's bias.
        Under sampling weights, it comes from the sandwich estimator.
        """
        index = self._cause_index(cause)
        if any(change.used_outcomes for change in self.changes_):
            raise ValueError(
                "An updated or recalibrated model has other effects. Ask the original."
            )
        change = self._expected_terms(X) - self._expected_terms(against)
        logarithm = change @ self.model_.beta[index].numpy()
        variance = ((change @ self.covariance_[index].numpy()) * change).sum(axis=1)
        margin = 1.959964 * np.sqrt(variance.clip(min=0))
        ends = {"value": logarithm, "low": logarithm - margin, "high": logarithm + margin}
        return pd.DataFrame({name: np.exp(end) for name, end in ends.items()}, X.index)

    def _expected_terms(self, X: pd.DataFrame) -> Array:
        known = self._known(self._screen(X))
        terms = np.empty((known.records.n_rows, self.model_.beta.shape[1]))
        for rows, records, n_draws in known.batches(4096):
            [each] = self._terms(records, training=False)
            terms[rows] = mean_of_draws(torch.from_numpy(each[:]), n_draws)
        return terms

    def _state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        imputer = {f"missing.{name}": values for name, values in self.way_.learned.items()}
        fitted = self.model_._asdict() | {"covariance": self.covariance_}
        return {}, fitted | imputer | self.hazards_.state_dict(prefix="hazards.")

    def _restore(self, description: dict[str, Any], weights: dict[str, Tensor]) -> None:
        self.model_ = CoxModel(*(weights[name] for name in CoxModel._fields))
        self.covariance_ = weights["covariance"]
        self.way_ = make_way(self.missing, self.n_imputations)
        self.way_.learned = _under("missing.", weights)
        tables = _under("hazards.", weights)  # format 2 had none
        self.hazards_ = Hazards(**tables) if tables else as_hazards(self.model_, self._curved())


def _under(prefix: str, weights: dict[str, Tensor]) -> dict[str, Tensor]:
    return {name.removeprefix(prefix): w for name, w in weights.items() if name.startswith(prefix)}


class SplineCox(Cox):
    """The Cox model that a careful statistician would fit.

    Skewed numbers are transformed, and each number gets a restricted cubic spline, whose curvature
    has its own cross-validated penalty. By default, missing values get regression imputation and
    indicators.
    """

    kind = "spline_cox"
    unskew = True

    def __init__(
        self, missing: str = "ri_mask", n_imputations: int = 10, random_state: int | None = 0
    ) -> None:
        super().__init__(missing, n_imputations, random_state)

    def _curved(self) -> list[int]:
        pairs = zip(self.columns_.columns, self.columns_.spans, strict=True)
        return [span.start for column, span in pairs if column.kind == "number"]

    def _tuning_folds(self, records: Records, folds: Folds) -> Folds:
        events_per_fold = max(1, int((records.event[folds.held_out[0]] == 1).sum()))
        return Folds(folds.n_learning, folds.held_out[: math.ceil(ENOUGH_EVENTS / events_per_fold)])


def rubins_rules(models: list[CoxModel], covariances: list[Tensor]) -> tuple[CoxModel, Tensor]:
    """Pool the fits to several imputations. A single fit comes back as it is.

    Coefficients and log baseline hazards are averaged. The covariance, (causes, terms, terms), is
    the mean within imputations plus 1 + 1/m times that between them.
    """
    m, betas = len(models), torch.stack([model.beta for model in models])
    deviations = betas - betas.mean(0)
    between = torch.einsum("mki,mkj->kij", deviations, deviations) / max(1, m - 1)
    baseline = torch.stack([model.baseline for model in models]).log().mean(0).exp()
    pooled = CoxModel(betas.mean(0), baseline, models[0].knots)
    return pooled, torch.stack(covariances).mean(0) + (1 + 1 / m) * between


def _causes(
    x: Terms, records: Records, weight: Array | None, model: CoxModel, penalties: list[Array]
) -> Iterator[tuple[PartialLikelihood, Array, Array]]:
    """Each cause's likelihood, coefficients and penalties."""
    for index, (beta, penalty) in enumerate(zip(model.beta.numpy(), penalties, strict=True)):
        yield PartialLikelihood(x, records.t, records.event == index + 1, weight), beta, penalty
