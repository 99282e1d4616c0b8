"""Any way of handling missing values, then a Cox model, with or without splines."""

import copy
import math
from collections.abc import Iterator
from typing import Any, Self

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import LogisticRegression
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from misscvae_lite.baselines.cox_legs import table_along
from misscvae_lite.baselines.cox_tables import as_hazards, draw_errors
from misscvae_lite.baselines.cox_terms import Terms
from misscvae_lite.baselines.imputation import Mice, RegressionImputation
from misscvae_lite.baselines.partial_likelihood import PartialLikelihood
from misscvae_lite.baselines.quasi_newton import Array
from misscvae_lite.baselines.ridge_cox import MAX_ROWS, CoxModel, choose_penalties, fit_cox
from misscvae_lite.baselines.ways import make_way
from misscvae_lite.model.averaging import mean_of_draws
from misscvae_lite.model.base import SurvivalEstimator
from misscvae_lite.model.hazards import Hazards
from misscvae_lite.model.legs import Leg, MovingInputs
from misscvae_lite.model.records import Folds, Records, chunks, random_rows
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
    _new_site: pd.DataFrame | None = None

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
        weight = None if self._new_site is None else self._importance(records, self._new_site)
        folds, n_curved = self._tuning_folds(records, folds), 2 * len(self._curved())
        penalties: list[Array] = []
        models, covariances = [], []
        for x in self._terms(records, training=True):
            if not penalties:  # the first imputation chooses them for all
                penalties = choose_penalties(x, records, self.n_causes_, folds, n_curved, weight)
            x, own_weight = (
                x.first(folds.n_learning),
                None if weight is None else weight[folds.learning],
            )
            models.append(fit_cox(x, learning, penalties, own_weight))
            covariances.append(_covariances(x, learning, models[-1], penalties, own_weight))
        self.model_, self.covariance_ = rubins_rules(models, covariances)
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
    def adapt(self, X: pd.DataFrame) -> Self:
        """Return a copy whose imputer is refitted to a new site's predictors.

        The coefficients stay as they are, those of the indicators included.
        """
        check_is_fitted(self)
        screened, adapted = self._screen(X), copy.deepcopy(self)
        people = self._pooled(screened)
        adapted._note("adapted", people)
        assert isinstance(adapted.way_, RegressionImputation)
        with one_thread():
            adapted.way_.relearn(self._known(screened, people).completed())
        return adapted

    def fit_weighted(
        self, X: pd.DataFrame, y: pd.DataFrame, X_new: pd.DataFrame, **options: Any
    ) -> Self:
        """Fit as `fit` does, giving more weight to the rows that resemble a new site's `X_new`."""
        self._new_site = X_new
        try:
            return self.fit(X, y, **options)
        finally:
            del self._new_site

    def _importance(self, records: Records, X_new: pd.DataFrame) -> Array:
        """The odds that each record is the new site's, by logistic regression, with a mean of 1."""
        new = self.columns_.encode(self._screen(X_new, checks=False).columns)
        here, there = (_values_and_mask(_at_most(MAX_ROWS, each)) for each in (records, new))
        is_new = np.arange(len(here) + len(there)) >= len(here)
        classifier = LogisticRegression(max_iter=1000).fit(np.vstack([here, there]), is_new)
        log_odds = np.empty(records.n_rows)  # sampling shifts them all alike, which cancels below
        for rows in chunks(records.n_rows, MAX_ROWS):
            log_odds[rows] = classifier.decision_function(_values_and_mask(records.take(rows)))
        limit = np.quantile(log_odds, 0.99)  # so that a few patients cannot decide the fit
        odds = np.exp((log_odds - limit).clip(-20, 0))
        return np.asarray(odds / odds.mean())

    def hazard_ratios(self, X: pd.DataFrame, against: pd.DataFrame, cause: int = 1) -> pd.DataFrame:
        """The hazard of each row of `X` over that of the same row of `against`.

        The columns are `value`, `low` and `high`. The 95% interval ignores the penalty's bias.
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


def _at_most(n_rows: int, records: Records) -> Records:
    """A random sample, in the order of the records."""
    return records.take(random_rows(records.n_rows, n_rows).sort().values)


def _values_and_mask(records: Records) -> Array:
    return torch.cat([records.x, records.m], dim=1).numpy()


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


def _covariances(
    x: Terms, records: Records, model: CoxModel, penalties: list[Array], weight: Array | None
) -> Tensor:
    each = []
    for index, (beta, penalty) in enumerate(zip(model.beta.numpy(), penalties, strict=True)):
        likelihood = PartialLikelihood(x, records.t, records.event == index + 1, weight=weight)
        each.append(likelihood.covariance(beta, penalty))
    return torch.tensor(np.array(each))
