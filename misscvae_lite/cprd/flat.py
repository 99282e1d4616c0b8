"""Make a cohort from a table that already has one row per patient."""

from dataclasses import replace

import duckdb
import pandas as pd
import pyarrow as pa

from misscvae_lite.cprd import cleaning, derived, joined, predictors, selection
from misscvae_lite.cprd.cohort import Cohort
from misscvae_lite.cprd.database import insert
from misscvae_lite.cprd.readers.table import Table, read
from misscvae_lite.cprd.study import Study
from misscvae_lite.data.labels import to_labels
from misscvae_lite.data.names import find_column
from misscvae_lite.data.reading.frames import emptied, only, side_by_side

BLANK_OUTCOME = "No duration or no event code"


def flat_cohort(db: duckdb.DuckDBPyConnection, study: Study, data: Table) -> Cohort:
    """Apply the rules that need no dates: place, sex, age, history and plausible ranges."""
    table, _, names, meaning, notes = read(study, data)
    if study.joined and not data.id:
        raise ValueError(f"{study.file}: joined: needs data.id. Name the table's column of ids.")
    key = str(meaning.id)
    own = joined.read(study, key)
    notes += joined.check_ids(own, table[key])
    sex = find_column("sex", table.columns, data.path) if study.cohort.sex else None

    _load_people(db, study, table, {"pracid": data.practice, "region": data.region, "sex": sex})
    steps, on_practices = selection.place_steps(db, study)
    steps |= selection.clinical_steps(db, study)
    steps[BLANK_OUTCOME] = "duration IS NOT NULL AND event IS NOT NULL"
    steps["Negative duration"] = "duration >= 0"
    flow = selection.select(db, steps)
    blank = int(flow["excluded"].iloc[1 + list(steps).index(BLANK_OUTCOME)])
    if blank:
        notes.append(
            f"Rows excluded for a blank event or duration: {blank:,}. If a blank event means "
            "censored, write 0 there."
        )
    excluded = db.sql("SELECT person FROM judged WHERE step IS NOT NULL").df()["person"]
    if len(excluded):
        stays = ~table.index.isin(excluded)
        table = side_by_side(
            {name: column[stays].reset_index(drop=True) for name, column in emptied(table)}
        )
    results, audit = _clean(db, study, table)
    for name in results.columns:
        table[name] = results[name]
    table["event"] = table["event"].astype(int)

    names = [name for name in names if name not in study.cohort.exclude_history]
    others = table.columns.drop([*names, *study.cohort.exclude_history, "duration", "event"])
    table = only(table, [key, *others.drop(key), *names, "duration", "event"])
    numbers = table.head(0)[names].select_dtypes("number").columns
    incomplete = [name for name in numbers if table[name].isna().any()]
    tests = list(dict.fromkeys([*(incomplete if data.tests is None else data.tests), *results]))
    for name in set(tests) - set(names):
        raise ValueError(f"{study.file}: data.tests: '{name}' is not a predictor. Take it out.")
    eligible = selection.eligible(db, study)
    if sex:
        eligible[sex] = eligible.pop("sex")
    count = int(table["event"].to_numpy().max(initial=1))
    causes = meaning.causes or [f"event {k}" for k in range(1, count + 1)]
    cohort = Cohort(
        table,
        replace(meaning, causes=causes, eligible=eligible),
        practice=data.practice,
        region=data.region,
        predictors=names,
        tests=tests,
        flow=flow,
        codelists=pd.DataFrame(columns=["codelist"]),
        cleaning=audit.counts,
        unknown_units=audit.unknown_units,
        notes=notes + on_practices,
        blank_outcomes=blank,
    )
    return derived.complete(cohort, study, own, derived.sexes(db))


def _load_people(
    db: duckdb.DuckDBPyConnection, study: Study, table: pd.DataFrame, roles: dict[str, str | None]
) -> None:
    """Show the table as `patients` and `people`, as the rules of selection expect them."""
    given = {
        "person": table.index.to_series(),
        "duration": table["duration"],
        "event": table["event"],
    }
    for role, column in roles.items():
        if column:
            given[role] = to_labels(table[column]) if role == "sex" else table[column]
    if study.cohort.age:
        given["age"] = table["age"]
    history = []
    for name in study.lists()["cohort.exclude_history"] + study.lists()["cohort.require_history"]:
        if not table[name].dropna().isin([0, 1]).all():
            raise ValueError(
                f"{study.data.path}: column '{name}' selects patients, so it must hold 0 and 1."
            )
        place = study.place(name)
        given[f"has_{place}"] = table[name] == 1
        history.append(f"if(has_{place}, {place}, -1)")
    db.register("given", pa.table({name: pa.array(column) for name, column in given.items()}))
    labels = [f"{role if column else 'NULL'}::TEXT AS {role}" for role, column in roles.items()]
    db.execute(f"""
        DROP TABLE patients;
        CREATE VIEW people AS
        SELECT {", ".join([*(name for name in given if name not in roles), *labels])},
            [{", ".join(history)}]::INT[] AS history
        FROM given;
        CREATE VIEW patients AS FROM people""")


def _clean(
    db: duckdb.DuckDBPyConnection, study: Study, table: pd.DataFrame
) -> tuple[pd.DataFrame, cleaning.Audit]:
    """Clean each measurement as a result of the index day that has no unit."""
    tests = list(study.predictors.measurements)
    db.execute("""CREATE TABLE cells (
        person INT, purpose INT, list INT, day INT DEFAULT 0, value DOUBLE, unit INT, bound INT)""")
    for purpose, (name, place) in enumerate(zip(tests, study.places(tests), strict=True)):
        cells = table[name].dropna().to_frame("value")
        insert(db, "cells", cells.assign(person=cells.index, purpose=purpose, list=place))
    cleaning.prepare(db, study)
    audit = cleaning.clean(db, study, "FROM cells", tests)
    return predictors.wide(db.sql("FROM daily").df(), table.index, tests), audit
