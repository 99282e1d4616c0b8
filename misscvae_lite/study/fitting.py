"""A study's fits, each as a job for the runner. A fit's key holds all that it could depend on."""

import shutil
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.baselines import load_model, make_method
from misscvae_lite.cprd import Cohort
from misscvae_lite.data.checks.before_fit import check_training
from misscvae_lite.data.reading.frames import only
from misscvae_lite.keys import code_key, key
from misscvae_lite.model.training import one_thread
from misscvae_lite.runner import Job, Runner
from misscvae_lite.simulation import Simulator
from misscvae_lite.study import needs
from misscvae_lite.study.cohorts import table_key
from misscvae_lite.study.curves import Places, write_curves
from misscvae_lite.study.plan import Horizon
from misscvae_lite.study.readings import READINGS, ways_to_read
from misscvae_lite.study.samples import refit_size
from misscvae_lite.study.settings import COMPARATOR, JUDGED, Analysis
from misscvae_lite.study.sides import Rows
from misscvae_lite.study.splits import Setting, draw_half

Times = NDArray[np.float64]
Values = NDArray[np.float32]  # cumulative incidence: (causes, people, times)
_CODE = "data", "model", "baselines", "study"


def predict_curves(model: Any, X: pd.DataFrame, times: Times, n_causes: int) -> Values:
    """Predict each cause's cumulative incidence. It is 0 for a cause that the model never met."""
    within = np.minimum(times, model.max_time_)  # a horizon may lie a day past its last time
    curves = np.zeros((n_causes, len(X), len(times)), dtype=np.float32)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # a cohort has its share of extreme rows
        for cause in range(1, min(n_causes, model.n_causes_) + 1):
            curves[cause - 1] = model.predict_cumulative_incidence(X, within, cause)
    return curves


def read_each_way(
    model: Any, X: pd.DataFrame, lost: pd.DataFrame, time: float
) -> dict[str, Values]:
    """Predict the risk by one time for each of `READINGS`.

    It is NaN for anyone who is not in the sample, which is the index of `lost`.
    """
    sampled, found = X.index.isin(lost.index), {}
    for name, (reader, people) in ways_to_read(model, X[sampled], lost).items():
        found[name] = np.full((1, len(X), 1), np.nan, dtype=np.float32)
        if sampled.any():
            found[name][:, sampled] = predict_curves(reader, people, np.array([time]), 1)
    return found


def adapt(model: Any, X: pd.DataFrame) -> tuple[Any, str]:
    """Adapt a model to a new site's predictors. If it declines, return None and its reason."""
    adapted = model.adapt(X)
    outcome = getattr(adapted, "adaptation_", None)
    return (None, outcome.reason) if outcome and not outcome.adapted else (adapted, "")


class Fitter:
    """Makes the jobs that fit methods to one cohort, and is what those jobs share.

    Their results go in `folder`.
    """

    def __init__(self, cohort: Cohort, analysis: Analysis, folder: Path) -> None:
        self.cohort, self.analysis, self.folder = cohort, analysis, folder
        self.checked = ""  # the key of the cohort, once it has passed `check_cohort`

    @property
    def X(self) -> pd.DataFrame:
        return only(self.cohort.table, self.cohort.predictors)

    @property
    def y(self) -> pd.DataFrame:
        return only(self.cohort.table, ["duration", "event"])

    def estimator(self, method: str) -> Any:
        """Return a method, not yet fitted, with the study's seed and arguments."""
        if method != JUDGED:
            return make_method(method, self.analysis.seed)
        arguments = dict(self.analysis.model)
        return make_method(arguments.pop("kind", JUDGED), self.analysis.seed).set_params(
            **arguments
        )

    def check_cohort(self) -> None:
        """Check the whole cohort, once. A fold could pass or fail the same checks by chance."""
        if self.checked != self._basis:
            check_training(self.X, self.y, self.cohort.meaning)
            self.checked = self._basis

    def check_methods(self, methods: list[str]) -> None:
        """Stop on a method that is not installed, or on arguments that MissCVAE refuses."""
        for method in methods:
            self.estimator(method)
        if self.analysis.model:
            few = Simulator().sample(60, seed=0)
            trial = self.estimator(JUDGED)
            if trial.n_networks is None or trial.n_networks > 1:
                trial.set_params(n_networks=1)
            try:
                trial.fit(few.X, few.y)
            except ValueError as error:
                raise ValueError(f"analysis.model: {error}") from None

    def forget(self) -> None:
        """Look at the cohort afresh when a job is next made."""
        vars(self).pop("_basis", None)

    def run(self, jobs: Sequence[Job], runner: Runner, title: str) -> None:
        """Do those of its jobs that are not done."""
        if not all(job.path.exists() for job in jobs):
            self.check_cohort()
            runner.run(jobs, self, title)

    def whole(self, method: str, runner: Runner) -> Any:
        """Return a method fitted to everyone. It must be of a kind that can be saved."""
        job = self.final(method)
        self.run([job], runner, "Fitting everyone")
        try:
            return load_model(job.path)
        except (FileNotFoundError, ValueError):  # damaged in a copy of the folder
            shutil.rmtree(job.path)
        self.run([job], runner, "Fitting everyone")
        return load_model(job.path)

    @cached_property
    def _basis(self) -> str:
        """A key of the code, and of all that a model could learn from the cohort."""
        return key(code_key(*_CODE), table_key(self.X), table_key(self.y), self.cohort.meaning)

    @cached_property
    def size(self) -> tuple[int, int]:
        """The entries of an encoded record, and the causes."""
        return needs.count_entries(self.X), int(self.y["event"].max())

    def cost(self, method: str, people: int) -> tuple[float, float]:
        """Roughly the seconds and the bytes that a fit to so many people takes."""
        kind = self.analysis.model.get("kind", JUDGED) if method == JUDGED else method
        return needs.cost_of_fit(kind).of(people, *self.size)

    def _path(self, method: str, *inputs: object) -> Path:
        arguments = sorted(self.estimator(method).get_params().items())
        return self.folder / f"{method}-{key(self._basis, arguments, *inputs)}"

    def final(self, method: str) -> Job:
        """The job that fits a method to everyone, and saves it."""
        write = partial(Fitter._save, method=method)
        return Job(self._path(method), write, *self.cost(method, len(self.y)))

    def _save(self, path: Path, method: str) -> None:
        with one_thread():
            self.estimator(method).fit(self.X, self.y, meaning=self.cohort.meaning).save(path)

    def folds(self, method: str, setting: Setting, lost: pd.DataFrame | None = None) -> list[Job]:
        """A job for each fold, which fits a method and predicts the fold's tested people.

        If they come from elsewhere, a method that can use their predictors does so too, under the
        names METHOD_adapted and METHOD_weighted. It never sees their outcomes. Given the results
        that a sample has `lost`, the same fit also reads their blanks each way.
        """
        jobs, times = [], setting.times
        losses = [] if lost is None else [lost.index.to_numpy(), lost.to_numpy()]
        for train, test in setting.folds:
            site = (test if setting.fold_names else setting.tested) if setting.elsewhere else None
            who: dict[str, Any] = {"train": train, "test": test, "site": site, "lost": lost}
            write = partial(Fitter._hold_out, method=method, times=times, **who)
            seconds, memory = self.cost(method, int(train.sum()))
            seconds += needs.PREDICTION.of(int(test.sum()), *self.size)[0]
            path = self._path(method, train, test, times, site, *losses)
            jobs.append(Job(path, write, seconds, memory))
        return jobs

    def refits(self, horizon: Horizon, people: Rows) -> list[Job]:
        """The jobs that refit the judged method to random halves, and predict some `people`."""
        size, jobs = refit_size(self.y, horizon), []
        for number in range(self.analysis.stability_refits):
            half: dict[str, Any] = {"number": number, "size": size, "horizon": horizon}
            write = partial(Fitter._refit, people=people, **half)
            path = self._path(JUDGED, half, self.analysis.seed, people)
            jobs.append(Job(path, write, *self.cost(JUDGED, size)))
        return jobs

    def _refit(self, path: Path, people: Rows, number: int, size: int, horizon: Horizon) -> None:
        half = draw_half(self.y, size, horizon, seed=[self.analysis.seed, number])
        self._hold_out(path, JUDGED, half, people, np.array([horizon.time]))

    def _hold_out(
        self,
        path: Path,
        method: str,
        train: Rows,
        test: Rows,
        times: Times,
        site: Rows | None = None,
        lost: pd.DataFrame | None = None,
    ) -> None:
        def predict(rows: Places) -> dict[str, Values]:
            X, n_causes = self.X.take(rows), self.size[1]
            found = {name: predict_curves(own, X, times, n_causes) for name, own in models.items()}
            if lost is not None and reads_each_way:
                found |= read_each_way(models[method], X, lost, times[-1])
            return found

        with one_thread():
            models, notes = self.fit(method, train, site)
            reads_each_way = lost is not None and models[method].reads_unknowns
            write_curves(
                path, test, predict, {**notes, **dict.fromkeys(READINGS * reads_each_way, "")}
            )

    def fit(
        self, method: str, train: Rows, site: Rows | None = None
    ) -> tuple[dict[str, Any], Mapping[str, str]]:
        """Return the fitted method and its forms for a new site, and the note on each.

        A form that declined to change has only a note.
        """
        X, y, names = self.X, self.y, self.cohort.predictors
        # The whole cohort has been checked, and its columns mean the same in every region.
        meaning = replace(self.cohort.meaning, known_at_start=names, eligible={})
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # a part may lack a rare category
            model = self.estimator(method).fit(X[train], y[train], meaning=meaning).trusting(*names)
            forms = {method: (model, "")}
            if site is not None and hasattr(model, "adapt"):
                forms[f"{method}_adapted"] = adapt(model, X[site])
            if site is not None and method == COMPARATOR:
                weighted = self.estimator(method).fit_weighted(
                    X[train], y[train], X[site], meaning=meaning
                )
                forms[f"{method}_weighted"] = weighted.trusting(*names), ""
        models = {name: form for name, (form, _) in forms.items() if form is not None}
        return models, {name: note for name, (_, note) in forms.items()}
