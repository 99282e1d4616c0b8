"""A validation's jobs: predict with a saved model, then recalibrate, update and refit it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite import metrics
from misscvae_lite.data.kinds import FEWEST
from misscvae_lite.metrics.calibration import Recalibration
from misscvae_lite.model.constants import MAX_RATIO
from misscvae_lite.model.training import one_thread
from misscvae_lite.model.updating import TooUnlike
from misscvae_lite.runner import Job
from misscvae_lite.study import needs
from misscvae_lite.study.curves import Curves, Places, gather, read_notes, write_curves, write_notes
from misscvae_lite.study.external import External
from misscvae_lite.study.fitting import Fitter, Times, predict_curves
from misscvae_lite.study.predictions import AtHorizon
from misscvae_lite.study.readings import READINGS
from misscvae_lite.study.samples import draw_sample
from misscvae_lite.study.settings import JUDGED
from misscvae_lite.study.sides import Impossible, Rows
from misscvae_lite.study.splits import Fold

#: Each remedy, from the simplest to the most drastic, and what it makes of a method's name.
REMEDIES = {"recalibrate": "recalibrated", "update": "updated", "refit": "refitted"}
EVENTS_TO_REFIT = 20  # in each training fold; with fewer, a new model is little but noise
Remedied = Callable[[Places], NDArray[np.floating]]  # some rows' curves, after a remedy


def recalibration_line(at: AtHorizon) -> Recalibration:
    """Return the line that recalibrates these people's risks, if one can."""
    line = metrics.fit_recalibration(at.risk, *at.outcome, **at.weights)
    if not (np.isfinite(line.intercept.value) and line.slope.value > 0):
        raise Impossible(f"higher risks do not clearly go with more events by {at.horizon.label}.")
    return line


@dataclass(frozen=True)
class Validator:
    """Makes the jobs for one saved model, or one column of risks, and is what those jobs share.

    The reason why a remedy cannot be made goes into the release, so it holds no count.

    Attributes:
        everyone: Those who can be scored at the last horizon.
        folds: The same for every remedy.
        most: How many of a fold's training people a remedy may learn from.
        external: The saved model, or None for a column.
        column: The column of risks, or None for a saved model.
        lost: The results that a sample loses, if the model can read their blanks each way.
        fitter: Of the cohort with the predictors that a new model may use, and its later rows.
        folder: For the results. Its name is a key of all that they rest on.
    """

    everyone: AtHorizon
    times: Times
    folds: list[Fold]
    most: int
    external: External | None
    column: pd.Series | None
    lost: pd.DataFrame | None
    fitter: Fitter
    folder: Path

    def jobs(self) -> list[Job]:
        """All of them. Recalibrating comes last, as it waits for the model's own predictions."""
        remedies = [job for remedy in reversed(REMEDIES) for job in self._remedy_jobs(remedy)]
        return [self.saved_job(), *remedies] if self.external else remedies

    def saved_job(self) -> Job:
        """Predict everyone with the saved model: as it is, adapted, and reading blanks each way."""
        cost = needs.PREDICTION.of(len(self.fitter.y), *self.fitter.size)
        return Job(self.folder / "saved", Validator._predict_saved, *cost)

    def saved(self) -> dict[str, Curves]:
        """The curves of `saved_job`."""
        (job := self.saved_job()).do(self)
        return gather([job.path], [self._all_rows])

    def as_it_came(self) -> AtHorizon:
        """The risks that are being validated, at the last horizon."""
        if self.external is None:
            return self.everyone.with_risks(pd.Series(self.column))
        last = self.saved()[self.external.method].read(slice(-1, None), slice(1))
        return self.everyone.with_risks(pd.Series(last[0, :, 0], self.fitter.y.index, dtype=float))

    def tried(self) -> tuple[dict[str, Curves], dict[str, str]]:
        """Once the jobs are done: each remedy's held-out curves, or else why it cannot be made."""
        made, untried = dict[str, Curves](), dict[str, str]()
        for remedy in REMEDIES:
            folders = [job.path for job in self._remedy_jobs(remedy)]
            if reasons := [note for folder in folders if (note := read_notes(folder)[remedy])]:
                untried[remedy] = reasons[0]
            else:
                made |= gather(folders, [test for _, test in self.folds])
        return made, untried

    @property
    def _all_rows(self) -> Rows:
        return np.ones(len(self.fitter.y), dtype=bool)

    def _predict_saved(self, path: Path) -> None:
        def predict(rows: Places) -> dict[str, Any]:
            found = {name: external.predict(own, rows, self.times) for name, own in models.items()}
            if self.lost is not None:
                found |= external.each_way(rows, self.lost, self.times[-1])
            return found

        assert self.external
        external = self.external
        with one_thread():
            models, notes = external.forms()
            notes |= dict.fromkeys(READINGS if self.lost is not None else [], "")
            write_curves(path, self._all_rows, predict, notes)
            for consultation in self.fitter.consultations:
                consultation.write(path, self._all_rows, external.method, external.predict_later)

    def _remedy_jobs(self, remedy: str) -> list[Job]:
        jobs = []
        for number, (train, _) in enumerate(self.folds):
            write = partial(Validator._hold_out, remedy=remedy, number=number)
            people = min(int(train.sum()), self.most)
            if remedy == "refit":
                cost = self.fitter.cost(JUDGED, people)
            else:
                task = needs.COX_FIT if remedy == "update" and self.external else needs.PREDICTION
                cost = task.of(people, *self.fitter.size)
            jobs.append(Job(self.folder / f"{remedy}-{number}", write, *cost))
        return jobs

    def _hold_out(self, path: Path, remedy: str, number: int) -> None:
        """Learn a remedy from the other folds, and predict this one. A note says why it cannot."""
        learn = {"recalibrate": self._recalibrate, "update": self._update, "refit": self._refit}
        train, test = self.folds[number]
        if train.sum() > self.most:
            y, rng = self.fitter.y, np.random.default_rng([self.fitter.analysis.seed, 2, number])
            train = y.index.isin(draw_sample(y[train], self.most, rng))
        with one_thread():
            try:
                predict = learn[remedy](train)
            except Impossible as reason:
                return write_notes(path, {remedy: str(reason)})
            write_curves(path, test, lambda rows: {remedy: predict(rows)}, {remedy: ""})

    def _require_events(self, train: Rows, events: int) -> None:
        """The training people must have so many events by the horizon."""
        at = self.everyone if self.external else self.as_it_came()
        if at.had[train[at.people.index]].sum() < events:
            raise Impossible("there are too few events to learn from.")

    def _recalibrate(self, train: Rows) -> Remedied:
        self._require_events(train, FEWEST)
        at = self.as_it_came()
        line = recalibration_line(at.take(train[at.people.index]))
        if self.external:
            return partial(
                self.external.predict, self.external.recalibrated(line), times=self.times
            )
        risks = np.full(len(train), np.nan)
        risks[at.people.index] = line.apply(at.risk)
        return lambda rows: risks[None, rows, None]

    def _update(self, train: Rows) -> Remedied:
        if not self.external:
            raise Impossible("that needs a saved model, and a column of risks is not one.")
        self.external.check_updatable()
        self._require_events(train, FEWEST)
        try:
            model = self.external.updated(train)
        except TooUnlike:
            raise Impossible(
                f"the events are over {MAX_RATIO} times as many, or as few, as expected. Check "
                "the time unit and the event codes before you act on this advice."
            ) from None
        except ValueError:  # whose message may hold counts
            raise Impossible("the update stops on these outcomes. `--update` says why.") from None
        return partial(self.external.predict, model, times=self.times)

    def _refit(self, train: Rows) -> Remedied:
        def predict(rows: Places) -> NDArray[np.floating]:
            curves = predict_curves(model, fitter.X.take(rows), self.times, fitter.size[1])
            if self.column is not None:  # a new model is judged on those who have a risk in it
                curves[:, self.column.take(rows).isna()] = np.nan
            return curves

        fitter = self.fitter
        if not fitter.cohort.predictors:
            raise Impossible("the cohort has no predictors.")
        self._require_events(train, EVENTS_TO_REFIT)
        try:
            fitter.check_cohort()
            model = fitter.fit(JUDGED, train)[0][JUDGED]
        except ValueError:
            raise Impossible("a fit stops on these predictors. `misscvae run` says why.") from None
        return predict
