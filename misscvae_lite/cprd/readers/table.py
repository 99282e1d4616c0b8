"""Read a table that already has one row per patient."""

import os
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import pandas as pd
from pydantic import model_validator

from misscvae_lite.cprd.percentages import read_percentages
from misscvae_lite.data.names import plain
from misscvae_lite.data.reading.frames import side_by_side
from misscvae_lite.data.reading.patients import Patients, Roles, read_patients
from misscvae_lite.data.reading.yaml_file import Keyword, Location, Names

if TYPE_CHECKING:
    from misscvae_lite.cprd.study import Study


class Table(Roles):
    """A table that already has one row per patient."""

    format: Annotated[Literal["table"], Keyword]
    path: Location
    tests: Names | None = None
    written_in: Path | None = None

    @model_validator(mode="wrap")
    @classmethod
    def _left_behind(cls, given: Any, check: Callable[[Any], Self]) -> Self:
        """Find a table that stayed where it was when its study's folder moved."""
        data = check(given)
        if isinstance(given, dict) and data.written_in and not data.path.exists():
            earlier = Path(os.path.normpath(data.written_in / str(given.get("path"))))
            return data.model_copy(update={"path": earlier}) if earlier.is_file() else data
        return data

    def locations(self) -> list[Path]:
        """Return the table's file."""
        return [self.path]


def read(study: "Study", data: Table) -> Patients:
    """Read the table, with `duration` and `event` in it. Rows are numbered if it has no ids."""
    for key, role in {"regions": "region", "exclude_practices": "practice"}.items():
        if getattr(study.cohort, key) and not getattr(data, role):
            raise ValueError(f"{study.file}: cohort.{key}: needs data.{role}. Name that column.")
    numbers = [*study.names(), *(data.tests or ()), *["age"] * bool(study.cohort.age)]
    said = study.declared
    dropped = [name for name in said.subgroups or [] if plain(name) in map(plain, data.drop)]
    aside = [*filter(None, [said.entry]), *dropped]
    named = [data.duration, data.event]
    risks = read_percentages(data.path, said.risk_scales, named, data.missing, data.sheet)
    roles = data.model_copy(update={"categorical": [*data.categorical, *risks]})  # as text, first
    if study.weight_file:
        roles = roles.model_copy(update={"weight": None})
    patients = read_patients(
        data.path, roles, numbers, said.known_at_start, aside, study.dictionary
    )
    columns, meaning = (
        {name: patients.table[name] for name in patients.table.columns},
        patients.meaning,
    )
    columns |= risks
    for name in (
        name for name in columns if name in ["duration", "event", *["row"] * (not data.id)]
    ):
        raise ValueError(f"{study.file}: data.drop: add '{name}', which is not the study's {name}.")
    if data.id is None:
        columns["row"] = pd.Series((patients.y.index + 1).astype(str))
        meaning = replace(meaning, id="row")
    columns |= {name: patients.y[name] for name in patients.y.columns}
    return patients._replace(table=side_by_side(columns, patients.y.index), meaning=meaning)
