"""A study's fits, each as a job for the runner. A fit's key holds all that it could depend on."""

import json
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

from misscvae_lite.baselines import load_model, make_method, short_list, takes_weights
from misscvae_lite.cprd import Cohort
from misscvae_lite.data.checks.before_fit import check_training
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.reading.frames import only
from misscvae_lite.data.weights import read_weights
from misscvae_lite.keys import code_key, key
from misscvae_lite.model.training import one_thread
from misscvae_lite.runner import Job, Runner
from misscvae_lite.simulation import Simulator
from misscvae_lite.study import needs
from misscvae_lite.study.cohorts import only_predictors, table_key, weights_of
from misscvae_lite.study.curves import Places, write_curves
from misscvae_lite.study.later import Consultation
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


def adapt(model: Any, X: pd.DataFrame, weights: pd.Series | None) -> tuple[Any, str]:
    """Adapt a model to a new site's predictors. If it declines, return None and its reason."""
    adapted = model.adapt(X, sample_weight=weights)
    outcome = getattr(adapted, "adaptation_", None)
    return (None, outcome.reason) if outcome and not outcome.adapted else (adapted, "")


class Fitter:
    """Makes the jobs that fit methods to one cohort, and is what those jobs share.

    Their results go in `folder`. A model reads every predictor or, under `analysis.at_most`, those
    that are chosen from its own training people.
    """

    def __init__(
        self,
        cohort: Cohort,
        analysis: Analysis,
        folder: Path,
        consultations: Sequence[Consultation] = (),
    ) -> None:
        self.cohort, self.analysis, self.folder = cohort, analysis, folder
        self.consultations = consultations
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
            weights = read_weights(self.cohort.weights, len(self.y))
            check_training(self.X, self.y, self.cohort.meaning, weights)
            self.checked = self._basis

    def check_methods(self, methods: list[str]) -> None:
        """Stop on a method that is not installed or cannot take weights, or on bad arguments."""
        for method in methods:
            self.estimator(method)
            if self.cohort.weight and not takes_weights(method):
                raise ValueError(
                    f"analysis.methods: {method} cannot take sampling weights. Remove it."
                )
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
        cohort, analysis = self.cohort, self.analysis
        read = [*cohort.predictors, "duration", "event", *filter(None, [cohort.weight])]
        people = table_key(only(cohort.table, read))
        return key(code_key(*_CODE), people, cohort.meaning, analysis.always_keep)

    @cached_property
    def _later_key(self) -> str:
        return key(
            *((c.since, c.horizons, table_key(c.table.reset_index())) for c in self.consultations)
        )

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
        return Job(self._path(method, self.length), write, *self.cost(method, len(self.y)))

    def _save(self, path: Path, method: str) -> None:
        own = only_predictors(self.cohort, self.predictors(np.ones(len(self.y), dtype=bool)))
        X, options = only(own.table, own.predictors), self._options(own.meaning, slice(None))
        with one_thread():
            self.estimator(method).fit(X, self.y, **options).save(path)

    def _options(self, meaning: Meaning, rows: Rows | slice) -> dict[str, Any]:
        return {"meaning": meaning, "sample_weight": weights_of(self.cohort, rows)}

    def _in_a_fold(self, names: list[str]) -> Meaning:
        """The whole cohort has been checked, and its columns mean the same in every region."""
        meaning = only_predictors(self.cohort, names).meaning
        return replace(meaning, known_at_start=names, eligible={})

    @property
    def length(self) -> int:
        """How many predictors a model may read."""
        candidates = len(self.cohort.predictors)
        return min(self.analysis.at_most or candidates, candidates)

    def predictors(self, train: Rows, length: int | None = None) -> list[str]:
        """Those that a model of these people reads, in the cohort's order."""
        names, length = self.cohort.predictors, length or self.length
        chosen = names if length == len(names) else self.ranking(train)[:length]
        return [name for name in names if name in chosen]

    def ranking(self, train: Rows) -> list[str]:
        """The predictors that the rule for a short list chooses from these people, in its order.

        It is worked out once, for every method and length.
        """
        longest = min(2 * self.length, len(self.cohort.predictors))
        path = self.folder / f"short_list-{key(self._basis, longest, train)}.json"
        Job(path, partial(Fitter._rank, train=train, longest=longest)).do(self)
        return list(json.loads(path.read_text(encoding="utf-8")))

    def _rank(self, path: Path, train: Rows, longest: int) -> None:
        options = self._options(self._in_a_fold(self.cohort.predictors), train)
        with one_thread(), warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # a part may lack a rare category
            keep = self.analysis.always_keep
            names = short_list(self.X[train], self.y[train], longest, keep, **options)
        path.write_text(json.dumps(names), encoding="utf-8")

    def folds(self, method: str, setting: Setting, lost: pd.DataFrame | None = None) -> list[Job]:
        """A job for each fold, which fits a method and predicts the fold's tested people.

        If they come from elsewhere, a method that can use their predictors does so too, under the
        names METHOD_adapted and METHOD_weighted. It never sees their outcomes. Given the results
        that a sample has `lost`, the same fit also reads their blanks each way. In the
        cross-validation it predicts them at any later consultations too.
        """
        jobs, times, later = [], setting.times, setting.name == "baseline"
        losses = [] if lost is None else [lost.index.to_numpy(), lost.to_numpy()]
        for train, test in setting.folds:
            site = (test if setting.fold_names else setting.tested) if setting.elsewhere else None
            who: dict[str, Any] = {"train": train, "test": test, "site": site, "lost": lost}
            write = partial(Fitter._hold_out, method=method, times=times, later=later, **who)
            seconds, memory = self.cost(method, int(train.sum()))
            seconds += needs.PREDICTION.of(int(test.sum()), *self.size)[0]
            inputs = train, test, times, site, *losses, later and self._later_key
            jobs.append(Job(self._path(method, self.length, *inputs), write, seconds, memory))
        return jobs

    def folds_of_length(self, length: int, setting: Setting) -> list[Job]:
        """The same for the judged method with another number of predictors, at the last horizon."""
        jobs, times = [], np.array([setting.horizon.time])
        for train, test in setting.folds:
            how: dict[str, Any] = {"train": train, "test": test, "times": times, "length": length}
            write = partial(Fitter._hold_out, method=JUDGED, **how)
            path = self._path(JUDGED, length, train, test, times)
            jobs.append(Job(path, write, *self.cost(JUDGED, int(train.sum()))))
        return jobs

    def refits(self, horizon: Horizon, people: Rows) -> list[Job]:
        """The jobs that refit the judged method to random halves, and predict some `people`."""
        size, jobs = refit_size(self.y, horizon), []
        for number in range(self.analysis.stability_refits):
            write = partial(Fitter._refit, people=people, number=number, horizon=horizon)
            path = self._path(
                JUDGED, self.length, number, size, horizon, self.analysis.seed, people
            )
            jobs.append(Job(path, write, *self.cost(JUDGED, size)))
        return jobs

    def half(self, number: int, horizon: Horizon) -> Rows:
        """The people of one refit."""
        size = refit_size(self.y, horizon)
        return draw_half(self.y, size, horizon, seed=[self.analysis.seed, number])

    def _refit(self, path: Path, people: Rows, number: int, horizon: Horizon) -> None:
        self._hold_out(path, JUDGED, self.half(number, horizon), people, np.array([horizon.time]))

    def _hold_out(
        self,
        path: Path,
        method: str,
        train: Rows,
        test: Rows,
        times: Times,
        site: Rows | None = None,
        lost: pd.DataFrame | None = None,
        later: bool = False,
        length: int | None = None,
    ) -> None:
        def predict(rows: Places) -> dict[str, Values]:
            X, n_causes = self.X.take(rows), self.size[1]
            found = {name: predict_curves(own, X, times, n_causes) for name, own in models.items()}
            if lost is not None and reads_each_way:
                found |= read_each_way(models[method], X, lost, times[-1])
            return found

        def predict_later(table: pd.DataFrame, times: Times) -> Values:
            return predict_curves(models[method], only(table, self.cohort.predictors), times, 1)

        with one_thread():
            models, notes = self.fit(method, train, site, length)
            reads_each_way = lost is not None and models[method].reads_unknowns
            write_curves(
                path, test, predict, {**notes, **dict.fromkeys(READINGS * reads_each_way, "")}
            )
            for consultation in self.consultations if later else []:
                consultation.write(path, test, method, predict_later)

    def fit(
        self, method: str, train: Rows, site: Rows | None = None, length: int | None = None
    ) -> tuple[dict[str, Any], Mapping[str, str]]:
        """Return the fitted method and its forms for a new site, and the note on each.

        A form that declined to change has only a note.
        """
        names = self.predictors(train, length)
        X, y = only(self.cohort.table, names), self.y
        options = self._options(self._in_a_fold(names), train)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", UserWarning)  # a part may lack a rare category
            model = self.estimator(method).fit(X[train], y[train], **options).trusting(*names)
            forms = {method: (model, "")}
            if site is not None and hasattr(model, "adapt"):
                forms[f"{method}_adapted"] = adapt(model, X[site], weights_of(self.cohort, site))
            if site is not None and method == COMPARATOR:
                weighted = self.estimator(method).fit_weighted(
                    X[train], y[train], X[site], new_weight=weights_of(self.cohort, site), **options
                )
                forms[f"{method}_weighted"] = weighted.trusting(*names), ""
        models = {name: form for name, (form, _) in forms.items() if form is not None}
        return models, {name: note for name, (_, note) in forms.items()}
