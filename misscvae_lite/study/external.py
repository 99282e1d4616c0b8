"""Set a saved model against another cohort: agree on time, outcome, units and who is eligible."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from misscvae_lite.baselines import load_model, method_name
from misscvae_lite.cprd import Cohort
from misscvae_lite.data.names import find_column, plain
from misscvae_lite.data.outcomes import DAYS
from misscvae_lite.data.profile import Profile
from misscvae_lite.data.units import unit_key
from misscvae_lite.metrics.calibration import Recalibration
from misscvae_lite.study.cohorts import only_predictors
from misscvae_lite.study.fitting import Curves, Times, adapt, predict_curves
from misscvae_lite.study.settings import Analysis
from misscvae_lite.study.sides import Impossible, Rows

_VOUCH = "write `saved_model: {same_outcome: true}` under analysis."


class External:
    """A saved model, and the people of a cohort for whom it is meant.

    Attributes:
        cohort: The eligible people. Its predictors are the model's, and any named as subgroups.
        per_unit: How many of the model's units of time make one of the cohort's.
        notes: What a reader of the validation should know.
    """

    def __init__(self, folder: Path, cohort: Cohort, unit: str, analysis: Analysis) -> None:
        self.model: Any = load_model(folder)
        self.method = method_name(self.model)
        self.notes: list[str] = []
        self.per_unit = self._agree_on_time(unit, analysis)
        self._n_causes = self._agree_on_outcome(cohort, analysis)
        cohort = self._eligible(self._with_its_predictors(cohort, analysis))
        self._agree_on_units(cohort)
        names, source = list(self.model.feature_names_in_), "analysis.trust: the model"
        trusted = [find_column(name, names, source) for name in analysis.trust]
        self._trusting, self._X = self.model.trusting(*trusted), cohort.table
        cleaned = self.model.meaning_.clean(cohort.table[names])
        self.cohort = replace(cohort, table=cohort.table.assign(**cleaned))
        self._remark_on_predictors(cleaned)
        self._recall_its_past(Profile.of(cleaned))

    @property
    def last_time(self) -> float:
        """The last time that the model predicts, in the cohort's unit."""
        return self.model.max_time_ / self.per_unit

    def curves(self, times: Times) -> dict[str, Curves]:
        """Predict everyone with the model as it is and, if it can adapt, after adapting."""
        models = {self.method: (self._trusting, "")}
        if hasattr(self.model, "adapt"):
            models[f"{self.method}_adapted"] = adapt(self._trusting, self._X)
        return {
            name: Curves(self.predict(model, slice(None), times), note)
            for name, (model, note) in models.items()
        }

    def predict(self, model: Any, rows: Rows | slice, times: Times) -> NDArray[np.float32]:
        """Predict some people with the model or a copy of it, at times in the cohort's unit.

        The whole cohort has passed the model's checks, which a part could fail by chance.
        """
        model = model.trusting(*model.feature_names_in_)
        return predict_curves(model, self._X[rows], times * self.per_unit, self._n_causes)

    def recalibrated(self, line: Recalibration, noting_whom: bool = False) -> Any:
        """Return a copy of the model that follows a line. It can record whom that was fitted on."""
        people = self._X if noting_whom else None
        return self.model.recalibrated(line.intercept.value, line.slope.value, people)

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
        return self.model.trusting(*self.model.feature_names_in_).update(self._X[rows], y)

    def _agree_on_time(self, unit: str, analysis: Analysis) -> float:
        saved, stated = self.model.meaning_.time_unit, analysis.saved_model.time_unit
        if saved and stated and saved != stated:
            raise ValueError(f"analysis.saved_model.time_unit: the model's is {saved}. Remove it.")
        if not (theirs := saved or stated):
            raise ValueError(
                "the model was saved without a time unit, and a unit is never guessed. Its longest "
                f"follow-up was {self.model.max_time_:,.6g}. If that is in {unit}, write "
                f"`saved_model: {{time_unit: {unit}}}` under analysis, or else give the right unit."
            )
        if theirs != unit:
            self.notes.append(f"The model's times, in {theirs}, were converted to {unit}.")
        return DAYS[unit] / DAYS[theirs]

    def _agree_on_outcome(self, cohort: Cohort, analysis: Analysis) -> int:
        """Return how many causes the model and the cohort share: all, or the outcome alone."""
        theirs, ours = self.model.meaning_.named_causes, cohort.known.named_causes
        n_theirs, n_ours = self.model.n_causes_, int(cohort.y["event"].max())
        if not analysis.saved_model.same_outcome:
            if theirs and ours and plain(theirs[0]) != plain(ours[0]):
                raise ValueError(
                    f"the model predicts '{theirs[0]}', but this study's outcome is '{ours[0]}'. "
                    f"Make the model's outcome event 1 or, if the two are the same, {_VOUCH}"
                )
            if n_theirs > 1 and n_ours == 1:
                raise ValueError(
                    "the model allows for competing events, but this cohort records none, so its "
                    f"observed risks would be too high. Code them or, if none happened, {_VOUCH}"
                )
        if n_theirs == 1 and n_ours > 1:
            self.notes.append(
                "The model ignores competing events and the observed risks allow for them, so it "
                "is expected to overpredict."
            )
        alike = not (theirs and ours) or list(map(plain, theirs[1:])) == list(map(plain, ours[1:]))
        return n_ours if n_ours == n_theirs and alike else 1

    def _with_its_predictors(self, cohort: Cohort, analysis: Analysis) -> Cohort:
        """Keep the model's predictors, spelled as it spells them, and those named as subgroups."""
        source = "the model needs every one of its predictors, but the cohort"
        wanted = self.model.feature_names_in_
        names = {find_column(name, cohort.table.columns, source): name for name in wanted}
        subgroups = set(map(plain, analysis.subgroups or []))
        kept = [name for name in cohort.predictors if name in names or plain(name) in subgroups]
        cohort = only_predictors(cohort, kept)

        def spelled(columns: list[str]) -> list[str]:
            return [names.get(column, column) for column in columns]

        known = replace(
            cohort.known,
            known_at_start=spelled(cohort.known.known_at_start)
            + self.model.meaning_.known_at_start,
            units={names.get(column, column): unit for column, unit in cohort.units.items()},
        )
        return replace(
            cohort,
            table=cohort.table.rename(columns=names),
            known=known,
            region=cohort.region and names.get(cohort.region, cohort.region),
            predictors=spelled(cohort.predictors),
            tests=spelled(cohort.tests),
        )

    def _agree_on_units(self, cohort: Cohort) -> None:
        for name, theirs in self.model.meaning_.units.items():
            ours = cohort.units.get(name)
            if theirs and ours and unit_key(theirs) != unit_key(ours):
                raise ValueError(
                    f"predictors.measurements.{name}: the model takes it in {theirs}, but the "
                    f"study has {ours}. Convert it to {theirs}, and give that as its unit."
                )

    def _eligible(self, cohort: Cohort) -> Cohort:
        """Leave out, and count, the people to whom the model gives no risk."""
        meaning = self.model.meaning_
        eligible = meaning.exclusions(cohort.table) == ""
        if eligible.all():
            return cohort
        whom = "; ".join(map(meaning.whom, meaning.eligible))
        if not eligible.any():
            raise ValueError(f"nobody in the cohort is eligible for the model ({whom}).")
        self.notes.append(f"People outside the model's eligibility ({whom}) were excluded.")
        step = ["Outside the model's eligibility", (~eligible).sum(), eligible.sum()]
        flow = pd.concat([cohort.flow, pd.DataFrame([step], columns=cohort.flow.columns)])
        table = cohort.table[eligible].reset_index(drop=True)
        return replace(cohort, table=table, flow=flow.reset_index(drop=True))

    def _remark_on_predictors(self, cleaned: pd.DataFrame) -> None:
        """Predicting stops where a predictor cannot mean what it meant in training."""
        if (self._trusting.predict_table(self._X, [0])["note"] != "").mean() >= 0.05:
            self.notes.append(
                "At least 1 in 20 people have a value that is extreme, implausible, or of a kind "
                "that the model never met. `misscvae predict` marks their rows."
            )

    def _recall_its_past(self, here: Profile) -> None:
        """Say what has been done to the model, and whether it has seen these people's outcomes."""
        changes = self.model.changes_
        if changes:
            self.notes.append(f"Since its fit, the model was {', then '.join(map(str, changes))}.")
        saw = [(change.action, change.profile) for change in changes if change.used_outcomes]
        self.same_people = False
        for action, people in [("fitted", self.model.profile_), *saw]:
            if people is None:
                self.notes.append(
                    f"It has no record of whom it was {action} on. If it was these people, this is "
                    "no external validation."
                )
            elif people.resembles(here):
                self.same_people = True
                self.notes.append(
                    f"This seems to be the cohort that the model was {action} on. If so, these "
                    "results are too good, and are no external validation."
                )
