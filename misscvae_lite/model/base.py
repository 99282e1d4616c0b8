"""What MissCVAE and every baseline share: checks, encoding, time scale, prediction and saving."""

import copy
import math
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from misscvae_lite.data.blanks import Blanks
from misscvae_lite.data.checks.screening import Screened, screen
from misscvae_lite.data.derivation import Derivation
from misscvae_lite.data.kinds import as_table
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import find_column
from misscvae_lite.data.pooled_table import pool_table
from misscvae_lite.data.profile import Profile
from misscvae_lite.data.weights import Weights, read_weights

from . import intake, saving
from .averaging import Known, Patients, mean_of_draws
from .constants import STRETCH_AT
from .encoding import Unencoded
from .explaining import explain
from .first_step import read_training
from .hazards import Hazards
from .history import Action, Change
from .intervals import interval
from .local_outcomes import updated
from .recalibration import recalibrate
from .record_fit import fit_record_model
from .record_model import RecordModel
from .records import Folds, Records, Source
from .targets import as_outcomes, check_times
from .training import one_thread

INSTANT = 1e-6  # of the longest follow-up: the step over which a curve's slope is its density


class SurvivalEstimator(BaseEstimator, ABC):
    """A scikit-learn estimator of survival curves.

    Subclasses write `_incidence`, and either `_fit` or, as `MissCVAE` does, a `fit` of their own.
    One that can be saved also names its `kind`, and writes `_state` and `_restore`.
    """

    kind: ClassVar[str | None] = None
    _averages: ClassVar[bool] = False  # whether a fit also learns to average over the unknown
    _takes_weights: bool = True  # whether `_fit` reads `Records.weight`
    unskew: bool = False  # whether skewed numbers are transformed
    random_state: int | np.random.RandomState | None
    recalibration_: list[float] | None = None
    changes_: tuple[Change, ...] = ()
    trusted_: frozenset[str] = frozenset()
    n_copies_: int = 0
    blanks_: Blanks | None = None
    record_model_: RecordModel | None = None
    _counted_as: Mapping[int, int] = {}  # the competing events that a fit pooled; it is not saved

    def _fit(self, records: Records, folds: Folds, seed: int) -> None:
        """Learn from the rows `folds.learning`, and choose any settings on `folds.held_out`."""
        raise NotImplementedError

    @abstractmethod
    def _incidence(self, records: Records, times: Tensor) -> Tensor:
        """Cumulative incidence, shape (rows, causes, times), for times in [0, 1]."""

    def fit(
        self,
        X: pd.DataFrame,
        y: Any,
        validation: Any = None,
        meaning: Meaning | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """Fit to predictors `X`, with NaN for missing values, and outcomes `y`.

        It stops on ids, leaks of the outcome and undeclared codes for missing values. A group of
        under five people is counted with others, as `pooled_` then lists. Copies of a row, as
        in a bootstrap sample, become one row of more weight, and `n_copies_` says how many went.
        Neither of those is saved.

        Args:
            X: Any mix of number, text and categorical columns, on any scale.
            y: A DataFrame with `duration` and `event` (0 censored, 1..K a cause), or
                scikit-survival's structured array.
            validation: An optional (X, y) or (X, y, weights). These rows choose when a network
                stops and how large a penalty is, and the model learns nothing else from them.
                Without them, it holds out fifths of `X` in turn.
            meaning: What is known of the columns, such as the time unit. The model remembers it.
            sample_weight: How many people of the population each row stands for, as in a survey.
                Only their ratios matter. A column that `meaning.weight` names does the same.
        """
        people, folds, seed = self._check_and_read(X, y, validation, meaning, sample_weight)
        records = people.take(slice(None))
        del people  # which may hold copies of columns
        with self._fitting(records.take(folds.learning)):
            self._fit(records, folds, seed)
        return self

    def _check_and_read(
        self,
        X: pd.DataFrame,
        y: Any,
        validation: Any,
        meaning: Meaning | None,
        sample_weight: ArrayLike | None,
    ) -> tuple[Unencoded, Folds, int]:
        """The first step of every fit: check, merge copies, pool small groups, learn the encoding.

        It returns the rows, with any validation rows last, their folds, and the seed.
        """
        for learned in ("fitted_", "recalibration_", "changes_", "trusted_", "record_model_"):
            self.__dict__.pop(learned, None)  # a refit that fails must not leave half a model
        return read_training(self, X, y, validation, meaning, sample_weight)

    @contextmanager
    def _fitting(self, learning: Source) -> Iterator[None]:
        """Learn on one thread, with gradients on. Only a block that ends well leaves a model."""
        with one_thread():
            with torch.inference_mode(False), torch.enable_grad():
                yield
            if self._averages:
                self._learn_record_model(learning)
        self.fitted_ = True

    @torch.no_grad()
    def _learn_record_model(self, records: Source) -> None:
        def risks_of(rows: Records) -> Tensor:
            return self._incidence(rows, torch.tensor([STRETCH_AT]).double())[:, 0, 0].cpu()

        threshold = self.meaning_.threshold
        self.record_model_ = fit_record_model(self.columns_, records, risks_of, threshold)

    def predict(self, X: pd.DataFrame) -> NDArray[np.float64]:
        """One risk score per row, higher being worse: the outcome's mean risk over follow-up."""
        check_is_fitted(self)
        times = np.linspace(0, self.max_time_, 21)[1:]
        return self._predict(X, times, lambda incidence: incidence[:, 0]).mean(axis=1)

    def predict_survival_function(self, X: pd.DataFrame, times: ArrayLike) -> NDArray[np.float64]:
        """The chance of no event of any cause by each time, as an array (rows, times)."""
        return self._predict(X, times, lambda incidence: 1 - incidence.sum(1))

    def predict_cumulative_incidence(
        self, X: pd.DataFrame, times: ArrayLike, cause: int = 1
    ) -> NDArray[np.float64]:
        """The chance of an event of this cause by each time, as an array (rows, times).

        Like every way of predicting, it stops where a predictor cannot mean what it meant in
        training, warns of extreme rows, and gives NaN for people whom the model is not for.
        """
        index = self._cause_index(cause)
        return self._predict(X, times, lambda incidence: incidence[:, index])

    @torch.no_grad()
    def predict_interval(
        self, X: pd.DataFrame, times: ArrayLike, cause: int = 1, level: float = 0.95
    ) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
        """The lower and upper limits of each cumulative incidence, as arrays (rows, times).

        They show the uncertainty that comes from a finite training cohort. They leave out what the
        record does not hold, any way in which the model is wrong, and any difference between sites.
        """
        index, hazards, grid = self._cause_index(cause), self._hazards(), self._scaled(times)
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95: {level!r}.")
        if not hazards.has_errors:
            raise ValueError(
                "This model was saved before release 0.3. For intervals, fit it again."
            )
        screened = self._screen_and_warn(X)
        limits = np.empty((2, len(screened.eligible), len(grid)))
        with one_thread():
            batches = self._patients(screened).batches(1 + 2**11 // (24 + len(grid)))
            for rows, records, n_draws in batches:
                z = self._inputs(records)
                limits[:, rows] = interval(
                    hazards, self.recalibration_, z, n_draws, grid, index, level
                ).cpu()
        limits[:, ~screened.eligible] = np.nan
        return limits[0].round(10), limits[1].round(10)

    @torch.no_grad()
    def explain(self, X: pd.DataFrame, time: float, cause: int = 1) -> pd.DataFrame:
        """Divide each row's risk by `time` into parts that add up to it.

        The first column is the risk of an average patient. Each predictor's column is what its
        value adds, which is 0 where it is missing. A predictor that can be missing also has a
        column "NAME (tested or not)". An unknown predictor's parts are for what it is expected to
        be, given the rest. The parts describe the model, and are not causal effects.
        """
        index, screened = self._cause_index(cause), self._screen_and_warn(X)
        with one_thread():
            parts = explain(self, self._known(screened), self._scaled([time]), index)
        parts[~screened.eligible] = np.nan
        return parts.set_axis(as_table(X).index)

    def predict_table(self, X: pd.DataFrame, times: Sequence[Any], cause: int = 1) -> pd.DataFrame:
        """Return a row for each row of `X`: its id, `risk_T` for each time T, and a `note`.

        The note marks an extreme or unusable value, or says why there is no risk.
        `attrs["time_unit"]` is the unit of the times, or None if the model was told none.
        """
        index, screened, given = self._cause_index(cause), self._screen(X), as_table(X)
        grid = np.array(times, dtype=float)
        risks = self._curves(screened, grid, lambda incidence: incidence[:, index])
        columns: dict[str, Any] = {}
        if self.meaning_.id and self.meaning_.id in given:
            columns[self.meaning_.id] = given[self.meaning_.id].to_numpy()
        columns |= {f"risk_{time}": risk for time, risk in zip(times, risks.T, strict=True)}
        table = pd.DataFrame(columns | {"note": screened.notes()}, given.index)
        table.attrs["time_unit"] = self.meaning_.time_unit
        return table

    @torch.no_grad()
    def score(self, X: pd.DataFrame, y: Any, sample_weight: ArrayLike | None = None) -> float:
        """The mean right-censored log-likelihood of the rows with a prediction. Higher is better.

        Densities are per unit of `duration`, and follow-up beyond `max_time_` is censored there.
        The mean is weighted by `sample_weight`, or by the model's column of weights if `X` has it.
        """
        check_is_fitted(self)
        screened, weights = self._screen(X), intake.given_weights(X, sample_weight, self.meaning_)
        has_weights = intake.are_given(X, sample_weight, self.meaning_)
        duration, event = self._within_follow_up(y, X, has_weights)
        t, chances = self._scaled(duration), np.empty(len(event))
        with one_thread():
            for rows, records, n_draws in self._patients(screened).batches(64):
                chances[rows] = self._chance(records, n_draws, t[rows], torch.tensor(event[rows]))
        log_chances = np.log(chances.clip(min=1e-12)) - (event > 0) * math.log(self.max_time_)
        if weights is None:
            return float(np.nanmean(log_chances[screened.eligible]))
        scored = screened.eligible & ~np.isnan(log_chances)
        return float(log_chances[scored] @ weights[scored] / weights[scored].sum())

    def _chance(self, records: Records, n_draws: int, t: Tensor, event: Tensor) -> Tensor:
        """The density of each row's event at its own time or, if censored, its survival to then."""
        t, row = t.clamp(min=INSTANT), torch.arange(len(t))
        curves = self._calibrated(records, torch.cat([t, t - INSTANT]), n_draws).cpu()
        then, just_before = curves[row, :, row], curves[row, :, len(t) + row]
        density = (then - just_before)[row, (event - 1).clamp(min=0)] / INSTANT
        return torch.where(event > 0, density, 1 - then.sum(1))

    def trusting(self, *names: str) -> Self:
        """A copy that predicts whatever these predictors hold, with no stop and no warning.

        It is for people who really do differ from those in training, and for what-if tables. A
        history that decides who gets a risk may be named too.
        """
        check_is_fitted(self)
        known = dict.fromkeys([*self.profile_.predictors, *self.meaning_.histories])
        found = [find_column(name, known, "The model") for name in names]
        model = copy.copy(self)
        model.trusted_ = self.trusted_ | set(found)
        return model

    @property
    def reads_unknowns(self) -> bool:
        """Whether the model can average over what is unknown, as `unknown_if_blank` asks."""
        return self.record_model_ is not None

    def unknown_if_blank(self, *names: str) -> Self:
        """A copy for which a blank in these columns means "not known", and not "not recorded".

        It averages the risk over what the record might hold: whether the test was done, and what
        it showed. With no names, it does so for every predictor. A named column may be absent,
        and may be one that only a formula reads. The copy keeps the names when it is saved.
        """
        check_is_fitted(self)
        self._require_record_model()
        assert self.blanks_
        if not all(isinstance(name, str) for name in names):
            raise ValueError("Give the names one by one, as in unknown_if_blank(*names).")
        known = Derivation(self.meaning_, self.profile_).columns
        found = [find_column(name, known, "The model") for name in names] or known
        model = copy.copy(self)
        model.blanks_ = replace(self.blanks_, named=self.blanks_.named | set(found))
        return model

    def _require_record_model(self) -> RecordModel:
        if self.record_model_:
            return self.record_model_
        raise ValueError(
            "This model was saved before release 0.6, and cannot average over what is unknown. "
            "For that, it must be fitted again."
            if self._averages
            else "Only MissCVAE, JointMissCVAE, Cox and SplineCox can average over what is "
            "unknown. Fit one of those."
        )

    def testing_habits(
        self, X: pd.DataFrame, sample_weight: ArrayLike | None = None
    ) -> pd.DataFrame:
        """The predictors whose share recorded `here` clearly differs from that in `training`."""
        check_is_fitted(self)
        weights = intake.given_weights(X, sample_weight, self.meaning_)
        habits = self.profile_.testing_habits(self._screen(X, checks=False).columns, weights)
        named = self.blanks_.named if self.blanks_ else ()
        return habits[
            ~habits.index.isin(Derivation(self.meaning_, self.profile_).with_readers(named))
        ]

    @torch.no_grad()
    def update(
        self,
        X: pd.DataFrame,
        y: Any,
        meaning: Meaning | None = None,
        same_outcome: bool = False,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """A new model, moved from this one as far as a site's own outcomes support.

        It needs none of the training data. Follow-up may be shorter than the times to predict.
        The update takes the place of any recalibration. It stops, as a validation does, unless
        these people have the model's outcome, competing events and units.

        Args:
            meaning: What is known of these people's table, such as its time unit and causes.
            same_outcome: Vouch that the outcome is the model's, whatever it is called, that its
                codes are right, and that a competing event which `y` lacks did not happen.
            sample_weight: These people's sampling weights, as in `fit`.
        """
        check_is_fitted(self)
        return updated(self, X, y, meaning, same_outcome, sample_weight)

    def recalibrated(
        self,
        intercept: float,
        slope: float,
        X: pd.DataFrame | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> Self:
        """A copy whose risk of the outcome has the logit `intercept + slope * logit(risk)`.

        Give the people on whom the line was fitted as `X`, with any sampling weights, so that a
        validation can know them.
        """
        check_is_fitted(self)
        if not (math.isfinite(intercept) and 0 < slope < math.inf):
            raise ValueError(
                f"A slope of {slope:.2f} cannot recalibrate a model: it must be above zero. "
                "Recalibrate on more people, or fit a new model."
            )
        model, earlier = copy.copy(self), self.recalibration_ or [0.0, 1.0]
        model.recalibration_ = [float(intercept + slope * earlier[0]), float(slope * earlier[1])]
        people = weights = None
        if X is not None:
            screened = self._screen(X, checks=False)
            people, weights = self._pooled(screened), self._site_weights(X, screened, sample_weight)
        model._note("recalibrated", people, weights)
        return model

    def _note(
        self, action: Action, people: pd.DataFrame | None, weights: Weights | None = None
    ) -> None:
        profile = None if people is None else Profile.of(people, self.meaning_.threshold, weights)
        self.changes_ = (*self.changes_, Change(action, profile))

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the weights and a description to a folder. It holds no training rows."""
        check_is_fitted(self)
        saving.save(self, folder)

    @classmethod
    def load(cls, folder: str | os.PathLike[str]) -> Self:
        """Read a saved model of this kind."""
        return saving.read(folder).as_one_of([cls])

    def _hazards(self) -> Hazards:
        """The fitted model as tables, which read the result of `_inputs`."""
        raise ValueError(
            "Only MissCVAE with its default head and one network, Cox and SplineCox can give "
            "intervals, be updated or be exported. Fit one of those."
        )

    def _inputs(self, records: Records) -> Tensor:
        raise NotImplementedError

    def _state(self) -> tuple[dict[str, Any], dict[str, Tensor]]:
        """What this kind of model adds to a saved description, and its weights."""
        raise ValueError(f"{type(self).__name__} cannot be saved. MissCVAE and Cox models can.")

    def _restore(self, description: dict[str, Any], weights: dict[str, Tensor]) -> None:
        """Take back what `_state` gave."""
        raise NotImplementedError

    @property
    def feature_names_in_(self) -> NDArray[np.object_]:
        return np.array([column.name for column in self.columns_.columns], dtype=object)

    @property
    def n_features_in_(self) -> int:
        return len(self.columns_.columns)

    def _within_follow_up(
        self, y: Any, X: Any, has_weights: bool
    ) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        """Other people's outcomes, censored where training's follow-up ends."""
        duration, event = as_outcomes(y, X, self.meaning_, has_weights)
        for rare, code in self._counted_as.items():
            event = np.where(event == rare, code, event)
        if event.max(initial=0) > self.n_causes_:
            raise ValueError(f"y has cause {event.max()}, but training had {self.n_causes_}.")
        return self._cut_at_the_end(duration, event)

    def _cut_at_the_end(self, duration: NDArray, event: NDArray) -> tuple[NDArray, NDArray]:
        return duration.clip(max=self.max_time_), event * (duration <= self.max_time_)

    def _site_weights(
        self, X: pd.DataFrame, screened: Screened, sample_weight: ArrayLike | None
    ) -> Weights | None:
        """The weights of the rows that `_pooled` keeps."""
        weights = intake.given_weights(X, sample_weight, self.meaning_)
        if weights is not None:
            weights = read_weights(weights[screened.eligible], int(screened.eligible.sum()))
        intake.refuse_dominant(weights)
        return weights

    def _screen(self, X: Any, checks: bool = True) -> Screened:
        table = as_table(X)
        if not isinstance(X, pd.DataFrame | dict) and table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return screen(table, self.profile_, self.meaning_, self.trusted_, checks, self.blanks_)

    def _known(
        self, screened: Screened, pooled: pd.DataFrame | None = None, weights: Weights | None = None
    ) -> Known:
        """The screened rows, encoded. Given what `_pooled` made of them, those rows instead."""
        return self._patients(screened, pooled, weights).known(slice(None))

    def _patients(
        self, screened: Screened, pooled: pd.DataFrame | None = None, weights: Weights | None = None
    ) -> Patients:
        """The same rows as `_known`, to be encoded a part at a time."""
        return Patients.of(screened, self.columns_, self.record_model_, pooled, weights)

    def _cause_index(self, cause: int) -> int:
        check_is_fitted(self)
        if cause not in range(1, self.n_causes_ + 1):
            raise ValueError(
                f"cause must be from 1 to {self.n_causes_}, as in training: {cause!r}. A competing "
                f"event that under {self.meaning_.threshold} people had is pooled, and has no risk."
            )
        return int(cause) - 1

    def _scaled(self, times: ArrayLike) -> Tensor:
        grid = check_times(times, self.max_time_, self.meaning_.time_unit)
        return torch.tensor(grid / self.max_time_).clamp(max=1)

    def _calibrated(self, records: Records, times: Tensor, n_draws: int = 1) -> Tensor:
        """`_incidence`, averaged over each row's draws, and then through any recalibration line."""
        if self.recalibration_ is None:
            return mean_of_draws(self._incidence(records, times), n_draws)
        to_the_end = self._incidence(records, torch.cat([times, times.new_ones(1)]))
        return recalibrate(mean_of_draws(to_the_end, n_draws), *self.recalibration_)[..., :-1]

    def _predict(
        self, X: pd.DataFrame, times: ArrayLike, pick: Callable[[Tensor], Tensor]
    ) -> NDArray[np.float64]:
        return self._curves(self._screen_and_warn(X), times, pick)

    def _screen_and_warn(self, X: pd.DataFrame) -> Screened:
        """An array has no room for a note, so what would be noted becomes a warning."""
        check_is_fitted(self)
        screened = self._screen(X)
        for note, rows in screened.alarms().items():
            warnings.warn(f"{note} ({rows:,} of {len(screened.eligible):,} rows)", stacklevel=4)
        return screened

    def _follow_site(
        self, X: pd.DataFrame, screened: Screened, people: pd.DataFrame, weights: Weights | None
    ) -> Screened:
        """Stop taking as odd the blanks that are common in these `people`.

        Return `X` as it is then screened, given how it was `screened` before.
        """
        if before := self.blanks_:
            tests = [column.name for column in self.columns_.columns if column.has_gaps]
            self.blanks_ = before.at_site(people, tests, self.meaning_.threshold, weights)
        return screened if self.blanks_ == before else self._screen(X)

    def _pooled(self, screened: Screened) -> pd.DataFrame:
        """Another site's people whom the model is for, as it may learn from them."""
        people = pd.DataFrame(screened.columns, copy=False)
        people = people if screened.eligible.all() else people[screened.eligible]
        return pool_table(people, self.meaning_.threshold, self.meaning_)

    @torch.no_grad()
    def _curves(
        self, screened: Screened, times: ArrayLike, pick: Callable[[Tensor], Tensor]
    ) -> NDArray[np.float64]:
        patients, grid = self._patients(screened), self._scaled(times)
        curves = np.empty((patients.n_rows, len(grid)))
        with one_thread():
            for rows, records, n_draws in patients.batches(max(1, 2**18 // max(len(grid), 128))):
                curves[rows] = pick(self._calibrated(records, grid, n_draws)).cpu().numpy()
        curves[~screened.eligible] = np.nan
        # The last digits of a matrix product depend on the batch's size; a prediction must not.
        return curves.round(10, out=curves).clip(0, 1, out=curves)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        return tags
