"""Cross-validate what can be done for a model from elsewhere: recalibrate, update or refit it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from misscvae_lite import metrics
from misscvae_lite.data.kinds import FEWEST
from misscvae_lite.metrics.calibration import Recalibration
from misscvae_lite.model.constants import MAX_RATIO
from misscvae_lite.model.updating import TooUnlike
from misscvae_lite.study.external import External
from misscvae_lite.study.fitting import Curves, Fitter, Times
from misscvae_lite.study.predictions import AtHorizon
from misscvae_lite.study.sides import Impossible, Rows
from misscvae_lite.study.splits import Fold

#: Each remedy, from the simplest to the most drastic, and what it makes of a method's name.
REMEDIES = {"recalibrate": "recalibrated", "update": "updated", "refit": "refitted"}
EVENTS_TO_REFIT = 20  # in each training fold; with fewer, a new model is little but noise


def recalibration_line(at: AtHorizon) -> Recalibration:
    """Return the line that recalibrates these people's risks, if one can."""
    line = metrics.fit_recalibration(at.risk, *at.outcome, **at.weights)
    if not (np.isfinite(line.intercept.value) and line.slope.value > 0):
        raise Impossible(f"higher risks do not clearly go with more events by {at.horizon.label}.")
    return line


@dataclass(frozen=True)
class Remedies:
    """The remedies for one saved model, or for one column of risks.

    The reason why a remedy cannot be made goes into the release, so it holds no count.

    Attributes:
        at: The risks as they came, at the last horizon.
        folds: The same for every remedy.
        external: The saved model, or None for a column.
        fitter: Of the cohort with the predictors that a new model may use.
    """

    at: AtHorizon
    times: Times
    folds: list[Fold]
    external: External | None
    fitter: Fitter

    def held_out(self, remedy: str) -> Curves:
        """Predict each fold from the others. With no curves, the note says why there are none."""
        predictors: dict[str, Callable[[Rows, Rows], NDArray[np.floating]]] = {
            "recalibrate": self._recalibrate,
            "update": self._update,
            "refit": self._refit,
        }
        try:
            parts = [predictors[remedy](train, test) for train, test in self.folds]
        except Impossible as reason:
            return Curves(np.empty(0, dtype=np.float32), str(reason))
        people = len(self.fitter.cohort.table)
        curves = np.empty((len(parts[0]), people, len(self.times)), dtype=np.float32)
        for (_, test), part in zip(self.folds, parts, strict=True):
            curves[:, test] = part
        return Curves(curves)

    def _learners(self, train: Rows, events: int) -> AtHorizon:
        """Return the training people, who must have so many events by the horizon."""
        learners = self.at.take(train[self.at.people.index])
        if learners.had.sum() < events:
            raise Impossible("there are too few events to learn from.")
        return learners

    def _recalibrate(self, train: Rows, test: Rows) -> NDArray[np.floating]:
        line = recalibration_line(self._learners(train, FEWEST))
        if self.external:
            return self.external.predict(self.external.recalibrated(line), test, self.times)
        risks = np.full(len(test), np.nan)
        risks[self.at.people.index] = line.apply(self.at.risk)
        return risks[None, test, None]

    def _update(self, train: Rows, test: Rows) -> NDArray[np.floating]:
        if not self.external:
            raise Impossible("that needs a saved model, and a column of risks is not one.")
        self.external.check_updatable()
        self._learners(train, FEWEST)
        try:
            model: Any = self.external.updated(train)
        except TooUnlike:
            raise Impossible(
                f"the events are over {MAX_RATIO} times as many, or as few, as expected. Check "
                "the time unit and the event codes before you act on this advice."
            ) from None
        except ValueError:  # whose message may hold counts
            raise Impossible("the update stops on these outcomes. `--update` says why.") from None
        return self.external.predict(model, test, self.times)

    def _refit(self, train: Rows, test: Rows) -> NDArray[np.floating]:
        if not self.fitter.cohort.predictors:
            raise Impossible("the cohort has no predictors.")
        self._learners(train, EVENTS_TO_REFIT)
        try:
            return self.fitter.new_model(train, test, self.times)
        except ValueError:
            raise Impossible("a fit stops on these predictors. `misscvae run` says why.") from None
