"""What MissCVAE and every baseline share: checks, encoding, time scale, prediction and saving."""

import copy
import math
import os
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
import torch
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted
from torch import Tensor

from misscvae_lite.data.checks import check_training
from misscvae_lite.data.frames import as_table
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import find_column
from misscvae_lite.data.profile import Profile
from misscvae_lite.data.remedies import PYTHON, Remedies
from misscvae_lite.data.screening import Screened, screen
from misscvae_lite.metrics import negative_log_likelihood_competing

from . import saving
from .columns import Columns
from .outcomes import as_outcomes, check_times, undo_rounding
from .recalibration import recalibrate
from .records import Records, chunks
from .training import one_thread

N_FOLDS = 5


class SurvivalEstimator(BaseEstimator, ABC):
    """A scikit-learn estimator of survival curves.

    Subclasses write `_fit` and `_incidence`. One that can be saved also names its `kind`, and
    writes `_state` and `_restore`.
    """

    kind: ClassVar[str | None] = None
    unskew: bool = False  # whether skewed numbers are transformed
    random_state: int | np.random.RandomState | None
    recalibration_: list[float] | None = None
    trusted_: frozenset[str] = frozenset()

    @abstractmethod
    def _fit(self, records: Records, folds: list[Tensor], seed: int) -> None:
        """Learn from the rows. Each fold is a set of rows that may be held out for validation."""

    @abstractmethod
    def _incidence(self, records: Records, times: Tensor) -> Tensor:
        """Cumulative incidence, shape (rows, causes, times), for times in [0, 1]."""

    def fit(
        self,
        X: pd.DataFrame,
        y: Any,
        validation: Any = None,
        meaning: Meaning | None = None,
        remedies: Remedies = PYTHON,
    ) -> Self:
        """Fit to predictors `X`, with NaN for missing values, and outcomes `y`.

        It stops on ids, leaks of the outcome and undeclared codes for missing values.

        Args:
            X: Any mix of number, text and categorical columns, on any scale.
            y: A DataFrame with `duration` and `event` (0 censored, 1..K a cause), or
                scikit-survival's structured array.
            validation: An optional pair (X, y) for early stopping. Without it, each network
                holds out a different fifth of the rows.
            meaning: What is known of the columns, such as the time unit. The model remembers it.
            remedies: How a stop words its advice. The commands pass their own.
        """
        for learned in ("fitted_", "recalibration_", "trusted_"):
            self.__dict__.pop(learned, None)  # a refit that fails must not leave half a model
        self.meaning_ = meaning = meaning or Meaning()
        table = meaning.clean(as_table(X))
        duration, event = self._outcomes(y, X)
        outcomes = pd.DataFrame({"duration": duration, "event": event})
        check_training(table, outcomes, meaning, remedies)
        seed = _seed(self.random_state)
        self.columns_, self.profile_ = Columns.learn(table, self.unskew), Profile.of(table)
        records, folds = self.columns_.encode(table), stratified_folds(event, seed)
        if validation is not None:
            more_duration, more_event = self._outcomes(validation[1], validation[0])
            duration, event = np.append(duration, more_duration), np.append(event, more_event)
            more = self.columns_.encode(self._screen(validation[0], trusted=list(table.columns)).X)
            records = Records(*map(torch.cat, zip(records, more, strict=True)))
            folds = [torch.arange(len(table), records.n_rows)]
        self.max_time_, self.n_causes_ = float(duration.max()), int(event.max())
        t = torch.tensor(undo_rounding(duration, event) / self.max_time_).float()
        with one_thread(), torch.inference_mode(False), torch.enable_grad():
            self._fit(records._replace(t=t, event=torch.tensor(event)), folds, seed)
        self.fitted_ = True
        return self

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

    def predict_table(self, X: pd.DataFrame, times: Sequence[Any], cause: int = 1) -> pd.DataFrame:
        """Return a row for each row of `X`: its id, `risk_T` for each time T, and a `note`.

        The note marks an extreme or unusable value, or says why there is no risk.
        `attrs["time_unit"]` is the unit of the times, or None if the model was told none.
        """
        index, screened = self._cause_index(cause), self._screen(X)
        grid = np.array(times, dtype=float)
        risks = self._curves(screened, grid, lambda incidence: incidence[:, index])
        table = pd.DataFrame(risks, screened.X.index, [f"risk_{time}" for time in times])
        if self.meaning_.id in (given := as_table(X)):
            table.insert(0, self.meaning_.id, given[self.meaning_.id].to_numpy())
        table["note"] = screened.notes().to_numpy()
        table.attrs["time_unit"] = self.meaning_.time_unit
        return table

    def score(self, X: pd.DataFrame, y: Any) -> float:
        """The mean right-censored log-likelihood of the rows with a prediction. Higher is better.

        Densities are per unit of `duration`, and follow-up beyond `max_time_` is censored there.
        """
        check_is_fitted(self)
        duration, event = self._outcomes(y, X)
        self._cause_index(max(1, int(event.max())))
        times, causes = np.linspace(0, self.max_time_, 101), range(1, self.n_causes_ + 1)
        curves = np.array([self.predict_cumulative_incidence(X, times, k) for k in causes])
        known = ~np.isnan(curves[0, :, 0])
        duration, event = duration[known], event[known]
        loss = negative_log_likelihood_competing(curves[:, known], times, duration, event)
        seen = (event > 0) & (duration <= self.max_time_)
        return -loss - float(seen.mean()) * math.log(self.max_time_)

    def trusting(self, *names: str) -> Self:
        """A copy that predicts whatever these predictors hold, with no stop and no warning.

        It is for people who really do differ from those in training, and for what-if tables.
        """
        check_is_fitted(self)
        found = [find_column(name, self.profile_.predictors, "The model") for name in names]
        model = copy.copy(self)
        model.trusted_ = self.trusted_ | set(found)
        return model

    def testing_habits(self, X: pd.DataFrame) -> pd.DataFrame:
        """The predictors whose share recorded `here` clearly differs from that in `training`."""
        check_is_fitted(self)
        return self.profile_.testing_habits(self._screen(X, list(self.profile_.predictors)).X)

    def recalibrated(self, intercept: float, slope: float) -> Self:
        """A copy whose risk of the outcome has the logit `intercept + slope * logit(risk)`."""
        check_is_fitted(self)
        if not (math.isfinite(intercept) and 0 < slope < math.inf):
            raise ValueError(
                f"A slope of {slope:.2f} cannot recalibrate a model: it must be above zero. "
                "Recalibrate on more people, or fit a new model."
            )
        model, earlier = copy.copy(self), self.recalibration_ or [0.0, 1.0]
        model.recalibration_ = [float(intercept + slope * earlier[0]), float(slope * earlier[1])]
        return model

    def save(self, folder: str | os.PathLike[str]) -> None:
        """Write the weights and a description to a folder. It holds no training rows."""
        check_is_fitted(self)
        saving.save(self, folder)

    @classmethod
    def load(cls, folder: str | os.PathLike[str], **options: Any) -> Self:
        """Read a saved model of this kind."""
        return saving.load(cls, folder, **options)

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

    def _outcomes(self, y: Any, X: Any) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
        return as_outcomes(y, X, (self.meaning_.duration, self.meaning_.event))

    def _screen(self, X: Any, trusted: Sequence[str] = ()) -> Screened:
        table = as_table(X)
        if not isinstance(X, pd.DataFrame | dict) and table.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {table.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return screen(table, self.profile_, self.meaning_, {*self.trusted_, *trusted})

    def _encode(self, X: pd.DataFrame) -> Records:
        check_is_fitted(self)
        return self.columns_.encode(self._screen(X).X)

    def _cause_index(self, cause: int) -> int:
        check_is_fitted(self)
        if cause not in range(1, self.n_causes_ + 1):
            raise ValueError(
                f"cause must be from 1 to {self.n_causes_}, as in training: {cause!r}."
            )
        return int(cause) - 1

    def _scaled(self, times: ArrayLike) -> Tensor:
        grid = check_times(times, self.max_time_, self.meaning_.time_unit)
        return torch.tensor(grid / self.max_time_).clamp(max=1)

    def _calibrated(self, records: Records, times: Tensor) -> Tensor:
        """`_incidence`, through the recalibration line if there is one."""
        if self.recalibration_ is None:
            return self._incidence(records, times)
        to_the_end = self._incidence(records, torch.cat([times, times.new_ones(1)]))
        return recalibrate(to_the_end, *self.recalibration_)[..., :-1]

    def _predict(
        self, X: pd.DataFrame, times: ArrayLike, pick: Callable[[Tensor], Tensor]
    ) -> NDArray[np.float64]:
        """An array has no room for a note, so what would be noted becomes a warning."""
        check_is_fitted(self)
        screened = self._screen(X)
        for note, rows in screened.alarms().items():
            warnings.warn(f"{note} ({rows:,} of {len(screened.X):,} rows)", stacklevel=3)
        return self._curves(screened, times, pick)

    @torch.no_grad()
    def _curves(
        self, screened: Screened, times: ArrayLike, pick: Callable[[Tensor], Tensor]
    ) -> NDArray[np.float64]:
        records, grid = self.columns_.encode(screened.X), self._scaled(times)
        curves = np.empty((records.n_rows, len(grid)))
        with one_thread():
            for rows in chunks(records.n_rows, max(1, 2**18 // max(len(grid), 128))):
                curves[rows] = pick(self._calibrated(records.take(rows), grid)).cpu().numpy()
        curves[(screened.exclusions != "").to_numpy()] = np.nan
        # The last digits of a matrix product depend on the batch's size; a prediction must not.
        return curves.round(10, out=curves).clip(0, 1, out=curves)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fitted_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.target_tags.required = True
        return tags


def _seed(random_state: int | np.random.RandomState | None) -> int:
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31 - 1))
    if isinstance(random_state, int | np.integer) and random_state < 0:
        raise ValueError("The seed (random_state) must not be negative.")
    return int(np.random.default_rng(random_state).integers(2**31))


def all_but(fold: Tensor, n_rows: int) -> Tensor:
    """The rows that train while `fold` validates."""
    return torch.ones(n_rows, dtype=torch.bool).index_fill(0, fold, False).nonzero()[:, 0]


def stratified_folds(event: NDArray[np.int64], seed: int) -> list[Tensor]:
    """Assign the rows to folds in turn, so that each gets its share of every kind of event."""
    shuffled = np.random.default_rng(seed).permutation(len(event))
    ordered = shuffled[np.argsort(event[shuffled], kind="stable")]
    return [torch.tensor(ordered[start::N_FOLDS]) for start in range(N_FOLDS)]
