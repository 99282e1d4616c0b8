"""Open a study from its file: its cohort, horizons and folds, settled before anything is fitted."""

import os
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import joblib
import numpy as np
import pandas as pd

from misscvae_lite import metrics
from misscvae_lite.baselines import load_model
from misscvae_lite.cprd import Cohort
from misscvae_lite.cprd.readers.table import Table
from misscvae_lite.cprd.study import study_from
from misscvae_lite.data.reading.frames import only, release
from misscvae_lite.data.reading.yaml_file import read_yaml, validate
from misscvae_lite.memory import give_back
from misscvae_lite.refusals import STUDY, in_file, worded
from misscvae_lite.runner import Job, Runner
from misscvae_lite.study import cohorts, later, proposals, samples, short_lists
from misscvae_lite.study.external import External
from misscvae_lite.study.fitting import Fitter
from misscvae_lite.study.plan import Horizon, choose_horizons, read_horizon
from misscvae_lite.study.predictions import AtHorizon
from misscvae_lite.study.runs import Run, places, this_run
from misscvae_lite.study.settings import COMPARATOR, JUDGED, Analysis
from misscvae_lite.study.sides import Rows
from misscvae_lite.study.splits import external_setting, make_settings, remedy_setting

T = TypeVar("T")


class OpenedStudy:
    """The part of a `Design` that needs no fit, and that the processes of a run share."""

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
        with in_file(file.name):
            times = later.times_since_index(self.analysis)
        days = [int(since.time) for since in times]
        built, *rebuilt = cohorts.stored_cohorts(
            self.definition, written, self.private, saved, days
        )
        self.synthetic, self.developing = built.synthetic, self._model is None
        with worded(STUDY), in_file(file.name):
            self._plan(built)
            self._plan_later(dict(zip(times, rebuilt, strict=True)))
        self._fitter = Fitter(self.cohort, self.analysis, self.private / "fits", self.consultations)
        on_a_card = self.analysis.model.get("device", "cpu") != "cpu"  # which the fits would share
        self.runner = Runner(1 if on_a_card else None)

    def _forget(self) -> None:
        """Start with nothing worked out from the cohort, which a notebook may yet change."""
        self._everyone: dict[Horizon, AtHorizon] = {}
        self._everyone_later: dict[later.Consultation, list[AtHorizon]] = {}
        self._fitter.forget()

    def _plan(self, built: Cohort) -> None:
        analysis, risks = self.analysis, list(self.analysis.existing_risks)
        if built.table.empty:
            flow = self.private / "cohort_flow.csv"
            raise ValueError(f"nobody is left in the cohort. {flow} shows why.")
        self.time_unit = unit = cohorts.time_unit(built)
        self.notes = cohorts.blank_outcomes(built)
        table = self.definition.data if isinstance(self.definition.data, Table) else None
        dropped = table.drop if table else []
        self.cohort = cohorts.set_roles(cohorts.with_compact_ids(built), analysis, dropped)
        if table:
            self.cohort = cohorts.without_copies(self.cohort)
        self.copies = len(built.table) - len(self.cohort.table)
        self.entry = cohorts.entry_column(self.cohort, analysis)
        if not (self.entry or analysis.calendar_time):
            proposals.ask_for_entry(self.definition)
        self.validated: Any = None
        self._external, self.methods, last = None, list[str](), np.inf
        if not self.developing:
            read = list(load_model(self._model).feature_names_in_) if self._model else []
            cohorts.check_design(self.cohort, analysis, read)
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
        if self.developing:
            self.analysis = short_lists.settled(self.analysis, self.cohort)
        else:  # a saved model has its predictors, and a refit takes those
            self.analysis = self.analysis.model_copy(update={"at_most": None, "always_keep": []})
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

    def _plan_later(self, rebuilt: dict[Horizon, Cohort]) -> None:
        if rebuilt and not self.methods:
            raise ValueError(
                "analysis.later needs a model, since a column of risks cannot be worked out again "
                "on a later day. Name a saved model before the study file, or remove the key."
            )
        self.consultations, self.carried_forward = list[later.Consultation](), list[str]()
        spelling, main = self._external.spelling if self._external else {}, self.main
        for since, built in rebuilt.items():
            table = later.in_step(built, self.cohort, self.pooled, spelling)
            table = table[self._external.is_for(table)] if self._external else table
            own = later.consultation(since, table, main.tested, main.horizons, self.analysis.fewest)
            self.consultations.append(own)
            carried = [spelling.get(name, name) for name in built.carried]
            self.carried_forward = [name for name in self.cohort.predictors if name in carried]
        if self.carried_forward:
            titles = [self.cohort.known.title(name, unit=False) for name in self.carried_forward]
            self.notes.append(
                "The files say nothing of these predictors after the index, so at later dates they "
                f"keep the value that they had then: {'; '.join(titles)}."
            )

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
        self._forget()
        joblib.dump(self._shared_state(), run.opened)
        vars(self).clear()
        vars(self).update(_mapped(run.opened))
        self._forget()
        release()
        give_back()

    def _shared_state(self) -> dict[str, Any]:
        return dict(vars(self))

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

    @cached_property
    def censoring(self) -> metrics.Censoring:
        """Everyone's chance of being followed, given the predictors, region and time of entry."""
        return self._once("censoring", lambda study: study._fit_censoring(study.cohort.table))

    def _fit_censoring(self, table: pd.DataFrame) -> metrics.Censoring:
        cohort = self.cohort
        offered = dict.fromkeys([*cohort.predictors, cohort.region, self.entry])
        columns = [name for name in offered if name and name in table]
        return metrics.fit_censoring(
            table["duration"],
            table["event"] > 0,
            only(table, columns) if columns else None,
            self.horizons[-1].time,
            sample_weight=table[cohort.weight] if cohort.weight else None,
        )

    @cached_property
    def sample(self) -> Rows:
        """True for each person in the random sample that serves the lesser tables.

        It is everyone, unless the cohort is large.
        """
        return samples.lesser_sample(self.cohort.y, self.main.horizon, self.analysis.seed)

    def everyone(self, horizon: Horizon) -> AtHorizon:
        """Return all who could have been followed to a horizon. Each has a risk of 1."""
        if horizon not in self._everyone:
            self._everyone[horizon] = self._scorable(self.cohort.table, self.censoring, horizon)
        return self._everyone[horizon]

    def _everyone_at(self, consultation: later.Consultation) -> list[AtHorizon]:
        """The same on a later day, at each horizon. Those people have their own censoring."""
        if consultation not in self._everyone_later:
            table, since = consultation.table, consultation.since
            name = f"censoring-{since.time:.0f}"
            censoring = self._once(name, lambda study: study._fit_censoring(table))
            self._everyone_later[consultation] = [
                replace(self._scorable(table, censoring, horizon), since=since)
                for horizon in consultation.horizons
            ]
        return self._everyone_later[consultation]

    def _scorable(
        self, table: pd.DataFrame, censoring: metrics.Censoring, horizon: Horizon
    ) -> AtHorizon:
        people = table[["duration", "event"]].assign(event=table["event"].clip(upper=2), risk=1.0)
        if self.cohort.practice:
            people["practice"] = pd.factorize(table[self.cohort.practice], use_na_sentinel=False)[0]
        if self.cohort.weight:
            people["weight"] = table[self.cohort.weight].astype(float)
        return AtHorizon(horizon, people, censoring).take(censoring.observable(horizon.time))


def _mapped(path: Path) -> Any:
    """Read what a run left for its own processes. An array is copied only where it is changed."""
    return joblib.load(path, mmap_mode="c")
