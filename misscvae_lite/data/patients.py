"""Read a table with one row per patient: the way in for `fit`, `predict` and a study."""

import re
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from misscvae_lite.data.checks import check_causes
from misscvae_lite.data.events import says_what_happened, to_events
from misscvae_lite.data.identifiers import check_one_row_each, refuse_id_name
from misscvae_lite.data.labels import label_key, to_labels
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import plain
from misscvae_lite.data.remedies import Remedies, in_file
from misscvae_lite.data.table_file import Missing, TableFile


@dataclass(frozen=True)
class Roles:
    """What the user says of a table's columns. Any column that is not named is a predictor."""

    duration: str
    event: str
    id: str | None = None
    practice: str | None = None
    region: str | None = None
    drop: Collection[str] = ()
    categorical: Collection[str] = ()
    numbers: Collection[str] = ()
    causes: Sequence[str] = ()
    event_codes: Mapping[str, int] = field(default_factory=dict)
    missing: Missing = ()
    time_unit: str | None = None
    sheet: str | None = None


class Patients(NamedTuple):
    """The outcomes `y`, which are NaN where they were blank, and a `table` of all the rest."""

    table: pd.DataFrame
    y: pd.DataFrame
    predictors: list[str]
    meaning: Meaning
    notes: list[str]


def unit_in_name(duration: str) -> str | None:
    """Return the unit that a column is named for, as `days` or `os_months` is."""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", duration).lower()
    # In `os_5_years` the unit is that of a horizon, and the column may hold days.
    units = set(re.findall(r"(?<![a-z\d])(?<!\d[\W_])(day|week|month|year)s?(?![a-z])", words))
    return f"{units.pop()}s" if len(units) == 1 else None


def read_patients(path: Path, roles: Roles, remedies: Remedies) -> Patients:
    """Read the table, with its events as codes and its declared missing values blank."""
    ids = [name for name in (roles.id, roles.practice) if name]
    named = [roles.duration, roles.event, *ids, *filter(None, [roles.region])]
    for name in named:
        if named.count(name) > 1 or name in roles.drop:
            raise ValueError(f"{path}: column {name!r} is given two roles. Name it once.")
    dropped = set(map(plain, roles.drop))
    expected = [*named, *roles.categorical, *roles.numbers, *roles.drop]
    file = TableFile(path, expected, lambda name: plain(name) not in dropped, roles.sheet)
    others = [name for name in file.columns if name not in named]
    missing = file.blank(roles.missing, others)

    table = {name: file.ids(name) for name in ids}
    if roles.region:
        table[roles.region] = to_labels(file.as_written(roles.region))
    predictors, notes = [], []
    for name in others:
        if name in roles.categorical:  # typed, or 0, 1 and 3+ would seem to be numbers
            table[name] = to_labels(file.as_written(name)).astype("category")
        elif name in roles.numbers:
            table[name] = file.numbers(name)
        elif file.holds_objects(name):
            notes.append(f"Column '{name}' holds lists or the like, so it is not a predictor.")
            continue
        elif file.holds_dates(name):
            notes.append(f"Column '{name}' holds dates, so it is not a predictor.")
            with suppress(ValueError):  # dates that cannot be read are left out, and block nothing
                table[name] = file.inferred(name)
            continue
        else:
            table[name] = file.inferred(name)
        predictors.append(name)

    meaning = Meaning(
        time_unit=roles.time_unit,
        causes=list(roles.causes),
        duration=roles.duration,
        event=roles.event,
        id=roles.id,
        missing={name: codes for name, codes in missing.items() if name in predictors},
    )
    duration = file.numbers(roles.duration)
    if roles.id:
        check_one_row_each(table[roles.id].rename(roles.id), path)
    with in_file(path):
        event = _events(file, roles, remedies)
        check_causes(event.dropna(), meaning, remedies)
        for name in (name for name in predictors if name not in roles.categorical):
            refuse_id_name(table[name], remedies)
    y = pd.DataFrame({"duration": duration, "event": event}).reset_index(drop=True)
    frame = pd.DataFrame(table, duration.index).reset_index(drop=True)
    return Patients(frame, y, predictors, meaning, notes)


def _events(file: TableFile, roles: Roles, remedies: Remedies) -> pd.Series:
    """Read a labelled column by its labels where they say what happened, else by its codes."""
    codes, labels = file.columns[roles.event], file.as_written(roles.event)
    mapped = set(map(label_key, roles.event_codes))
    by_label = mapped >= set(map(label_key, labels.dropna().unique()))
    by_label = by_label if mapped else says_what_happened(labels)
    return to_events(labels if by_label else codes, roles.event_codes, remedies)


def read_predictors(
    path: Path,
    labels: Collection[str],
    numbers: Collection[str],
    meaning: Meaning,
    missing: Missing = (),
    sheet: str | None = None,
) -> pd.DataFrame:
    """Read a model's predictors, and its id column if the table has it. No patient is left out.

    A row with no values is a patient, unless the table has ids and the row has none.
    """
    wanted = {plain(name) for name in (*labels, *numbers, *filter(None, [meaning.id]))}
    file = TableFile(path, [*labels, *numbers], lambda name: plain(name) in wanted, sheet, True)
    file.blank(meaning.missing, [])
    file.blank(missing, [*labels, *numbers])
    table = pd.DataFrame(
        {name: file.as_written(name) for name in labels}
        | {name: file.numbers(name) for name in numbers}
    )
    for name in (name for name in file.columns if meaning.id and plain(name) == plain(meaning.id)):
        table = table.assign(**{str(meaning.id): file.ids(name)}).dropna(how="all")
    return table.reset_index(drop=True)
