"""Set a saved model against another cohort, and predict the people whom it is for."""

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from misscvae_lite.baselines import load_model, method_name
from misscvae_lite.cprd import Cohort
from misscvae_lite.cprd.cohort import with_step
from misscvae_lite.data.checks.agreement import agree
from misscvae_lite.data.checks.screening import ODD_BLANK, Screened, screen
from misscvae_lite.data.derivation import Derivation
from misscvae_lite.data.names import find_column, plain, suggest
from misscvae_lite.data.pooled_table import pool_table
from misscvae_lite.data.profile import Profile
from misscvae_lite.data.reading.frames import only
from misscvae_lite.data.weights import read_weights
from misscvae_lite.metrics.calibration import Recalibration
from misscvae_lite.refusals import Refusal, in_file
from misscvae_lite.study import inherited
from misscvae_lite.study.cohorts import (
    only_predictors,
    pooled,
    weights_of,
    with_columns,
    with_pooled_events,
)
from misscvae_lite.study.curves import Places
from misscvae_lite.study.fitting import Times, Values, adapt, predict_curves, read_each_way
from misscvae_lite.study.settings import Analysis
from misscvae_lite.study.sides import Impossible, Rows

MAX_SHIFT = 0.05  # the share by which pooling may move a validated model's mean risk


class External:
    """A saved model, and the people of a cohort for whom it is meant.

    Attributes:
        cohort: The eligible people. Its predictors are the model's, and any named as subgroups.
            Its description is the model's wherever the study's is silent.
        pooled: What was done to its small groups, before the model saw them.
        unknown: The predictors whose blanks are taken as unknown, by the study file or by the model
            as it was saved. One that nobody has is no predictor of the cohort, but is in its table.
        spelling: The model's name for each of the study's columns that it reads.
        per_unit: How many of the model's units of time make one of the cohort's.
        notes: What a reader of the validation should know.
    """

    def __init__(self, folder: Path, cohort: Cohort, unit: str, analysis: Analysis) -> None:
        self.model: Any = load_model(folder)
        self.unknown = self._take_as_unknown(analysis.unknown_if_blank)
        self.method, names = method_name(self.model), list(self.model.feature_names_in_)
        meaning = replace(self.model.meaning_, time_unit=self._time_unit(unit, analysis))
        seen, vouched = with_pooled_events(cohort, analysis), analysis.saved_model.same_outcome
        event, columns = seen.y["event"].to_numpy(), seen.table.columns
        agreed = agree(meaning, self.model.n_causes_, seen.known, event, columns, vouched)
        self.per_unit, self._n_causes = agreed.per_unit, agreed.n_causes
        self.notes = list(agreed.notes)

        cohort = self._in_its_spelling(cohort, analysis)
        known, source = dict.fromkeys([*names, *meaning.histories]), "analysis.trust: the model"
        trusted = [find_column(name, known, source) for name in analysis.trust]
        profile, blanks = self.model.profile_, self.model.blanks_
        screened = screen(cohort.table, profile, meaning, trusted, blanks=blanks)
        cohort = self._eligible(cohort, screened, trusted)
        # The predictors as `predict` cleans them. A fold could fail the same checks by chance.
        X = pd.DataFrame(screened.columns, copy=False)
        X = X if screened.eligible.all() else X[screened.eligible].reset_index(drop=True)
        self.cohort, self.pooled = pooled(self._with_its_values(cohort, X), analysis)
        self._trusting = self.model.trusting(*names, *trusted)
        self._set_aside_unknown()
        if len(self.pooled):
            self._check_pooling(X)
        self._remark_on_predictors(screened)
        threshold = meaning.threshold  # to see them as the model's fit did
        weights = read_weights(self.cohort.weights, len(self._X))
        here = Profile.of(pool_table(self._X, threshold, meaning), threshold, weights)
        self._recall_its_past(here)

    @property
    def last_time(self) -> float:
        """The last time that the model predicts, in the cohort's unit."""
        return self.model.max_time_ / self.per_unit

    @property
    def _X(self) -> pd.DataFrame:
        return only(self.cohort.table, list(self.model.feature_names_in_))

    def forms(self) -> tuple[dict[str, Any], dict[str, str]]:
        """Return the model as it is and, if it can adapt, after adapting, and the note on each.

        If it declined to change, that form has only a note.
        """
        models, notes = {self.method: self._trusting}, {self.method: ""}
        if hasattr(self.model, "adapt"):
            name = f"{self.method}_adapted"
            adapted, notes[name] = adapt(self._trusting, self._X, self.cohort.weights)
            models |= {name: adapted} if adapted else {}
        return models, notes

    def predict(self, model: Any, rows: Places, times: Times) -> Values:
        """Predict some people with the model or a copy of it, at times in the cohort's unit."""
        model = model.trusting(*model.feature_names_in_)
        return predict_curves(model, self._X.take(rows), times * self.per_unit, self._n_causes)

    def is_for(self, table: pd.DataFrame) -> Rows:
        """Which rows of a later day the model still gives a risk, by their age and histories."""
        return np.asarray(self.model.meaning_.exclusions(table, self._trusting.trusted_) == "")

    def predict_later(self, table: pd.DataFrame, times: Times) -> Values:
        """Predict rows of a later day, which have yet to meet the model's rules and formulas."""
        return predict_curves(self._trusting, table, times * self.per_unit, 1)

    def each_way(self, rows: Places, lost: pd.DataFrame, time: float) -> dict[str, Values]:
        """Predict some people with their blanks read each way, at a time in the cohort's unit."""
        return read_each_way(self._trusting, self._X.take(rows), lost, time * self.per_unit)

    def recalibrated(self, line: Recalibration, noting_whom: bool = False) -> Any:
        """Return a copy of the model that follows a line. It can record whom that was fitted on."""
        whom = (self._X, self.cohort.weights) if noting_whom else ()
        return self.model.recalibrated(line.intercept.value, line.slope.value, *whom)

    def check_updatable(self) -> None:
        """Stop, with a reason that holds no count, if no outcomes could update the model here."""
        try:
            self.model._hazards()
        except ValueError:
            raise Impossible(
                "only MissCVAE with its default head, Cox and spline Cox models can be updated."
            ) from None
        if self.model.n_causes_ > self._n_causes:
            raise Impossible("the model's competing events are not the cohort's.")

    def updated(self, rows: Rows | slice = slice(None)) -> Any:
        """Return the model, updated with these people's outcomes. All have passed its checks."""
        self.check_updatable()
        y = self.cohort.y[rows]
        event = y["event"].where(y["event"] <= self.model.n_causes_, 0)  # as its own fit had them
        y = pd.DataFrame({"duration": y["duration"] * self.per_unit, "event": event})
        weights = weights_of(self.cohort, rows)
        return self._trusting.update(self._X[rows], y, same_outcome=True, sample_weight=weights)

    def testing_habits(self) -> list[str]:
        """Return the predictors that are recorded clearly more or less often than in training."""
        return list(self.model.testing_habits(self._X, self.cohort.weights).index)

    def _time_unit(self, unit: str, analysis: Analysis) -> str:
        """Return the model's unit of time, which the study states if the model does not."""
        saved, stated = self.model.meaning_.time_unit, analysis.saved_model.time_unit
        if saved and stated and saved != stated:
            raise ValueError(f"analysis.saved_model.time_unit: the model's is {saved}. Remove it.")
        if not (theirs := saved or stated):
            raise ValueError(
                "the model was saved without a time unit, and a unit is never guessed. Its longest "
                f"follow-up was {self.model.max_time_:,.6g}. If that is in {unit}, write "
                f"`saved_model: {{time_unit: {unit}}}` under analysis, or else give the right unit."
            )
        return theirs

    def _in_its_spelling(self, cohort: Cohort, analysis: Analysis) -> Cohort:
        """Spell columns as the model does. Keep its predictors, and those named as subgroups."""
        meaning, wanted = self.model.meaning_, list(self.model.feature_names_in_)
        derivation = Derivation(meaning, self.model.profile_)
        columns = cohort.table.columns.drop([cohort.id, "duration", "event"])
        source = "the model needs every one of its predictors, but the cohort"
        read = [*meaning.histories, *meaning.eligible, *derivation.columns]
        names = {
            find_column(name, columns, source): name
            for name in read
            if plain(name) in map(plain, columns)
        }
        self.spelling = names
        present = pd.Index([*names.values(), *_named(self.model)])
        if absent := [name for name in wanted if not derivation.can_give(name, present)]:
            raise Refusal(
                lambda say: (
                    f"{source} has no column {', '.join(map(repr, absent))}. "
                    f"{suggest(absent[0], columns)} If it was never collected, {say.unknown}."
                )
            )
        kept = set(map(plain, [*wanted, *(analysis.subgroups or [])]))
        cohort = only_predictors(cohort, [n for n in cohort.predictors if plain(n) in kept])
        columns_as_named = {
            names.get(name, name): cohort.table[name] for name in cohort.table.columns
        }
        return replace(
            cohort,
            table=pd.DataFrame(columns_as_named, copy=False),
            known=cohort.known.respelled(names.values()),
            region=cohort.region and names.get(cohort.region, cohort.region),
            predictors=[names.get(name, name) for name in cohort.predictors],
            tests=[names.get(name, name) for name in cohort.tests],
        )

    def _eligible(self, cohort: Cohort, screened: Screened, trusted: Collection[str]) -> Cohort:
        """Leave out, and count, the people to whom the model gives no risk. Describe the rest."""
        meaning, eligible = self.model.meaning_, screened.eligible
        histories = [name for name in meaning.histories if name not in trusted]
        checked = [name for name in [*meaning.eligible, *histories] if name in cohort.table]
        known = inherited.described(cohort.known, meaning, self._n_causes, checked)
        self.notes += [
            f"The model is for people with {meaning.whom(name)}, and the cohort has no such column."
            for name in meaning.eligible
            if name not in checked
        ]
        if eligible.all():
            return replace(cohort, known=known)
        rules = [meaning.whom(name) for name in meaning.eligible if name in checked]
        rules += [meaning.required()] if set(meaning.requires) & set(checked) else []
        rules += [f"no history of {meaning.phrase(x)}" for x in meaning.without if x in checked]
        whom = "; ".join(rules)
        if not eligible.any():
            raise ValueError(f"nobody in the cohort is eligible for the model ({whom}).")
        self.notes.append(f"People outside the model's eligibility ({whom}) were excluded.")
        step = ["Outside the model's eligibility", (~eligible).sum(), eligible.sum()]
        table = cohort.table[eligible].reset_index(drop=True)
        return replace(cohort, table=table, known=known, flow=with_step(cohort.flow, step))

    def _with_its_values(self, cohort: Cohort, X: pd.DataFrame) -> Cohort:
        """Give the cohort the values that the model reads, with those of its formulas."""
        table, values = cohort.table, {}
        worked = [name for name in X.columns if name not in table]
        for name in X.columns:
            if name in worked or pd.api.types.is_float_dtype(X[name]):
                values[name] = X[name]
            else:
                values[name] = self.model.meaning_.without_codes(table[name])
        table = with_columns(table, values)
        predictors = list(dict.fromkeys([*cohort.predictors, *worked]))
        blanked = [name for name in X[:0].select_dtypes("number") if X[name].hasnans]
        tests = [name for name in blanked if name in worked or not cohort.table[name].hasnans]
        return replace(
            cohort,
            table=only(table, [*table.columns.drop(["duration", "event"]), "duration", "event"]),
            predictors=predictors,
            tests=list(dict.fromkeys([*cohort.tests, *(n for n in tests if n in predictors)])),
        )

    def _take_as_unknown(self, listed: list[str]) -> list[str]:
        """Tell the model which blanks are unknown, and return the predictors that have such blanks.

        From here on it is given only its predictors. So one that is worked out from a listed column
        is named too.
        """
        if listed:
            with in_file("analysis.unknown_if_blank"):
                self.model = self.model.unknown_if_blank(*listed)
        if not (named := _named(self.model)):
            return []
        named = Derivation(self.model.meaning_, self.model.profile_).with_readers(named)
        self.model = self.model.unknown_if_blank(*named)
        return [name for name in self.model.feature_names_in_ if name in named]

    def _set_aside_unknown(self) -> None:
        """Say what is unknown. What nobody has is neither described, nor given to a new model."""
        cohort = self.cohort
        uncollected = [name for name in self.unknown if cohort.table[name].isna().all()]
        self.cohort = only_predictors(cohort, set(cohort.predictors) - set(uncollected))
        if self.unknown:
            self.notes.append(
                "A blank in these predictors is taken as unknown, so the model averages over what "
                f"the record might hold: {self._titles(self.unknown)}."
                + (f" Nobody here has: {self._titles(uncollected)}." if uncollected else "")
            )
        summaries = self.model.profile_.predictors
        unnamed = [
            name for name in summaries if name not in self.unknown and summaries[name].recorded
        ]
        if blank := [name for name in unnamed if self._X[name].isna().all()]:
            self.notes.append(
                f"Hardly anyone here has: {self._titles(blank)}. If that is because it was never "
                "collected, list it under analysis.unknown_if_blank."
            )

    def _titles(self, names: list[str]) -> str:
        return "; ".join(self.cohort.known.title(name, unit=False) for name in names)

    def _check_pooling(self, unpooled: pd.DataFrame) -> None:
        """Stop if so many groups were pooled that the model would be judged on other people."""
        step = 1 + len(unpooled) // 5000  # in a larger cohort a sample shows as much
        before, after = (
            predict_curves(
                self._trusting, X[::step], np.array([self.model.max_time_ / 2]), 1
            ).mean()
            for X in (unpooled, self._X)
        )
        if abs(after - before) > MAX_SHIFT * before:
            raise ValueError(
                "the cohort is too small for a report that may leave. Pooling its small groups "
                f"would move the model's mean risk from {before:.1%} to {after:.1%}. Validate it "
                "in more people or, for a report that stays in the secure "
                "environment, write `small_cell_threshold: 0` under analysis."
            )

    def _remark_on_predictors(self, screened: Screened) -> None:
        def is_common(odd_blanks: bool) -> bool:
            marked = [
                rows
                for (name, what), rows in screened.remarks.items()
                if name in self.cohort.table and (what == ODD_BLANK) == odd_blanks
            ]
            return np.any(marked, axis=0).sum() >= 0.05 * screened.eligible.sum()

        if is_common(odd_blanks=True):
            self.notes.append(
                "At least 1 in 20 people have an odd blank, such as one test out of a panel. The "
                "model takes it as unknown of its own accord. `misscvae predict` marks them."
            )
        if is_common(odd_blanks=False):
            self.notes.append(
                "At least 1 in 20 people have a value that is implausible, outside its range in "
                "training, or of a kind that the model never met. `misscvae predict` marks them."
            )

    def _recall_its_past(self, here: Profile) -> None:
        """Say what has been done to the model, and whether it has seen these people's outcomes."""
        changes = self.model.changes_
        if changes:
            self.notes.append(f"Since its fit, the model was {', then '.join(map(str, changes))}.")
        saw = [(change.action, change.profile) for change in changes if change.used_outcomes]
        if self.model.meaning_.weight and not self.cohort.weight:
            self.notes.append(
                "The model was fitted with weights, and this cohort has none, so its people are "
                "taken to be a whole population or a simple random sample. If they were sampled "
                "otherwise, name their weights under data.weight, or every figure here is wrong."
            )
        self.same_people = False
        for action, people in [("fitted", self.model.profile_), *saw]:
            if people is None:
                self.notes.append(
                    f"It has no record of whom it was {action} on. If it was these people, this is "
                    "no external validation."
                )
            elif _without(people, self.unknown).resembles(here):
                self.same_people = True
                self.notes.append(
                    f"This seems to be the cohort that the model was {action} on. If so, these "
                    "results are too good, and are no external validation."
                )


def _without(people: Profile, names: Collection[str]) -> Profile:
    """A profile less some predictors, as a cohort is the same cohort without them."""
    kept = {name: summary for name, summary in people.predictors.items() if name not in names}
    return replace(people, predictors=kept)


def _named(model: Any) -> set[str]:
    """The columns in which a model has been told that every blank is unknown."""
    return set(model.blanks_.named) if model.blanks_ else set()
