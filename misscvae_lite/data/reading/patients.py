"""Read a table with one row per patient: the way in for `fit`, `predict`, `update` and a study."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Annotated, NamedTuple

import pandas as pd
from pydantic import BeforeValidator

from misscvae_lite.data.blanks import Blanks
from misscvae_lite.data.checks.design import check_design
from misscvae_lite.data.checks.headings import refuse_misspelling
from misscvae_lite.data.checks.identifiers import refuse_id_name
from misscvae_lite.data.checks.sampling import refuse_ignored
from misscvae_lite.data.checks.screening import is_numeric
from misscvae_lite.data.derivation import Derivation
from misscvae_lite.data.labels import label_key, to_labels
from misscvae_lite.data.meaning import Meaning
from misscvae_lite.data.names import find_column, plain, suggest
from misscvae_lite.data.outcomes import DAYS, check_causes, refuse_placeholders
from misscvae_lite.data.profile import Profile
from misscvae_lite.data.reading.contents import as_text
from misscvae_lite.data.reading.dictionary import read_dictionary
from misscvae_lite.data.reading.events import (
    ANSWERS,
    labels_in_title,
    refuse_contradiction,
    says_what_happened,
    to_events,
)
from misscvae_lite.data.reading.frames import side_by_side
from misscvae_lite.data.reading.table_file import TableFile
from misscvae_lite.data.reading.values import check_one_row_each
from misscvae_lite.data.reading.yaml_file import Names, Section, TimeUnit
from misscvae_lite.refusals import Refusal, in_file


def _labels_as_text(given: object) -> object:
    """YAML reads the keys `1` and `yes` as a number and as True."""
    return {str(key): code for key, code in given.items()} if isinstance(given, dict) else given


class Roles(Section):
    """What the user says of a table's columns, to `fit` or in a study file's `data:` section.

    Any column that is not named is a predictor.
    """

    duration: str = "duration"
    event: str = "event"
    id: str | None = None
    practice: str | None = None
    region: str | None = None
    weight: str | None = None
    drop: Names = []
    categorical: Names = []
    causes: Names = []
    event_codes: Annotated[dict[str, int], BeforeValidator(_labels_as_text)] = {}
    missing: dict[str, Names] | Names = []
    time_unit: TimeUnit = None
    sheet: str | None = None


class Patients(NamedTuple):
    """The outcomes `y`, which are NaN where they were blank, and a `table` of all the rest."""

    table: pd.DataFrame
    y: pd.DataFrame
    predictors: list[str]
    meaning: Meaning
    notes: list[str]


def read_patients(
    path: Path,
    roles: Roles,
    numbers: Collection[str] = (),
    known_at_start: Sequence[str] = (),
    aside: Collection[str] = (),
    dictionary: Path | None = None,
) -> Patients:
    """Read the table, with its events as codes and its declared missing values blank.

    Args:
        numbers: Columns that must hold numbers.
        known_at_start: Columns that the user vouches for, which may be dropped ones.
        aside: Columns that are kept even if dropped, but are no predictors: the time of entry.
        dictionary: A data dictionary, whose codes for missing values may be words among numbers.
    """
    ids = [name for name in (roles.id, roles.practice) if name]
    named = [roles.duration, roles.event, *ids, *filter(None, [roles.region, roles.weight])]
    for name in named:
        if named.count(name) > 1 or name in roles.drop:
            raise ValueError(f"{path}: column {name!r} is given two roles. Name it once.")
    dropped = set(map(plain, roles.drop)) - set(map(plain, aside))
    expected = [*named, *roles.categorical, *numbers, *roles.drop]
    file = TableFile(
        path, expected, lambda name: plain(name) not in dropped, roles.sheet, keep_left_out=True
    )
    others = [name for name in file.columns if name not in named]
    missing = file.blank(roles.missing, others)
    if dictionary:
        roles = _with_dictionary(file, roles, dictionary, others)

    table = {name: file.ids(name) for name in ids}
    if roles.region:
        table[roles.region] = to_labels(file.as_written(roles.region))
    if roles.weight:
        table[roles.weight] = file.numbers(roles.weight)
    predictors, notes = [], []
    for name in file.each(others):
        if plain(name) in map(plain, aside):
            table[name] = file.inferred(name)
            continue
        if name in roles.categorical:  # typed, or 0, 1 and 3+ would seem to be numbers
            table[name] = file.labels(name)
        elif name in numbers:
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

    y, unit = _outcomes(file, roles)
    meaning = Meaning(
        time_unit=unit,
        causes=list(roles.causes),
        duration=roles.duration,
        event=roles.event,
        id=roles.id,
        weight=roles.weight,
        missing={name: codes for name, codes in missing.items() if name in predictors},
        known_at_start=list(known_at_start),
        titles=dict(file.titles),
        levels=_named_values(file, {name: table[name] for name in predictors}, roles.event),
        event_codes=_codes_given(file, roles, y["event"]),
    )
    if roles.id:
        record = [*table.values(), y["duration"], y["event"]]
        check_one_row_each(table[roles.id].rename(roles.id), path, record)
    with in_file(path):
        check_causes(y["event"].dropna(), roles.event, meaning.causes)
        _check_design(file, table, y, predictors, roles, meaning)
        meant = set(map(plain, [*roles.categorical, *known_at_start]))
        for name in (name for name in predictors if plain(name) not in meant):
            refuse_id_name(table[name].rename(name))
    unread = set(map(plain, [*roles.drop, *aside, roles.practice, roles.region]))
    vouched = [name for name in known_at_start if plain(name) not in unread]
    meaning = replace(meaning, known_at_start=vouched)
    frame = side_by_side(table, y.index)
    frame.index = y.index = pd.RangeIndex(len(y))
    return Patients(frame, y, predictors, meaning, notes)


def _check_design(
    file: TableFile,
    table: dict[str, pd.Series],
    y: pd.DataFrame,
    predictors: list[str],
    roles: Roles,
    meaning: Meaning,
) -> None:
    """Make the checks on the design here too, where the columns that are no predictors are seen."""
    rows = y.notna().all(axis=1).to_numpy()
    if not rows.any():
        return
    chosen = slice(None) if rows.all() else rows
    aside = [name for name in table if name not in (*predictors, roles.id, roles.weight)]
    left_out = chain((table[name].rename(name) for name in aside), file.each_left_out())
    check_design(
        side_by_side({name: table[name][chosen] for name in predictors}, y.index[chosen]),
        y["duration"].to_numpy(float)[chosen],
        y["event"].to_numpy(float)[chosen],
        meaning,
        bool(roles.weight),
        (column[chosen] for column in left_out),
    )


def _with_dictionary(file: TableFile, roles: Roles, path: Path, predictors: list[str]) -> Roles:
    """Take from a dictionary what reading needs: missing codes, the events' labels and the unit."""
    said = read_dictionary(path)
    with in_file(path):
        said = said.respelled(list(file.columns))
    file.blank({name: said.missing[name] for name in predictors if name in said.missing}, [])
    if roles.event in said.levels:
        values = file.columns[roles.event].dropna().unique()
        file.value_labels[roles.event] = {x: said.level(roles.event, x) for x in values}
    unit = plain(said.units.get(roles.duration, "")).removesuffix("s") + "s"
    if unit not in DAYS:
        return roles
    if roles.time_unit not in (None, unit):
        raise ValueError(
            f"{path} says that {roles.duration!r} is in {unit}, but the time unit is given as "
            f"{roles.time_unit}. Correct one of them."
        )
    return roles.model_copy(update={"time_unit": unit})


def _named_values(
    file: TableFile, predictors: dict[str, pd.Series], event: str
) -> dict[str, dict[str, str]]:
    """Return the file's value labels for the events, and for its numbers."""
    named = {event: file.value_labels.get(event, {})}
    for name, values in predictors.items():
        if name in file.value_labels and pd.api.types.is_numeric_dtype(values):
            named[name] = file.value_labels[name]
    return {name: {label_key(x): own[x] for x in own} for name, own in named.items() if own}


def _codes_given(file: TableFile, roles: Roles, event: pd.Series) -> dict[str, int]:
    """Return the code of each value of the event column, unless each simply kept its own."""
    codes = {label_key(label): code for label, code in roles.event_codes.items()}
    for column in (file.as_written(roles.event), file.columns[roles.event]):
        first = column.notna() & event.notna() & ~column.duplicated()
        codes |= dict(zip(map(label_key, column[first]), map(int, event[first]), strict=True))
    as_they_were = all(value == str(code) for value, code in codes.items())
    return {} if as_they_were and not roles.event_codes else codes


def _outcomes(file: TableFile, roles: Roles) -> tuple[pd.DataFrame, str | None]:
    """Return the durations and the event codes, and the unit of time if it is known."""
    duration, unit = file.numbers(roles.duration).rename(roles.duration), roles.time_unit
    if roles.duration in file.spans:
        unit = unit or "days"
        duration = duration / DAYS[unit]
    with in_file(file.path):
        refuse_placeholders(duration, unit)
        return pd.DataFrame({"duration": duration, "event": _events(file, roles)}), unit


def _events(file: TableFile, roles: Roles) -> pd.Series:
    """Read a labelled column by its labels where they say what happened, else by its codes."""
    codes, labels = file.columns[roles.event], file.as_written(roles.event)
    mapped, found = set(map(label_key, roles.event_codes)), labels.dropna().unique()
    if mapped:
        by_label = mapped >= set(map(label_key, found))
    else:
        by_label = says_what_happened(labels) or ANSWERS.keys() >= set(map(label_key, found))
    if not (mapped or by_label):
        in_title = labels_in_title(file.titles.get(roles.event, ""))
        refuse_contradiction(codes, file.value_labels.get(roles.event) or in_title)
    return to_events(labels if by_label else codes, roles.event_codes)


def _as_the_model_has_it(file: TableFile, name: str, meaning: Meaning, own: str) -> None:
    """Give a labelled column the codes that its labels have in the model.

    A model that was fitted to the labels themselves names no codes, and is given the labels.
    """
    labels, levels = file.value_labels.get(own), meaning.levels.get(name)
    if not (labels and levels):
        return
    theirs = {label_key(text): code for code, text in levels.items()}
    codes = {x: theirs[label_key(text)] for x, text in labels.items() if label_key(text) in theirs}
    if any(label_key(x) != label_key(code) for x, code in codes.items()):
        column = file.columns[own]
        for stray in column[column.notna() & ~column.isin(list(codes))]:
            raise ValueError(
                f"{file.path}: column {own!r} has other codes than the model's, whose levels are "
                f"{', '.join(levels.values())}. Recode {labels.get(stray, stray)!r} as one of them."
            )
        file.columns[own] = as_text(column.astype(object).map(codes))
    del file.value_labels[own]


def _absent(path: Path, name: str, headings: list[str], may_be_unknown: bool) -> Refusal:
    return Refusal(
        lambda say: (
            f"{path} has no column '{name}'. {suggest(name, headings)}"
            + f" If it was never collected, {say.unknown}." * may_be_unknown
        )
    )


def read_new_patients(
    path: Path,
    profile: Profile,
    meaning: Meaning,
    roles: Roles,
    outcomes: bool = False,
    blanks: Blanks | None = None,
) -> Patients:
    """Read a model's predictors, and any columns there are of its id, formulas and eligibility.

    No patient is left out. A row with no values is one, unless the table has ids and it has none.
    With `outcomes`, `y` has them, and the result's `meaning` says how they were given. A column
    that `blanks` names as unknown may be absent. Weights are read from `roles.weight` or
    else, if the table has it, from the column that held the model's.
    """
    summaries = Derivation(meaning, profile).columns
    ends = [roles.duration, roles.event] * outcomes
    as_numbers = {name: False for name in meaning.histories if plain(name) not in map(plain, ends)}
    as_numbers |= {name: not isinstance(rule[0], str) for name, rule in meaning.eligible.items()}
    as_numbers |= {name: is_numeric(name, of, meaning) for name, of in summaries.items()}
    predictors = [name for name in profile.predictors if name not in meaning.formulas]
    named = [*ends, *filter(None, [roles.weight])]
    wanted = set(map(plain, [*named, *as_numbers, *filter(None, [meaning.id, meaning.weight])]))
    file = TableFile(
        path,
        named,
        lambda name: plain(name) in wanted,
        roles.sheet,
        not outcomes,
        predictors,
        outcomes,
    )
    spelled = {plain(name): name for name in file.columns}
    for name in predictors:
        if plain(name) not in spelled and not (blanks and name in blanks.named):
            raise _absent(path, name, file.headings, may_be_unknown=bool(blanks))
    own = {n: find_column(n, file.columns, path) for n in as_numbers if plain(n) in spelled}
    if not own:
        raise _absent(path, [*summaries][0], file.headings, may_be_unknown=False)
    if blanks and blanks.named:
        as_the_model_spells = {heading: name for name, heading in own.items()}
        with in_file(path):
            headings = [as_the_model_spells.get(heading, heading) for heading in file.headings]
            refuse_misspelling(headings, profile, meaning, blanks.named)
    file.blank({own[name]: codes for name, codes in meaning.missing.items() if name in own}, [])
    file.blank(roles.missing, own.values())
    for name in own:
        _as_the_model_has_it(file, name, meaning, own[name])
    table = pd.DataFrame(
        {name: (file.numbers if as_numbers[name] else file.as_written)(own[name]) for name in own}
    )
    y, unit = pd.DataFrame(index=table.index), None
    if outcomes:
        y, unit = _outcomes(file, roles)
    weight = roles.weight
    if meaning.weight and plain(meaning.weight) in spelled and not weight:
        weight = spelled[plain(meaning.weight)]
    if weight:
        table[weight] = file.numbers(weight)
    elif outcomes:
        with in_file(path):
            for column in file.each_left_out():
                refuse_ignored(column.to_frame(), y["event"])
    if meaning.id and plain(meaning.id) in spelled:
        table[meaning.id] = file.ids(spelled[plain(meaning.id)])
        if outcomes:
            record = [column for part in (table, y) for _, column in part.items()]
            check_one_row_each(table[meaning.id].rename(meaning.id), path, record)
        table = table.dropna(how="all")
    given = Meaning(unit, duration=roles.duration, event=roles.event, weight=weight)
    y = y.loc[table.index].reset_index(drop=True)
    return Patients(table.reset_index(drop=True), y, list(profile.predictors), given, [])
