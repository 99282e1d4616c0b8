"""One row for each person who meets the rules on a day: the index, or some days after it."""

from typing import NamedTuple

import duckdb
import pandas as pd

from misscvae_lite.cprd import cleaning, follow_up, predictors, selection
from misscvae_lite.cprd.categories import categories
from misscvae_lite.cprd.readers import Source
from misscvae_lite.cprd.study import Study

KEYS = ("patid", "pracid", "region", "index_date")


class Rows(NamedTuple):
    """What the patient table and the dated records say of the members on one day.

    Attributes:
        table: The keys, the `predictors`, the duration and the event, indexed by `person`.
        flow: How many people each step excluded.
        audit: What became of the results inside their windows.
    """

    table: pd.DataFrame
    predictors: list[str]
    flow: pd.DataFrame
    audit: cleaning.Audit
    notes: list[str]


def build(
    db: duckdb.DuckDBPyConnection, study: Study, source: Source, steps: selection.Steps, days: int
) -> Rows:
    """Make `members`, who pass the steps so many days after their index, and return their rows."""
    follow_up.look_from(db, study, days)
    flow = selection.select(db, steps)
    table = _members(db, source)
    labels, notes = categories(db, study)
    history = predictors.history(db, study, table.index)
    ever = predictors.ever_treated(study, source.first_dates)
    counts = predictors.counts(db, study, table.index, ever)
    results, audit = predictors.results(db, study, table.index)
    table = table.drop(columns=labels.columns, errors="ignore")
    keys = [name for name in KEYS if name in table]
    demographics = [*table.columns.drop([*keys, "duration", "event"]), *labels.columns]
    table = pd.concat([table, labels.reindex(table.index), history, counts, results], axis=1)
    table = table.join(source.baseline, on="patid") if len(source.baseline.columns) else table
    own = [*study.predictors.names, *source.baseline.columns]
    names = list(dict.fromkeys([*demographics, *(name for name in own if name in table)]))
    return Rows(table[[*keys, *names, "duration", "event"]], names, flow, audit, notes)


def _members(db: duckdb.DuckDBPyConnection, source: Source) -> pd.DataFrame:
    """Make `members`. Return what the patient table says of them, and their follow-up."""
    db.execute("""CREATE OR REPLACE TABLE members AS
        SELECT * FROM people JOIN judged USING (person) WHERE step IS NULL""")
    columns = ["patid", "age", *source.columns, "duration", "event"]
    columns += ["index_date"] if source.calendar else []
    table = db.sql(f"SELECT person, {', '.join(columns)} FROM members ORDER BY person").df()
    table = table.set_index("person").astype({"age": float, "duration": int, "event": int})
    if (table["age"] % 1 == 0).all():
        table["age"] = table["age"].astype(int)
    for name in table.select_dtypes(exclude=["number", "datetime"]):
        table[name] = table[name].mask(table[name].isna(), float("nan"))
    return table
