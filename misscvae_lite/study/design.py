"""A study opened from its file: its cohort, horizons and folds, and the predictions they give."""

import os
import shutil
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import product
from pathlib import Path
from typing import Any, Self, TypeVar

import joblib
import numpy as np
import pandas as pd

from misscvae_lite import metrics
from misscvae_lite.baselines import NAMES
from misscvae_lite.baselines.titles import REFIT
from misscvae_lite.cprd import Cohort
from misscvae_lite.cprd.study import study_from
from misscvae_lite.data.reading.frames import only, release
from misscvae_lite.data.reading.yaml_file import read_yaml, validate
from misscvae_lite.keys import code_key, files_key, key
from misscvae_lite.memory import give_back
from misscvae_lite.refusals import STUDY, in_file, worded
from misscvae_lite.runner import Job, Runner
from misscvae_lite.study import cohorts, proposals, rivals, samples
from misscvae_lite.study.curves import Curves, gather
from misscvae_lite.study.external import External
from misscvae_lite.study.fitting import Fitter, predict_curves
from misscvae_lite.study.plan import Horizon, choose_horizons, read_horizon
from misscvae_lite.study.predictions import AtHorizon, Predictions
from misscvae_lite.study.readings import (
    READINGS,
    EachWay,
    cannot_average,
    draw_losses,
    side_by_side,
)
from misscvae_lite.study.remedies import REMEDIES, Validator, recalibration_line
from misscvae_lite.study.runs import Run, places, this_run
from misscvae_lite.study.settings import COMPARATOR, JUDGED, Analysis
from misscvae_lite.study.sides import Impossible, Rows
from misscvae_lite.study.splits import Setting, external_setting, make_settings, remedy_setting

T = TypeVar("T")
#: For `model`: validate the study's columns of existing risks, with no saved model.
EXISTING_RISKS = ""


class Design:
    """A study's plan, settled and checked as it opens. Models are fitted when they are asked for.

    Args:
        path: The study file.
        model: The folder of a saved model, to validate it in this cohort.

    Attributes:
        cohort: One row per patient, with its small groups pooled. It is built once, and kept
            until the study file or the data change.
        pooled: Each `column` and `value` that was pooled, its `people` and what it is `counted_as`.
        analysis: The study file's `analysis:` section.
        horizons: When risks are judged, shortest first.
        settings: Each kind of validation, by name. `main` is the baseline or the external one.
        methods: The keys of the methods that predict, starting with `judged`.
        comparator: The key of the method or column of risks that `judged` is set against, if any.
        entry: The column that says when each person entered, if one is known.
        developing: Whether models are fitted. If not, `validated` is the saved model, if any.
        remedy_setting: In a validation, the folds on which the remedies are judged.
        unknown: The predictors of a saved model whose blanks are taken as unknown.
        same_people: Whether that model seems to have seen the outcomes of this very cohort.
        notes: What a reader of the results should know. They hold no counts.
        private: The folder for whatever must stay in the secure environment.
        outputs: The folder that takes what is released. Only a run's own reaches release/.
        runner: Where its fits run. In a run that follows `--jobs` and `--scheduler`.
    """

    def __init__(
        self, path: str | os.PathLike[str], model: str | os.PathLike[str] | None = None
    ) -> None:
        file = Path(path).resolve()
        self._run = this_run(file)
        self._model = None if model is None else str(model)
        opened = _mapped(self._run.opened) if self._run else None
        if opened and self._model in (None, opened["_model"]):
            vars(self).update(opened)
        else:
            self._open(file)
        self._forget()

    def _open(self, file: Path) -> None:
        written = read_yaml(file)
        self.private = places(file)[0]
        self.outputs = self._run.outputs if self._run else self.private / "interactive"
        self._run = None  # whose work on its own cohort may not be true of this one
        self.definition = study_from(written, file)
        self.analysis = validate(Analysis, self.definition.analysis, file, "analysis")
        saved = Path(self._model) if self._model else None
        built = cohorts.stored_cohort(self.definition, written, self.private, saved)
        self.synthetic, self.developing = built.synthetic, self._model is None
        with worded(STUDY), in_file(file.name):
            self._plan(built)
        self._fitter = Fitter(self.cohort, self.analysis, self.private / "fits")
        on_a_card = self.analysis.model.get("device", "cpu") != "cpu"  # which the fits would share
        self.runner = Runner(1 if on_a_card else None)

    def _forget(self) -> None:
        """Start with nothing worked out from the cohort, which a notebook may yet change."""
        self._predicted: dict[tuple[Setting, str], dict[str, Predictions]] = {}
        self._everyone: dict[Horizon, AtHorizon] = {}
        self._held_out: dict[Setting, list[AtHorizon]] = {}
        self._tested: dict[Setting, pd.DataFrame] = {}
        self._fitter.forget()

    def _plan(self, built: Cohort) -> None:
        analysis, risks = self.analysis, list(self.analysis.existing_risks)
        if built.table.empty:
            flow = self.private / "cohort_flow.csv"
            raise ValueError(f"nobody is left in the cohort. {flow} shows why.")
        self.time_unit = unit = cohorts.time_unit(built)
        self.notes = cohorts.blank_outcomes(built)
        self.cohort = cohorts.set_roles(cohorts.with_compact_ids(built), analysis)
        self.entry = cohorts.entry_column(self.cohort, analysis)
        if not (self.entry or analysis.calendar_time):
            proposals.ask_for_entry(self.definition)
        self.validated: Any = None
        self._external, self.methods, last = None, list[str](), np.inf
        if not self._model:
            if analysis.unknown_if_blank:
                raise ValueError(
                    "analysis.unknown_if_blank is for validating a saved model in a cohort that "
                    "lacks some of its predictors. A model that is developed here learns what a "
                    "blank means, and its report compares both readings. Remove the key, or run "
                    "`misscvae validate MODEL STUDY.yml`."
                )
            self.cohort, self.pooled = cohorts.pooled(self.cohort, analysis)
        if self._model:  # which pools those whom the model is for
            self._external = external = External(Path(self._model), self.cohort, unit, analysis)
            self.cohort, self.pooled = external.cohort, external.pooled
            self.validated, last = external.model, external.last_time
            if self.validated.meaning_.event_codes:
                self.notes += cohorts.borrowed_codes(built, self.definition)
            self.notes += external.notes
            self.methods = [external.method]
        elif self.developing:
            self.methods = list(dict.fromkeys([JUDGED, COMPARATOR, *analysis.methods]))
        elif risks:
            analysis = analysis.model_copy(update={"horizons": []})  # each has its own
        else:
            raise ValueError(
                "there is nothing to validate. Name a saved model before the study file, or a "
                "column of risks under analysis.existing_risks."
            )
        self.same_people = bool(self._external and self._external.same_people)
        self.unknown = self._external.unknown if self._external else []
        self.horizons = choose_horizons(self.cohort.y, unit, analysis, last)
        if self.developing:
            self.settings = make_settings(self.cohort, unit, analysis, self.horizons)
        else:
            self.settings = {"external": external_setting(self.cohort, self.horizons)}
            self.remedy_setting = remedy_setting(self.cohort, analysis, self.horizons)
        self.main = next(iter(self.settings.values()))
        self._risks = {name: self._existing_risks(name) for name in risks}
        if not self.methods:  # the column that looks furthest ahead is the one that is judged
            risks.sort(key=lambda name: -self._risks[name][0].time)
        self.judged, self.comparator = [*self.methods, *risks][0], [*self.methods, *risks, None][1]
        self.notes += [
            f"{setting.title}: too few people are followed for {self.horizons[-1].label}, so this "
            f"setting is scored up to {setting.horizon.label}."
            for setting in self.settings.values()
            if setting.horizon != self.horizons[-1]
        ]

    def _existing_risks(self, name: str) -> tuple[Horizon, pd.Series]:
        typed = self.analysis.existing_risks[name].horizon
        horizon = read_horizon(typed, self.cohort.y, self.time_unit)
        return horizon, cohorts.existing_risks(self.cohort, self.analysis, name, horizon)

    def check(self) -> None:
        """Make the checks that opening leaves out for their cost: on predictors and on methods."""
        with worded(STUDY), in_file(self.definition.file.name):
            if self.methods:
                self._fitter.check_cohort()
            if self.developing:
                self._fitter.check_methods(self.methods)

    def join(self, run: Run, runner: Runner) -> None:
        """Give a run's notebooks this study as it was opened, whatever is edited while they run.

        They map its arrays from one file, as this process does from now on, so all share one copy.
        """
        self._run, self.outputs, self.runner = run, run.outputs, runner
        if not self.developing:  # a validation keeps only its latest curves
            for earlier in set(self.private.glob("validation/*")) - {self._validation_folder}:
                shutil.rmtree(earlier) if earlier.is_dir() else earlier.unlink()
        self._forget()
        joblib.dump(self._shared_state(), run.opened)
        vars(self).clear()
        vars(self).update(_mapped(run.opened))
        self._forget()
        release()
        give_back()

    def _shared_state(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_validator"}

    def _once(self, name: str, make: Callable[[Self], T]) -> T:
        """Work something out once for all of a run's notebooks, from the study as it was opened."""
        if self._run is None:
            return make(self)

        def write(run: Run, path: Path) -> None:
            fresh = object.__new__(type(self))
            vars(fresh).update(_mapped(run.opened))
            fresh._forget()
            joblib.dump(make(fresh), path)

        (job := Job(self._run.folder / name, write)).do(self._run)
        found: T = _mapped(job.path)
        return found

    def work(self, folds: bool = True, final: bool = True) -> tuple[list[Job], Any]:
        """Return the jobs that the templates ask for, in that order, and what those jobs share."""
        if not self.developing:
            return self._validator.jobs(), self._validator
        jobs = self._fold_jobs(self.settings.values(), self.methods) if folds else []
        if final:
            jobs += [self._fitter.final(method) for method in (JUDGED, COMPARATOR)]
            jobs += self._fitter.refits(self.main.horizon, self.sample)
        return jobs, self._fitter

    @property
    def sets_of_risks(self) -> int:
        """Roughly how many risks the report scores for each person."""
        methods = len(self.methods) + len(self._risks) + len(REMEDIES) * (not self.developing)
        shares = sum(len(each.horizons) * each.tested.mean() for each in self.settings.values())
        return max(1, round(methods * shares))

    @cached_property
    def censoring(self) -> metrics.Censoring:
        """Everyone's chance of being followed, given the predictors, region and time of entry."""
        return self._once("censoring", Design._fit_censoring)

    def _fit_censoring(self) -> metrics.Censoring:
        cohort, y = self.cohort, self.cohort.y
        columns = list(dict.fromkeys(filter(None, [*cohort.predictors, cohort.region, self.entry])))
        known = only(cohort.table, columns) if columns else None
        return metrics.fit_censoring(y["duration"], y["event"] > 0, known, self.horizons[-1].time)

    @cached_property
    def sample(self) -> Rows:
        """True for each person in the random sample that serves the lesser tables.

        It is everyone, unless the cohort is large.
        """
        return samples.lesser_sample(self.cohort.y, self.main.horizon, self.analysis.seed)

    def everyone(self, horizon: Horizon) -> AtHorizon:
        """Return all who could have been followed to a horizon. Each has a risk of 1."""
        if horizon not in self._everyone:
            cohort = self.cohort
            people = cohort.y.assign(event=cohort.y["event"].clip(upper=2), risk=1.0)
            if cohort.practice:
                practices = cohort.table[cohort.practice]
                people["practice"] = pd.factorize(practices, use_na_sentinel=False)[0]
            whole = AtHorizon(horizon, people, self.censoring)
            self._everyone[horizon] = whole.take(self.censoring.observable(horizon.time))
        return self._everyone[horizon]

    def add_rival(self, label: str, model: Any, description: str = "") -> None:
        """Fit a model of your own on every setting's folds. `predictions` then includes it.

        `model` needs `fit(X, y)` and `predict_cumulative_incidence(X, times)`, which returns the
        outcome's risks as (people, times). It is fitted afresh in each run. The `description` goes
        into the report's Methods.
        """
        self._developing()
        if label in {*NAMES, *NAMES.values(), *self._risks}:
            raise ValueError(f"'{label}' is the name of another method. Give the rival its own.")
        settings = self.settings.values()
        rivals.add(self._rivals, label, description, model, settings, self._fitter, self.runner)
        self._held_out.clear()

    @property
    def rivals(self) -> dict[str, str]:
        """The description of each rival that has been added, by its label."""
        return rivals.descriptions(self._rivals)

    @cached_property
    def _rivals(self) -> Path:
        """Outside a run, what is stored must not outlive a change to the cohort or the plan."""
        people = cohorts.table_key(self.cohort.y)
        return self.outputs / "rivals" / key(people, self.cohort.predictors, self.analysis)

    def predictions(
        self, setting: Setting, methods: Sequence[str] | None = None
    ) -> dict[str, Predictions]:
        """Return each method's predictions for the people whom a setting tests.

        By default these are the study's methods, its columns of existing risks and your rivals.
        Where the tested people are from elsewhere, a method is followed by its forms that used
        their predictors, such as `misscvae_adapted`, unless it declined to change. What is being
        validated is also followed by its cross-validated `remedies`, such as `misscvae_updated`.
        """
        own, found = rivals.stored(self._rivals, setting), {}
        usual = dict.fromkeys([self.judged, *self.methods, *self._risks, *own])
        wanted = list(usual if methods is None else methods)
        self._fit_folds([setting], [name for name in wanted if name not in [*own, *self._risks]])
        for method in wanted:
            if method in own:
                people = self._people(setting)
                found[method] = Predictions(
                    method, people, setting.times, own[method], self.everyone
                )
                continue
            if (setting, method) not in self._predicted:
                self._predicted[setting, method] = self._predict(setting, method)
            found |= self._predicted[setting, method]
        return found

    def held_out(
        self,
        setting: Setting | None = None,
        horizon: Horizon | None = None,
        method: str | None = None,
    ) -> list[AtHorizon]:
        """Return every method's risks, in every setting and at every horizon that it reaches.

        Each argument narrows them to one of its kind. The first call fits whatever is not stored.
        """
        found, settings = [], [setting] if setting else list(self.settings.values())
        self._fit_folds(settings, self.methods)
        for each in settings:
            if each not in self._held_out:
                self._held_out[each] = list(self._at_horizons(each))
            found += self._held_out[each]
        return [at for at in found if horizon in (None, at.horizon) and method in (None, at.method)]

    def _at_horizons(self, setting: Setting) -> Iterator[AtHorizon]:
        for horizon, (method, own) in product(setting.horizons, self.predictions(setting).items()):
            if own.reaches(horizon.time):
                at = replace(own.at(horizon), _predictions=own)
                yield replace(at, setting=setting, method=method)

    def pairs(self, setting: Setting) -> Iterator[tuple[AtHorizon, AtHorizon]]:
        """Yield the judged method's risks with each other method's, for the people who have both.

        They are at the last horizon that both methods reach.
        """
        judged = {at.horizon: at for at in self.held_out(setting, method=self.judged)}
        last = {at.method: at for at in self.held_out(setting) if at.horizon in judged}
        for theirs in (at for method, at in last.items() if method != self.judged):
            ours = judged[theirs.horizon]
            is_same = ours.people.index.equals(theirs.people.index)
            yield (ours, theirs) if is_same else (ours.among(theirs), theirs.among(ours))

    def is_remedy(self, method: str) -> bool:
        """Whether a method is a validated model after it was recalibrated, updated or refitted."""
        return method != self.judged and method in self.remedies.values()

    def _predict(self, setting: Setting, method: str) -> dict[str, Predictions]:
        times, name = setting.times, NAMES.get(method, method)
        is_validated = not self.developing and method == self.judged
        if method in self._risks:
            horizon, risks = self._risks[method]
            times, name = np.array([horizon.time]), method
            results = {method: Curves.of(risks[setting.tested].to_numpy()[None, :, None])}
        else:
            made = (
                self._validator.saved() if is_validated else self._cross_validate(setting, method)
            )
            results = {each: curves for each, curves in made.items() if each not in READINGS}
        original, adapted = results[method], results.get(f"{method}_adapted")
        if adapted and adapted.ends_as(original):
            del results[f"{method}_adapted"]
            results[method] = replace(original, note=f"It was not adapted. {adapted.note}".strip())
        labels = {f"{method}_adapted": f"{name}, adapted"} | NAMES | {method: name}
        if is_validated:
            for remedy, form in REMEDIES.items():
                if remedy in self.remedies:
                    results[f"{method}_{form}"] = self._tried[0][remedy]
                    labels[f"{method}_{form}"] = REFIT if remedy == "refit" else f"{name}, {form}"
        people = self._people(setting)
        return {
            each: Predictions(labels[each], people, times, curves, self.everyone)
            for each, curves in results.items()
        }

    @cached_property
    def blanks(self) -> EachWay:
        """The judged model's held-out risks with blanks read as not recorded, and as unknown.

        The folds' own fits make them. They are no method, so `held_out` has none of them.
        """
        lost, horizon = self._lost, self.main.horizon
        if not self.methods:
            return EachWay(why_not="A column of risks cannot be worked out again.")
        if lost is None:
            other = " other than those taken as unknown" if self.unknown else ""
            return EachWay(why_not=f"No predictor{other} is ever missing in this cohort.")
        if self._external:
            found = self._validator.saved()
        else:
            self._fit_folds([self.main], [self.judged])
            found = self._cross_validate(self.main, self.judged)
        if not found.keys() >= set(READINGS):
            return EachWay(why_not=cannot_average(self.validated))
        tested = self._people(self.main).index
        places = tested.get_indexer(lost.index)
        risks = {n: pd.Series(found[n].take(places).read()[0, :, 0], lost.index) for n in READINGS}
        (ordinary,) = self.held_out(self.main, horizon, self.judged)
        readings = side_by_side(ordinary, risks, self.cohort.table, lost)
        return EachWay(readings, is_sample=len(lost) < len(tested))

    @cached_property
    def _lost(self) -> pd.DataFrame | None:
        """The results that a sample of the held-out people lose, or None with no gaps."""
        cohort, model = self.cohort, self.validated
        names = list(model.feature_names_in_) if model else cohort.predictors
        gaps = [name for name in names if name not in self.unknown and cohort.table[name].hasnans]
        if not gaps:
            return None
        meaning, tested = model.meaning_ if model else cohort.meaning, self.main.tested
        X, y = only(cohort.table, gaps), cohort.y[tested]
        return draw_losses(X, y, self.main.horizon.time, meaning, self.analysis.seed)

    @property
    def remedies(self) -> dict[str, str]:
        """In a validation, the key of each choice's predictions, from the simplest choice on.

        The choices are `use`, and those of `recalibrate`, `update` and `refit` that can be made.
        """
        if self.developing:
            return {}
        made = [remedy for remedy in REMEDIES if remedy not in self.untried]
        return {"use": self.judged} | {r: f"{self.judged}_{REMEDIES[r]}" for r in made}

    @property
    def untried(self) -> dict[str, str]:
        """In a validation, why each of the other remedies cannot be made."""
        return {} if self.developing else self._tried[1]

    @property
    def remedy_size(self) -> int | None:
        """In a very large validation, the most people that a fold's remedies learn from."""
        enough = samples.enough_to_refit(self.cohort.y, self.main.horizon)
        is_fewer = any(train.sum() > enough for train, _ in self.remedy_setting.folds)
        return enough if is_fewer else None

    @cached_property
    def _tried(self) -> tuple[dict[str, Curves], dict[str, str]]:
        self.runner.run(*self.work(), "Remedies")
        return self._validator.tried()

    @cached_property
    def _validation_folder(self) -> Path:
        cohort = self.cohort
        columns = list(cohort.table.columns.drop(cohort.id))
        basis = key(
            code_key("data", "model", "baselines", "metrics", "study"),
            self._model and files_key(Path(self._model).iterdir()),
            cohorts.table_key(only(cohort.table, columns)),
            [cohort.known, cohort.predictors, cohort.practice, cohort.region, self.time_unit],
            self.analysis,
        )
        return self.private / "validation" / basis

    @cached_property
    def _validator(self) -> Validator:
        """A new model has the predictors of the one that is validated, or else the study's."""
        cohort, external, horizon = self.cohort, self._external, self.main.horizon
        times, column, lost = self.main.times, None, None
        if external:
            cohort = cohorts.only_predictors(cohort, list(self.validated.feature_names_in_))
            lost = self._lost if self.validated.reads_unknowns else None
        else:
            times, column = np.array([horizon.time]), self._risks[self.judged][1]
        return Validator(
            self.everyone(horizon),
            times,
            self.remedy_setting.folds,
            self.remedy_size or len(cohort.table),
            external,
            column,
            lost,
            Fitter(cohort, self.analysis, self._fitter.folder),
            self._validation_folder,
        )

    def _people(self, setting: Setting) -> pd.DataFrame:
        if setting not in self._tested:
            table, practice = self.cohort.table, self.cohort.practice
            columns = {"id": table[self.cohort.id], **table[["duration", "event"]]}
            columns["fold"] = pd.Series(np.argmax(setting.tests, axis=0), table.index)
            people = pd.DataFrame(columns | ({"practice": table[practice]} if practice else {}))
            self._tested[setting] = people if setting.tested.all() else people[setting.tested]
        return self._tested[setting]

    def _fold_jobs(self, settings: Iterable[Setting], methods: Iterable[str]) -> list[Job]:
        jobs = []
        for setting, method in product(settings, methods):
            lost = self._lost if setting is self.main and method == self.judged else None
            jobs += self._developing().folds(method, setting, lost)
        return jobs

    def _fit_folds(self, settings: Sequence[Setting], methods: Sequence[str]) -> None:
        """Fit, side by side, whatever is not stored."""
        new = [m for m in methods if any((each, m) not in self._predicted for each in settings)]
        if self.developing and new:
            self._fitter.run(self._fold_jobs(settings, new), self.runner, "Folds")

    def _cross_validate(self, setting: Setting, method: str) -> dict[str, Curves]:
        """Put each fitted fold's predictions in their people's places."""
        return gather([job.path for job in self._fold_jobs([setting], [method])], setting.tests)

    def _developing(self) -> Fitter:
        if not self.developing:
            raise ValueError("A validation fits nothing. Use `misscvae run` to develop a model.")
        return self._fitter

    def fitted(self, method: str) -> Any:
        """Return MissCVAE, or a Cox model, fitted to everyone."""
        return self._developing().whole(method, self.runner)

    def _saved(self) -> External:
        if not self._external:
            raise ValueError("That needs a saved model. Name one before the study file.")
        return self._external

    @cached_property
    def other_habits(self) -> list[str]:
        """The titles of the tests done clearly more or less often than for a saved model's fit."""
        names = self._external.testing_habits() if self._external else []
        return [self.cohort.known.title(name, unit=False) for name in names]

    def recalibrated(self) -> Any:
        """Return the saved model that is being validated, recalibrated at the last horizon."""
        external = self._saved()
        try:
            line = recalibration_line(self._validator.as_it_came())
            return external.recalibrated(line, noting_whom=True)
        except Impossible as reason:
            raise ValueError(
                f"{reason} So recalibrating cannot mend the model. Validate it without that option."
            ) from None

    def updated(self) -> Any:
        """Return the saved model that is being validated, updated with everyone's outcomes."""
        return self._saved().updated()

    def refitted(self) -> Any:
        """Return a new model of the people, outcome and predictors of a validation."""
        self._saved()
        return self._validator.fitter.whole(JUDGED, self.runner)

    def stability(self) -> tuple[pd.Series, pd.DataFrame]:
        """Return the `sample`'s risks at the main horizon, from the final model and each refit.

        A refit takes a random half of the people, up to `refit_size`. Halves vary about the whole
        as bootstrap samples do, but repeat nobody, so no one both trains a network and decides
        when it stops.
        """
        fitter, horizon = self._developing(), self.main.horizon
        jobs = fitter.refits(horizon, self.sample)
        fitter.run([fitter.final(self.judged), *jobs], self.runner, "Stability")
        X = fitter.X[self.sample]
        final = predict_curves(
            self.fitted(self.judged).trusting(*X), X, np.array([horizon.time]), 1
        )
        refits = [gather([job.path], [self.sample])[self.judged].read()[0, :, 0] for job in jobs]
        return (
            pd.Series(final[0, :, 0], X.index, dtype=float),
            pd.DataFrame(dict(enumerate(refits)), X.index, dtype=float),
        )

    @property
    def refit_size(self) -> int:
        """How many people each refit for stability takes: half, unless the cohort is very large."""
        return samples.refit_size(self.cohort.y, self.main.horizon)


def _mapped(path: Path) -> Any:
    """Read what a run left for its own processes. An array is copied only where it is changed."""
    return joblib.load(path, mmap_mode="c")
