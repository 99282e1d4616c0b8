"""The members' rows again at later consultations, by the rules that made their first.

The records are those already read. Every rule looks back from `index_date`, so moving that date
is all that it takes, and nothing recorded after it (or after its landmark) reaches a row.
"""

from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral

import duckdb
import pandas as pd

from misscvae_lite.cprd import derived, follow_up, rows, selection
from misscvae_lite.cprd.cohort import Cohort
from misscvae_lite.cprd.readers import Source
from misscvae_lite.cprd.readers.table import Table
from misscvae_lite.cprd.sections import LIFETIME
from misscvae_lite.cprd.study import Study
from misscvae_lite.cprd.usable_records import among

# If this many members have a record by the index and none has one after it, that is no chance.
TOO_MANY_FOR_CHANCE = 20


def check(study: Study, days: Sequence[int]) -> None:
    """Stop, before any file is read, at later dates that cannot be built."""
    for day in days:
        if isinstance(day, bool) or not isinstance(day, Integral) or not 0 <= day <= LIFETIME:
            raise ValueError(
                f"A later date is {day!r}. Give whole numbers of days after the index, from 0 to "
                f"{LIFETIME:,}."
            )
    if len(days) and isinstance(study.data, Table):
        raise ValueError(
            f"{study.file}: data.format: a table with one row per patient does not say what was "
            "known at later dates. Give the dated records, with `format: dated`, or take out "
            "`later`."
        )


def cohorts(
    db: duckdb.DuckDBPyConnection, study: Study, source: Source, first: Cohort, days: Sequence[int]
) -> list[Cohort]:
    """Return the cohort at each number of days after the index. `members` is still `first`."""
    if not len(days):
        return []
    db.execute("DELETE FROM indexed WHERE person NOT IN (SELECT person FROM members)")
    people = pd.Index(db.sql("SELECT person FROM members ORDER BY person").df()["person"])
    at_index = first.table.set_axis(people)
    given, lapsed = _given_once(study, source), _without_later_records(db, study)
    if (given or lapsed) and len(lapsed) == len(_from_records(study)):
        raise ValueError(
            f"{study.file}: no predictor has a record after the index, so the files do not say "
            "what was known at later dates. Extract each person's records up to the end of their "
            "follow-up, and name them under `predictors`, or take out `later`."
        )
    steps = follow_up.since_index(study) | selection.clinical_steps(db, study)
    steps |= follow_up.after_landmark(study) if study.predictors.landmark else {}
    found = []
    for day in map(int, days):
        built = rows.build(db, study, source, steps, day)
        before = at_index.loc[built.table.index]
        rebuilt = built.table.drop(columns=[*given, study.weight], errors="ignore")
        table = derived.complete_again(first, study, before, rebuilt, derived.sexes(db))
        carried = [*given, *_kept_from_index(study, lapsed, before, table)]
        cohort = replace(
            first,
            table=table.reset_index(drop=True),
            flow=built.flow.replace({"step": {selection.EVERYONE: "In the cohort at the index"}}),
            cleaning=built.audit.counts,
            unknown_units=built.audit.unknown_units,
            notes=built.notes,
            later_days=day,
            carried=[name for name in table.columns if name in carried],
        )
        found.append(_eligible(cohort))
    return found


def _given_once(study: Study, source: Source) -> list[str]:
    """Return the columns that can change in life, but of which the files give one value."""
    names = [name for name in ("deprivation", "smoking") if name in source.columns]
    names = [name for name in names if name not in _from_records(study)]
    names += [*source.baseline.columns, *(name for file in study.joined for name in file.wanted)]
    return [name for name in names if name != study.weight]


def _from_records(study: Study) -> dict[str, list[str]]:
    """Return the codelists of each predictor that comes from dated records and can change."""
    chosen = study.predictors
    of = {name: name for name in [*chosen.history, *chosen.treatments, *chosen.measurements]}
    for name, summary in chosen.summaries.items():
        of[name] = chosen.test(summary.inputs[0]) or summary.inputs[0]
    lists = {name: study.codelists([own]) for name, own in of.items()}
    return lists | ({"smoking": [chosen.smoking.of]} if chosen.smoking else {})


def _without_later_records(db: duckdb.DuckDBPyConnection, study: Study) -> list[str]:
    """Return the predictors whose records stop where the members' follow-up starts."""
    predictors, places = _from_records(study), study.names()
    wanted = [places.index(name) for lists in predictors.values() for name in lists]
    counts = db.sql(f"""
        SELECT list, count(*) AS people, max(last) > {study.predictors.landmark} AS goes_on
        FROM (SELECT list, person, max(date - index_date) AS last
              FROM records JOIN codes USING (key) JOIN members USING (person)
              WHERE {among(wanted)} AND date IS NOT NULL GROUP BY ALL)
        GROUP BY list""").df()
    lapsed = []
    for name, lists in predictors.items():
        own = counts[counts["list"].isin([places.index(codelist) for codelist in lists])]
        if (own["people"] >= TOO_MANY_FOR_CHANCE).any() and not own["goes_on"].any():
            lapsed.append(name)
    return lapsed


def _kept_from_index(
    study: Study, lapsed: list[str], before: pd.DataFrame, after: pd.DataFrame
) -> list[str]:
    """Return those of `lapsed` that keep their value. Stop if one has passed out of its window.

    It would then be missing, or 0, only because the files stop, and the model would get the blame.
    """
    kept = []
    for name in lapsed:
        summary = study.predictors.summaries.get(name)
        if summary and summary.summary == "days_since":
            is_lost = not before[name].isna().equals(after[name].isna())
        else:
            is_lost = not before[name].equals(after[name])
            kept.append(name)
        if is_lost and name in study.predictors.windowed:
            raise ValueError(
                f"{study.file}: predictors: '{name}' has no record after the index, so at later "
                "dates it would seem that no one had any. Extract its records up to the end of "
                "follow-up. If it is known only at the index, carry it forward: start its "
                "`window_days` at -36500, or give it as a column under `joined`."
            )
    return kept


def _eligible(cohort: Cohort) -> Cohort:
    """Leave out those to whom a model would give no risk, as by a data dictionary's limits."""
    stays = cohort.known.exclusions(cohort.table) == ""
    if stays.all():
        return cohort
    flow = cohort.flow.copy()
    flow.loc[len(flow)] = ["Outside the model's eligibility", (~stays).sum(), stays.sum()]
    return replace(cohort, table=cohort.table[stays].reset_index(drop=True), flow=flow)
