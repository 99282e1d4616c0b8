"""The study file: who is in the cohort, what happens to them, and what is known beforehand."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, PrivateAttr, model_validator

from misscvae_lite.cprd import readers
from misscvae_lite.cprd.definitions import RESERVED, Condition, Predictors, spelling
from misscvae_lite.cprd.readers.extract import Extract
from misscvae_lite.cprd.readers.table import Table
from misscvae_lite.cprd.sections import DEATH, Joined, Outcome, Selection
from misscvae_lite.data.names import plain, suggest
from misscvae_lite.data.reading.yaml_file import (
    Keyword,
    Location,
    Names,
    Section,
    read_yaml,
    validate,
)

# The keys that need no dates, and so apply to a table with one row per patient.
UNDATED = """title dictionary data joined analysis cohort cohort.age cohort.sex cohort.regions
    cohort.exclude_practices cohort.exclude_history cohort.require_history
    predictors predictors.measurements predictors.derived predictors.leave_out""".split()
_Listed = BeforeValidator(lambda given: [given] if isinstance(given, dict) else given)


def _scale(given: object) -> object:
    return "percent" if plain(given) in ("%", "percent", "percentage") else given


class RiskColumn(Section):
    """A column of risks of the outcome by `horizon`, from a model such as QRISK3."""

    column: str
    horizon: str
    scale: Annotated[Literal["percent", "proportion"], Keyword, BeforeValidator(_scale)]


class Declared(Section):
    """The keys of `analysis:` that say how a column is read."""

    calendar_time: str | None = None
    known_at_start: Names = []
    subgroups: Names | None = None
    existing_risks: Mapping[str, RiskColumn] = {}

    @property
    def risk_scales(self) -> dict[str, str]:
        """The scale of each column of existing risks."""
        return {risks.column: risks.scale for risks in self.existing_risks.values()}

    @property
    def entry(self) -> str | None:
        """The column of the time of entry, unless it is left unsaid or said to be `none`."""
        return None if plain(self.calendar_time) == "none" else self.calendar_time


class Study(Section):
    """A checked study file. `analysis` is passed on as it was written."""

    title: str = ""
    dictionary: Location | None = None
    data: readers.Data | Table
    conditions: dict[str, Condition] = Field(default={}, max_length=200)
    cohort: Selection = Selection()
    outcome: Outcome | None = None
    predictors: Predictors = Predictors()
    joined: Annotated[list[Joined], _Listed] = []
    analysis: dict[str, Any] = {}
    _file: Path = PrivateAttr()

    @model_validator(mode="after")
    def _suits_the_data(self) -> Self:
        """A study of dated records needs an index and an outcome. A table has no dates to use."""
        chosen, index = self.predictors, self.cohort.index
        given = {f"cohort.{key}" for key in self.cohort.model_fields_set} | self.model_fields_set
        given |= {f"predictors.{key}" for key in chosen.model_fields_set}
        given |= {f"predictors.derived.{name}.summary" for name in chosen.summaries}
        for name, test in chosen.measurements.items():
            given |= {f"predictors.measurements.{name}.window_days"} if test.window_days else set()
        indexes = [joined for joined in self.joined if joined.index]
        given |= {"joined.index"} if indexes else set()
        if isinstance(self.data, Table):
            for key in sorted(given - set(UNDATED)):
                raise ValueError(f"{key}: has no meaning for format table. Remove it.")
            return self
        for key in sorted({"cohort.index", "outcome"} - given):
            raise ValueError(f"{key}: is missing, and format {self.data.format} needs it. Add it.")
        if indexes and (len(indexes) > 1 or not index or index.at != "supplied"):
            raise ValueError("joined: one file may give the index, with `cohort.index: supplied`.")
        period, date = self.cohort.study_period, index and index.date
        if period and date and not period[0] <= date <= period[1]:
            raise ValueError("cohort.index: lies outside cohort.study_period. Move one of them.")
        return self

    @model_validator(mode="after")
    def _weight_has_its_own_column(self) -> Self:
        if not (weight := self.data.weight):
            return self
        chosen = self.predictors
        taken = [name for name in chosen.names if name not in chosen.baseline]
        taken += [] if isinstance(self.data, Table) else RESERVED.split()
        if spelling(weight, taken):
            raise ValueError(
                f"data.weight: the cohort has another column '{weight}'. Name the column of "
                "sampling weights here, and give it a heading of its own."
            )
        if isinstance(self.data, Extract) and not self.weight_file:
            raise ValueError(
                f"data.weight: an extract has no weights. Put '{weight}' in a file with the "
                "patids, and list it among that file's `columns` under `joined`."
            )
        return self

    @model_validator(mode="after")
    def _conditions_can_be_found(self) -> Self:
        chosen, names = self.predictors, list(self.conditions)
        for place, (name, condition) in enumerate(self.conditions.items()):
            where = f"conditions.{name}"
            if spelling(name, [*chosen.measurements, *chosen.derived, DEATH]):
                raise ValueError(f"{where}: that name has another meaning. Choose a new one.")
            for part in self.parts(name):
                if spelling(part, names[place + 1 :]):
                    raise ValueError(f"{where}: uses '{part}', which must be defined above it.")
                if condition.family_history and spelling(part, names[:place]):
                    raise ValueError(f"{where}: `family_history` needs codelists under `of`.")
            if condition.thresholds:
                self._check_result(where, condition.of[0])
        return self

    def _check_result(self, where: str, name: str) -> None:
        """A threshold applies to a test, or to a formula that can be worked out on any day."""
        chosen = self.predictors
        results = [*chosen.measurements, *(n for n in chosen.derived if n not in chosen.summaries)]
        if not spelling(name, results):
            raise ValueError(
                f"{where}: a threshold needs a test or a formula, and '{name}' is neither. Give "
                "its unit and range under predictors.measurements. To count records, use `times`."
            )
        sources = chosen.sources(name)
        if set(sources) - {*results, "age", "sex"} or not set(sources) & set(chosen.measurements):
            raise ValueError(
                f"{where}: '{name}' is worked out on the day of each result, so its formula must "
                "use a test, and otherwise only age and sex."
            )

    @property
    def file(self) -> Path:
        return self._file

    @property
    def weight(self) -> str | None:
        """The column of sampling weights, spelled as the cohort has it."""
        listed = [*(name for own in self.joined for name in own.wanted), *self.predictors.baseline]
        return self.data.weight and (spelling(self.data.weight, listed) or self.data.weight)

    @property
    def weight_file(self) -> Joined | None:
        """The joined file that gives the weights. Without one, the table of patients does."""
        return next((own for own in self.joined if self.weight in own.wanted), None)

    @property
    def declared(self) -> Declared:
        keys = set(map(plain, Declared.model_fields))
        said = {key: value for key, value in self.analysis.items() if plain(key) in keys}
        return validate(Declared, said, self.file, "analysis")

    def uses(self) -> dict[str, list[str]]:
        """Return, by key, the codelists and conditions that the study names."""
        cohort, outcome, chosen = self.cohort, self.outcome, self.predictors
        return {
            "cohort.index": cohort.index.first_diagnosis if cohort.index else [],
            "outcome.first_of": outcome.diagnoses if outcome else [],
            "outcome.competing": outcome.rivals if outcome else [],
            "outcome.censor_at": outcome.censors if outcome else [],
            "cohort.exclude_history": cohort.exclude_history,
            "cohort.require_history": cohort.require_history.of if cohort.require_history else [],
            "predictors.history": chosen.history,
            "predictors.treatments": list(chosen.treatments),
            "predictors.measurements": list(chosen.measurements),
            "predictors.derived": [
                chosen.test(summary.inputs[0]) or summary.inputs[0]
                for summary in chosen.summaries.values()
            ],
        }

    def parts(self, condition: str) -> list[str]:
        """Return what a condition is made from. By default that is the codelist of its name."""
        return self.conditions[condition].of or [condition]

    def _condition(self, name: str, within: str | None = None) -> str | None:
        """Return the condition that a name means. Within a condition, its name is a codelist's."""
        condition = spelling(name, self.conditions)
        return None if condition == within else condition

    def conditions_in_use(self, names: list[str] | None = None) -> dict[str, Condition]:
        """Return, in order, the conditions that these names or the whole study rest on."""
        if names is None:
            names = [name for used in self.uses().values() for name in used]
        wanted = {self._condition(name) for name in names}
        for name in reversed(self.conditions):
            if name in wanted:
                wanted |= {self._condition(part) for part in self.parts(name)}
        return {name: condition for name, condition in self.conditions.items() if name in wanted}

    def codelists(self, names: list[str]) -> list[str]:
        """Return the codelists that these names rest on, through any conditions and formulas."""
        chosen, found = self.predictors, [name for name in names if not self._condition(name)]
        for name, condition in self.conditions_in_use(names).items():
            if condition.thresholds:
                found += [n for n in chosen.sources(condition.of[0]) if n in chosen.measurements]
            else:
                found += [part for part in self.parts(name) if not self._condition(part, name)]
        return list(dict.fromkeys(found))

    def lists(self) -> dict[str, list[str]]:
        """Return, by key, the codelists that must be read."""
        lists = {key: self.codelists(names) for key, names in self.uses().items()}
        for key in ("smoking", "ethnicity"):
            categories = getattr(self.predictors, key)
            lists[f"predictors.{key}"] = [categories.of] if categories else []
        return lists

    def names(self) -> list[str]:
        """Return each name in `lists` once."""
        return list(dict.fromkeys(name for names in self.lists().values() for name in names))

    def place(self, name: str, within: str | None = None) -> int:
        """Return a name's number in the database: the codelists come first, then the conditions."""
        if condition := self._condition(name, within):
            return len(self.names()) + list(self.conditions).index(condition)
        return self.names().index(name)

    def places(self, names: list[str]) -> list[int]:
        return [self.place(name) for name in names]

    def exclusions(self) -> list[str]:
        """Return what excludes a patient who had it by the index.

        That includes the outcome and its rivals, unless the study is of recurrences. It may say
        so, or admit only people who have had the event.
        """
        cohort, outcome, required = self.cohort, self.outcome, self.cohort.require_history
        if not outcome or outcome.recurrences:
            return cohort.exclude_history
        everyone_has = cohort.index.first_diagnosis if cohort.index else []
        excluding = {self.place(name): name for name in cohort.exclude_history}
        for name in [*outcome.diagnoses, *outcome.rivals]:
            condition = self._condition(name)
            parts = self.parts(condition) if condition else []
            same = set(map(plain, [name, *parts]))
            is_index = everyone_has and set(map(plain, everyone_has)) <= same
            is_required = required and len(set(map(plain, required.of)) - same) < required.at_least
            if not (is_index or is_required):
                excluding.setdefault(self.place(name), name)
        return list(excluding.values())

    def inputs(self) -> list[Path]:
        """Return every data file and codelist that the study may read."""
        own = [("joined", joined.file) for joined in self.joined]
        own += [("dictionary", self.dictionary)] if self.dictionary else []
        for key, file in own:
            if not file.is_file():
                raise FileNotFoundError(
                    f"{self.file}: {key}: there is no file {file}. Check the path, which "
                    "starts from the study file's folder."
                )
        return sorted(
            {*readers.inputs(self.data, self.names(), self.file), *(file for _, file in own)}
        )


def load_study(path: str | os.PathLike[str]) -> Study:
    """Read and check a study file. Its paths start from its own folder."""
    return study_from(read_yaml(Path(path)), Path(path))


def study_from(settings: object, file: Path) -> Study:
    """Check settings as if they had been read from `file`."""
    if not isinstance(settings, dict):
        raise ValueError(f"{file} holds no settings. Start from a file that `misscvae new` writes.")
    key = next((key for key in settings if plain(key) == "data"), None)
    if key is None:
        raise ValueError(f"{file}: data: is missing. Add it, with `format` and `path` under it.")
    if (kind := readers.format_of(settings[key])) not in readers.FORMATS:
        fault = f"'{kind}' is not allowed" if kind else "is missing"
        raise ValueError(f"{file}: data.format: {fault}. {suggest(kind or '', readers.FORMATS)}")
    data = validate(readers.FORMATS[kind], settings[key], file, "data")
    study = validate(Study, {**settings, key: data}, file)
    study._file = file.absolute()
    return study
