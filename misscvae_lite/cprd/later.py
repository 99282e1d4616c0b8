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
from misscvae_lite.cprd.cohort import Cohort, with_step
from misscvae_lite.cprd.readers import Source
from misscvae_lite.cprd.readers.table import Table
from misscvae_lite.cprd.sections import LIFETIME
from misscvae_lite.cprd.study import Study
from misscvae_lite.cprd.usable_records import among
from misscvae_lite.data.names import listed

# If so many members have a record by the start of follow-up, and none after, the files stop there.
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
    given, ended = _given_once(study, source), _ended_at_the_index(db, study)
    ageing = [name for name in ended if name in study.predictors.days_since]
    unchanged = [name for name in [*given, *ended] if name not in ageing]
    if given and not _from_records(study):
        raise _only_at_the_index(study)
    steps = follow_up.since_index(study) | selection.clinical_steps(db, study)
    steps |= follow_up.after_landmark(study) if study.predictors.landmark else {}
    found = []
    for day in map(int, days):
        built = rows.build(db, study, source, steps, day)
        before = at_index.loc[built.table.index]
        rebuilt = built.table.drop(columns=[*unchanged, study.weight], errors="ignore")
        rebuilt = rebuilt.assign(**{name: before[name] + day for name in ageing})
        table = derived.complete_again(first, study, before, rebuilt, derived.sexes(db))
        carried = [name for name in table.columns if name in unchanged]
        notes = built.notes + derived.losses(study, table, built.audit.unknown_units)
        notes += [f"Carried forward from the index: {listed(carried)}."] * bool(carried)
        cohort = replace(
            first,
            table=table.reset_index(drop=True),
            flow=built.flow.replace({"step": {selection.EVERYONE: "In the cohort at the index"}}),
            cleaning=built.audit.counts,
            unknown_units=built.audit.unknown_units,
            notes=notes,
            later_days=day,
            carried=carried,
        )
        found.append(_eligible(cohort))
    return found


def _given_once(study: Study, source: Source) -> list[str]:
    """Return the columns that can change in life, but of which the files give one value."""
    names = [name for name in source.columns if name in ("deprivation", "smoking")]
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


def _ended_at_the_index(db: duckdb.DuckDBPyConnection, study: Study) -> list[str]:
    """Return the predictors of which the files hold many records, but none after the start.

    Built again, they would become missing, or 0, only because the files hold no more.
    """
    names, of = study.names(), _from_records(study)
    wanted = [names.index(name) for lists in of.values() for name in lists]
    people = db.sql(f"""
        SELECT list, count(DISTINCT person) FILTER (day <= 0) AS before,
            count(DISTINCT person) FILTER (day > 0) AS after
        FROM (SELECT list, person, date - index_date - {study.predictors.landmark} AS day
              FROM records JOIN codes USING (key) JOIN members USING (person)
              WHERE {among(wanted)})
        GROUP BY list""").df()
    people = people.set_index("list").reindex(range(len(names)), fill_value=0).set_axis(names)
    ended = [
        name
        for name, lists in of.items()
        if people["before"][lists].max() >= TOO_MANY_FOR_CHANCE and not people["after"][lists].any()
    ]
    if ended and not people["after"].any():
        raise _only_at_the_index(study)
    return ended


def _only_at_the_index(study: Study) -> ValueError:
    return ValueError(
        f"{study.file}: no predictor has a record after the index, so the files do not say what "
        "was known at later dates. Extract each person's dated records up to the end of their "
        "follow-up, and name them under `predictors`, or take out `later`."
    )


def _eligible(cohort: Cohort) -> Cohort:
    """Leave out those to whom a model would give no risk, as by a data dictionary's limits."""
    stays = cohort.known.exclusions(cohort.table) == ""
    if stays.all():
        return cohort
    flow = with_step(cohort.flow, ["Outside the model's eligibility", (~stays).sum(), stays.sum()])
    return replace(cohort, table=cohort.table[stays].reset_index(drop=True), flow=flow)
